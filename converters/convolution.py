"""Plain, transposed, depthwise and separable convolution."""

from dataclasses import replace

from kerasimport import ConvolutionMode, Layer, Tensor, converts, ops
from kerasimport.errors import ShapeError, UnsupportedError

from .windows import (
    add_bias,
    convolution_window,
    in_channels_last,
    is_channels_first,
    kernel_weight,
    saved_window,
    sliding,
)


@converts(
    *("Conv1D", "Conv2D", "Conv3D", "Convolution1D", "Convolution2D", "Convolution3D"),
    *("AtrousConvolution1D", "AtrousConvolution2D"),
    mask="drop",
    inert="rank",
)
def convolution(layer: Layer, x: Tensor) -> Tensor:
    def convolve(x: Tensor) -> Tensor:
        window, groups = convolution_window(layer, x.shape[1:-1]), layer.count("groups", 1)
        if not isinstance(channels := x.shape[-1], int):
            raise ShapeError("the number of its input's channels is unknown")
        kernel = kernel_weight(layer, "kernel", window.size, channels // groups, layer.read("filters", int))
        x, window = layer.backend.bordered(x, window)
        return add_bias(layer, ops.conv(x, kernel, *sliding(window), groups))

    return layer.activate(in_channels_last(layer, x, convolve))


@converts("DepthwiseConv1D", "DepthwiseConv2D", mask="drop", inert=("groups", "filters", "rank"))
def depthwise(layer: Layer, x: Tensor) -> Tensor:
    return layer.activate(in_channels_last(layer, x, lambda x: add_bias(layer, _depthwise(layer, x))))


@converts(
    "SeparableConv1D", "SeparableConv2D", "SeparableConvolution2D", mask="drop", inert=("groups", "rank")
)
def separable(layer: Layer, x: Tensor) -> Tensor:
    def convolve(x: Tensor) -> Tensor:
        if is_channels_first(layer) and layer.writer.misplaces_separable_bias:
            raise UnsupportedError("TF.js adds its bias along the wrong axis where the channels come first")
        y = _depthwise(layer, x, theano_trims=False)
        point, filters = [1] * (x.ndim - 2), layer.read("filters", int)
        kernel = kernel_weight(layer, "pointwise_kernel", point, y.shape[-1], filters)
        return add_bias(layer, ops.conv(y, kernel))

    return layer.activate(in_channels_last(layer, x, convolve))


def _depthwise(layer: Layer, x: Tensor, theano_trims: bool = True) -> Tensor:
    window = convolution_window(layer, x.shape[1:-1], theano_trims)
    multiplier = layer.count("depth_multiplier", 1)
    if layer.writer.lays_kernels_out_by_data_format and is_channels_first(layer):
        stored = layer.weight("depthwise_kernel", (multiplier, x.shape[-1], *window.size))
        kernel = ops.transpose(stored, (2, 3, 1, 0))
    else:
        is_plain = layer.class_name.startswith("Depthwise")
        is_renamed = is_plain and layer.writer.undoubted.calls_depthwise_kernel_kernel
        name = "kernel" if is_renamed else "depthwise_kernel"
        # Keras undoes Theano's flip for these kernels.
        kernel = layer.weight(name, (*window.size, x.shape[-1], multiplier))
    x, window = layer.backend.bordered(x, window)
    return ops.depthwise_conv(x, kernel, *sliding(window))


@converts("Conv1DTranspose", "Conv2DTranspose", "Conv3DTranspose", mask="drop", inert=("groups", "rank"))
def transposed(layer: Layer, x: Tensor) -> Tensor:
    def scatter(x: Tensor) -> Tensor:
        rank = x.ndim - 2
        window = _transposed_window(layer, rank)
        extra = None if layer.get("output_padding") is None else layer.ints("output_padding", rank)
        kernel = kernel_weight(layer, "kernel", window.size, layer.read("filters", int), x.shape[-1])
        if window.padding and extra:
            crop = [(front, back - more) for (front, back), more in zip(window.padding, extra, strict=True)]
            return add_bias(layer, ops.conv_transpose(x, kernel, window.strides, crop, window.dilation))
        y = layer.backend.conv_transpose(x, kernel, window, extra)
        if window.mode is ConvolutionMode.SAME and layer.writer.pads_like_theano:
            y = _scatter_to(layer, x, kernel, window, y.shape[1:-1])
        return add_bias(layer, y)

    return layer.activate(in_channels_last(layer, x, scatter))


@converts("Deconvolution2D", mask="drop")
def deconvolution(layer: Layer, x: Tensor) -> Tensor:
    """Keras 1's transposed convolution, which keeps the forward layout and is told its output's size."""

    def scatter(x: Tensor) -> Tensor:
        window = _transposed_window(layer, 2)
        match layer.get("output_shape"), is_channels_first(layer):
            case ([*_, int(rows), int(columns)], True) | ([*_, int(rows), int(columns), _], False):
                sizes = (rows, columns)
            case _:
                raise ShapeError("its output_shape does not give the output's size")
        kernel = kernel_weight(layer, "kernel", window.size, x.shape[-1], layer.read("filters", int))
        return add_bias(layer, _scatter_to(layer, x, ops.moveaxis(kernel, -1, -2), window, sizes))

    return layer.activate(in_channels_last(layer, x, scatter))


def _transposed_window(layer: Layer, rank: int) -> ops.Window:
    window = saved_window(layer, rank)
    border = layer.choice("padding", ["valid", "same", "full"], "valid")
    if border == "full":
        window = replace(window, padding=tuple((reach - 1, reach - 1) for reach in window.reach))
    elif border == "same":
        window = replace(window, mode=ConvolutionMode.SAME)
    layer.show(window=window)
    return window


def _scatter_to(layer: Layer, x: Tensor, kernel: Tensor, window: ops.Window, outputs: ops.Shape) -> Tensor:
    """The gradient of the forward convolution of an input of these sizes."""
    fronts = [front for front, _ in window.pads(outputs)]
    centred: list[ops.Dim] = [reach // 2 for reach in window.reach]
    if window.mode is ConvolutionMode.SAME and fronts != centred and layer.writer.pads_like_theano:
        fronts = centred
    crop = []
    axes = zip(x.shape[1:-1], outputs, fronts, window.strides, window.reach, strict=True)
    for size, output, front, stride, reach in axes:
        behind = (size - 1) * stride + reach - front - output
        if not (isinstance(front, int) and isinstance(behind, int)):
            raise ShapeError("its output has a fixed size, but its input's size is unknown")
        crop.append((front, behind))
    return ops.conv_transpose(x, kernel, window.strides, crop, window.dilation)
