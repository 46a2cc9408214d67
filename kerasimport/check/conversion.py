"""Exports a model and checks the file before it takes its place."""

import gc
from pathlib import Path

from kerasimport.check.file_check import check_file
from kerasimport.check.file_data import Samples, random_data, sample_data, stored_data
from kerasimport.check.onnx_file import OnnxFile, missing_runtime
from kerasimport.check.report import FailedCheckError, Report, report_on
from kerasimport.check.stored import read_stored
from kerasimport.check.stored_check import check_executor
from kerasimport.check.tolerance import Tolerance
from kerasimport.check.wiring import wire_target
from kerasimport.errors import CheckError
from kerasimport.export.options import ExportOptions
from kerasimport.export.pipeline import drafted
from kerasimport.importer.lowered import LoweredModel
from kerasimport.limits import Limits
from kerasimport.support.staging import Destination


def convert_checked(
    model: LoweredModel,
    destination: Destination,
    options: ExportOptions,
    given: Path | Samples | None,
    tolerance: Tolerance,
    limits: Limits,
) -> Report:
    """Write the file unless a comparison fails. What cannot be checked here is among the report's warnings.

    `given` is a stored file, or inputs without outputs; without it, the inputs are random.
    """
    network, report, path, stored = model.network, report_on(model), destination.path, None
    if isinstance(given, Path):
        stored, destination = read_stored(given, network, limits), destination.sparing(given)
    with drafted(model, options, destination) as (scratch, target, own_graph):
        probe = stored and check_executor(report, model, stored, str(given), tolerance, graph=own_graph)
        if reason := missing_runtime():
            _check_structure(scratch, path)
            report.warnings.append(
                f"{path} passes onnx.checker, but it was not run, so its numbers are not checked. {reason}"
            )
        else:
            wiring = wire_target(target, network)
            data = stored_data(probe, stored, str(given), wiring) if probe and stored else None
            if isinstance(given, Samples):
                data = sample_data(model, given, wiring, own_graph)
            is_half = options.dtype_name == "float16"
            data = data or random_data(model, wiring, limits, own_graph, is_half=is_half)
            del own_graph
            gc.collect()  # Drops the executor's folded weights, before ONNX Runtime loads its own.
            file = OnnxFile(scratch, str(path), is_ours=True)
            check_file(report, data, file, wiring, tolerance)
            del file  # Windows cannot move a file that is mapped.
        report.warn_of_blind_spots()
        if report.failed:
            raise FailedCheckError(f"The check failed, so {path} was not written.", report)
    return report


def _check_structure(scratch: Path, path: Path) -> None:
    import onnx

    try:
        onnx.checker.check_model(scratch, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise CheckError(f"onnx.checker rejects the export, so {path} was not written: {error}") from error
