"""Checks the loss against the stored one, and the gradients against central differences."""

import numpy as np

from kerasimport.check.comparison import Comparison, compare
from kerasimport.check.probe import Probe
from kerasimport.check.report import Report
from kerasimport.check.stored import Arrays, Stored
from kerasimport.check.tolerance import Tolerance, largest, precision_of
from kerasimport.errors import DataError, UnsupportedError, UsageError
from kerasimport.runtime.engines import open_runner
from kerasimport.training.numeric import TOLERANCE, TensorCheck, check_gradients, projection
from kerasimport.training.problem import loss_problem, scalar_problem

_ROWS = 3
_SMALLEST_LOSS = 1e-6
_PAIR = ("reverse mode", "central differences")


def check_loss(report: Report, probe: Probe, stored: Stored, tolerance: Tolerance) -> None:
    try:
        problem = loss_problem(probe.model)
        runner = open_runner(probe.model.bound(problem.value_graph()), probe.options)
        loss = float(runner(problem.feed(stored.inputs, stored.labels, runner.as_array))[0])
    except (UsageError, UnsupportedError, DataError) as error:
        report.warnings.append(f"The stored loss is not checked. {error}")
        return
    expected, rtol, atol = np.array(stored.loss), tolerance.rtol, tolerance.atol
    if atol is None:
        share = precision_of(probe.model, against_keras=True).share
        atol = max(largest(expected), _SMALLEST_LOSS) * (share if rtol is None else min(share, rtol))
    report.loss = compare("loss", (probe.engine, "stored"), np.array(loss), expected, atol, rtol or 0.0)


def check_slopes(report: Report, probe: Probe, labels: Arrays) -> None:
    """Differentiate the loss if there are labels for it, and a weighted sum of the outputs otherwise."""
    model = probe.model.astype("float64")
    network, rows = model.network, slice(None if probe.model.rows_interact else _ROWS)
    if not any(y.dtype.kind == "f" for y in network.outputs.values()):
        raise UnsupportedError("The model has no output of floats, so it has no gradients to check.")
    x = [values[rows] if values.ndim else values for values in probe.inputs]
    try:
        problem, subject = loss_problem(model), "the loss"
        arrays = problem.feed(x, {name: y[rows] for name, y in labels.items()})
    except (UsageError, UnsupportedError, DataError):
        problem = scalar_problem(model, projection(list(network.outputs.values())))
        arrays, subject = problem.feed(x, None), "a weighted sum of the outputs"
    checks = check_gradients(problem, model.weights, arrays)
    if not checks:
        raise UnsupportedError(
            "The model has no float input and no trainable weight, so it has no gradients."
        )
    report.gradients = [_as_comparison(check) for check in checks if check.checked]
    if not report.gradients:
        report.gradients = [Comparison("all", *_PAIR, False, "has no element with a slope to compare")]
    checked, kinks = sum(check.checked for check in checks), sum(check.kinks for check in checks)
    report.notes.append(
        f"The gradients of {subject} were compared in float64 at {checked} sampled elements, "
        + "by relative error."
        + f" At {kinks} more the function has a kink, and so no one slope." * bool(kinks)
    )


def _as_comparison(check: TensorCheck) -> Comparison:
    return Comparison(
        check.name,
        *_PAIR,
        passed=not check.failed,
        problem=f"differs in {check.failed} of {check.checked} sampled elements" if check.failed else None,
        error=float(check.worst_error),
        atol=0.0,
        rtol=TOLERANCE,
        index=check.worst_index,
        got=check.computed,
        expected=float(check.numeric),
        used=float(check.worst_error) / TOLERANCE,
    )
