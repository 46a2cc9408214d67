"""Ops that make and move elements."""

from kerasimport.export.onnx.builder import OnnxBuilder, rule
from kerasimport.export.onnx.layout import Value, after_reshape, completed, is_permuted, plain, stored_shape
from kerasimport.export.onnx.rules.elementwise import in_own_layout
from kerasimport.ir import Tensor
from kerasimport.ir import primitives as p

END = 2**63 - 1


@rule(p.SizeValue)
def size_value(g: OnnxBuilder, op: p.SizeValue) -> str:
    return g.scalar(op.size)


@rule(p.Range)
def arange(g: OnnxBuilder, op: p.Range) -> str:
    return g.emit("Range", g.scalar(0), g.scalar(op.size), g.scalar(1))


@rule(p.Reshape)
def reshape(g: OnnxBuilder, op: p.Reshape, x: Tensor) -> Value:
    before = g.layout(x)
    after = after_reshape(x.shape, before, op.shape)
    if after is None:
        before, after = before if not is_permuted(x.shape, before) else plain(x.ndim), plain(len(op.shape))
    name = g.reshape(g.read(x, before), stored_shape(x.shape, before), stored_shape(op.shape, after))
    return Value(name, after)


@rule(p.Transpose)
def transpose(g: OnnxBuilder, op: p.Transpose, x: Tensor) -> Value:
    layout = g.layout(x)
    return Value(g.read(x, layout), tuple(axis if axis is None else op.order.index(axis) for axis in layout))


@rule(p.Broadcast)
def broadcast(g: OnnxBuilder, op: p.Broadcast, x: Tensor) -> str:
    return g.emit("Expand", g.read(x), g.ints(op.shape))


@rule(p.Concat)
def concat(g: OnnxBuilder, op: p.Concat, *parts: Tensor) -> Value:
    shape = g.result.shape
    layouts = [completed(g.layout(x), x.ndim) for x in parts]
    layout = max(layouts, key=lambda layout: is_permuted(shape, layout))
    return Value(g.emit("Concat", *(g.read(x, layout) for x in parts), axis=layout.index(op.axis)), layout)


@rule(p.Slice)
def slice_axis(g: OnnxBuilder, op: p.Slice, x: Tensor) -> Value:
    name, layout = in_own_layout(g, x)
    first, last = (0, END) if op.step > 0 else (-1, -END)
    bounds = first if op.start is None else op.start, last if op.stop is None else op.stop
    operands = [g.ints([n]) for n in (*bounds, layout.index(op.axis), op.step)]
    return Value(g.emit("Slice", name, *operands), layout)


@rule(p.Pad)
def pad(g: OnnxBuilder, op: p.Pad, x: Tensor) -> Value:
    name, layout = in_own_layout(g, x)
    pads = [0 if axis is None else op.pads[axis][side] for side in (0, 1) for axis in layout]
    # ONNX Runtime merges a Pad of +0 into a pool that follows, which then ignores the zeros. It leaves -0.
    value = -0.0 if op.value == 0 and x.dtype.kind == "f" and x.ndim > 2 else op.value
    return Value(g.emit("Pad", name, g.ints(pads), g.constant(value, x.dtype)), layout)


@rule(p.Gather)
def gather(g: OnnxBuilder, op: p.Gather, x: Tensor, indices: Tensor) -> Value:
    (name, layout), picks = in_own_layout(g, x), g.layout(indices)
    place = layout.index(op.axis)
    others = [axis + indices.ndim - 1 if axis is not None and axis > op.axis else axis for axis in layout]
    inserted = [axis if axis is None else axis + op.axis for axis in picks]
    y = g.emit("Gather", name, g.read(indices, picks), axis=place)
    return Value(y, (*others[:place], *inserted, *others[place + 1 :]))


@rule(p.TakeAlong)
def take_along(g: OnnxBuilder, op: p.TakeAlong, x: Tensor, indices: Tensor) -> Value:
    name, layout = in_own_layout(g, x)
    return Value(g.emit("GatherElements", name, g.read(indices, layout), axis=layout.index(op.axis)), layout)
