"""Checks an int8 file, against the loss that its export allowed."""

from kerasimport.check.file_data import Samples
from kerasimport.check.onnx_file import OnnxFile
from kerasimport.check.report import Report
from kerasimport.check.wiring import Wiring
from kerasimport.errors import UsageError
from kerasimport.export.onnx_format import CALIBRATION_KEY
from kerasimport.importer.lowered import LoweredModel
from kerasimport.limits import Limits
from kerasimport.shrinking.loss import Yardstick
from kerasimport.shrinking.rows import given_rows, random_rows


def check_int8_file(
    report: Report,
    model: LoweredModel,
    file: OnnxFile,
    wiring: Wiring,
    samples: Samples | None,
    limits: Limits,
) -> None:
    assert file.options
    if not samples and CALIBRATION_KEY in file.metadata:
        raise UsageError(
            f"{file.label} holds only the ranges that its calibration saw, so random inputs say nothing "
            "about it. Give real ones."
        )
    rows = given_rows(model, samples, wiring) if samples else random_rows(model, wiring, limits)
    tensors = [port.tensor for port in wiring.outputs]
    stick = Yardstick(rows, wiring, [probe.fetch(tensors) for probe in rows.probes])
    losses = stick.measure(file)
    stick.note(report, losses)
    stick.compare(report, losses, file.options.allowed_loss, (f"int8 {file.subject}", "numpy"))
