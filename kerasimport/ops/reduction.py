"""Reductions. `axis` is an int, several, or None for all."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

from kerasimport.ir import Dim, Tensor
from kerasimport.ir.arguments import as_dim
from kerasimport.ir.arithmetic import as_float, cast
from kerasimport.ir.primitives import ArgReduce, CumSum, Reduce, TopK
from kerasimport.ir.types import BOOL, normalize_axes, normalize_axis
from kerasimport.ops.elementwise import maximum, sqrt, square

Axes: TypeAlias = int | Sequence[int] | None


def _reduce(
    function: Literal["sum", "mean", "max", "min", "prod"], x: Tensor, axis: Axes, keepdims: bool
) -> Tensor:
    axes = normalize_axes(axis, x.ndim)
    y = Reduce(function, axes, bool(keepdims))(_countable(x)) if axes else x
    return cast(y, x.dtype) if function in ("max", "min") else y


def _countable(x: Tensor) -> Tensor:
    return cast(x, "int32") if x.dtype == BOOL else x


def sum(x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return _reduce("sum", x, axis, keepdims)


def mean(x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return _reduce("mean", as_float(x), axis, keepdims)


def max(x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return _reduce("max", x, axis, keepdims)


def min(x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return _reduce("min", x, axis, keepdims)


def prod(x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return _reduce("prod", x, axis, keepdims)


def any(x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return max(cast(x, BOOL), axis, keepdims)


def all(x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return min(cast(x, BOOL), axis, keepdims)


def var(x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return mean(square(x - mean(x, axis, keepdims=True)), axis, keepdims)


def l2_normalize(x: Tensor, axis: Axes = -1, epsilon: float = 1e-12) -> Tensor:
    """`x / sqrt(max(sum(x**2), epsilon))`."""
    return x / sqrt(maximum(sum(square(x), axis, keepdims=True), epsilon))


def argmax(x: Tensor, axis: int = -1) -> Tensor:
    return ArgReduce(normalize_axis(axis, x.ndim), "argmax")(_countable(x))


def argmin(x: Tensor, axis: int = -1) -> Tensor:
    return ArgReduce(normalize_axis(axis, x.ndim), "argmin")(_countable(x))


def cumsum(x: Tensor, axis: int) -> Tensor:
    return CumSum(normalize_axis(axis, x.ndim))(_countable(x))


def top_k(x: Tensor, count: Dim, axis: int = -1, largest: bool = True) -> tuple[Tensor, Tensor]:
    """The `count` largest or smallest values in order, and their indices."""
    values, indices = TopK(normalize_axis(axis, x.ndim), as_dim(count), bool(largest)).apply(x)
    return values, indices
