"""Exports a model and checks the file before it takes its place."""

import gc
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from kerasimport.check.file_check import check_file
from kerasimport.check.file_data import Samples, random_data, sample_data, stored_data
from kerasimport.check.report import FailedCheckError, Report, report_on
from kerasimport.check.stored import read_stored
from kerasimport.check.stored_check import check_executor
from kerasimport.check.tolerance import Tolerance
from kerasimport.check.wiring import wire_target
from kerasimport.export.options import ExportOptions
from kerasimport.export.pipeline import ONNX, ExportFormat, drafted
from kerasimport.importer.lowered import LoweredModel
from kerasimport.limits import Limits
from kerasimport.shrinking.savings import float16_savings
from kerasimport.support.staging import Destination
from kerasimport.workflows.running import Trial

if TYPE_CHECKING:  # It imports onnx, which takes a sixth of a small conversion.
    from kerasimport.shrinking.int8 import Int8Export

_WORTH_COLLECTING = 16 * 2**20  # Bytes of weights.


def convert_checked(
    model: LoweredModel,
    destination: Destination,
    options: ExportOptions,
    given: Path | Samples | None,
    tolerance: Tolerance,
    limits: Limits,
    to: ExportFormat = ONNX,
    python: str | None = None,
    quantization: "Int8Export | None" = None,
) -> Report:
    """Write the file unless a comparison fails. What cannot be checked here is among the report's warnings.

    `given` is a stored file, or inputs without outputs; without it, the inputs are random. `python` is an
    interpreter that has the format's real framework. With `quantization`, the float32 file is checked in
    full before it is quantised.
    """
    network, report, path, stored = model.network, report_on(model), destination.path, None
    if isinstance(given, Path):
        stored, destination = read_stored(given, network, limits), destination.sparing(given)
    if quantization:
        options = quantization.float_options
        given = replace(given, batches=list(given.batches)) if isinstance(given, Samples) else given
    with drafted(model, options, destination, to) as draft, ExitStack() as cleanup:
        own_graph, draft = draft.own_graph, draft._replace(own_graph=None)
        report.warnings += draft.cautions
        probe = stored and check_executor(report, model, stored, str(given), tolerance, graph=own_graph)
        if openers := Trial(to, draft, path, python, report, cleanup).openers():
            wiring = wire_target(draft.target, network)
            data = stored_data(probe, stored, str(given), wiring) if probe and stored else None
            if isinstance(given, Samples):
                data = sample_data(model, given, wiring, own_graph)
            is_half = options.dtype_name == "float16"
            data = data or random_data(model, wiring, limits, own_graph, is_half=is_half)
            if len(openers) > 1:
                data = replace(data, probes=list(data.probes))
            elif is_half:
                first = next(batches := iter(data.probes))
                data = replace(data, probes=chain([first], batches))
            del own_graph
            if sum(value.nbytes for value in (model.values or {}).values()) > _WORTH_COLLECTING:
                gc.collect()  # Drops the executor's folded weights, before the file's own are loaded.
            for opener in openers:  # No file outlasts this, since Windows cannot move one that is mapped.
                check_file(report, data, opener(), wiring, tolerance)
            if is_half and not report.failed:
                report.notes.append(float16_savings(model, draft, wiring, first))
        report.warn_of_blind_spots()
        if report.failed:
            raise FailedCheckError(f"The check failed, so {path} was not written.", report)
        if quantization:
            checked = Samples(str(given), [stored.inputs]) if stored else given
            quantization.apply(model, draft, checked if isinstance(checked, Samples) else None, report)
    return report
