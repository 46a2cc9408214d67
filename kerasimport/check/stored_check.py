"""Compares the executor's results with stored ones."""

from collections.abc import Iterator

import numpy as np

from kerasimport.check.comparison import Comparison, has_substance, misfit
from kerasimport.check.heads import head_of
from kerasimport.check.judging import Claim, Judge
from kerasimport.check.locate import in_running_order
from kerasimport.check.probe import Probe, count_rows, probe_on
from kerasimport.check.report import Report
from kerasimport.check.stored import Arrays, Stored
from kerasimport.check.tolerance import FLOAT16, Tolerance, precision_of
from kerasimport.errors import DataError
from kerasimport.importer.lowered import LoweredModel
from kerasimport.ir import Graph, Tensor
from kerasimport.runtime.options import NUMPY, EngineOptions


def check_executor(
    report: Report,
    model: LoweredModel,
    stored: Stored,
    label: str,
    tolerance: Tolerance,
    engine: EngineOptions = NUMPY,
    graph: Graph | None = None,
) -> Probe:
    """`graph`, if given, is the model's own optimised graph."""
    if not any(map(has_substance, [*stored.outputs.values(), *stored.activations.values()])):
        raise DataError(f"The outputs in {label} are empty or not finite, so there is nothing to compare.")
    network = model.network
    try:
        probe = probe_on(model, stored.inputs, engine)
    except DataError as error:
        raise DataError(f"{label} does not fit the model. {error}") from error
    probe.fetch([*network.outputs.values(), *network.new_states.values()], graph)
    probe.notes, report.data = report.notes, f"{label} ({count_rows(probe.rows)})"
    tolerance = tolerance.at_least(precision_of(model, against_keras=True))
    if engine.precision in ("tf32", "float16"):
        tolerance = tolerance.at_least(FLOAT16)
    pair = (probe.engine, "stored")

    outputs = _claims(probe, {name: network.outputs[name] for name in stored.outputs}, stored.outputs)
    judge = Judge(probe, pair, tolerance, outputs)
    report.outputs = judge.comparisons()
    report.labels = list(filter(None, map(judge.labels, outputs)))
    if tolerance.is_default and not tolerance.precision.is_short:
        logits = list(_tiny_logits(probe, outputs))
        report.before_activation = Judge(probe, pair, tolerance, logits).comparisons()
    problem = f"matches no output or layer of the model, whose outputs are {_names(list(network.outputs))}"
    report.outputs += [Comparison(name, *pair, False, problem) for name in stored.strays]

    layers = in_running_order({name: network.activations[name] for name in stored.activations})
    report.layers = Judge(probe, pair, tolerance, _claims(probe, layers, stored.activations)).comparisons()
    report.first_differences = [each for each in report.layers if not each.passed][:1]
    _describe(report, stored, label, list(network.outputs))
    return probe


def _claims(probe: Probe, tensors: dict[str, Tensor], expected: Arrays) -> list[Claim]:
    pairs = zip(tensors.items(), probe.fetch(tensors.values()), strict=True)
    return [Claim(name, tensor, got, expected[name]) for (name, tensor), got in pairs]


def _tiny_logits(probe: Probe, outputs: list[Claim]) -> Iterator[Claim]:
    """What stood before a stored sigmoid, where its results are too small to compare and yet tell that."""
    for name, tensor, got, expected in outputs:
        head = head_of(tensor)
        if not head or head.function != "sigmoid" or got.dtype != "float32" or misfit(got, expected):
            continue
        stored = expected.astype("float32")
        # A sigmoid that is computed as 0.5 plus something gives multiples of 2**-25, which are too coarse.
        telling = (stored > 1e-30) & (stored < 1e-4) & (stored - 0.5 + 0.5 != stored)
        if telling.any() and head.operand.shape == tensor.shape:
            (ours,) = probe.fetch([head.operand])
            with np.errstate(all="ignore"):
                theirs = np.log(expected / (1 - expected.astype("float64")))
            yield Claim(name, head.operand, ours, np.where(telling, theirs, ours))


def _describe(report: Report, stored: Stored, label: str, outputs: list[str]) -> None:
    if absent := [name for name in outputs if name not in stored.outputs]:
        report.warnings.append(f"{label} holds nothing to compare with the output {_names(absent)}.")
    if stored.ignored:
        report.warnings.append(
            f"{label} also holds {_names(stored.ignored)}, for which the model has no layer."
        )
    report.recorded_by = stored.recorded_by
    if stored.recorded_by:
        caveat = ", so this shows changes, not agreement with Keras" * report.is_own_recording
        report.notes.append(f"Recorded by {stored.recorded_by}{caveat}.")
    if not report.passed and not report.layers and not stored.strays:
        report.notes.append(
            "With stored activations (`kerasimport record --python`), the first layer that differs is named."
        )


def _names(names: list[str]) -> str:
    return ", ".join(map(repr, names[:5])) + f" and {len(names) - 5} more" * (len(names) > 5)
