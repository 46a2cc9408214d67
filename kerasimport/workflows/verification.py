"""Checks a model without writing anything."""

import os
import tempfile
from contextlib import ExitStack
from pathlib import Path

from kerasimport.check.file_check import check_file
from kerasimport.check.file_data import FileData, Samples, random_data, sample_data, stored_data
from kerasimport.check.onnx_file import OnnxFile, missing_runtime
from kerasimport.check.probe import Probe
from kerasimport.check.random_inputs import random_probe
from kerasimport.check.report import Report, report_on
from kerasimport.check.stored import Stored, read_stored
from kerasimport.check.stored_check import check_executor
from kerasimport.check.tolerance import Tolerance
from kerasimport.check.wiring import wire_file, wire_target
from kerasimport.errors import UnsupportedError, UsageError, owning_bugs
from kerasimport.export.onnx_format import SOURCE_KEY, source_hashes
from kerasimport.export.options import ExportOptions
from kerasimport.export.pipeline import write_draft
from kerasimport.importer.lowered import LoweredModel
from kerasimport.limits import Limits
from kerasimport.model import Model
from kerasimport.runtime.options import EngineOptions


def verify(
    model: Model,
    stored: str | os.PathLike[str] | None = None,
    *,
    onnx: str | os.PathLike[str] | None = None,
    inputs: object = None,
    runtime: str | None = None,
    portable: bool = False,
    rtol: float | None = None,
    atol: float | None = None,
    gradients: bool = False,
    limits: Limits | None = None,
    engine: str = "numpy",
    threads: int | None = None,
    device: int | None = None,
    precision: str | None = None,
) -> Report:
    """Check `model` and its ONNX export against stored Keras outputs. See `report.passed`.

    Args:
        stored: Deeplearning4j's `inputs_and_outputs.h5`, an `.npz`, or what `kerasimport record` wrote.
            Without it, `onnx` and `gradients` are checked on seeded random inputs.
        onnx: An existing export, of any tool, to check in place of a fresh one.
        inputs: What `predict` takes, to check `onnx` on in place of random inputs.
        runtime: "openvino", "opencv" or "tract" runs the export, in place of ONNX Runtime.
        portable: Make the fresh export with `portable=True`.
        rtol, atol: An element passes within `atol + rtol * |expected|`. By default each has its own bound.
        gradients: Also compare the gradients with central differences.
        engine, threads, device, precision: What runs the stored inputs, as in `Model.predict`.
    """
    if not isinstance(model, Model):
        raise UsageError(f"verify takes what kerasimport.load returns, not {model!r:.60}.")
    if not isinstance(limits, Limits | None):
        raise UsageError(f"limits takes a kerasimport.Limits, not {limits!r:.60}.")
    samples = inputs if isinstance(inputs, Samples | None) else Samples("the given inputs", [inputs])
    stored_path, onnx_path = (None if path is None else Path(path) for path in (stored, onnx))
    tolerance, options = Tolerance(rtol, atol), EngineOptions(engine, threads, device, precision)
    if portable and onnx_path:
        raise UsageError("--portable is for a fresh export, so it cannot go with --onnx.")
    if runtime is not None:
        from kerasimport.check.other_runtimes import require_runtime

        require_runtime(runtime)
    runs_file = bool(onnx_path or runtime or portable)
    if not (stored_path or runs_file or gradients):
        raise UsageError("There is nothing to check against. Give stored outputs, or an ONNX file.")
    if samples and (stored_path or gradients or not runs_file):
        raise UsageError(
            "Inputs without outputs check an ONNX file, and go with no stored file or gradients."
        )
    with owning_bugs("checking the model"), ExitStack() as cleanup:
        lowered, limits = model.lowered, limits or Limits()
        report, label = report_on(lowered), str(stored_path)
        kept = read_stored(stored_path, lowered.network, limits) if stored_path else None
        probe = kept and check_executor(report, lowered, kept, label, tolerance, options)
        if runs_file:
            file = _open(lowered, onnx_path, runtime, portable, options.threads, cleanup)
            wiring = wire_file(file, lowered.network)
            if file.options and file.options.quantize:
                from kerasimport.shrinking.checking import check_int8_file

                if not tolerance.is_default:
                    raise UsageError(
                        "--rtol and --atol do not apply to an int8 file, which has its --max-loss."
                    )
                rows = Samples(label, [kept.inputs]) if kept else samples
                check_int8_file(report, lowered, file, wiring, rows, limits)
            else:
                data = stored_data(probe, kept, label, wiring) if probe and kept else None
                if samples:
                    data = sample_data(lowered, samples, wiring)
                data = data or random_data(lowered, wiring, limits, is_half=file.is_half)
                check_file(report, data, file, wiring, tolerance)
            if runtime and report.failed and not (file.options and file.options.portable):
                report.notes.append(
                    f"An export with --portable avoids the forms that {file.subject} misreads."
                )
            hashes = {source.get(SOURCE_KEY) for source in (file.metadata, source_hashes(lowered.origin))}
            if None not in hashes and len(hashes) > 1:
                report.warnings.append(f"{onnx_path} was exported from another file than {report.model}.")
        elif kept and probe and probe.engine == "numpy":
            _check_own_export(report, probe, kept, label, tolerance)
        labels = kept.labels if kept else {}
        if gradients or labels:
            from kerasimport.check.training import check_loss, check_slopes

            if probe and kept and labels and kept.loss is not None:
                check_loss(report, probe, kept, tolerance)
            if gradients:
                probe = probe or random_probe(lowered, list(lowered.network.outputs.values()), limits)
                if not (kept or runs_file):
                    report.data = "seeded random inputs"
                check_slopes(report, probe, labels)
        report.warn_of_blind_spots()
        return report


def _open(
    model: LoweredModel,
    path: Path | None,
    runtime: str | None,
    portable: bool,
    threads: int | None,
    cleanup: ExitStack,
) -> OnnxFile:
    """The given file, or else a fresh export."""
    label, is_ours = str(path or "The export"), path is None
    if path is None:
        folder = cleanup.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        path = write_draft(model, ExportOptions(portable=portable), Path(folder) / "model.onnx").path
    if runtime is None:
        return OnnxFile(path, label, threads, is_ours=is_ours)
    from kerasimport.check.other_runtimes import ForeignFile

    return ForeignFile(path, label, runtime, cleanup)


def _check_own_export(report: Report, probe: Probe, stored: Stored, label: str, tolerance: Tolerance) -> None:
    """Check what `convert` would write, as far as that can be done here."""
    if reason := missing_runtime():
        report.warnings.append(f"The ONNX export is not checked. {reason}")
        return
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        try:
            path, target = write_draft(probe.model, ExportOptions(), Path(folder) / "model.onnx")[:2]
            file = OnnxFile(path, "The export", probe.options.threads, is_ours=True)
        except UnsupportedError as error:
            report.warnings.append(f"The ONNX export is not checked. {error}")
            return
        data = FileData(label, [probe], stored)
        check_file(report, data, file, wire_target(target, probe.network), tolerance)
