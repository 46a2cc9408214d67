"""Compares a model's results with stored ones and with its ONNX export, and finds where they part."""

import os
from pathlib import Path

from kerasimport.check.report import Report
from kerasimport.check.tolerance import Tolerance
from kerasimport.limits import Limits
from kerasimport.model import Model

__all__ = ["Report", "verify"]


def verify(
    model: Model,
    stored: str | os.PathLike[str] | None = None,
    *,
    onnx: str | os.PathLike[str] | None = None,
    inputs: object = None,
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
        rtol, atol: An element passes within `atol + rtol * |expected|`. By default each has its own bound.
        gradients: Also compare the gradients with central differences.
        engine, threads, device, precision: What runs the stored inputs, as in `Model.predict`.
    """
    # `import kerasimport` stays quick without these.
    from kerasimport.check.file_data import Samples
    from kerasimport.check.verification import run_checks

    return run_checks(
        model,
        None if stored is None else Path(stored),
        inputs if inputs is None or isinstance(inputs, Samples) else Samples("the given inputs", [inputs]),
        None if onnx is None else Path(onnx),
        Tolerance(rtol, atol),
        gradients,
        limits or Limits(),
        {"engine": engine, "threads": threads, "device": device, "precision": precision},
    )
