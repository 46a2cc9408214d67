"""A running stream."""

import warnings
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from kerasimport.errors import DataError, KerasImportWarning, UnsupportedError, owning_bugs
from kerasimport.ir import Graph, NDArray
from kerasimport.ir.network import Network
from kerasimport.passes.specialize import resolve
from kerasimport.passes.streaming.rewriting import chunked
from kerasimport.passes.streaming.timeline import time_axes
from kerasimport.runtime.engines import Runner
from kerasimport.runtime.feeding import arrange, on_device_of, zero_states
from kerasimport.support.forks import holds_off_forks


class Stream:
    """Feeds a model one chunk at a time. `model.stream()` makes one; it serves one thread."""

    def __init__(self, network: Network, open_runner: Callable[[Graph], Runner]) -> None:
        try:
            rewritten = chunked(network)
            network, self._period = rewritten.network, rewritten.period
        except UnsupportedError as error:
            if not network.states:
                raise
            message = f"{error} So each step is one whole call that carries only the RNN states, as in Keras."
            warnings.warn(message, KerasImportWarning, stacklevel=3)
            self._period = 1
        self._network = network
        self._advance = open_runner(network.graph())
        unadvanced = [*network.outputs.values(), *network.states.values()]
        self._peek = cache(lambda: open_runner(network.graph(unadvanced)))
        self._axes = [time_axes(x.shape)[:1] for x in network.inputs.values()]
        self.reset()

    def reset(self) -> None:
        """Forget the past, so that the next chunk starts a new sequence."""
        self._states: list[NDArray] | None = None
        self._rows: list[int] = []
        # Steps that do not yet fill a stride, and so have changed no state.
        self._pending: list[NDArray] = []

    @holds_off_forks
    def step(self, chunk: object) -> Any:
        """The outputs for this chunk's steps. One without a time axis is that of the sequence so far."""
        with owning_bugs("running a stream"):
            return self._step(chunk)

    def _step(self, chunk: object) -> NDArray | list[NDArray]:
        network = self._network
        arrays = arrange(chunk, {name: x.type for name, x in network.inputs.items()}, self._advance.as_array)
        rows = [len(x) for x in arrays]
        if self._states is not None and rows != self._rows:
            raise DataError(
                f"The stream has {self._rows[0]} rows, but this chunk has {rows[0]}. Reset it first."
            )
        if any(self._axes) and not self._length(arrays):
            raise DataError("A chunk must hold at least one step.")
        states = zero_states(network, arrays) if self._states is None else self._states
        with on_device_of(arrays):
            outputs, states = (self._run if self._period == 1 else self._run_strided)(arrays, states)
        self._states, self._rows = states, rows
        return outputs[0] if len(outputs) == 1 else outputs

    def _run(self, arrays: list[NDArray], states: list[NDArray]) -> tuple[list[NDArray], list[NDArray]]:
        results = self._advance([*arrays, *states], states=len(states))
        count = len(self._network.outputs)
        return results[:count], results[count:]

    def _run_strided(
        self, arrays: list[NDArray], states: list[NDArray]
    ) -> tuple[list[NDArray], list[NDArray]]:
        """Whole strides advance the states. The rest runs for its outputs, and again with the next chunk."""
        repeated = self._length(self._pending) if self._pending else 0
        if repeated:
            both = zip(self._pending, arrays, self._axes, strict=True)
            arrays = [np.concatenate([old, new], axis[0]) if axis else new for old, new, axis in both]
        length = self._length(arrays)
        whole = length - length % self._period
        parts, rest = [], [x.copy() for x in self._cut(arrays, slice(whole, None))] if whole < length else []
        if whole:
            outputs, states = self._run(self._cut(arrays, slice(whole)), states)
            parts.append(outputs)
        if rest:
            parts.append(self._peek()([*rest, *states], states=len(states))[: len(self._network.outputs)])
        self._pending, outputs = rest, []
        for y, pieces in zip(self._network.outputs.values(), zip(*parts, strict=True), strict=True):
            for axis in time_axes(y.shape):
                given = resolve(y.shape[axis], {"time": repeated}) if repeated else 0
                pieces = (_along(np.concatenate(pieces, axis), axis, slice(given, None)),)
            outputs.append(pieces[-1])
        return outputs, states

    def _length(self, arrays: Sequence[NDArray]) -> int:
        return next(int(x.shape[axis[0]]) for x, axis in zip(arrays, self._axes, strict=True) if axis)

    def _cut(self, arrays: Sequence[NDArray], steps: slice) -> list[NDArray]:
        return [_along(x, axis[0], steps) if axis else x for x, axis in zip(arrays, self._axes, strict=True)]


def _along(x: NDArray, axis: int, steps: slice) -> NDArray:
    return x[(slice(None),) * axis + (steps,)]
