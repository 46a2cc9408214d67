"""Exports a model and checks the file before it takes its place."""

import gc
from collections.abc import Iterable
from pathlib import Path

from kerasimport.check.comparison import Tolerance
from kerasimport.check.crosscheck import check_executor, check_file, probe_for_file
from kerasimport.check.onnx_file import OnnxFile, missing_runtime
from kerasimport.check.report import FailedCheckError, Report
from kerasimport.check.stored import read_stored
from kerasimport.check.wiring import wire_target
from kerasimport.errors import CheckError
from kerasimport.exporting import ExportOptions, make_target, save
from kerasimport.files import staged
from kerasimport.limits import Limits
from kerasimport.model import Model


def convert_checked(
    model: Model,
    path: Path,
    options: ExportOptions,
    stored_path: Path | None,
    tolerance: Tolerance,
    limits: Limits,
    protected: Iterable[Path] = (),
) -> Report:
    """Write `path` unless a comparison fails. What cannot be checked here is among the report's warnings."""
    network, origin = model._network, model._origin
    with staged(path, sources=[*origin.files, *protected, *filter(None, [stored_path])]) as scratch:
        stored = read_stored(stored_path, network, limits) if stored_path else None
        target = make_target(network, options)
        graph = target.graph(model._stored_weights(), options.dtype)
        save(target, graph, origin, scratch, options)
        # Without options, the exported graph is the executor's too, and need not be optimised again.
        own_graph = None if options.changes() else graph
        del graph
        report, probe = None, None
        if stored:
            report, probe = check_executor(model, stored, str(stored_path), tolerance, graph=own_graph)
        if reason := missing_runtime():
            report = Report(origin.label, "no data") if report is None else report
            _check_structure(scratch, path)
            report.warnings.append(
                f"{path} passes onnx.checker, but it was not run, so its numbers are not checked. {reason}"
            )
        else:
            wiring = wire_target(target, network)
            report, file_probe = probe_for_file(model, wiring, report, probe, limits, own_graph)
            del own_graph
            gc.collect()  # Drops the executor's folded weights, before ONNX Runtime loads its own.
            file = OnnxFile(scratch, str(path))
            check_file(report, file_probe, stored if file_probe is probe else None, file, wiring, tolerance)
            del file  # Windows cannot move a file that is mapped.
        if report.failed:
            raise FailedCheckError(f"The check failed, so {path} was not written.", report)
    return report


def _check_structure(scratch: Path, path: Path) -> None:
    import onnx

    try:
        onnx.checker.check_model(scratch, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise CheckError(f"onnx.checker rejects the export, so {path} was not written: {error}") from error
