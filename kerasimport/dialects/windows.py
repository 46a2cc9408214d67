"""Convolution and pooling with kernels and sizes that the code gives."""

from collections.abc import Callable
from typing import Literal, TypeAlias

from kerasimport import ops
from kerasimport.dialects import same_padding
from kerasimport.dialects.arguments import AtLeast3D, Ints
from kerasimport.dialects.context import ArgumentError, Context
from kerasimport.dialects.known import as_int
from kerasimport.dialects.shaping import backend_format, channels_first
from kerasimport.dialects.table import define
from kerasimport.dialects.values import equally_long, floats, only, tensor
from kerasimport.errors import ShapeError, UnsupportedError
from kerasimport.ir import Operand, Tensor
from kerasimport.ir.types import format_shape
from kerasimport.ops.spatial import Border, make_window

Padding: TypeAlias = str | list[Ints]
_Convolve: TypeAlias = Callable[[Tensor, Tensor, Ints, Border, Ints], Tensor]
_Pool: TypeAlias = Callable[[Tensor, Ints, Ints, Border], Tensor]
_SPELLING = {"x": "input inputs value", "kernel": "filters filter depthwise_kernel", "strides": "stride"}
_SPELLING["dilations"] = "rate dilation_rate"


def with_channels_last(x: Tensor, data_format: str | None, function: Callable[[Tensor], Tensor]) -> Tensor:
    if channels_first(data_format):
        return ops.moveaxis(function(ops.moveaxis(x, 1, -1)), -1, 1)
    return function(x)


def per_axis(value: Ints | None, x: Tensor, data_format: str | None = None) -> tuple[int, ...]:
    """One number for each spatial axis, from one for all, or from one for each axis of the tensor."""
    numbers, rank = (1,) if value is None else value, x.ndim - 2
    if len(numbers) not in (1, rank, rank + 2) or min(numbers) < 1:
        raise ArgumentError(f"{numbers} does not describe a window over {rank} axes")
    if len(numbers) != rank + 2:
        return numbers * rank if len(numbers) == 1 else numbers
    batch, *spatial, channels = (
        (numbers[0], *numbers[2:], numbers[1]) if channels_first(data_format) else numbers
    )
    if (batch, channels) != (1, 1):
        raise UnsupportedError("a window across the batch or the channels is not supported")
    return tuple(spatial)


def require_later_functions(context: Context) -> None:
    if context.writer.has_old_convolution_functions:
        raise UnsupportedError("convolution functions are not supported for Keras 1 or Theano")


def _border(padding: Padding, data_format: str | None) -> Border:
    if isinstance(padding, str):
        return padding
    if any(len(pair) != 2 for pair in padding):
        raise ArgumentError(f"the padding {padding!r:.60} has no pair for each axis")
    return padding[2:] if channels_first(data_format) else padding[1:-1]


def _kernel(kernel: Operand, x: Tensor) -> Tensor:
    weights = tensor(kernel, floats(x).dtype)
    if weights.ndim != x.ndim or 0 in weights.shape:
        raise ShapeError(f"the kernel {format_shape(weights.shape)} does not fit {format_shape(x.shape)}")
    return weights


def _grouped_conv(x: Tensor, kernel: Tensor, strides: Ints, padding: Border, dilation: Ints) -> Tensor:
    return ops.conv(x, kernel, strides, padding, dilation, as_int(x.shape[-1] // kernel.shape[-2], "groups"))


def _native_depthwise_conv(
    x: Tensor, kernel: Tensor, strides: Ints, padding: Border, dilation: Ints
) -> Tensor:
    """Whether TensorFlow's kernel heeds a dilation depends on its release and on the processor."""
    only("dilations", dilation, (1, 1))
    return ops.depthwise_conv(x, kernel, strides, padding, dilation)


@define("tf.nn.{conv1d,conv2d,conv3d,convolution} tf.raw_ops.Conv{2D,3D}", _grouped_conv, **_SPELLING)
@define("tf.nn.depthwise_conv2d", ops.depthwise_conv, **_SPELLING)
@define("tf.nn.depthwise_conv2d_native tf.raw_ops.DepthwiseConv2dNative", _native_depthwise_conv, **_SPELLING)
def convolve_in_tensorflow(
    convolve: _Convolve,
    x: AtLeast3D,
    kernel: Operand,
    strides: Ints | None = None,
    padding: Padding = "VALID",
    data_format: str | None = None,
    dilations: Ints | None = None,
    *,
    use_cudnn_on_gpu: object = None,
) -> Tensor:
    steps, rates = (per_axis(each, x, data_format) for each in (strides, dilations))
    weights, border = _kernel(kernel, x), _border(padding, data_format)
    return with_channels_last(x, data_format, lambda y: convolve(y, weights, steps, border, rates))


@define("K.conv{1d,2d,3d} keras.ops.conv", _grouped_conv, **_SPELLING)
@define("K.depthwise_conv2d keras.ops.depthwise_conv", ops.depthwise_conv, **_SPELLING)
def convolve_in_keras(
    convolve: _Convolve,
    context: Context,
    x: AtLeast3D,
    kernel: Operand,
    strides: Ints | None = (1,),
    padding: Padding = "valid",
    data_format: str | None = None,
    dilation_rate: Ints | None = (1,),
) -> Tensor:
    require_later_functions(context)
    steps, rates = (per_axis(each, x, data_format) for each in (strides, dilation_rate))
    weights, border = _kernel(kernel, x), _border(padding, data_format)
    window = make_window(weights.shape[:-2], steps, rates, border)

    def slide(y: Tensor) -> Tensor:
        if (padded := same_padding.convolution_input(context.writer, y, window)) is not None:
            return convolve(padded, weights, steps, "valid", rates)
        return convolve(y, weights, steps, border, rates)

    return with_channels_last(x, data_format, slide)


@define("K.separable_conv2d keras.ops.separable_conv", x="inputs")
def separable_in_keras(
    context: Context,
    x: AtLeast3D,
    depthwise_kernel: Operand,
    pointwise_kernel: Operand,
    strides: Ints | None = (1,),
    padding: Padding = "valid",
    data_format: str | None = None,
    dilation_rate: Ints | None = (1,),
) -> Tensor:
    y = convolve_in_keras(
        ops.depthwise_conv, context, x, depthwise_kernel, strides, padding, data_format, dilation_rate
    )
    return convolve_in_keras(_grouped_conv, context, y, pointwise_kernel, data_format=data_format)


@define("tf.nn.separable_conv2d", dilations="rate")
def separable_in_tensorflow(
    input: AtLeast3D,
    depthwise_filter: Operand,
    pointwise_filter: Operand,
    strides: Ints,
    padding: Padding,
    data_format: str | None = None,
    dilations: Ints | None = None,
) -> Tensor:
    y = convolve_in_tensorflow(
        ops.depthwise_conv, input, depthwise_filter, strides, padding, data_format, dilations
    )
    return convolve_in_tensorflow(_grouped_conv, y, pointwise_filter, data_format=data_format)


@define("tf.nn.atrous_conv2d")
def atrous_convolution(value: AtLeast3D, filters: Operand, rate: Ints, padding: str) -> Tensor:
    return convolve_in_tensorflow(_grouped_conv, value, filters, padding=padding, dilations=rate)


@define("keras.ops.conv_transpose")
def conv_transpose(
    context: Context,
    inputs: AtLeast3D,
    kernel: Operand,
    strides: Ints | None = (1,),
    padding: str = "valid",
    output_padding: Ints | None = None,
    data_format: str | None = None,
    dilation_rate: Ints | None = (1,),
) -> Tensor:
    steps, rates = per_axis(strides, inputs), per_axis(dilation_rate, inputs)
    weights = _kernel(kernel, inputs)
    extra = output_padding * len(steps) if output_padding and len(output_padding) == 1 else output_padding
    equally_long("strides and output_padding", steps, steps if extra is None else extra)
    window = make_window(weights.shape[:-2], steps, rates, padding)
    border = same_padding.transposed_crops(context.writer, window, extra) or padding
    return with_channels_last(
        inputs, data_format, lambda x: ops.conv_transpose(x, weights, steps, border, rates, extra)
    )


def _max_pool(x: Tensor, size: Ints, strides: Ints, padding: Border) -> Tensor:
    exact = "float64" if x.dtype.kind != "f" and x.dtype.itemsize > 2 else None
    return ops.cast(ops.max_pool(tensor(x, exact), size, strides, padding), x.dtype)


def _average_pool(x: Tensor, size: Ints, strides: Ints, padding: Border) -> Tensor:
    """Narrow integers would overflow in Keras's sums."""
    return ops.average_pool(x if x.dtype.itemsize > 2 else floats(x), size, strides, padding)


@define("tf.nn.max_pool{,1d,2d,3d,_v2} tf.raw_ops.MaxPool{,V2,3D}", _max_pool, x="input value")
@define("tf.nn.avg_pool{,1d,2d,3d,_v2} tf.raw_ops.AvgPool{,3D}", _average_pool, x="input value")
def pool_in_tensorflow(
    pool: _Pool,
    x: AtLeast3D,
    ksize: Ints,
    strides: Ints | None,
    padding: Padding,
    data_format: str | None = None,
) -> Tensor:
    size, steps = (per_axis(each, x, data_format) for each in (ksize, strides))
    return with_channels_last(x, data_format, lambda y: pool(y, size, steps, _border(padding, data_format)))


@define("keras.ops.max_pool", _max_pool)
@define("keras.ops.average_pool", _average_pool)
def pool_in_keras(
    pool: _Pool,
    context: Context,
    inputs: AtLeast3D,
    pool_size: Ints,
    strides: Ints | None = None,
    padding: str = "valid",
    data_format: str | None = None,
) -> Tensor:
    def slide(y: Tensor) -> Tensor:
        on_torch = same_padding.unusual_pool(context.writer, y, window, pool is _average_pool)
        return pool(y, size, steps, padding) if on_torch is None else on_torch

    size = per_axis(pool_size, inputs, data_format)
    steps = size if strides is None else per_axis(strides, inputs, data_format)
    window = make_window(size, steps, 1, padding)
    return with_channels_last(inputs, data_format, slide)


@define("K.pool{2d,3d}", padding="border_mode", data_format="dim_ordering")
def backend_pool(
    context: Context,
    x: AtLeast3D,
    pool_size: Ints,
    strides: Ints | None = (1,),
    padding: Padding = "valid",
    data_format: str | None = None,
    pool_mode: Literal["max", "avg"] = "max",
) -> Tensor:
    if padding != "valid" and context.writer.computes_with_theano:
        raise UnsupportedError(
            f"Theano's pooling with padding {padding!r:.20} is not supported as a function"
        )
    pool = _max_pool if pool_mode == "max" else _average_pool
    return pool_in_tensorflow(pool, x, pool_size, strides, padding, backend_format(context, data_format))


@define("{tf.nn,K}.bias_add tf.raw_ops.BiasAdd", x="value")
def bias_add(x: Tensor, bias: Operand, data_format: str | None = None) -> Tensor:
    shift = tensor(bias, x.dtype)
    if shift.ndim > 1 and channels_first(data_format):
        # Keras reshapes such a bias, where it ought to transpose it.
        return x + ops.reshape(shift, (shift.shape[-1], *shift.shape[:-1]))
    return with_channels_last(x, data_format, lambda y: y + shift)


@define("tf.nn.{lrn,local_response_normalization} tf.raw_ops.LRN")
def local_response_normalization(
    input: Tensor, depth_radius: int = 5, bias: float = 1.0, alpha: float = 1.0, beta: float = 0.5
) -> Tensor:
    return ops.local_response_norm(input, 2 * depth_radius + 1, alpha, beta, bias)
