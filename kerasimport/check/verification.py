"""Checks a model without writing anything."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kerasimport.check.comparison import Tolerance
from kerasimport.check.crosscheck import check_executor, check_file, probe_for_file
from kerasimport.check.onnx_file import OnnxFile, missing_runtime
from kerasimport.check.probe import Probe
from kerasimport.check.random_inputs import random_probe
from kerasimport.check.report import Report
from kerasimport.check.stored import Stored, read_stored
from kerasimport.check.wiring import wire_file, wire_target
from kerasimport.errors import UnsupportedError, UsageError
from kerasimport.exporting import SOURCE_KEY, ExportOptions, make_target, save, source_hashes
from kerasimport.limits import Limits
from kerasimport.model import Model


def run_checks(
    model: Model,
    stored_path: Path | None,
    onnx_path: Path | None,
    tolerance: Tolerance,
    gradients: bool,
    limits: Limits,
    engine: Mapping[str, Any],
) -> Report:
    if not isinstance(model, Model):
        raise UsageError(f"verify takes what kerasimport.load returns, not {model!r:.60}.")
    if not (stored_path or onnx_path or gradients):
        raise UsageError("There is nothing to check against. Give stored outputs, or an ONNX file.")
    stored = read_stored(stored_path, model._network, limits) if stored_path else None
    report, probe = None, None
    if stored:
        report, probe = check_executor(model, stored, str(stored_path), tolerance, engine)
    if onnx_path:
        file = OnnxFile(onnx_path, str(onnx_path), engine.get("threads"))
        wiring = wire_file(file, model._network)
        report, file_probe = probe_for_file(model, wiring, report, probe, limits)
        check_file(report, file_probe, stored if file_probe is probe else None, file, wiring, tolerance)
        hashes = {source.get(SOURCE_KEY) for source in (file.metadata, source_hashes(model._origin))}
        if None not in hashes and len(hashes) > 1:
            report.warnings.append(f"{onnx_path} was exported from another file than {report.model}.")
    elif stored and report is not None and probe and probe.engine == "numpy":
        _check_own_export(report, probe, stored, tolerance)
    if report is None:
        probe = random_probe(model, list(model._network.outputs.values()), limits)
        report = Report(model._origin.label, f"seeded random inputs ({probe.rows})")
    labels = stored.labels if stored else {}
    if gradients or labels:
        from kerasimport.check.training import check_loss, check_slopes

        if probe and stored and labels and stored.loss is not None:
            check_loss(report, probe, stored, tolerance)
        if gradients:
            check_slopes(report, probe or file_probe, labels)
    return report


def _check_own_export(report: Report, probe: Probe, stored: Stored, tolerance: Tolerance) -> None:
    """Check what `convert` would write, as far as that can be done here."""
    if reason := missing_runtime():
        report.warnings.append(f"The ONNX export is not checked. {reason}")
        return
    model, options = probe.model, ExportOptions()
    target = make_target(probe.network, options)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path = Path(folder) / "model.onnx"
        try:
            save(target, model._graph(), model._origin, path, options)
            file = OnnxFile(path, "The export", probe.options.get("threads"))
        except UnsupportedError as error:
            report.warnings.append(f"The ONNX export is not checked. {error}")
            return
        check_file(report, probe, stored, file, wire_target(target, probe.network), tolerance)
