"""Feeds a whole sequence to a streaming export, chunk by chunk."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from kerasimport.errors import UsageError
from kerasimport.export.ports import channels_last
from kerasimport.export.target import Target
from kerasimport.importer.lowered import LoweredModel
from kerasimport.ir import NDArray
from kerasimport.passes.streaming.timeline import time_axes
from kerasimport.runtime.engines import open_runner
from kerasimport.runtime.feeding import zero_states


class Chunker:
    """Cuts sequences into chunks that the file takes: `unit` steps or, unless it `is_fixed`, a multiple."""

    def __init__(self, target: Target) -> None:
        assert target.streamed
        self.network, period = target.streamed, target.period
        self.axes = [next(iter(time_axes(x.shape)), None) for x in self.network.inputs.values()]
        self._first = next(number for number, axis in enumerate(self.axes) if axis is not None)
        shape, axis = list(target.network.inputs.values())[self._first].shape, self.axes[self._first] or 0
        length = shape[channels_last(len(shape))[axis] if target.inputs[self._first].channels_first else axis]
        self.is_fixed = isinstance(length, int)
        self.unit = length if isinstance(length, int) else period

    def length(self, inputs: Sequence[NDArray]) -> int:
        return int(inputs[self._first].shape[self.axes[self._first] or 0])

    def run(
        self,
        step: Callable[[Sequence[NDArray]], list[NDArray]],
        model: LoweredModel,
        inputs: Sequence[NDArray],
    ) -> list[NDArray]:
        """`step` gives the outputs and new states for one chunk and the states."""
        network, count, length = self.network, len(self.network.outputs), self.length(inputs)
        if not (units := length // self.unit):
            raise UsageError(
                f"The check needs a sequence of at least one chunk, {self.unit} steps, but the model's has "
                f"{length}. Choose a shorter chunk, or pass --no-check."
            )
        ends = range(units + 1) if self.is_fixed else sorted({0, 1, (units + 1) // 2, units})
        states, parts = zero_states(network, inputs), []
        for start, end in pairwise(ends):
            results = step([*self._steps(inputs, start * self.unit, end * self.unit), *states])
            parts.append(results[:count])
            states = results[count:]
        if length % self.unit:  # The file cannot take the rest, so the executor goes on from its states.
            states = [s.astype(x.dtype) for s, x in zip(states, network.states.values(), strict=True)]
            finish = open_runner(model.bound(network.graph(network.outputs.values())))
            rest = finish([*self._steps(inputs, units * self.unit, length), *states])
            parts.append([y.astype(like.dtype) for y, like in zip(rest, parts[0], strict=True)])
        axes = [time_axes(y.shape) for y in network.outputs.values()]
        return [
            np.concatenate(pieces, axis[0]) if axis else pieces[-1]
            for axis, pieces in zip(axes, zip(*parts, strict=True), strict=True)
        ]

    def _steps(self, inputs: Sequence[NDArray], start: int, end: int) -> list[NDArray]:
        pairs = zip(inputs, self.axes, strict=True)
        return [x if axis is None else x.take(range(start, end), axis) for x, axis in pairs]
