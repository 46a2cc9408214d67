"""Ops that choose places by their values."""

from kerasimport.export.onnx.builder import OnnxBuilder, rule
from kerasimport.ir import Tensor
from kerasimport.ir.primitives import Nonzero, RangeTo, Suppress


@rule(Nonzero)
def nonzero(g: OnnxBuilder, op: Nonzero, flags: Tensor) -> str:
    g.root.may_be_zero.add(op.count)
    return g.emit("Squeeze", g.emit("NonZero", g.read(flags)), g.ints([0]))


@rule(RangeTo)
def range_to(g: OnnxBuilder, op: RangeTo, stop: Tensor) -> str:
    g.root.may_be_zero.add(op.count)
    return g.emit("Range", g.scalar(0), g.read(stop), g.scalar(1))


@rule(Suppress)
def suppress(g: OnnxBuilder, op: Suppress, boxes: Tensor, scores: Tensor) -> str:
    """ONNX lists (row, class, box) for each box kept, group by group. They are scattered into the padding."""
    thresholds = [g.constant([value], "float32") for value in (op.overlap, op.score_threshold)]
    kept = g.emit("NonMaxSuppression", g.read(boxes), g.read(scores), g.ints([op.count]), *thresholds)
    row, kind, box = (g.emit("Gather", kept, g.scalar(column), axis=1) for column in range(3))
    rows, classes, count = g.result.shape
    group = g.emit("Add", g.emit("Mul", row, g.scalar(classes)), kind)
    places = g.emit("Range", g.scalar(0), g.emit("Size", group), g.scalar(1))
    before = g.emit("Gather", g.emit("Concat", g.ints([-1]), group, axis=0), places)
    # The first of each group notes its place under the group's number. All others write to a spare cell.
    cells = g.emit("Where", g.emit("Equal", group, before), g.scalar(rows * classes), group)
    empty = g.emit("Expand", g.scalar(0), g.ints([rows * classes + 1]))
    starts = g.emit("ScatterElements", empty, cells, places)
    rank = g.emit("Sub", places, g.emit("Gather", starts, group))
    padding = g.emit("Expand", g.scalar(-1), g.ints([rows * classes * count]))
    flat = g.emit("ScatterElements", padding, g.emit("Add", g.emit("Mul", group, g.scalar(count)), rank), box)
    return g.reshape(flat, (rows * classes * count,), g.result.shape)
