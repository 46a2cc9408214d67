"""Ops that move elements without computing with them."""

from dataclasses import replace

import numpy as np

from kerasimport import ops
from kerasimport.export.keras3.pieces import PieceOutput
from kerasimport.export.keras3.rules.sizes import flat_positions, line
from kerasimport.export.keras3.sheet import Result, Sheet, rule
from kerasimport.ir import Shape, Size, Tensor
from kerasimport.ir import primitives as p
from kerasimport.passes.specialize import has_unknowns


def _open_axes(shape: Shape) -> list[int]:
    return [axis for axis, size in enumerate(shape) if isinstance(size, Size)]


def _with_wildcards(shape: Shape) -> list[int]:
    return [size if isinstance(size, int) else -1 for size in shape]


@rule(p.Reshape)
def reshape(sheet: Sheet, op: p.Reshape, y: Tensor, x: Tensor) -> Result:
    open_axes = _open_axes(op.shape)
    if [size for size in x.shape if size != 1] == [size for size in op.shape if size != 1] and open_axes:
        return _with_other_ones(sheet, x, op.shape)
    if len(open_axes) < 2:
        return sheet.op("Reshape", y, sheet.unmasked(x), newshape=_with_wildcards(op.shape))
    if len(open_axes) == 2 and open_axes[0] == 0 and x.shape[:1] == op.shape[:1] and x.dtype.kind == "f":
        return sheet.layer("Reshape", y, x, target_shape=_with_wildcards(op.shape[1:]))
    # Only one size can be left open, so the rows are picked by their numbers, which have the shape.
    front, rest = op.shape[: open_axes[-1] + 1], op.shape[open_axes[-1] + 1 :]
    return p.Gather(0)(ops.reshape(x, (-1, *rest)), flat_positions(front))


def _with_other_ones(sheet: Sheet, x: Tensor, shape: Shape) -> PieceOutput:
    sizes = iter(x.shape)
    key: list[int | slice | None] = []
    for size in shape:
        while size != 1 and next(sizes) == 1:
            key.append(0)
        key.append(None if size == 1 else slice(None))
    return sheet.op("GetItem", x.type.with_shape(shape), x, (*key, *(0 for _ in sizes)))


@rule(p.Transpose)
def transpose(sheet: Sheet, op: p.Transpose, y: Tensor, x: Tensor) -> PieceOutput:
    return sheet.op("Transpose", y, x, axes=list(op.order))


@rule(p.Broadcast)
def broadcast(sheet: Sheet, op: p.Broadcast, y: Tensor, x: Tensor) -> Result:
    shape = [1] * (y.ndim - x.ndim) + list(x.shape)
    held = sheet[ops.reshape(x, shape)]
    for axis, size in enumerate(op.shape):
        if shape[axis] == 1 != size:
            shape[axis], like = size, y.type.with_shape(op.shape[: axis + 1] + tuple(shape[axis + 1 :]))
            if isinstance(size, int):
                held = sheet.op("Repeat", like, held, repeats=size, axis=axis)
            else:
                held = sheet.op("Take", like, held, line(sheet, size), axis=axis)
        elif shape[axis] != size:  # It may turn out to be 1, or the same.
            held = sheet.op("Take", y, held, ops.arange(size) % shape[axis], axis=axis)
    return held


@rule(p.Concat)
def concat(sheet: Sheet, op: p.Concat, y: Tensor, *parts: Tensor) -> Result:
    if len(parts) == 1:
        return parts[0]
    return sheet.op("Concatenate", y, list(map(sheet.symbolic, parts)), axis=op.axis)


@rule(p.Slice)
def slice_axis(sheet: Sheet, op: p.Slice, y: Tensor, x: Tensor) -> Result:
    if y.shape == x.shape and op.step == 1:
        return x
    if has_unknowns(op):
        first, count = op.extent(x.shape[op.axis])
        return p.Gather(op.axis)(x, ops.arange(count) * op.step + first)
    if op == p.Slice(op.axis, None, None, -1):
        return sheet.op("Flip", y, x, axis=op.axis)
    if op.step < 0:  # Which PyTorch does not take.
        start, stop = (None if bound is None else -1 - bound for bound in (op.start, op.stop))
        return replace(op, start=start, stop=stop, step=-op.step)(ops.flip(x, op.axis))
    return sheet.op("GetItem", y, x, (*[slice(None)] * op.axis, slice(op.start, op.stop, op.step)))


@rule(p.Pad)
def pad(sheet: Sheet, op: p.Pad, y: Tensor, x: Tensor) -> Result:
    if not any(front or behind for front, behind in op.pads):
        return x
    if not has_unknowns(op) and x.dtype.kind == "f" and np.isfinite(op.value):
        use = sheet.op("Pad", y, x, pad_width=[list(pair) for pair in op.pads]).use
        return PieceOutput(
            replace(use, kwargs={"constant_values": float(op.value)} if op.value else {}), 0, y.type
        )
    for axis, (front, behind) in enumerate(op.pads):
        x = _bordered(x, axis, front, behind, op.value) if front or behind else x
    return x


def _bordered(x: Tensor, axis: int, front: int | Size, behind: int | Size, value: float) -> Tensor:
    size = x.shape[axis]
    places = ops.arange(size + front + behind) - front
    is_inside = ((places >= 0) & (places < size))[..., *[None] * (x.ndim - axis - 1)]
    return ops.where(
        is_inside,
        ops.take(x, ops.where(places < size, ops.maximum(places, 0), 0), axis),
        ops.constant(value, x.dtype),
    )


@rule(p.TakeAlong)
def take_along(sheet: Sheet, op: p.TakeAlong, y: Tensor, x: Tensor, indices: Tensor) -> PieceOutput:
    return sheet.op("TakeAlongAxis", y, sheet.symbolic(x), sheet.symbolic(indices), axis=op.axis)
