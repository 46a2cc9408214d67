"""Runs the unchanged model on one batch."""

from collections.abc import Iterable, Sequence

import numpy as np

from kerasimport import ops
from kerasimport.check.rounding import Rounding
from kerasimport.check.tolerance import Precision
from kerasimport.importer.lowered import LoweredModel
from kerasimport.ir import Graph, NDArray, Tensor
from kerasimport.ir import primitives as p
from kerasimport.runtime.engines import open_runner
from kerasimport.runtime.feeding import arrange, zero_states
from kerasimport.runtime.options import NUMPY, EngineOptions


class Probe:
    """`sources` holds the inputs, then the states. Each tensor is computed once."""

    def __init__(
        self,
        model: LoweredModel,
        sources: Sequence[NDArray],
        options: EngineOptions = NUMPY,
        *,
        is_random: bool = False,
    ) -> None:
        self.model, self.network, self.sources = model, model.network, list(sources)
        self.options, self.engine, self.is_random = options, options.engine, is_random
        self.notes: list[str] = []
        self._values = dict(zip(self.network.sources, sources, strict=True))
        self._term_sizes: dict[Tensor, NDArray] = {}
        self._roundings: dict[tuple[Precision, tuple[Tensor, ...]], Rounding] = {}

    @property
    def inputs(self) -> list[NDArray]:
        return self.sources[: len(self.network.inputs)]

    @property
    def rows(self) -> int:
        return len(np.atleast_1d(self.sources[0]))

    def fetch(self, tensors: Iterable[Tensor], graph: Graph | None = None) -> list[NDArray]:
        """The tensors' values. `graph`, if given, is the optimised graph to just these tensors."""
        tensors = list(tensors)
        if missing := [tensor for tensor in tensors if tensor not in self._values]:
            wanted = missing if graph is None else tensors
            runner = open_runner(with_term_sizes(graph or self.model.graph(wanted)), self.options)
            self.keep(wanted, [np.asarray(y) for y in runner(self.sources)])
        return [self._values[tensor] for tensor in tensors]

    def keep(self, tensors: Sequence[Tensor], results: Sequence[NDArray]) -> None:
        """Take the results of the graph to `tensors`, as `with_term_sizes` extends it."""
        self._values.update(zip(tensors, results[: len(tensors)], strict=True))
        self._term_sizes.update(zip(tensors, results[len(tensors) :], strict=True))

    def term_size(self, tensor: Tensor) -> NDArray:
        """For each element of a sum, how large its terms are; for any other, the element."""
        (values,) = self.fetch([tensor])
        return self._term_sizes.get(tensor, values)

    def rounding(self, tensors: Sequence[Tensor], precision: Precision) -> Rounding:
        """The same for all who ask, since its runs are dear."""
        if (key := (precision, tuple(tensors))) not in self._roundings:
            values = dict(zip(tensors, self.fetch(tensors), strict=True))
            self._roundings[key] = Rounding(self.model, self.sources, values, precision)
        return self._roundings[key]

    def on_rows(self, rows: Sequence[int]) -> "Probe":
        """A probe on these rows. One past the last is the first again."""
        sources = [x.take(rows, axis=0, mode="wrap") for x in self.sources]
        return Probe(self.model, sources, self.options, is_random=self.is_random)


def probe_on(model: LoweredModel, inputs: object, options: EngineOptions = NUMPY) -> Probe:
    """A probe on what `predict` takes, from which a stateful model starts at zero."""
    arrays = arrange(inputs, model.inputs)
    return Probe(model, [*arrays, *zero_states(model.network, arrays)], options)


def count_rows(count: int) -> str:
    return f"{count:,} row{'s' * (count != 1)}"


def with_term_sizes(graph: Graph) -> Graph:
    """`graph` with a further output for each of its own: the root of its terms' squares, or itself.

    The terms of a deep graph carry more error, and count for up to ten times their size.
    """
    depth = sum(isinstance(node.op, p.MatMul | p.Conv | p.ConvTranspose) for node in graph.nodes)
    weight = min(max(depth / 5, 1), 10)
    sizes = [(y, _term_size(y)) for y in graph.outputs]
    return Graph(graph.inputs, [*graph.outputs, *(y if size is None else size * weight for y, size in sizes)])


def _term_size(y: Tensor) -> Tensor | None:
    if y.dtype != np.float32:
        return None
    match y.node.op, y.node.inputs:
        case p.Activation("relu" | "leaky_relu"), [x]:
            return _term_size(x)
        case p.Softmax(log=False) | p.Activation("sigmoid"), [x]:
            return None if (size := _term_size(x)) is None else size * y * (1 - y)
        case p.Binary("add"), [x, other] if x.shape == y.shape and p.constant_value(other) is not None:
            return _term_size(x)
        case p.Reshape() | p.Transpose() as op, [x]:
            return None if (size := _term_size(x)) is None else op(size)
        case p.MatMul() | p.Conv() | p.ConvTranspose() as op, [x, kernel, *_]:
            if (weights := p.constant_value(kernel)) is not None:
                with np.errstate(all="ignore"):
                    return ops.sqrt(op(x * x, p.Constant(weights * weights)()))
        case p.LayerNorm(), [_, scale, _]:
            return p.Broadcast(y.shape)(ops.abs(scale))
    return None
