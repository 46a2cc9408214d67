"""The two halves of a check: the executor against stored data, and an ONNX file against both."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kerasimport.check.comparison import SHARES, Comparison, Tolerance, has_substance, scale_of
from kerasimport.check.locate import first_missing_layer, in_running_order
from kerasimport.check.onnx_file import OnnxFile
from kerasimport.check.probe import Probe, policy_share, probe_on
from kerasimport.check.random_inputs import random_probe
from kerasimport.check.report import Report
from kerasimport.check.stored import Stored
from kerasimport.check.wiring import Wiring
from kerasimport.errors import DataError, KerasImportError
from kerasimport.exporting import channels_first, channels_last
from kerasimport.ir import Graph, NDArray, Tensor
from kerasimport.limits import Limits
from kerasimport.model import Model

EXPORT_ONLY = (
    "This checks the export and not the import: both results come from kerasimport's reading of the file. "
    "Only outputs stored from Keras check the import."
)


def check_executor(
    model: Model,
    stored: Stored,
    label: str,
    tolerance: Tolerance,
    engine: Mapping[str, Any] | None = None,
    graph: Graph | None = None,
) -> tuple[Report, Probe]:
    """`graph`, if given, is the model's own optimised graph."""
    if not any(map(has_substance, [*stored.outputs.values(), *stored.activations.values()])):
        raise DataError(f"The outputs in {label} are empty or not finite, so there is nothing to compare.")
    network = model._network
    try:
        probe = probe_on(model, stored.inputs, engine)
    except DataError as error:
        raise DataError(f"{label} does not fit the model. {error}") from error
    probe.fetch([*network.outputs.values(), *network.new_states.values()], graph)
    tolerance = tolerance.at_least(policy_share(model, against_keras=True))
    if (engine or {}).get("precision") in ("tf32", "float16"):
        tolerance = tolerance.at_least(SHARES["float16"])

    def judge(tensors: dict[str, Tensor], expected: dict[str, NDArray]) -> list[Comparison]:
        return [
            probe.judge(name, y, (probe.engine, "stored"), got, expected[name], tolerance)
            for (name, y), got in zip(tensors.items(), probe.fetch(tensors.values()), strict=True)
        ]

    report = Report(model._origin.label, f"{label} ({probe.rows})", notes=probe.notes)
    report.outputs = judge({name: network.outputs[name] for name in stored.outputs}, stored.outputs)
    layers = in_running_order({name: network.activations[name] for name in stored.activations})
    report.layers = judge(layers, stored.activations)
    report.first_differences = [each for each in report.layers if not each.passed][:1]
    if absent := [name for name in network.outputs if name not in stored.outputs]:
        report.warnings.append(f"{label} holds nothing to compare with the output {_names(absent)}.")
    if stored.ignored:
        report.warnings.append(
            f"{label} also holds {_names(stored.ignored)}, for which the model has no layer."
        )
    if stored.recorded_by:
        own = stored.recorded_by.startswith("kerasimport")
        report.notes.append(
            f"Recorded by {stored.recorded_by}"
            + (", so this shows changes, not agreement with Keras." if own else ".")
        )
    if not report.passed and not report.layers:
        report.notes.append(
            "With stored activations (`kerasimport record --python`), the first layer that differs is named."
        )
    return report, probe


def probe_for_file(
    model: Model,
    wiring: Wiring,
    report: Report | None,
    probe: Probe | None,
    limits: Limits,
    graph: Graph | None = None,
) -> tuple[Report, Probe]:
    """The report and probe of the stored data if the file can take that, else those of random inputs."""
    if report is not None and probe:
        arrays = probe.fetch(port.tensor for port in wiring.inputs)
        if wiring.takes(arrays, any_rows=wiring.rows is not None and not model.rows_interact):
            probe.fetch(wiring.computed(probe.network))
            return report, probe
    probe = random_probe(
        model,
        wiring.computed(model._network),
        limits,
        graph=graph,
        sizes=wiring.sizes(),
        random_states=wiring.has_states,
    )
    if report is not None:
        report.notes.append(
            "The ONNX file fixes other sizes than the stored ones, so it ran on random inputs."
        )
    else:
        report = Report(model._origin.label, f"seeded random inputs ({probe.rows})", notes=[EXPORT_ONLY])
    probe.notes = report.notes
    return report, probe


def check_file(
    report: Report, probe: Probe, stored: Stored | None, file: OnnxFile, wiring: Wiring, tolerance: Tolerance
) -> None:
    """Compare each of the file's outputs with the stored one or, failing that, with the executor's."""
    model, network = probe.model, probe.network
    try:
        results = _run(model, file, wiring, probe.fetch(port.tensor for port in wiring.inputs))
    except DataError as error:
        problem = f"could not be computed: {str(error).removesuffix('.')}"
        report.outputs.append(Comparison(wiring.outputs[0].name, "ONNX", probe.engine, False, problem))
        return
    references = {network.activations[n]: y for n, y in stored.activations.items()} if stored else {}
    references |= {network.outputs[n]: y for n, y in stored.outputs.items()} if stored else {}
    tolerance = tolerance.at_least(policy_share(model, against_keras=False))
    is_half = any(value.element == "float16" for value in file.inputs + file.outputs)
    tolerance = tolerance.at_least(SHARES["float16"]) if is_half else tolerance
    loose = tolerance.at_least(policy_share(model, against_keras=True))
    wrong, executed = [], probe.fetch(port.tensor for port in wiring.outputs)
    for port, got, ours in zip(wiring.outputs, results, executed, strict=True):
        both = probe.judge(port.name, port.tensor, ("ONNX", probe.engine), got, ours, tolerance)
        shown = [both]
        if port.tensor in references:
            against = probe.judge(
                port.name, port.tensor, ("ONNX", "stored"), got, references[port.tensor], loose
            )
            shown = [against] if against.passed or both.passed else [against, both]
        report.outputs += shown
        wrong += [port.tensor] * (not shown[-1].passed and not both.passed)
        if got.dtype != ours.dtype and got.dtype.kind == ours.dtype.kind == "f" and both.error is not None:
            report.notes.append(
                f"Conversion to {got.dtype} changes {port.name!r} by at most {both.error:.1e}, which is "
                f"{both.error / scale_of(ours):.1e} of its largest value."
            )
    if not any(map(has_substance, executed)):
        problem = "is empty or not finite on these inputs, which shows nothing"
        report.outputs.append(Comparison(wiring.outputs[0].name, "ONNX", probe.engine, False, problem))
    if wrong:
        _locate(report, probe, file, wiring, wrong, tolerance)


def _run(model: Model, file: OnnxFile, wiring: Wiring, inputs: Sequence[NDArray]) -> list[NDArray]:
    """The file's outputs in the model's layout. A file of a fixed batch size takes the rows in turns."""

    def step(arrays: Sequence[NDArray]) -> list[NDArray]:
        results = file([*_to_file(wiring, arrays), *arrays[len(wiring.inputs) :]])
        for number, (port, y) in enumerate(zip(wiring.outputs, results, strict=False)):
            if port.channels_first and y.ndim > 2:
                results[number] = y.transpose(channels_last(y.ndim))
        return results

    def batch(arrays: Sequence[NDArray]) -> list[NDArray]:
        return wiring.chunker.run(step, model, arrays) if wiring.chunker else step(arrays)

    rows = wiring.rows
    if rows is None or rows == (count := len(inputs[0])):
        return batch(inputs)
    turns = [
        batch([x.take(range(start, start + rows), axis=0, mode="wrap") for x in inputs])
        for start in range(0, count, rows)
    ]
    return [np.concatenate([np.atleast_1d(y) for y in parts])[:count] for parts in zip(*turns, strict=True)]


def _to_file(wiring: Wiring, arrays: Sequence[NDArray]) -> list[NDArray]:
    pairs = zip(wiring.inputs, arrays, strict=False)
    return [x.transpose(channels_first(x.ndim)) if port.channels_first else x for port, x in pairs]


def _locate(
    report: Report, probe: Probe, file: OnnxFile, wiring: Wiring, wrong: list[Tensor], tolerance: Tolerance
) -> None:
    if wiring.chunker:
        return
    if wiring.rows not in (None, len(probe.sources[0])):
        rows = range(wiring.rows or 0)
        probe = Probe(probe.model, [x.take(rows, axis=0, mode="wrap") for x in probe.sources], probe.options)
    try:
        tensors = file.every_tensor(_to_file(wiring, probe.fetch(port.tensor for port in wiring.inputs)))
    except KerasImportError as error:
        report.warnings.append(f"The first layer that differs in the ONNX file was not found. {error}")
        return
    report.first_differences += filter(None, [first_missing_layer(probe, wrong, tensors, tolerance)])


def _names(names: list[str]) -> str:
    return ", ".join(map(repr, names[:5])) + f" and {len(names) - 5} more" * (len(names) > 5)
