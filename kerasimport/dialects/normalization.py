"""Norms, moments and normalisation."""

import math
from typing import Literal, TypeAlias

from kerasimport import ops
from kerasimport.dialects.arguments import Axes
from kerasimport.dialects.context import ArgumentError, Context
from kerasimport.dialects.known import as_number
from kerasimport.dialects.reductions import count_nonzero
from kerasimport.dialects.table import define
from kerasimport.dialects.values import EPSILON, floats, only, tensor
from kerasimport.ir import Operand, Tensor
from kerasimport.ir.arithmetic import as_float
from kerasimport.ir.types import normalize_axes

Order: TypeAlias = str | float | None


@define("keras.ops.{,linalg.}norm")
def norm(x: Tensor, ord: Order = None, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """Over two axes, an order is that of a matrix."""
    x, axes = as_float(x), (0, 1) if axis is None and x.ndim == 2 else axis
    if ord in (None, "euclidean", "fro"):
        return ops.sqrt(ops.sum(x * x, axes, keepdims))
    order = as_number(ord, "ord")
    extreme = ops.max if order > 0 else ops.min
    if axes and len(axes) == 2:
        if abs(order) not in (1, math.inf):
            raise ArgumentError(f"the matrix norm of order {order} is not supported")
        return extreme(ops.sum(ops.abs(x), axes[math.isinf(order)], keepdims=True), axes, keepdims)
    if math.isinf(order):
        return extreme(ops.abs(x), axes, keepdims)
    if order == 0:
        return ops.cast(count_nonzero(x, axes, keepdims), x.dtype)
    return ops.sum(ops.abs(x) ** order, axes, keepdims) ** (1 / order)


@define("tf.{,linalg.}norm", x="tensor", keepdims="keep_dims")
def tensorflow_norm(x: Tensor, ord: Order = None, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """Without an axis, even a matrix is one vector."""
    x = floats(x)
    if axis is None:
        return ops.reshape(norm(ops.reshape(x, [-1]), ord), [1] * x.ndim if keepdims else [])
    return norm(x, ord, axis, keepdims)


@define("tf.linalg.normalize", x="tensor")
def normalize_with_norm(x: Tensor, ord: Order = None, axis: Axes = None) -> tuple[Tensor, Tensor]:
    length = tensorflow_norm(x, ord, axis, keepdims=True)
    return x / length, length


@define("keras.ops.normalize")
def normalize(
    context: Context,
    x: Tensor,
    axis: Axes = (-1,),
    order: Order = 2,
    epsilon: float | None = None,
) -> Tensor:
    over_matrix = len(normalize_axes(axis, x.ndim)) == 2
    if over_matrix and order == 2 and context.writer.normalizes_by_matrix_norm:
        raise ArgumentError("the matrix norm of order 2 is not supported")
    length = norm(x, None if order == 2 else order, axis, keepdims=True)
    return x / ops.maximum(length, EPSILON if epsilon is None else epsilon)


@define("tf.{nn,math,linalg}.l2_normalize", axis="dim")
def l2_normalize(x: Tensor, axis: Axes = None, epsilon: float = 1e-12) -> Tensor:
    return ops.l2_normalize(x, axis, epsilon)


@define("K.l2_normalize")
def backend_l2_normalize(context: Context, x: Tensor, axis: Axes = None) -> Tensor:
    if context.writer.l2_normalize_has_no_floor:
        return l2_normalize(x, axis, 0)
    return l2_normalize(x, axis, EPSILON if context.writer.l2_normalize_floors_at_epsilon else 1e-12)


@define("tf.clip_by_norm")
def clip_by_norm(t: Tensor, clip_norm: Operand, axes: Axes = None) -> Tensor:
    return t * (tensor(clip_norm) / ops.maximum(norm(t, None, axes, keepdims=True), clip_norm))


@define("tf.nn.moments", keepdims="keep_dims")
def moments(x: Tensor, axes: Axes, shift: object = None, keepdims: bool = False) -> tuple[Tensor, Tensor]:
    """TensorFlow does not use `shift` either."""
    return ops.mean(floats(x), axes, keepdims), ops.var(x, axes, keepdims)


@define("keras.ops.moments")
def moments_in_keras(
    x: Tensor, axes: Axes, keepdims: bool = False, synchronized: object = False
) -> tuple[Tensor, Tensor]:
    return moments(x, axes, None, keepdims)


@define("tf.nn.batch_normalization")
def batch_normalization(
    x: Tensor,
    mean: Operand,
    variance: Operand,
    offset: Operand | None,
    scale: Operand | None,
    variance_epsilon: float,
) -> Tensor:
    x = floats(x)
    gamma, beta = (each if each is None else tensor(each, x.dtype) for each in (scale, offset))
    return ops.batch_norm(x, tensor(mean, x.dtype), tensor(variance, x.dtype), gamma, beta, variance_epsilon)


@define("K.batch_normalization")
def backend_batch_normalization(
    x: Tensor,
    mean: Operand,
    var: Operand,
    beta: Operand | None,
    gamma: Operand | None,
    axis: int = -1,
    epsilon: float = 1e-3,
) -> Tensor:
    """Releases disagree on what another axis means, and the early ones have epsilon in its place."""
    only("axis", axis, -1, x.ndim - 1)
    return batch_normalization(x, mean, var, beta, gamma, epsilon)


@define("keras.ops.batch_normalization")
def batch_normalization_along(
    x: Tensor,
    mean: Operand,
    variance: Operand,
    axis: Axes,
    offset: Operand | None = None,
    scale: Operand | None = None,
    epsilon: float = 1e-3,
) -> Tensor:
    statistics = _along(mean, x, axis), _along(variance, x, axis)
    offset, scale = (each if each is None else _along(each, x, axis) for each in (offset, scale))
    return batch_normalization(x, *statistics, offset, scale, epsilon)


@define("keras.ops.layer_normalization")
def layer_normalization(
    x: Tensor,
    gamma: Operand | None = None,
    beta: Operand | None = None,
    axis: Axes = (-1,),
    epsilon: float | None = None,
    rms_scaling: Literal[False] = False,
) -> Tensor:
    mean, variance = moments(x, axis, keepdims=True)
    gamma, beta = (each if each is None else _along(each, x, axis) for each in (gamma, beta))
    return batch_normalization(x, mean, variance, beta, gamma, EPSILON if epsilon is None else epsilon)


@define("keras.ops.rms_normalization")
def rms_normalization(
    x: Tensor, scale: Operand | None = None, axis: Axes = (-1,), epsilon: float | None = None
) -> Tensor:
    power = ops.mean(ops.square(floats(x)), axis, keepdims=True)
    y = x / ops.sqrt(power + (EPSILON if epsilon is None else epsilon))
    return y if scale is None else y * scale


def _along(values: Operand, x: Tensor, axis: Axes) -> Tensor:
    """Values that span some axes of `x`, shaped to broadcast against it."""
    if (y := tensor(values)).ndim == x.ndim:
        return y
    axes = normalize_axes(axis, x.ndim)
    return ops.reshape(y, [size if n in axes else 1 for n, size in enumerate(x.shape)])
