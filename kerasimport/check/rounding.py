"""Measures how far rounding can move each element, by running the model with a random error in every step."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from kerasimport import ops
from kerasimport.check.probe import Probe
from kerasimport.check.tolerance import FLOAT32, Precision
from kerasimport.errors import DataError
from kerasimport.executor.device import Device
from kerasimport.executor.program import Program
from kerasimport.ir import Graph, NDArray, Node, Op, Tensor
from kerasimport.ir import primitives as p
from kerasimport.ir.primitives.elementwise import COMPARISONS, FLOAT_FUNCTIONS, ROUNDINGS
from kerasimport.ir.rows import rows_interact
from kerasimport.passes import bind_weights
from kerasimport.passes.decompose import decompose

RUNS = 12
_ELEMENTS_AT_ONCE = 2**18  # Of the inputs.
_OFFSETS = 2**12
_MASKED = -1e8  # What lies below is a mask's marker, which swallows whatever is added to it on every engine.
# Engines compute these as differences from 1, and so lose their small results.
_COARSE_NEAR_ZERO = {
    "sigmoid",
    "hard_sigmoid",
    "tanh",
    "softplus",
    "elu",
    "erf",
    "expm1",
    "log1p",
    "sin",
    "cos",
}
_GATED = {"silu", "gelu", "gelu_tanh"}  # The operand times such a function.


class Rounding:
    """The range of each element of `tensors` over the runs so far.

    The graph is not optimised, so it has every step that Keras has, and no faulty rewrite counts as rounding.
    """

    def __init__(self, probe: Probe, tensors: Sequence[Tensor], precision: Precision) -> None:
        self._sources, self._tensors = probe.sources, list(dict.fromkeys(tensors))
        graph = bind_weights(probe.network.graph(self._tensors), probe.model._stored_weights())
        self._has_free_rows = not rows_interact(graph)
        self._program = Program(_step_by_step(graph), _Shaky(precision))
        self._bounds = {
            tensor: np.full((2, *value.shape), np.nan, np.promote_types(value.dtype, "float32"))
            for tensor, value in zip(self._tensors, probe.fetch(self._tensors), strict=True)
        }

    def reach(self, tensor: Tensor) -> NDArray:
        low, high = self._bounds[tensor]
        with np.errstate(all="ignore"):
            return np.asarray(np.nan_to_num(high - low, posinf=0))

    def run(self, doubts: Mapping[Tensor, NDArray]) -> None:
        """Run once more, on the rows in which `doubts` marks an element."""
        if not self._has_free_rows:
            self._run(self._sources, None)
            return
        rows = np.flatnonzero(np.any([x.reshape(len(x), -1).any(axis=1) for x in doubts.values()], axis=0))
        at_once = max(_ELEMENTS_AT_ONCE // max(sum(x[0].size for x in self._sources), 1), 1)
        if len(self._sources[0]) * 64 <= at_once:  # A plan for fewer rows would cost more than it saves.
            rows = np.arange(len(self._sources[0]))
        for part in np.array_split(rows, math.ceil(len(rows) / at_once)):
            self._run([x[part] for x in self._sources], part)

    def _run(self, sources: Sequence[NDArray], rows: NDArray | None) -> None:
        try:
            with np.errstate(all="ignore"):
                results = self._program(sources)
        except DataError:  # A computed index left its table, so this run says nothing.
            return
        place = () if rows is None else (rows,)
        for tensor, y in zip(self._tensors, results, strict=True):
            bounds = self._bounds[tensor]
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


class _Shaky(Device):
    """The host, on which the operands and the result of each inexact op are a little off."""

    def __init__(self, precision: Precision) -> None:
        self._precision, self._rng = precision, np.random.default_rng(0)
        self._pool = np.empty(0, np.float32)
        self._before_a_step: set[Node] = set()

    def prepare(self, graph: Graph) -> Graph:
        steps = [y for node in graph.nodes if _is_step(node) for y in node.outputs]
        self._before_a_step.update(Graph(graph.inputs, steps).nodes)
        return graph

    def kernel(self, node: Node) -> Callable[..., NDArray]:
        exact = super().kernel(node)
        if node.types[0].dtype.kind != "f" or not _rounds(node.op):
            return exact
        # Sums are kept in float32 at least, and their error grows with the root of their length.
        step = self._precision.step + FLOAT32.step * math.sqrt(_terms(node)) / 8
        computed = [x.dtype.kind == "f" and p.constant_value(x) is None for x in node.inputs]
        keeps_whole = isinstance(node.op, p.Binary | p.Reduce | p.CumSum | p.MatMul)
        # Masks are exact. So are other whole numbers, and a step that takes them for ids relies on that.
        is_exact = self._is_whole if node in self._before_a_step else self._is_mask

        def run(*operands: NDArray) -> NDArray:
            if keeps_whole and all(is_exact(x.flat[:8]) and is_exact(x) for x in operands):
                y = exact(*operands)
                return np.where(y == np.rint(y), y, self._shake(y, step))
            shaken = [
                self._shake(x, step) if is_computed else x
                for x, is_computed in zip(operands, computed, strict=True)
            ]
            return self._lose_digits(node.op, self._shake(exact(*shaken), step), operands[0])

        return run

    def _is_whole(self, x: NDArray) -> bool:
        fits = (np.abs(x) <= 1 / self._precision.unit) | (np.abs(x) >= -_MASKED)
        return bool((fits & (x == np.rint(x))).all())

    def _is_mask(self, x: NDArray) -> bool:
        """Zeros, and one other whole number."""
        return self._is_whole(x) and len(np.unique(x[x != 0])) <= 1

    def _shake(self, x: NDArray, step: float) -> NDArray:
        y = x * (self._noise(x) * step + 1)
        if self._precision.smallest > FLOAT32.smallest:
            y += np.where(x == 0, 0, self._noise(x) * self._precision.smallest)
        return np.asarray(y if x.min(initial=0) > _MASKED else np.where(x > _MASKED, y, x), x.dtype)

    def _lose_digits(self, op: Op, y: NDArray, operand: NDArray) -> NDArray:
        function = op.function if isinstance(op, p.Activation | p.Unary) else None
        if function in _GATED:
            return np.asarray(y + self._noise(y) * self._precision.near_zero * operand)
        if function in _COARSE_NEAR_ZERO or (isinstance(op, p.Softmax) and op.log):
            y = np.asarray(y + self._noise(y) * self._precision.near_zero, y.dtype)
        return np.abs(y) if function == "sigmoid" else y

    def _noise(self, like: NDArray) -> NDArray:
        """Uniform from -1 to 1. It is cut from a pool, since drawing it would take longer than the op."""
        if len(self._pool) < like.size + _OFFSETS:
            self._pool = self._rng.random(like.size + 2 * _OFFSETS, np.float32) * 2 - 1
        start = int(self._rng.random() * _OFFSETS)
        return self._pool[start : start + like.size].reshape(like.shape)


def _is_step(node: Node) -> bool:
    match node.op:
        case p.Unary(function) | p.Binary(function):
            return function in (*ROUNDINGS, *COMPARISONS, "sign", "floor_divide", "mod", "power")
        case p.Cast(dtype):
            return bool(dtype.kind != "f")
    return False


def _rounds(op: Op) -> bool:
    match op:
        case p.Activation(function):
            return function not in ("linear", "relu", "clip")
        case p.Unary(function):
            return function in FLOAT_FUNCTIONS
        case p.Binary(function) | p.Reduce(function) | p.Pool(function):
            return function not in ("maximum", "minimum", "max", "min")
    return isinstance(
        op, p.MatMul | p.Conv | p.ConvTranspose | p.CumSum | p.SumRows | p.Softmax | p.LayerNorm
    )


def _terms(node: Node) -> int:
    """How many terms are summed for one element of the result."""
    sizes = []
    match node.op:
        case p.Conv():
            sizes = list(node.inputs[1].shape[:-1])
        case p.ConvTranspose(window):
            sizes = [*window.size, node.inputs[0].shape[-1]]
        case p.Pool(window=window):
            sizes = list(window.size)
        case p.MatMul():
            sizes = [node.inputs[0].shape[-1]]
        case p.Reduce() | p.CumSum() | p.Softmax() | p.LayerNorm():
            sizes = list(node.op.spans(*(x.type for x in node.inputs)))
    return math.prod(size for size in sizes if isinstance(size, int)) if sizes else 0
