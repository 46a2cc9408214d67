"""Which tensors of a model the inputs and outputs of an ONNX file stand for."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from kerasimport.check.onnx_file import Declared, OnnxFile
from kerasimport.check.probe import Probe
from kerasimport.check.random_sizes import solve_sizes
from kerasimport.check.streamed import Chunker
from kerasimport.check.tolerance import has_rows
from kerasimport.errors import CheckError, UsageError
from kerasimport.export.ports import ExportPort, channels_first, channels_last
from kerasimport.export.target import Target, make_target
from kerasimport.importer.lowered import LoweredModel
from kerasimport.ir import NDArray, Tensor
from kerasimport.ir.network import Network
from kerasimport.support.frozen import frozen

Sizes: TypeAlias = Sequence[int | None]

_CHUNKS = 4


@frozen
class Wiring:
    """Ports in the file's order. `shapes` holds the sizes that it fixes, in the model's order of axes."""

    inputs: list[ExportPort]
    outputs: list[ExportPort]
    shapes: list[Sizes]
    has_states: bool = False
    chunker: Chunker | None = None  # Of a file that takes its sequences in chunks.

    def computed(self, network: Network) -> list[Tensor]:
        """The tensors that the executor must supply, to feed the file and to compare with it."""
        inner = [port.tensor for port in self.inputs if port.tensor not in network.sources]
        return [port.tensor for port in self.outputs] + inner

    def sizes(self) -> dict[str, int]:
        """The model's open sizes, as far as the file fixes them."""
        wanted = [
            (size, fixed)
            for port, shape in zip(self.inputs, self.shapes, strict=True)
            for size, fixed in zip(port.tensor.shape, shape, strict=False)
            if fixed is not None
        ]
        if self.chunker and self.chunker.unit > 1:
            timed = zip(self.inputs, self.chunker.axes, strict=True)
            wanted += [(port.tensor.shape[axis], self.chunker.unit * _CHUNKS) for port, axis in timed if axis]
        return solve_sizes(wanted)

    def takes_any_rows(self, model: LoweredModel) -> bool:
        """A file of a fixed batch size can take the rows in turns, unless they interact."""
        return self.rows is not None and not model.rows_interact

    def takes(self, probe: Probe) -> bool:
        arrays, any_rows = probe.fetch(port.tensor for port in self.inputs), self.takes_any_rows(probe.model)
        if self.chunker and self.chunker.length(arrays) < self.chunker.unit:
            return False
        pairs = zip(self.shapes, arrays, strict=True)
        return all(_fits(shape[any_rows:], array.shape[any_rows:]) for shape, array in pairs)

    @property
    def rows(self) -> int | None:
        """The batch size, if the file fixes it and the model does not."""
        pairs = zip(self.inputs, self.shapes, strict=True)
        return next((shape[0] for port, shape in pairs if shape and has_rows(port.tensor)), None)

    def feed(self, probe: Probe) -> list[NDArray]:
        """The probe's rows, as the file takes them."""
        return self._in_file_layout(probe.fetch(port.tensor for port in self.inputs))

    def run(self, file: Callable[[Sequence[NDArray]], list[NDArray]], probe: Probe) -> list[NDArray]:
        """The file's outputs in the model's layout. A file of a fixed batch size takes the rows in turns."""
        inputs = probe.fetch(port.tensor for port in self.inputs)

        def step(arrays: Sequence[NDArray]) -> list[NDArray]:
            results = file([*self._in_file_layout(arrays), *arrays[len(self.inputs) :]])
            for number, (port, y) in enumerate(zip(self.outputs, results, strict=False)):
                if port.channels_first and y.ndim > 2:
                    results[number] = y.transpose(channels_last(y.ndim))
            return results

        def batch(arrays: Sequence[NDArray]) -> list[NDArray]:
            return self.chunker.run(step, probe.model, arrays) if self.chunker else step(arrays)

        rows = self.rows
        if rows is None or rows == (count := len(inputs[0])):
            return batch(inputs)
        turns = [
            batch([x.take(range(start, start + rows), axis=0, mode="wrap") for x in inputs])
            for start in range(0, count, rows)
        ]
        return [np.concatenate(list(map(np.atleast_1d, ys)))[:count] for ys in zip(*turns, strict=True)]

    def _in_file_layout(self, arrays: Sequence[NDArray]) -> list[NDArray]:
        pairs = zip(self.inputs, arrays, strict=False)
        return [x.transpose(channels_first(x.ndim)) if port.channels_first else x for port, x in pairs]


def wire_target(target: Target, original: Network) -> Wiring:
    shapes = [
        _in_model_order(port, [size if isinstance(size, int) else None for size in x.shape])
        for port, x in zip(target.inputs, target.network.inputs.values(), strict=True)
    ]
    if target.streamed:
        # Along time, a fixed size is the length of a chunk, and binds no sequence.
        chunker = Chunker(target)
        shapes = [
            [None if axis == time else size for axis, size in enumerate(shape)]
            for time, shape in zip(chunker.axes, shapes, strict=True)
        ]
        return Wiring(target.inputs, target.outputs, shapes, chunker=chunker)
    states = list(target.network.states)
    next_names = target.output_names[len(target.outputs) :]
    return Wiring(
        target.inputs + [ExportPort(name, original.states[name]) for name in states],
        target.outputs
        + [ExportPort(n, original.new_states[s]) for n, s in zip(next_names, states, strict=True)],
        shapes + [[None] * original.states[name].ndim for name in states],
        has_states=bool(states),
    )


def wire_file(file: OnnxFile, network: Network) -> Wiring:
    """A file of ours tells its options. Any other is matched by name or else by order."""
    if file.options:
        try:
            target = make_target(network, file.options)
        except UsageError as error:
            raise CheckError(f"{file.label} was exported from another model. {error}") from error
        if (len(file.inputs), len(file.outputs)) != (len(target.network.sources), len(target.output_names)):
            raise CheckError(f"{file.label} was exported from another model: its inputs or outputs differ.")
        return wire_target(target, network)
    has_states = bool(network.states) and len(file.inputs) == len(network.sources)
    next_states = {f"{name}_next": y for name, y in network.new_states.items() if has_states}
    inputs = _ports(file.label, "input", file.inputs, network.inputs | (network.states if has_states else {}))
    outputs = _ports(file.label, "output", file.outputs, network.outputs | next_states)
    shapes = [_in_model_order(port, value.shape) for port, value in zip(inputs, file.inputs, strict=True)]
    return Wiring(inputs, outputs, shapes, has_states)


def _ports(label: str, kind: str, values: list[Declared], tensors: dict[str, Tensor]) -> list[ExportPort]:
    names = [value.name if value.name in tensors else value.name.removesuffix(":0") for value in values]
    if len(names) != len(tensors):
        raise CheckError(
            f"The {kind}s of {label} are {', '.join(repr(value.name) for value in values) or 'none'}, "
            f"but the model's are {', '.join(map(repr, tensors))}."
        )
    ports = []
    for name, value in zip(names if set(names) == set(tensors) else tensors, values, strict=True):
        port = ExportPort(name, tensors[name])
        known = [n if isinstance(n, int) else None for n in tensors[name].shape]
        moved = replace(port, channels_first=True)
        misfits = len(known) == len(value.shape) > 2 and not _fits(value.shape[1:], known[1:])
        ports.append(moved if misfits and _fits(_in_model_order(moved, value.shape)[1:], known[1:]) else port)
    return ports


def _in_model_order(port: ExportPort, shape: Sizes) -> Sizes:
    return [shape[axis] for axis in channels_last(len(shape))] if port.channels_first else shape


def _fits(a: Sizes, b: Sizes) -> bool:
    return all(None in pair or pair[0] == pair[1] for pair in zip(a, b, strict=False))
