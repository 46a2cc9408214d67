"""Norms, moments and normalisation."""

import math
from typing import Any

from kerasimport import ops
from kerasimport.dialects.context import ArgumentError, Context
from kerasimport.dialects.known import as_axes, as_number
from kerasimport.dialects.reductions import count_nonzero
from kerasimport.dialects.table import define
from kerasimport.dialects.values import EPSILON, floats, only, tensor
from kerasimport.ir import Tensor
from kerasimport.ir.arithmetic import as_float
from kerasimport.ir.types import normalize_axes


@define("keras.ops.{,linalg.}norm")
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Tensor:
    """Over two axes, an order is that of a matrix."""
    x, axes = as_float(tensor(x)), as_axes(axis)
    axes = (0, 1) if axes is None and x.ndim == 2 else axes
    if ord in (None, "euclidean", "fro"):
        return ops.sqrt(ops.sum(x * x, axes, keepdims))
    if axes and len(axes) == 2:
        if ord not in (1, -1, math.inf, -math.inf):
            raise ArgumentError(f"the matrix norm of order {ord!r:.20} is not supported")
        sums = ops.sum(ops.abs(x), axes[math.isinf(ord)], keepdims=True)
        return (ops.max if ord > 0 else ops.min)(sums, axes, keepdims)
    order = as_number(ord, "ord")
    if math.isinf(order):
        return (ops.max if order > 0 else ops.min)(ops.abs(x), axes, keepdims)
    if order == 0:
        return ops.cast(count_nonzero(x, axes, keepdims), x.dtype)
    return ops.sum(ops.abs(x) ** order, axes, keepdims) ** (1 / order)


@define("tf.{,linalg.}norm", x="tensor", keepdims="keep_dims")
def tensorflow_norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Tensor:
    """Without an axis, even a matrix is one vector."""
    x = floats(x)
    if axis is None:
        return ops.reshape(norm(ops.reshape(x, [-1]), ord), [1] * x.ndim if keepdims else [])
    return norm(x, ord, axis, keepdims)


@define("tf.linalg.normalize", x="tensor")
def normalize_with_norm(x: Any, ord: Any = None, axis: Any = None) -> tuple[Tensor, Tensor]:
    length = tensorflow_norm(x, ord, axis, keepdims=True)
    return tensor(x) / length, length


@define("keras.ops.normalize")
def normalize(context: Context, x: Any, axis: Any = -1, order: Any = 2, epsilon: Any = None) -> Tensor:
    over_matrix = len(normalize_axes(as_axes(axis), tensor(x).ndim)) == 2
    if over_matrix and order == 2 and context.writer.normalizes_by_matrix_norm:
        raise ArgumentError("the matrix norm of order 2 is not supported")
    length = norm(x, None if order == 2 else order, axis, keepdims=True)
    return tensor(x) / ops.maximum(length, EPSILON if epsilon is None else epsilon)


@define("tf.{nn,math,linalg}.l2_normalize", axis="dim")
def l2_normalize(x: Any, axis: Any = None, epsilon: Any = 1e-12) -> Tensor:
    return ops.l2_normalize(tensor(x), as_axes(axis), as_number(epsilon, "epsilon"))


@define("K.l2_normalize")
def backend_l2_normalize(context: Context, x: Any, axis: Any = None) -> Tensor:
    if context.writer.computes_with_theano:
        return l2_normalize(x, axis, 0 if context.writer.has_keras1_backend else EPSILON)
    return l2_normalize(x, axis)


@define("tf.clip_by_norm")
def clip_by_norm(t: Any, clip_norm: Any, axes: Any = None) -> Tensor:
    return tensor(t) * (tensor(clip_norm) / ops.maximum(norm(t, None, axes, keepdims=True), clip_norm))


@define("tf.nn.moments", keepdims="keep_dims")
def moments(x: Any, axes: Any, shift: Any = None, keepdims: Any = False) -> tuple[Tensor, Tensor]:
    """TensorFlow does not use `shift` either."""
    return ops.mean(floats(x), as_axes(axes), keepdims), ops.var(tensor(x), as_axes(axes), keepdims)


define("keras.ops.moments")(
    lambda x, axes, keepdims=False, synchronized=False: moments(x, axes, None, keepdims)
)


@define("tf.nn.batch_normalization")
def batch_normalization(
    x: Any, mean: Any, variance: Any, offset: Any, scale: Any, variance_epsilon: Any
) -> Tensor:
    x = floats(x)
    gamma, beta = (each if each is None else tensor(each, x.dtype) for each in (scale, offset))
    return ops.batch_norm(x, tensor(mean, x.dtype), tensor(variance, x.dtype), gamma, beta, variance_epsilon)


@define("K.batch_normalization")
def backend_batch_normalization(
    x: Any, mean: Any, var: Any, beta: Any, gamma: Any, axis: Any = -1, epsilon: Any = 1e-3
) -> Tensor:
    """Releases disagree on what another axis means, and the early ones have epsilon in its place."""
    only("axis", axis, -1, tensor(x).ndim - 1)
    return batch_normalization(x, mean, var, beta, gamma, epsilon)


@define("keras.ops.batch_normalization")
def batch_normalization_along(
    x: Any, mean: Any, variance: Any, axis: Any, offset: Any = None, scale: Any = None, epsilon: Any = 1e-3
) -> Tensor:
    mean, variance, offset, scale = (
        _along(each, tensor(x), axis) for each in (mean, variance, offset, scale)
    )
    return batch_normalization(x, mean, variance, offset, scale, epsilon)


@define("keras.ops.layer_normalization")
def layer_normalization(
    x: Any, gamma: Any = None, beta: Any = None, axis: Any = -1, epsilon: Any = None, rms_scaling: Any = False
) -> Tensor:
    only("rms_scaling", rms_scaling, False)
    mean, variance = moments(x, axis, keepdims=True)
    gamma, beta = (_along(each, tensor(x), axis) for each in (gamma, beta))
    return batch_normalization(x, mean, variance, beta, gamma, EPSILON if epsilon is None else epsilon)


@define("keras.ops.rms_normalization")
def rms_normalization(x: Any, scale: Any = None, axis: Any = -1, epsilon: Any = None) -> Tensor:
    power = ops.mean(ops.square(floats(x)), as_axes(axis), keepdims=True)
    y = tensor(x) / ops.sqrt(power + (EPSILON if epsilon is None else epsilon))
    return y if scale is None else y * scale


def _along(values: Any, x: Tensor, axis: Any) -> Tensor | None:
    """Values that span some axes of `x`, shaped to broadcast against it."""
    if values is None or tensor(values).ndim == x.ndim:
        return values if values is None else tensor(values)
    axes = normalize_axes(as_axes(axis), x.ndim)
    return ops.reshape(tensor(values), [size if n in axes else 1 for n, size in enumerate(x.shape)])
