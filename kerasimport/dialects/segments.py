"""Segment reductions and scatters."""

import math
from collections.abc import Callable
from typing import Literal, cast

import numpy as np

from kerasimport import ops
from kerasimport.dialects.arguments import AtLeast1D
from kerasimport.dialects.context import ArgumentError, Context
from kerasimport.dialects.found import FoundSizes
from kerasimport.dialects.known import as_int
from kerasimport.dialects.table import define
from kerasimport.dialects.values import equally_long, floats, tensor
from kerasimport.ir import Dim, DType, Operand, Shape, Tensor, sizes
from kerasimport.ops.segments import Combination

_REDUCTIONS = ("sum", "prod", "max", "min", "mean", "sqrt_n")


def _neutral(how: str, dtype: DType, infinite: bool = False) -> float:
    """What a segment without rows holds."""
    if how not in ("max", "min"):
        return int(how == "prod")
    if dtype.kind == "f":
        return (math.inf if infinite else float(np.finfo(dtype).max)) * (-1 if how == "max" else 1)
    return np.iinfo(dtype).min if how == "max" else np.iinfo(dtype).max


def reduce_segments(how: str, data: Tensor, ids: Tensor, count: Dim, empty: float) -> Tensor:
    if how not in ("mean", "sqrt_n"):
        return ops.segment_reduce(data, ids, count, cast(Combination, how), empty)
    rows = ops.segment_reduce(ops.ones(ids.shape, floats(data).dtype), ids, count, empty=1)
    rows = ops.reshape(rows, (count, *[1] * (data.ndim - ids.ndim)))
    return ops.segment_reduce(data, ids, count) / (rows if how == "mean" else ops.sqrt(rows))


def _numbers(data: Tensor) -> Tensor:
    if data.dtype.kind not in "iuf":
        raise ArgumentError(f"only numbers are supported, not {data.dtype}")
    return data


def _ids_in_use(ids: Tensor) -> Tensor:
    return ops.max(ops.pad(ops.reshape(ids, [-1]) + 1, [(1, 0)]))


def _sorted(how: str) -> Callable[..., Tensor]:
    def segments(context: Context, data: AtLeast1D, segment_ids: AtLeast1D) -> Tensor:
        found = FoundSizes(context)
        count = found.size(_ids_in_use(segment_ids))
        return found.keep(reduce_segments(how, _numbers(data), segment_ids, count, int(how == "prod")))

    return segments


def _unsorted(how: str) -> Callable[..., Tensor]:
    def segments(context: Context, data: Tensor, segment_ids: Tensor, num_segments: Operand) -> Tensor:
        found, empty = FoundSizes(context), _neutral(how, _numbers(data).dtype)
        return found.keep(reduce_segments(how, data, segment_ids, found.size(num_segments), empty))

    return segments


def _in_keras(how: str) -> Callable[..., Tensor]:
    def segments(
        context: Context,
        data: AtLeast1D,
        segment_ids: AtLeast1D,
        num_segments: Operand | None = None,
        sorted: bool = False,
    ) -> Tensor:
        found = FoundSizes(context)
        count = found.size(_ids_in_use(segment_ids) if num_segments is None else num_segments)
        infinite = how in ("max", "min") and (context.writer.computes_with_torch or context.on_jax())
        y = reduce_segments(how, data, segment_ids, count, _neutral(how, _numbers(data).dtype, infinite))
        if num_segments is None:  # Backends and releases disagree on unused ids, so those are an error.
            used = ops.segment_reduce(ops.ones(segment_ids.shape, "int32"), segment_ids, count) > 0
            y = ops.take(y, ops.where(used, ops.arange(count), -1), wrap=False)
        return found.keep(y)

    return segments


for _how in _REDUCTIONS:
    _op = _how.title()
    define(f"tf.{{,math.}}unsorted_segment_{_how}")(_unsorted(_how))
    if _how != "sqrt_n":
        define(f"tf.{{,math.}}segment_{_how} tf.raw_ops.Segment{_op}")(_sorted(_how))
    if _how not in ("mean", "sqrt_n"):
        define(f"tf.raw_ops.UnsortedSegment{_op}")(_unsorted(_how))
        define(f"keras.ops.segment_{_how}")(_in_keras(_how))


def scatter_into(x: Tensor, indices: Tensor, updates: Operand, how: Combination) -> Tensor:
    """The last axis of `indices` names places along the first axes of `x`."""
    depth = as_int(indices.shape[-1], "the length of an index")
    equally_long("an index and the axes that it names", range(depth), x.shape[:depth])
    cells = ops.zeros(indices.shape[:-1], "int64")
    for axis, size in enumerate(x.shape[:depth]):  # The lookup refuses an index that lies outside.
        cells = cells * size + ops.take(ops.arange(size), indices[..., axis], wrap=False)
    rows = ops.reshape(x, (sizes.product(x.shape[:depth]), *x.shape[depth:]))
    values = ops.broadcast_to(tensor(updates, x.dtype), (*cells.shape, *x.shape[depth:]))
    return ops.reshape(ops.scatter(rows, cells, values, how), x.shape)


@define("tf.{,manip.}scatter_nd tf.raw_ops.ScatterNd keras.ops.scatter", updates="values")
def scatter_nd(indices: AtLeast1D, updates: Tensor, shape: Shape) -> Tensor:
    return scatter_into(ops.zeros(shape, updates.dtype), indices, updates, "sum")


def _scatter(how: Combination, negated: bool = False) -> Callable[..., Tensor]:
    def scatter(tensor: AtLeast1D, indices: AtLeast1D, updates: Operand) -> Tensor:
        values = ops.cast(updates, (tensor if how == "last" else _numbers(tensor)).dtype)
        return scatter_into(tensor, indices, -values if negated else values, how)

    return scatter


define("tf.tensor_scatter_nd_update tf.raw_ops.TensorScatterUpdate")(_scatter("last"))
define("tf.tensor_scatter_nd_add tf.raw_ops.TensorScatterAdd")(_scatter("sum"))
define("tf.tensor_scatter_nd_sub tf.raw_ops.TensorScatterSub")(_scatter("sum", negated=True))
define("tf.tensor_scatter_nd_max tf.raw_ops.TensorScatterMax")(_scatter("max"))
define("tf.tensor_scatter_nd_min tf.raw_ops.TensorScatterMin")(_scatter("min"))

_KERAS_REDUCTIONS: dict[str | None, Combination] = {
    None: "last", "add": "sum", "mul": "prod", "max": "max", "min": "min",
}  # fmt: skip


@define("keras.ops.scatter_update")
def scatter_update(
    inputs: AtLeast1D,
    indices: AtLeast1D,
    updates: Operand,
    reduction: Literal[None, "add", "mul", "max", "min"] = None,
) -> Tensor:
    if indices.ndim != 2:
        raise ArgumentError("backends disagree on indices that are no matrix")
    return _scatter(_KERAS_REDUCTIONS[reduction])(inputs, indices, updates)


@define("keras.ops.slice_update")
def slice_update(inputs: AtLeast1D, start_indices: list[Tensor], updates: Tensor) -> Tensor:
    """Backends disagree on a block that sticks out, so that is an error."""
    equally_long("start_indices and the operands' shapes", start_indices, inputs.shape, updates.shape)
    block, inside = ops.cast(updates, inputs.dtype), ops.constant(True)
    for axis, (start, size, count) in enumerate(zip(start_indices, inputs.shape, updates.shape, strict=True)):
        first = ops.take(ops.arange(size - count + 1), start, wrap=False)
        places = ops.arange(size) - first
        block = ops.take(block, ops.minimum(ops.maximum(places, 0), count - 1), axis)
        inside = inside[..., None] & (places >= 0) & (places < count)
    return ops.where(inside, block, inputs)
