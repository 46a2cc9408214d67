"""Reductions, scans, sorting and normalisation."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from kerasimport import ops
from kerasimport.errors import UnsupportedError
from kerasimport.functions.context import Context
from kerasimport.functions.known import as_axes, as_int, as_number, as_size
from kerasimport.functions.table import define
from kerasimport.functions.values import EPSILON, dtype_of, only, tensor
from kerasimport.ir import Tensor, sizes
from kerasimport.ir.arithmetic import as_float
from kerasimport.ir.indexing import slice_axis
from kerasimport.ir.types import normalize_axes, normalize_axis
from kerasimport.ops.reduction import Axes

_SPELLING = {"x": "input_tensor input a", "axis": "reduction_indices", "keepdims": "keep_dims"}


class TopK(NamedTuple):
    values: Tensor
    indices: Tensor


def _typed_mean(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    """TensorFlow's mean of integers is an integer, rounded towards zero."""
    if x.dtype.kind not in "iu":
        return ops.mean(x, axis, keepdims)
    total = ops.sum(ops.cast(x, "int64"), axis, keepdims)
    count = sizes.product(x.shape[each] for each in normalize_axes(axis, x.ndim))
    return ops.cast(ops.sign(total) * (ops.abs(total) // count), x.dtype)


def _widened(x: Tensor) -> Tensor:
    return ops.cast(x, "int32") if x.dtype.kind in "iu" and x.dtype.itemsize < 4 else x


def _logsumexp(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    top = ops.stop_gradient(ops.max(x, axis, keepdims=True))
    top = ops.where(ops.isinf(top), 0, top)
    y = ops.log(ops.sum(ops.exp(x - top), axis, keepdims=True)) + top
    return y if keepdims else ops.squeeze(y, normalize_axes(axis, x.ndim))


def _median(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    axes = normalize_axes(axis, x.ndim)
    others = [each for each in range(x.ndim) if each not in axes]
    count = sizes.product(x.shape[each] for each in axes)
    rows = ops.reshape(ops.transpose(as_float(x), [*others, *axes]), [*(x.shape[n] for n in others), count])
    ranked = ops.top_k(rows, count)[0]
    y = (ranked[..., (count - 1) // 2] + ranked[..., count // 2]) / 2
    return ops.reshape(y, [1 if n in axes else size for n, size in enumerate(x.shape)]) if keepdims else y


_REDUCTIONS: dict[str, Callable[[Tensor, Axes, bool], Tensor]] = {
    "tf.{,math.}reduce_sum K.sum tf.raw_ops.Sum": ops.sum,
    "{keras.ops,T}.sum": lambda x, *how: ops.sum(_widened(x), *how),
    "tf.{,math.}reduce_prod K.prod tf.raw_ops.Prod": ops.prod,
    "tf.{,math.}reduce_mean tf.raw_ops.Mean": _typed_mean,
    "{keras.ops,T}.mean": ops.mean,
    "tf.{,math.}reduce_max {K,T}.max tf.raw_ops.Max": ops.max,
    "tf.{,math.}reduce_min {K,T}.min tf.raw_ops.Min": ops.min,
    "tf.{,math.}reduce_any {K,keras.ops,T}.any tf.raw_ops.Any": ops.any,
    "tf.{,math.}reduce_all {K,keras.ops,T}.all tf.raw_ops.All": ops.all,
    "tf.math.reduce_variance {K,keras.ops,T}.var": ops.var,
    "tf.math.reduce_std {K,keras.ops,T}.std": lambda x, *how: ops.sqrt(ops.var(x, *how)),
    "tf.{,math.}reduce_logsumexp {K,keras.ops}.logsumexp": _logsumexp,
    "tf.math.reduce_euclidean_norm tf.raw_ops.EuclideanNorm": lambda x, *how: ops.sqrt(ops.sum(x * x, *how)),
    "keras.ops.median": _median,
    "keras.ops.ptp": lambda x, *how: ops.max(x, *how) - ops.min(x, *how),
}


def _define_reduction(names: str, reduce: Callable[[Tensor, Axes, bool], Tensor]) -> None:
    @define(names, **_SPELLING)
    def reduction(x: Any, axis: Any = None, keepdims: Any = False) -> Tensor:
        return reduce(tensor(x), as_axes(axis), bool(keepdims))


for _names, _reduce in _REDUCTIONS.items():
    _define_reduction(_names, _reduce)


@define("K.mean")
def backend_mean(context: Context, x: Any, axis: Any = None, keepdims: Any = False) -> Tensor:
    x = tensor(x)
    typed = x.dtype.kind in "iu" and not context.writer.computes_with_theano
    return (_typed_mean if typed else ops.mean)(x, as_axes(axis), bool(keepdims))


@define("keras.ops.{max,amax}", x="a")
def largest(x: Any, axis: Any = None, keepdims: Any = False, initial: Any = None) -> Tensor:
    return ops.clip(ops.max(tensor(x), as_axes(axis), keepdims), low=initial)


@define("keras.ops.{min,amin}", x="a")
def smallest(x: Any, axis: Any = None, keepdims: Any = False, initial: Any = None) -> Tensor:
    return ops.clip(ops.min(tensor(x), as_axes(axis), keepdims), high=initial)


@define("{keras.ops,T}.prod", x="a")
def prod(x: Any, axis: Any = None, keepdims: Any = False, dtype: Any = None) -> Tensor:
    return ops.prod(_widened(tensor(x, dtype)), as_axes(axis), keepdims)


@define("keras.ops.average")
def average(x: Any, axis: Any = None, weights: Any = None) -> Tensor:
    x, axes = as_float(tensor(x)), as_axes(axis)
    if weights is None:
        return ops.mean(x, axes)
    weights = tensor(weights, x.dtype)
    if weights.ndim != x.ndim:
        along = normalize_axis(as_int(axis), x.ndim)
        weights = ops.broadcast_to(ops.reshape(weights, [-1] + [1] * (x.ndim - along - 1)), x.shape)
    return ops.sum(x * weights, axes) / ops.sum(weights, axes)


@define("tf.{,math.}count_nonzero", **_SPELLING)
def count_nonzero(x: Any, axis: Any = None, keepdims: Any = False, dtype: Any = "int64") -> Tensor:
    return ops.cast(ops.sum(ops.cast(tensor(x), bool), as_axes(axis), bool(keepdims)), dtype_of(dtype))


define("keras.ops.count_nonzero")(lambda x, axis=None: count_nonzero(x, axis, dtype="int32"))


def _define_search(name: str, search: Callable[[Tensor, int], Tensor]) -> None:
    @define(f"tf.{{,math.}}{name} tf.raw_ops.Arg{name[3:].title()}", axis="dimension")
    def in_tensorflow(input: Any, axis: Any = None, output_type: Any = "int64") -> Tensor:
        return ops.cast(search(tensor(input), 0 if axis is None else as_int(axis)), dtype_of(output_type))

    @define(f"K.{name}")
    def in_backend(x: Any, axis: Any = -1) -> Tensor:
        return search(tensor(x), as_int(axis))

    @define(f"{{keras.ops,T}}.{name}")
    def in_ops(x: Any, axis: Any = None, keepdims: Any = False) -> Tensor:
        x = tensor(x)
        if axis is None:
            return ops.cast(ops.reshape(search(ops.reshape(x, [-1]), 0), [1] * x.ndim * keepdims), "int32")
        y = ops.cast(search(x, as_int(axis)), "int32")
        return ops.expand_dims(y, as_int(axis)) if keepdims else y


_define_search("argmax", ops.argmax)
_define_search("argmin", ops.argmin)


def _shifted(x: Tensor, axis: int, count: int, fill: int) -> Tensor:
    padded = ops.pad(x, [(count * (each == axis), 0) for each in range(x.ndim)], value=fill)
    return ops.reshape(slice_axis(padded, axis, 0, x.shape[axis]), x.shape)


def _cumprod(x: Tensor, axis: int) -> Tensor:
    """Each round doubles the number of factors in every cell."""
    for bit in range((as_int(x.shape[axis], "the length of a cumulative product") - 1).bit_length()):
        x = x * _shifted(x, axis, 2**bit, 1)
    return x


def _define_scan(name: str, scan: Callable[[Tensor, int], Tensor], neutral: int) -> None:
    @define(f"{{tf,tf.math,K}}.{name} tf.raw_ops.{name.title()}")
    def in_tensorflow(x: Any, axis: Any = 0, exclusive: Any = False, reverse: Any = False) -> Tensor:
        x = tensor(x)
        along = normalize_axis(as_int(axis), x.ndim)
        x = ops.flip(x, along) if reverse else x
        y = scan(_shifted(x, along, 1, neutral) if exclusive else x, along)
        return ops.flip(y, along) if reverse else y

    @define(f"{{keras.ops,T}}.{name}")
    def in_ops(x: Any, axis: Any = None, dtype: Any = None) -> Tensor:
        x = tensor(x, dtype)
        x = ops.cast(x, "int32") if x.dtype.kind == "b" else x
        return in_tensorflow(ops.reshape(x, [-1])) if axis is None else in_tensorflow(x, axis)


_define_scan("cumsum", ops.cumsum, 0)
_define_scan("cumprod", _cumprod, 1)


@define("keras.ops.diff")
def diff(a: Any, n: Any = 1, axis: Any = -1) -> Tensor:
    x: Tensor = tensor(a)
    along = normalize_axis(as_int(axis), x.ndim)
    only("n", n, *range(9))
    for _ in range(n):
        x = slice_axis(x, along, 1, None) - slice_axis(x, along, None, -1)
    return x


@define("{tf.math,tf.nn,keras.ops}.top_k tf.raw_ops.TopKV2", x="input")
def top_k(x: Any, k: Any = 1, sorted: Any = True, index_type: Any = "int32", is_stable: Any = True) -> TopK:
    """Sorted and stable is one of the orders that each of the other settings allows."""
    values, indices = ops.top_k(tensor(x), as_size(k, "k"))
    return TopK(values, ops.cast(indices, dtype_of(index_type)))


def _sorted(x: Any, axis: Any, direction: str) -> tuple[Tensor, Tensor]:
    only("direction", direction, "ASCENDING", "DESCENDING")
    x, along = (ops.reshape(tensor(x), [-1]), 0) if axis is None else (tensor(x), as_int(axis))
    return ops.top_k(x, x.shape[along], along, largest=direction == "DESCENDING")


@define("{tf,keras.ops}.sort", x="values")
def sort(x: Any, axis: Any = -1, direction: str = "ASCENDING") -> Tensor:
    return _sorted(x, axis, direction)[0]


@define("{tf,keras.ops}.argsort", x="values")
def argsort(x: Any, axis: Any = -1, direction: str = "ASCENDING", stable: Any = False) -> Tensor:
    return ops.cast(_sorted(x, axis, direction)[1], "int32")


@define("tf.{,linalg.}norm keras.ops.{,linalg.}norm", x="tensor", keepdims="keep_dims")
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Tensor:
    x, axes = as_float(tensor(x)), as_axes(axis)
    if ord in (None, "euclidean", "fro"):
        return ops.sqrt(ops.sum(x * x, axes, keepdims))
    # For a matrix, the other orders are not those of its flattened elements.
    if len(normalize_axes(axes, x.ndim)) == 2:
        raise UnsupportedError(f"the matrix norm of order {ord!r:.20} is not supported")
    order = as_number(ord, "ord")
    if math.isinf(order):
        return (ops.max if order > 0 else ops.min)(ops.abs(x), axes, keepdims)
    if order == 0:
        return ops.cast(count_nonzero(x, axes, keepdims), x.dtype)
    return ops.sum(ops.abs(x) ** order, axes, keepdims) ** (1 / order)


@define("tf.linalg.normalize", x="tensor")
def normalize_with_norm(x: Any, ord: Any = None, axis: Any = None) -> tuple[Tensor, Tensor]:
    length = norm(x, ord, axis, keepdims=True)
    return tensor(x) / length, length


@define("keras.ops.normalize")
def normalize(x: Any, axis: Any = -1, order: Any = 2, epsilon: Any = None) -> Tensor:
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
    return ops.mean(tensor(x), as_axes(axes), keepdims), ops.var(tensor(x), as_axes(axes), keepdims)


define("keras.ops.moments")(
    lambda x, axes, keepdims=False, synchronized=False: moments(x, axes, None, keepdims)
)


@define("tf.nn.batch_normalization")
def batch_normalization(
    x: Any, mean: Any, variance: Any, offset: Any, scale: Any, variance_epsilon: Any
) -> Tensor:
    x = tensor(x)
    gamma, beta = (each if each is None else tensor(each, x.dtype) for each in (scale, offset))
    return ops.batch_norm(x, tensor(mean, x.dtype), tensor(variance, x.dtype), gamma, beta, variance_epsilon)


@define("K.batch_normalization")
def backend_batch_normalization(
    x: Any, mean: Any, var: Any, beta: Any, gamma: Any, *, axis: Any = -1, epsilon: Any = 1e-3
) -> Tensor:
    """Releases disagree on the sixth position, and on what another axis means."""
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
    power = ops.mean(ops.square(tensor(x)), as_axes(axis), keepdims=True)
    y = tensor(x) / ops.sqrt(power + (EPSILON if epsilon is None else epsilon))
    return y if scale is None else y * scale


def _along(values: Any, x: Tensor, axis: Any) -> Tensor | None:
    """Values that span some axes of `x`, shaped to broadcast against it."""
    if values is None or tensor(values).ndim == x.ndim:
        return values if values is None else tensor(values)
    axes = normalize_axes(as_axes(axis), x.ndim)
    return ops.reshape(tensor(values), [size if n in axes else 1 for n, size in enumerate(x.shape)])
