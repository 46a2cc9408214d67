"""Compares a model's results with stored ones and with its ONNX export, and finds where they part."""

import os
from pathlib import Path

from kerasimport.check.report import Report
from kerasimport.check.tolerance import Tolerance
from kerasimport.errors import UsageError, owning_bugs
from kerasimport.limits import Limits
from kerasimport.model import Model
from kerasimport.runtime.options import EngineOptions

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

    if not isinstance(model, Model):
        raise UsageError(f"verify takes what kerasimport.load returns, not {model!r:.60}.")
    if not isinstance(limits, Limits | None):
        raise UsageError(f"limits takes a kerasimport.Limits, not {limits!r:.60}.")
    samples = inputs if isinstance(inputs, Samples | None) else Samples("the given inputs", [inputs])
    stored, onnx = (None if path is None else Path(path) for path in (stored, onnx))
    tolerance, options = Tolerance(rtol, atol), EngineOptions(engine, threads, device, precision)
    with owning_bugs("checking the model"):
        return run_checks(
            model.lowered, stored, samples, onnx, tolerance, gradients, limits or Limits(), options
        )
