"""Convolution, pooling and resizing, for which ONNX wants the channels first."""

from typing import Any

from kerasimport.export.builder import Builder, rule
from kerasimport.export.layout import Layout, Value, channels_first, stored_shape
from kerasimport.ir import Size, Tensor, Window
from kerasimport.ir.primitives import Conv, ConvTranspose, Interpolate, Pool, Repeat


def _kernel_layout(kernel: Tensor) -> Layout:
    return (kernel.ndim - 1, kernel.ndim - 2, *range(kernel.ndim - 2))


def _geometry(window: Window, x: Tensor) -> dict[str, Any]:
    pads = [pair[side] for side in (0, 1) for pair in window.pads(x.shape[1:-1])]
    border = {"auto_pad": "SAME_UPPER"} if any(isinstance(n, Size) for n in pads) else {"pads": pads}
    return {"kernel_shape": window.size, "strides": window.strides, **border}


@rule(Conv)
def conv(g: Builder, op: Conv, x: Tensor, kernel: Tensor, *bias: Tensor) -> Value:
    layout = channels_first(x.ndim)
    operands = g.read(x, layout), g.read(kernel, _kernel_layout(kernel)), *map(g.read, bias)
    y = g.emit("Conv", *operands, group=op.groups, dilations=op.window.dilation, **_geometry(op.window, x))
    return Value(y, layout)


@rule(ConvTranspose)
def conv_transpose(g: Builder, op: ConvTranspose, x: Tensor, kernel: Tensor, *bias: Tensor) -> Value:
    layout, window = channels_first(x.ndim), op.window
    cuts = [max(pair[side], 0) for side in (0, 1) for pair in op.crop]
    fronts, behinds = ([max(-pair[side], 0) for pair in op.crop] for side in (0, 1))
    operands = g.read(x, layout), g.read(kernel, _kernel_layout(kernel))
    geometry = {
        "kernel_shape": window.size,
        "strides": window.strides,
        "dilations": window.dilation,
        "pads": cuts,
    }
    if not any(fronts) and all(added < stride for added, stride in zip(behinds, window.strides, strict=True)):
        return Value(
            g.emit("ConvTranspose", *operands, *map(g.read, bias), output_padding=behinds, **geometry), layout
        )
    y = g.emit("Pad", g.emit("ConvTranspose", *operands, **geometry), g.ints([0, 0, *fronts, 0, 0, *behinds]))
    for offset in bias:
        y = g.emit("Add", y, g.read(offset, (0, *[None] * len(fronts))))
    return Value(y, layout)


@rule(Pool)
def pool(g: Builder, op: Pool, x: Tensor) -> Value:
    layout = channels_first(x.ndim)
    return Value(g.emit(f"{op.function.title()}Pool", g.read(x, layout), **_geometry(op.window, x)), layout)


@rule(Repeat)
def repeat(g: Builder, op: Repeat, x: Tensor) -> Value:
    layout = channels_first(x.ndim)
    scales = g.constant([1, 1, *op.factors], "float32")
    settings = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return Value(g.emit("Resize", g.read(x, layout), "", scales, **settings), layout)


@rule(Interpolate)
def interpolate(g: Builder, op: Interpolate, x: Tensor) -> Value:
    layout = channels_first(x.ndim)
    operands = g.read(x, layout), "", "", g.ints(stored_shape(g.result.shape, layout))
    y = g.emit("Resize", *operands, mode=op.method, coordinate_transformation_mode=op.coordinates)
    return Value(y, layout)
