"""Reductions, and other ops along an axis."""

from kerasimport.errors import UnsupportedError
from kerasimport.export.onnx.builder import OnnxBuilder, rule
from kerasimport.export.onnx.layout import Value, is_permuted, plain, without
from kerasimport.export.onnx.rules.elementwise import in_own_layout
from kerasimport.ir import Tensor
from kerasimport.ir import primitives as p
from kerasimport.ir.types import FLOAT32


@rule(p.Reduce)
def reduce(g: OnnxBuilder, op: p.Reduce, x: Tensor) -> Value:
    name, layout = in_own_layout(g, x)
    places = sorted(layout.index(axis) for axis in op.axes)
    spatial = all(axis is None or axis in op.axes for axis in layout[2:]) and places[0] >= 2
    if spatial and op.function == "mean" and x.dtype == FLOAT32 and is_permuted(x.shape, layout):
        after = layout if op.keepdims else without(layout, op.axes, keep_places=True)
        return Value(g.emit("GlobalAveragePool", name), after)
    op_type, keepdims = f"Reduce{op.function.title()}", int(op.keepdims)
    if op.function == "sum" or g.opset >= 18:
        y = g.emit(op_type, name, g.ints(places), keepdims=keepdims)
    else:
        y = g.emit(op_type, name, axes=places, keepdims=keepdims)
    return Value(y, layout if op.keepdims else without(layout, op.axes))


@rule(p.ArgReduce)
def arg_reduce(g: OnnxBuilder, op: p.ArgReduce, x: Tensor) -> Value:
    name, layout = in_own_layout(g, x)
    y = g.emit(f"Arg{op.function[3:].title()}", name, axis=layout.index(op.axis), keepdims=0)
    return Value(y, without(layout, (op.axis,)))


@rule(p.CumSum)
def cumsum(g: OnnxBuilder, op: p.CumSum, x: Tensor) -> Value:
    name, layout = in_own_layout(g, x)
    return Value(g.emit("CumSum", name, g.scalar(layout.index(op.axis))), layout)


@rule(p.SumRows)
def sum_rows(g: OnnxBuilder, op: p.SumRows, rows: Tensor, targets: Tensor) -> str:
    if g.opset < 16:
        raise UnsupportedError("scattering values needs opset 16 or later")
    zeros = g.emit("Expand", g.constant(0, rows.dtype), g.ints(g.result.shape))
    return g.emit("ScatterND", zeros, g.read(targets, (0, None)), g.read(rows), reduction="add")


@rule(p.TopK)
def top_k(g: OnnxBuilder, op: p.TopK, x: Tensor) -> list[Value]:
    name, layout = in_own_layout(g, x)
    count, axis = g.ints([op.count]), layout.index(op.axis)
    return [Value(y, layout) for y in g.emit_many("TopK", 2, name, count, axis=axis, largest=int(op.largest))]


@rule(p.Softmax)
def softmax(g: OnnxBuilder, op: p.Softmax, x: Tensor) -> Value:
    name, layout = in_own_layout(g, x)
    axis = -1 if layout[-1] == op.axis else layout.index(op.axis)
    return Value(g.emit("LogSoftmax" if op.log else "Softmax", name, axis=axis), layout)


@rule(p.LayerNorm)
def layer_norm(g: OnnxBuilder, op: p.LayerNorm, x: Tensor, scale: Tensor, offset: Tensor) -> Value:
    layout = g.layout(x) if g.layout(x)[-1:] == (x.ndim - 1,) else plain(x.ndim)
    name = g.read(x, layout)
    if x.node.op == p.Binary("add") and x.dtype == FLOAT32 and [y.ndim for y in x.node.inputs] == [3, 3]:
        # ONNX Runtime would fuse the sum and the norm into a kernel that is six times slower on a CPU.
        name = g.emit("Reshape", name, g.ints([0] * len(layout)))
    operands = name, g.read(scale), g.read(offset)
    return Value(g.emit("LayerNormalization", *operands, axis=-1, epsilon=op.epsilon), layout)
