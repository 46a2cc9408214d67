"""Kernels that make and move elements."""

from collections.abc import Sequence
from typing import Any

from kerasimport.errors import DataError
from kerasimport.ir.primitives import (
    Broadcast,
    Concat,
    Gather,
    Pad,
    Range,
    Reshape,
    SizeValue,
    Slice,
    TakeAlong,
    Transpose,
)
from kerasimport.kernels.table import Array, Namespace, kernel


@kernel(SizeValue)
def size_value(xp: Namespace, op: SizeValue) -> Array:
    return xp.full((), op.size, "int64")


@kernel(Range)
def arange(xp: Namespace, op: Range) -> Array:
    return xp.arange(op.size, dtype="int64")


@kernel(Reshape)
def reshape(xp: Namespace, op: Reshape, x: Array) -> Array:
    return x.reshape(op.shape)


@kernel(Transpose)
def transpose(xp: Namespace, op: Transpose, x: Array) -> Array:
    return x.transpose(op.order)


@kernel(Broadcast)
def broadcast(xp: Namespace, op: Broadcast, x: Array) -> Array:
    return xp.broadcast_to(x, op.shape)


@kernel(Concat)
def concat(xp: Namespace, op: Concat, *parts: Array) -> Array:
    return xp.concatenate(parts, op.axis)


@kernel(Slice)
def slice_axis(xp: Namespace, op: Slice, x: Array) -> Array:
    return x[(slice(None),) * op.axis + (slice(op.start, op.stop, op.step),)]


@kernel(Pad)
def pad(xp: Namespace, op: Pad, x: Array) -> Array:
    return padded(xp, x, op.pads, op.value)


def padded(xp: Namespace, x: Array, pads: Sequence[tuple[Any, Any]], value: float = 0) -> Array:
    """`xp.pad` with a constant, without its overhead. Only the borders are filled."""
    if not any(map(any, pads)):
        return x
    y = xp.empty([size + sum(pair) for size, pair in zip(x.shape, pads, strict=True)], x.dtype)
    inner = [slice(front, front + size) for size, (front, _) in zip(x.shape, pads, strict=True)]
    y[tuple(inner)] = x
    for axis, (front, behind) in enumerate(pads):
        if front:
            y[(*inner[:axis], slice(front))] = value
        if behind:
            y[(*inner[:axis], slice(inner[axis].stop, None))] = value
    return y


@kernel(Gather)
def gather(xp: Namespace, op: Gather, x: Array, indices: Array) -> Array:
    _check_indices(indices, x.shape[op.axis], op.wrap)
    return xp.take(x, indices, op.axis)


@kernel(TakeAlong)
def take_along(xp: Namespace, op: TakeAlong, x: Array, indices: Array) -> Array:
    _check_indices(indices, x.shape[op.axis], wrap=True)
    return xp.take_along_axis(x, indices, op.axis)


def _check_indices(indices: Array, size: int, wrap: bool) -> None:
    if indices.size:
        low, high = int(indices.min()), int(indices.max())
        if low < -size * wrap or high >= size:
            raise DataError(f"the index {high if high >= size else low} is outside 0 to {size - 1}")
