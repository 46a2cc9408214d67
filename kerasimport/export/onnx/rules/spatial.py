"""Convolution, pooling and resizing, for which ONNX wants the channels first."""

from collections.abc import Sequence

from kerasimport.export.onnx.builder import OnnxBuilder, rule
from kerasimport.export.onnx.layout import Layout, Value, channels_first, stored_shape
from kerasimport.export.onnx.rules.shaping import END
from kerasimport.ir import Dim, Size, Tensor, Window
from kerasimport.ir.primitives import Conv, ConvTranspose, Interpolate, Pool, Repeat


def _kernel_layout(kernel: Tensor) -> Layout:
    _, _, *spatial = channels_first(kernel.ndim)
    return (kernel.ndim - 1, kernel.ndim - 2, *(axis and axis - 1 for axis in spatial))


def _per_axis(values: Sequence[Dim], neutral: int) -> list[Dim]:
    """A value for each spatial axis of `channels_first`."""
    return [neutral, *values] if len(values) == 1 else list(values)


def _per_side(pairs: Sequence[tuple[Dim, Dim]]) -> list[Dim]:
    return [n for side in (0, 1) for n in _per_axis([pair[side] for pair in pairs], 0)]


def _geometry(window: Window, pads: Sequence[tuple[Dim, Dim]]) -> dict[str, object]:
    unknown = any(isinstance(n, Size) for n in _per_side(pads))
    return {
        "kernel_shape": _per_axis(window.size, 1),
        "strides": _per_axis(window.strides, 1),
        "dilations": _per_axis(window.dilation, 1) if max(window.dilation) > 1 else None,
        **({"auto_pad": "SAME_UPPER"} if unknown else {"pads": _per_side(pads)}),
    }


@rule(Conv)
def conv(g: OnnxBuilder, op: Conv, x: Tensor, kernel: Tensor, *bias: Tensor) -> Value:
    layout, geometry = channels_first(x.ndim), _geometry(op.window, op.window.pads(x.shape[1:-1]))
    operands = g.read(x, layout), g.read(kernel, _kernel_layout(kernel)), *map(g.read, bias)
    return Value(g.emit("Conv", *operands, group=op.groups, **geometry), layout)


@rule(ConvTranspose)
def conv_transpose(g: OnnxBuilder, op: ConvTranspose, x: Tensor, kernel: Tensor, *bias: Tensor) -> Value:
    """ONNX Runtime leaves one with uneven pads on the CPU. So it crops evenly, and a Slice cuts the rest."""
    layout = channels_first(x.ndim)
    operands = g.read(x, layout), g.read(kernel, _kernel_layout(kernel))
    even = [max(min(pair), 0) for pair in op.crop]
    geometry = _geometry(op.window, [(n, n) for n in even])
    fronts, behinds = (_per_axis([max(-pair[side], 0) for pair in op.crop], 0) for side in (0, 1))
    steps = zip(op.crop, op.window.strides, strict=True)
    if all(front >= 0 and -behind < stride for (front, behind), stride in steps):
        y = g.emit("ConvTranspose", *operands, *map(g.read, bias), output_padding=behinds, **geometry)
    else:
        y = g.emit("ConvTranspose", *operands, **geometry)
        y = g.emit("Pad", y, g.ints([0, 0, *fronts, 0, 0, *behinds]))
        for offset in bias:
            y = g.emit("Add", y, g.read(offset, (0, *[None] * len(fronts))))
    rests = [
        (max(front - n, 0), max(behind - n, 0)) for (front, behind), n in zip(op.crop, even, strict=True)
    ]
    if any(map(any, rests)):
        starts, stops = [front for front, _ in rests], [-behind or END for _, behind in rests]
        axes = [layout.index(axis) for axis in range(1, x.ndim - 1)]
        y = g.emit("Slice", y, g.ints(starts), g.ints(stops), g.ints(axes))
    return Value(y, layout)


@rule(Pool)
def pool(g: OnnxBuilder, op: Pool, x: Tensor) -> Value:
    layout, geometry = channels_first(x.ndim), _geometry(op.window, op.window.pads(x.shape[1:-1]))
    return Value(g.emit(f"{op.function.title()}Pool", g.read(x, layout), **geometry), layout)


@rule(Repeat)
def repeat(g: OnnxBuilder, op: Repeat, x: Tensor) -> Value:
    layout = channels_first(x.ndim)
    scales = g.constant([1, 1, *_per_axis(op.factors, 1)], "float32")
    settings = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return Value(g.emit("Resize", g.read(x, layout), "", scales, **settings), layout)


@rule(Interpolate)
def interpolate(g: OnnxBuilder, op: Interpolate, x: Tensor) -> Value:
    layout = channels_first(x.ndim)
    pairs = list(zip(x.shape[1:-1], op.sizes, strict=True))
    factors = [next((n for n in (1, 2, 4, 8, 16, 32) if old * n == new), 0) for old, new in pairs]
    if all(factors):  # Sizes would include the batch, which tract must then know.
        operands = [g.read(x, layout), "", g.constant([1, 1, *factors], "float32")]
    else:
        operands = [g.read(x, layout), "", "", g.ints(stored_shape(g.result.shape, layout))]
    y = g.emit("Resize", *operands, mode=op.method, coordinate_transformation_mode=op.coordinates)
    return Value(y, layout)
