"""A device whose every inexact step is a little off, by more than any real engine's rounding."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from kerasimport.check.tolerance import FLOAT32, Precision
from kerasimport.ir import Graph, NDArray, Node, Op
from kerasimport.ir import primitives as p
from kerasimport.ir.primitives.elementwise import COMPARISONS, FLOAT_FUNCTIONS, ROUNDINGS
from kerasimport.kernels.table import Kernel
from kerasimport.runtime.cpu.blocks import Finisher
from kerasimport.runtime.cpu.depthwise import Depthwise
from kerasimport.runtime.cpu.fusion import is_depthwise
from kerasimport.runtime.device import Device

_FLOAT64 = replace(FLOAT32, unit=2.0**-53, margin=1024, rounds_doubles=True)
_PERIOD = 32749  # A prime, so that the noise does not repeat along any axis of a tensor.
_MASKED = -1e8  # What lies below is a mask's marker, which swallows whatever is added to it on every engine.
# Engines compute these as differences from 1, and so lose their small results.
_COARSE_NEAR_ZERO = {
    "sigmoid", "hard_sigmoid", "tanh", "softplus", "elu", "erf", "expm1", "log1p", "sin", "cos",
}  # fmt: skip
_GATED = {"silu", "gelu", "gelu_tanh"}  # The operand times such a function.


class ShakyDevice(Device):
    def __init__(self, precision: Precision) -> None:
        self._precision, self._rng = precision, np.random.default_rng(0)
        self._before_a_step: set[Node] = set()
        self._doubles = None if precision.rounds_doubles else ShakyDevice(_FLOAT64)

    def prepare(self, graph: Graph) -> Graph:
        steps = [y for node in graph.nodes if _is_step(node) for y in node.outputs]
        self._before_a_step.update(Graph(graph.inputs, steps).nodes)
        return self._doubles.prepare(graph) if self._doubles else graph

    def shaken_input(self, x: NDArray) -> NDArray:
        """In 16 bits, an input is rounded before any op sees it."""
        if not self._precision.is_short or x.dtype.kind != "f":
            return x
        return np.where(x == np.rint(x), x, self._shake(x, self._precision.step))

    def kernel(self, node: Node) -> Kernel:
        if self._doubles and node.types[0].dtype == np.float64:
            return self._doubles.kernel(node)
        op, exact = node.op, _quick_convolution(node) or super().kernel(node)
        if node.types[0].dtype.kind != "f" or not _rounds(op):
            return exact
        # Sums are kept in float32 at least, and their error grows with the root of their length.
        terms = _terms(node)
        step = self._precision.step + min(self._precision, FLOAT32).step * math.sqrt(terms) / 8
        to_shake = [x.dtype.kind == "f" and self._needs_shaking(x.node.op, terms > 0) for x in node.inputs]
        shake = self._shake if isinstance(op, p.Conv | p.MatMul | p.Activation) else self._shake_unmasked
        keeps_whole = isinstance(op, p.Binary | p.Reduce | p.CumSum | p.MatMul)
        # Masks are exact. So are other whole numbers, and a step that takes them for ids relies on that.
        is_exact = self._is_whole if node in self._before_a_step else self._is_mask

        def run(*operands: NDArray) -> NDArray:
            if keeps_whole and all(is_exact(x.flat[:8]) and is_exact(x) for x in operands):
                y = np.asarray(exact(*operands))
                return np.where(y == np.rint(y), y, self._shake(y, step))
            shaken = [shake(x, step) if wanted else x for x, wanted in zip(operands, to_shake, strict=True)]
            return self._lose_digits(op, shake(np.asarray(exact(*shaken)), step), operands[0])

        return run

    def _needs_shaking(self, source: Op, is_summed: bool) -> bool:
        """Whether an operand must be shaken, given the op that made it."""
        if isinstance(source, p.Constant):  # No pooling averages out the errors of weights in 16 bits.
            return is_summed and self._precision.is_short
        return is_summed or not _rounds(source)

    def _is_whole(self, x: NDArray) -> bool:
        fits = (np.abs(x) <= 1 / self._precision.unit) | (np.abs(x) >= -_MASKED)
        return bool((fits & (x == np.rint(x))).all())

    def _is_mask(self, x: NDArray) -> bool:
        """Zeros, and one other whole number."""
        return self._is_whole(x) and len(np.unique(x[x != 0])) <= 1

    def _shake(self, x: NDArray, step: float) -> NDArray:
        return self._with_noise(np.multiply, x, _noise(1.0, step))

    def _shake_unmasked(self, x: NDArray, step: float) -> NDArray:
        y = self._shake(x, step)
        return y if x.min(initial=0) > _MASKED else np.where(x > _MASKED, y, x)

    def _lose_digits(self, op: Op, y: NDArray, operand: NDArray) -> NDArray:
        """The errors that do not shrink with the result."""
        function = op.function if isinstance(op, p.Activation | p.Unary) else None
        near_zero = _noise(0.0, self._precision.near_zero)
        if function in _GATED:
            return np.asarray(y + self._with_noise(np.multiply, operand, near_zero))
        if function in _COARSE_NEAR_ZERO or (isinstance(op, p.Softmax) and op.log):
            y = self._with_noise(np.add, y, near_zero)
        elif self._precision.smallest > FLOAT32.smallest and isinstance(op, p.MatMul | p.Conv):
            y = np.where(y == 0, y, self._with_noise(np.add, y, _noise(0.0, self._precision.smallest)))
        return np.abs(y) if function == "sigmoid" else y

    def _with_noise(self, function: np.ufunc, x: NDArray, noise: NDArray) -> NDArray:
        """One stretch of noise is used over and over, since drawing more would take longer than the op."""
        start, flat = int(self._rng.random() * _PERIOD), x.reshape(-1)
        y, stretch, whole = np.empty_like(flat), noise[start : start + _PERIOD], x.size - x.size % _PERIOD
        if whole:
            function(flat[:whole].reshape(-1, _PERIOD), stretch, out=y[:whole].reshape(-1, _PERIOD))
        function(flat[whole:], stretch[: x.size - whole], out=y[whole:])
        return y.reshape(x.shape)


def _noise(centre: float, width: float) -> NDArray:
    """Uniform around `centre`. The width is rounded, so that a few arrays serve all ops."""
    return _drawn(centre, round(4 * math.log2(width)))


@cache
def _drawn(centre: float, quarter_octaves: int) -> NDArray:
    width = 2 ** (quarter_octaves / 4)
    noise = np.random.default_rng(0).uniform(centre - width, centre + width, 2 * _PERIOD)
    return noise.astype(np.float32) if width > FLOAT32.unit else noise


def _quick_convolution(node: Node) -> Callable[..., NDArray] | None:
    """The tuned kernel of a depthwise convolution, which is many times faster than the plain one."""
    op = node.op
    if not isinstance(op, p.Conv) or 0 in node.types[0].shape or not is_depthwise(op, *node.inputs[:2]):
        return None
    source = node.inputs[0]
    return lambda x, kernel, bias=None: Depthwise(source, op.window, kernel, Finisher(bias, None))(x)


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
