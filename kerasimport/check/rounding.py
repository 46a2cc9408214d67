"""Measures how far rounding can move each element, by running the model with a random error in every step."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from kerasimport import ops
from kerasimport.check.shaky_device import ShakyDevice
from kerasimport.check.tolerance import Precision
from kerasimport.errors import DataError
from kerasimport.importer.lowered import LoweredModel
from kerasimport.ir import Graph, NDArray, Node, Tensor
from kerasimport.ir import primitives as p
from kerasimport.ir.rows import rows_interact
from kerasimport.passes import bind_weights
from kerasimport.passes.decompose import decompose
from kerasimport.runtime.program import Executable

_RUNS = 12
_SMALL_BATCH, _ELEMENTS_AT_ONCE = 2**11, 2**18  # Of the inputs.


class Rounding:
    """The range of each element of some tensors over the runs so far.

    The graph is not optimised, so it has every step that Keras has, and no faulty rewrite counts as rounding.
    """

    def __init__(
        self,
        model: LoweredModel,
        sources: Sequence[NDArray],
        values: Mapping[Tensor, NDArray],
        precision: Precision,
    ) -> None:
        graph = bind_weights(model.network.graph(values), model.weights)
        self._sources, self._device = sources, ShakyDevice(precision)
        self._program = Executable(_step_by_step(graph), self._device)
        self._bounds = {
            tensor: np.full((2, *y.shape), np.nan, np.promote_types(y.dtype, "float32"))
            for tensor, y in values.items()
        }
        row_size = sum(x[:1].size for x in sources if x.ndim)
        # A small batch runs whole, since a plan for fewer rows would cost more than it saves.
        self._by_row = not rows_interact(graph) and row_size * len(sources[0]) > _SMALL_BATCH
        self._rows_at_once = max(_ELEMENTS_AT_ONCE // max(row_size, 1), 1)
        self._runs = np.zeros(len(sources[0]) if self._by_row else 1, int)
        self._scout: int | None = None

    def reach(self, tensor: Tensor) -> NDArray:
        low, high = self._bounds[tensor]
        with np.errstate(all="ignore"):
            return np.asarray(np.nan_to_num(high - low, posinf=0))

    def run(self, doubts: Mapping[Tensor, NDArray]) -> bool:
        """Run once more, on the rows in which `doubts` marks an element. False if no run is left for them."""
        marked = [x.reshape(len(self._runs), -1).any(axis=1) for x in doubts.values()]
        # A tensor is wrong once one of its rows is, so one row goes ahead and may spare the others.
        undecided = [rows for rows in marked if (self._runs[rows] < _RUNS).all()]
        if not undecided:
            return False
        rows = np.flatnonzero(np.any(undecided, axis=0))
        self._scout = rows[0] if self._scout is None else self._scout
        rows = rows[rows == self._scout] if self._scout in rows else rows
        self._runs[rows] += 1
        if not self._by_row:
            self._run(self._sources, None)
            return True
        for part in np.array_split(rows, math.ceil(len(rows) / self._rows_at_once)):
            self._run([x[part] for x in self._sources], part)
        return True

    def _run(self, sources: Sequence[NDArray], rows: NDArray | None) -> None:
        try:
            with np.errstate(all="ignore"):
                results = self._program([self._device.shaken_input(x) for x in sources])
        except DataError:  # A computed index left its table, so this run says nothing.
            return
        place = () if rows is None else (rows,)
        for bounds, y in zip(self._bounds.values(), results, strict=True):
            if y.shape != bounds[0, *place].shape:  # The data decides its size, and decided otherwise.
                continue
            for side, pick in enumerate((np.fmin, np.fmax)):
                bounds[side, *place] = pick(bounds[side, *place], y)


def _step_by_step(graph: Graph) -> Graph:
    """Opens up the ops whose rounding is not just that of their operands and results."""

    def rule(node: Node, inputs: tuple[Tensor, ...]) -> Tensor | None:
        if not isinstance(node.op, p.Interpolate):
            return None
        # Engines round the place at which they sample, which mixes in a little more or less of a neighbour.
        (x,), size = inputs, max([n for n in node.inputs[0].shape[1:3] if isinstance(n, int)], default=256)
        nearby = ops.max(ops.abs(x), (1, 2), keepdims=True) * (math.pi * size / 32)
        everywhere = p.Broadcast(node.types[0].shape)(nearby)
        return node.op(x) + (everywhere - everywhere)  # Zero, until each side is shaken.

    return decompose(graph.rewrite(rule), lambda node: isinstance(node.op, p.Recurrent))
