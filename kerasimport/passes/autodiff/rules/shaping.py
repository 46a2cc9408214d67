"""Gradients of ops that move elements: each goes back to where its element came from."""

from collections.abc import Sequence

from kerasimport import ops
from kerasimport.ir import Dim, Tensor
from kerasimport.ir.indexing import slice_axis
from kerasimport.ir.primitives import Concat, Gather, Pad, Reshape, Slice, SumRows, TakeAlong, TopK, Transpose
from kerasimport.ir.sizes import maximum, product
from kerasimport.passes.autodiff.reverse import RULES, Backward, rule
from kerasimport.passes.autodiff.rules.elementwise import Gradients

RULES[Reshape] = lambda back, op, x: [ops.reshape(back.g, x.shape)]
RULES[Transpose] = lambda back, op, x: [ops.transpose(back.g, [op.order.index(n) for n in range(x.ndim)])]
RULES[Concat] = lambda back, op, *parts: ops.split(back.g, [part.shape[op.axis] for part in parts], op.axis)
RULES[TakeAlong] = lambda back, op, x, indices: [_put_along(back.g, indices, op.axis, x), None]
RULES[TopK] = lambda back, op, x: [_put_along(back.g, back.node.outputs[1], op.axis, x)]
RULES[SumRows] = lambda back, op, rows, targets: [ops.take(back.g, targets), None]


@rule(Pad)
def pad(back: Backward, op: Pad, x: Tensor) -> Gradients:
    return [back.g[*(slice(front, front + size) for (front, _), size in zip(op.pads, x.shape, strict=True))]]


@rule(Slice)
def sliced(back: Backward, op: Slice, x: Tensor) -> Gradients:
    first, count = op.extent(x.shape[op.axis])
    if count == 0:
        return [None]
    g, start = (back.g, first) if op.step > 0 else (ops.flip(back.g, op.axis), first + (count - 1) * op.step)
    return [scatter(g, op.axis, start, abs(op.step), x.shape[op.axis])]


def scatter(g: Tensor, axis: int, start: Dim, step: int, size: Dim) -> Tensor:
    """An axis of `size` that holds g at `start`, `start + step`, ... and zeros elsewhere."""
    if step > 1:
        spaced = _pad_axis(ops.expand_dims(g, axis + 1), axis + 1, 0, step - 1)
        g = ops.reshape(spaced, (*g.shape[:axis], g.shape[axis] * step, *g.shape[axis + 1 :]))
    g = slice_axis(_pad_axis(g, axis, start, maximum(size - start - g.shape[axis], 0)), axis, 0, size)
    return ops.reshape(g, (*g.shape[:axis], size, *g.shape[axis + 1 :]))


def _pad_axis(x: Tensor, axis: int, front: Dim, behind: Dim) -> Tensor:
    return ops.pad(x, [(front, behind) if place == axis else (0, 0) for place in range(x.ndim)])


@rule(Gather)
def gather(back: Backward, op: Gather, x: Tensor, indices: Tensor) -> Gradients:
    picked = list(range(op.axis, op.axis + indices.ndim))
    g = ops.transpose(back.g, picked + [axis for axis in range(back.g.ndim) if axis not in picked])
    others = x.shape[: op.axis] + x.shape[op.axis + 1 :]
    return [ops.moveaxis(_sum_rows(g, indices, x.shape[op.axis], others), 0, op.axis), None]


def _put_along(g: Tensor, indices: Tensor, axis: int, x: Tensor) -> Tensor:
    size, others = x.shape[axis], x.shape[:axis] + x.shape[axis + 1 :]
    starts = ops.reshape(ops.arange(product(others)) * size, (*others, 1))
    cells = ops.cast(ops.moveaxis(indices, axis, -1), "int64") % size + starts
    total = _sum_rows(ops.moveaxis(g, axis, -1), cells, product(x.shape), ())
    return ops.moveaxis(ops.reshape(total, (*others, size)), -1, axis)


def _sum_rows(g: Tensor, targets: Tensor, count: Dim, row: Sequence[Dim]) -> Tensor:
    flat = ops.reshape(ops.cast(targets, "int64"), (product(targets.shape),))
    return ops.reshape(SumRows(count)(ops.reshape(g, (*flat.shape, product(row))), flat), (count, *row))
