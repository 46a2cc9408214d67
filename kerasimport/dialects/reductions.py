"""Reductions, scans and sorting."""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from kerasimport import ops
from kerasimport.dialects.arguments import Axes
from kerasimport.dialects.context import ArgumentError, Context
from kerasimport.dialects.known import as_int, known_value
from kerasimport.dialects.table import define
from kerasimport.dialects.values import INT32, counted, floats, only, size_of, tensor, widened
from kerasimport.ir import Dim, DType, Operand, Tensor, sizes
from kerasimport.ir.arithmetic import as_float
from kerasimport.ir.indexing import slice_axis
from kerasimport.ir.types import INT64, normalize_axes, normalize_axis

_Reduce: TypeAlias = Callable[[Tensor, Axes, bool], Tensor]
_SPELLING = {"x": "input_tensor input a", "axis": "reduction_indices", "keepdims": "keep_dims"}


class Ranked(NamedTuple):
    values: Tensor
    indices: Tensor


def _count(x: Tensor, axis: Axes) -> Dim:
    return sizes.product(x.shape[each] for each in normalize_axes(axis, x.ndim))


def _typed_mean(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    """TensorFlow's mean of integers is an integer, rounded towards zero."""
    if x.dtype.kind not in "iu":
        return ops.mean(x, axis, keepdims)
    total = ops.sum(ops.cast(x, "int64"), axis, keepdims)
    return ops.cast(ops.sign(total) * (ops.abs(total) // _count(x, axis)), x.dtype)


def _product(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    """Integers go through a scan where they can, since ONNX Runtime's own product does not wrap round."""
    y, axes = ops.prod(x, axis, keepdims), normalize_axes(axis, x.ndim)
    can_scan = all(isinstance(x.shape[each], int) and x.shape[each] for each in axes)
    if x.dtype.kind not in "iu" or known_value(y) is not None or not can_scan:
        return y
    for each in axes:
        x = slice_axis(_cumprod(x, each), each, -1, None)
    return ops.reshape(x, y.shape)


def _floats_or_flags(x: Tensor) -> Tensor:
    return x if x.dtype.kind == "b" else floats(x)


def _euclidean_norm(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    if axis == ():
        raise ArgumentError("axis=[] is not supported: only some releases then keep the signs")
    return ops.sqrt(ops.sum(floats(x) * x, axis, keepdims))


def _logsumexp(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    x = as_float(x)
    top = ops.stop_gradient(ops.max(x, axis, keepdims=True))
    top = ops.where(ops.isinf(top), 0, top)
    y = ops.log(ops.sum(ops.exp(x - top), axis, keepdims=True)) + top
    return y if keepdims else ops.squeeze(y, normalize_axes(axis, x.ndim))


def _median(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    axes = normalize_axes(axis, x.ndim)
    others = [each for each in range(x.ndim) if each not in axes]
    count = _count(x, axes)
    rows = ops.reshape(ops.transpose(as_float(x), [*others, *axes]), [*(x.shape[n] for n in others), count])
    ranked = ops.top_k(rows, count)[0]
    y = (ranked[..., (count - 1) // 2] + ranked[..., count // 2]) / 2
    y = ops.where(ops.any(ops.isnan(rows), -1), math.nan, y)
    return ops.reshape(y, [1 if n in axes else size for n, size in enumerate(x.shape)]) if keepdims else y


_REDUCTIONS: dict[str, _Reduce] = {
    "tf.{,math.}reduce_sum K.sum tf.raw_ops.Sum": ops.sum,
    "keras.ops.sum": lambda x, *how: ops.sum(widened(x), *how),
    "tf.{,math.}reduce_prod K.prod tf.raw_ops.Prod": _product,
    "tf.{,math.}reduce_mean tf.raw_ops.Mean": _typed_mean,
    "keras.ops.mean": ops.mean,
    "tf.{,math.}reduce_max {K,T}.max tf.raw_ops.Max": ops.max,
    "tf.{,math.}reduce_min {K,T}.min tf.raw_ops.Min": ops.min,
    "tf.{,math.}reduce_any {keras.ops,T}.any tf.raw_ops.Any": ops.any,
    "tf.{,math.}reduce_all {keras.ops,T}.all tf.raw_ops.All": ops.all,
    "tf.math.reduce_variance keras.ops.var": ops.var,
    "tf.math.reduce_std keras.ops.std": lambda x, *how: ops.sqrt(ops.var(x, *how)),
    "K.var": lambda x, *how: ops.var(_floats_or_flags(x), *how),
    "K.std": lambda x, *how: ops.sqrt(ops.var(_floats_or_flags(x), *how)),
    "tf.{,math.}reduce_logsumexp {K,keras.ops}.logsumexp": _logsumexp,
    "tf.math.reduce_euclidean_norm tf.raw_ops.EuclideanNorm": _euclidean_norm,
    "keras.ops.median": _median,
    "keras.ops.ptp": lambda x, *how: ops.max(x, *how) - ops.min(x, *how),
}


def _apply(reduce: _Reduce, context: Context, x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    if axis == () and context.writer.computes_with_theano:
        raise ArgumentError("axis=[] is not supported on Theano, where its meaning varies")
    return reduce(x, axis, keepdims)


for _names, _reduce in _REDUCTIONS.items():
    define(_names, _reduce, **_SPELLING)(_apply)


@define("K.any", ops.any)
@define("K.all", ops.all)
def truth(reduce: _Reduce, context: Context, x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    y, writer = reduce(x, axis, keepdims), context.writer
    as_numbers = writer.any_and_all_may_give_uint8 and not writer.undoubted.computes_with_theano
    return ops.cast(y, "uint8") if as_numbers else y


@define("K.mean")
def backend_mean(context: Context, x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    typed = x.dtype.kind in "iu" and context.writer.mean_keeps_integers
    return (_typed_mean if typed else ops.mean)(x, axis, keepdims)


@define("keras.ops.{,a}max", ops.max, x="a")
@define("keras.ops.{,a}min", ops.min, x="a")
def extreme(
    reduce: _Reduce, x: Tensor, axis: Axes = None, keepdims: bool = False, initial: Operand | None = None
) -> Tensor:
    y, combine = reduce(x, axis, keepdims), ops.maximum if reduce is ops.max else ops.minimum
    return y if initial is None else combine(y, tensor(initial, y.dtype))


@define("{keras.ops,T}.prod", x="a input")
def prod(
    context: Context, x: Tensor, axis: Axes = None, keepdims: bool = False, dtype: DType | None = None
) -> Tensor:
    if dtype and dtype != x.dtype and context.writer.prod_heeds_dtype_on_jax_only and not context.on_jax():
        dtype = x.dtype  # On TensorFlow, any dtype only keeps integers from being widened.
    return _product(_to_accumulate(context, x, dtype), axis, keepdims)


@define("T.sum", x="a input")
def typed_sum(
    context: Context, x: Tensor, axis: Axes = None, keepdims: bool = False, dtype: DType | None = None
) -> Tensor:
    return ops.sum(_to_accumulate(context, x, dtype), axis, keepdims)


@define("T.mean", x="a input")
def typed_mean(
    x: Tensor, axis: Axes = None, keepdims: bool = False, dtype: DType | None = None, op: object = None
) -> Tensor:
    return ops.mean(_in_float_dtype(x, dtype), axis, keepdims)


@define("T.var", False, x="a input")
@define("T.std", True, x="a input")
def spread(
    root: bool,
    x: Tensor,
    axis: Axes = None,
    keepdims: bool = False,
    dtype: DType | None = None,
    ddof: int = 0,
) -> Tensor:
    y = ops.var(_in_float_dtype(x, dtype), axis, keepdims)
    y = y * _count(x, axis) / (_count(x, axis) - ddof) if ddof else y
    return ops.sqrt(y) if root else y


def _to_accumulate(context: Context, x: Tensor, dtype: DType | None) -> Tensor:
    if dtype and x.dtype.kind == "f" != dtype.kind and context.writer.computes_with_theano:
        raise ArgumentError(f"dtype={dtype} is not supported for floats on Theano")
    return widened(x) if dtype is None else tensor(x, dtype)


def _in_float_dtype(x: Tensor, dtype: DType | None) -> Tensor:
    return as_float(x) if dtype is None else floats(tensor(x, dtype))


@define("keras.ops.average")
def average(x: Tensor, axis: Axes = None, weights: Operand | None = None) -> Tensor:
    x = as_float(x)
    if weights is None:
        return ops.mean(x, axis)
    weights = tensor(weights, x.dtype)
    if weights.ndim != x.ndim:
        along = normalize_axis(as_int(axis), x.ndim)
        weights = ops.broadcast_to(ops.reshape(weights, [-1] + [1] * (x.ndim - along - 1)), x.shape)
    return ops.sum(x * weights, axis) / ops.sum(weights, axis)


@define("tf.{,math.}count_nonzero", **_SPELLING)
def count_nonzero(x: Tensor, axis: Axes = None, keepdims: bool = False, dtype: DType = INT64) -> Tensor:
    return ops.cast(ops.sum(ops.cast(x, bool), axis, keepdims), dtype)


@define("keras.ops.count_nonzero")
def count_nonzero_in_keras(x: Tensor, axis: Axes = None) -> Tensor:
    return count_nonzero(x, axis, dtype=INT32)


def _define_search(name: str, search: Callable[[Tensor, int], Tensor]) -> None:
    @define(f"tf.{{,math.}}{name} tf.raw_ops.Arg{name[3:].title()}", axis="dimension")
    def in_tensorflow(input: Tensor, axis: int | None = None, output_type: DType = INT64) -> Tensor:
        return ops.cast(search(input, 0 if axis is None else axis), output_type)

    @define(f"K.{name}")
    def in_backend(x: Tensor, axis: int = -1) -> Tensor:
        return search(x, axis)

    @define(f"{{keras.ops,T}}.{name}")
    def in_ops(x: Tensor, axis: int | None = None, keepdims: bool = False) -> Tensor:
        if axis is None:
            return ops.cast(ops.reshape(search(ops.reshape(x, [-1]), 0), [1] * x.ndim * keepdims), "int32")
        y = ops.cast(search(x, axis), "int32")
        return ops.expand_dims(y, axis) if keepdims else y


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
    def in_tensorflow(x: Tensor, axis: int = 0, exclusive: bool = False, reverse: bool = False) -> Tensor:
        along = normalize_axis(axis, x.ndim)
        x = ops.flip(x, along) if reverse else x
        y = scan(_shifted(x, along, 1, neutral) if exclusive else x, along)
        return ops.flip(y, along) if reverse else y

    @define(f"{{keras.ops,T}}.{name}")
    def in_ops(x: Tensor, axis: int | None = None, dtype: DType | None = None) -> Tensor:
        x = counted(tensor(x, dtype))
        return in_tensorflow(ops.reshape(x, [-1])) if axis is None else in_tensorflow(x, axis)


_define_scan("cumsum", ops.cumsum, 0)
_define_scan("cumprod", _cumprod, 1)


@define("keras.ops.diff")
def diff(a: Tensor, n: int = 1, axis: int = -1) -> Tensor:
    along = normalize_axis(axis, a.ndim)
    only("n", n, *range(9))
    for _ in range(n):
        later, earlier = slice_axis(a, along, 1, None), slice_axis(a, along, None, -1)
        a = ops.logical_xor(later, earlier) if a.dtype.kind == "b" else later - earlier
    return a


@define("{tf.math,tf.nn,keras.ops}.top_k tf.raw_ops.TopKV2", x="input")
def top_k(
    x: Tensor, k: Dim = 1, sorted: object = True, index_type: DType = INT32, is_stable: object = True
) -> Ranked:
    """Sorted and stable is one of the orders that each of the other settings allows."""
    values, indices = ops.top_k(counted(x), k)
    return Ranked(ops.cast(values, x.dtype), ops.cast(indices, index_type))


def _sorted(x: Tensor, axis: int | None, direction: str) -> tuple[Tensor, Tensor]:
    only("direction", direction, "ASCENDING", "DESCENDING")
    x, along = (ops.reshape(x, [-1]), 0) if axis is None else (x, axis)
    values, indices = ops.top_k(counted(x), size_of(x, along), along, largest=direction == "DESCENDING")
    return ops.cast(values, x.dtype), indices


@define("{tf,keras.ops}.sort", x="values")
def sort(x: Tensor, axis: int | None = -1, direction: str = "ASCENDING") -> Tensor:
    return _sorted(x, axis, direction)[0]


@define("{tf,keras.ops}.argsort", x="values")
def argsort(x: Tensor, axis: int | None = -1, direction: str = "ASCENDING", stable: object = False) -> Tensor:
    return ops.cast(_sorted(x, axis, direction)[1], "int32")
