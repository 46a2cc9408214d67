"""Kernels that make and move elements."""

from collections.abc import Sequence
from typing import Any

from kerasimport.errors import DataError
from kerasimport.ir import NDArray
from kerasimport.ir import primitives as p
from kerasimport.kernels.table import KERNELS, Namespace, kernel

KERNELS[p.SizeValue] = lambda xp, op: xp.full((), op.size, "int64")
KERNELS[p.Range] = lambda xp, op: xp.arange(op.size, dtype="int64")
KERNELS[p.Reshape] = lambda xp, op, x: x.reshape(op.shape)
KERNELS[p.Transpose] = lambda xp, op, x: x.transpose(op.order)
KERNELS[p.Broadcast] = lambda xp, op, x: xp.broadcast_to(x, op.shape)
KERNELS[p.Concat] = lambda xp, op, *parts: xp.concatenate(parts, op.axis)
KERNELS[p.Slice] = lambda xp, op, x: x[(slice(None),) * op.axis + (slice(op.start, op.stop, op.step),)]
KERNELS[p.Pad] = lambda xp, op, x: padded(xp, x, op.pads, op.value)


def padded(xp: Namespace, x: NDArray, pads: Sequence[tuple[Any, Any]], value: float = 0) -> NDArray:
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


@kernel(p.Gather)
def gather(xp: Namespace, op: p.Gather, x: NDArray, indices: NDArray) -> NDArray:
    _check_indices(indices, x.shape[op.axis], op.wrap)
    return xp.take(x, indices, op.axis)


@kernel(p.TakeAlong)
def take_along(xp: Namespace, op: p.TakeAlong, x: NDArray, indices: NDArray) -> NDArray:
    _check_indices(indices, x.shape[op.axis], wrap=True)
    return xp.take_along_axis(x, indices, op.axis)


def _check_indices(indices: NDArray, size: int, wrap: bool) -> None:
    if indices.size:
        low, high = int(indices.min()), int(indices.max())
        if low < -size * wrap or high >= size:
            raise DataError(f"the index {high if high >= size else low} is outside 0 to {size - 1}")
