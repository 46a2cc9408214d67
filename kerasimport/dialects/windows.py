"""Convolution and pooling with kernels and sizes that the code gives."""

from collections.abc import Callable
from typing import Any

from kerasimport import ops
from kerasimport.dialects import same_padding
from kerasimport.dialects.context import Context
from kerasimport.dialects.known import as_int, as_ints
from kerasimport.dialects.shaping import backend_format, channels_first
from kerasimport.dialects.table import define
from kerasimport.dialects.values import floats, only, tensor
from kerasimport.errors import UnsupportedError
from kerasimport.ir import Tensor
from kerasimport.ops.spatial import make_window


def with_channels_last(x: Any, data_format: Any, function: Callable[[Tensor], Tensor]) -> Tensor:
    if channels_first(data_format):
        return ops.moveaxis(function(ops.moveaxis(tensor(x), 1, -1)), -1, 1)
    return function(tensor(x))


def per_axis(value: Any, x: Any, data_format: Any = None) -> tuple[int, ...]:
    """One number for each spatial axis, from one for all, or from one for each axis of the tensor."""
    numbers, rank = as_ints(1 if value is None else value, "a window's size"), tensor(x).ndim - 2
    if len(numbers) != rank + 2:
        return numbers * rank if len(numbers) == 1 else numbers
    batch, *spatial, channels = (
        (numbers[0], *numbers[2:], numbers[1]) if channels_first(data_format) else numbers
    )
    if (batch, channels) != (1, 1):
        raise UnsupportedError("a window across the batch or the channels is not supported")
    return tuple(spatial)


def _border(padding: Any, data_format: Any) -> Any:
    if isinstance(padding, str):
        return padding
    return [as_ints(pair) for pair in (padding[2:] if channels_first(data_format) else padding[1:-1])]


def _define_convolution(tensorflow: str, keras: str, convolve: Callable[..., Tensor]) -> None:
    @define(
        tensorflow, x="input value", kernel="filters filter", strides="stride", dilations="rate dilation_rate"
    )
    def in_tensorflow(
        x: Any,
        kernel: Any,
        strides: Any = None,
        padding: Any = "VALID",
        data_format: Any = None,
        dilations: Any = None,
        *,
        use_cudnn_on_gpu: Any = None,
    ) -> Tensor:
        steps, rates = (per_axis(each, x, data_format) for each in (strides, dilations))
        border = _border(padding, data_format)
        return with_channels_last(
            floats(x), data_format, lambda y: convolve(y, tensor(kernel, y.dtype), steps, border, rates)
        )

    @define(keras, x="inputs", kernel="depthwise_kernel")
    def in_keras(
        context: Context,
        x: Any,
        kernel: Any,
        strides: Any = 1,
        padding: Any = "valid",
        data_format: Any = None,
        dilation_rate: Any = 1,
    ) -> Tensor:
        if context.writer.has_keras1_backend or context.writer.computes_with_theano:
            raise UnsupportedError("convolution functions are not supported for Keras 1 or Theano")
        steps, rates = (per_axis(each, x, data_format) for each in (strides, dilation_rate))
        window = make_window(tensor(kernel).shape[:-2], steps, rates, _border(padding, data_format))

        def slide(y: Tensor) -> Tensor:
            padded = same_padding.convolution_input(context.writer, y, window)
            y, border = (y, _border(padding, data_format)) if padded is None else (padded, "valid")
            return convolve(y, tensor(kernel, y.dtype), steps, border, rates)

        return with_channels_last(floats(x), data_format, slide)


def _grouped_conv(x: Tensor, kernel: Tensor, *geometry: Any) -> Tensor:
    strides, padding, dilation = geometry
    return ops.conv(x, kernel, strides, padding, dilation, as_int(x.shape[-1] // kernel.shape[-2], "groups"))


def _native_depthwise_conv(x: Tensor, kernel: Tensor, *geometry: Any) -> Tensor:
    """Whether TensorFlow's kernel heeds a dilation depends on its release and on the processor."""
    only("dilations", geometry[-1], (1, 1))
    return ops.depthwise_conv(x, kernel, *geometry)


_define_convolution(
    "tf.nn.{conv1d,conv2d,conv3d,convolution} tf.raw_ops.Conv{2D,3D}",
    "K.conv{1d,2d,3d} keras.ops.conv",
    _grouped_conv,
)
_define_convolution(
    "tf.nn.depthwise_conv2d", "K.depthwise_conv2d keras.ops.depthwise_conv", ops.depthwise_conv
)
_define_convolution(
    "tf.nn.depthwise_conv2d_native tf.raw_ops.DepthwiseConv2dNative", "", _native_depthwise_conv
)


@define("keras.ops.conv_transpose")
def conv_transpose(
    context: Context,
    inputs: Any,
    kernel: Any,
    strides: Any = 1,
    padding: Any = "valid",
    output_padding: Any = None,
    data_format: Any = None,
    dilation_rate: Any = 1,
) -> Tensor:
    steps, rates = per_axis(strides, inputs), per_axis(dilation_rate, inputs)
    window = make_window(tensor(kernel).shape[:-2], steps, rates, padding)
    extra = [output_padding] * len(window.size) if isinstance(output_padding, int) else output_padding
    geometry = steps, same_padding.transposed_crops(context.writer, window, extra) or padding, rates, extra
    return with_channels_last(
        floats(inputs), data_format, lambda x: ops.conv_transpose(x, tensor(kernel, x.dtype), *geometry)
    )


def _define_pooling(tensorflow: str, keras: str, pool: Callable[..., Tensor]) -> Callable[..., Tensor]:
    @define(tensorflow, x="input value")
    def pooling(x: Any, ksize: Any, strides: Any, padding: Any, data_format: Any = None) -> Tensor:
        size, steps = (per_axis(each, x, data_format) for each in (ksize, strides))
        return with_channels_last(
            x, data_format, lambda y: pool(y, size, steps, _border(padding, data_format))
        )

    @define(keras)
    def in_keras(
        context: Context,
        inputs: Any,
        pool_size: Any,
        strides: Any = None,
        padding: Any = "valid",
        data_format: Any = None,
    ) -> Tensor:
        def slide(y: Tensor) -> Tensor:
            on_torch = same_padding.unusual_pool(context.writer, y, window, pool is _average_pool)
            return pool(y, size, steps, padding) if on_torch is None else on_torch

        size = per_axis(pool_size, inputs, data_format)
        steps = size if strides is None else per_axis(strides, inputs, data_format)
        window = make_window(size, steps, 1, padding)
        return with_channels_last(inputs, data_format, slide)

    return pooling


def _max_pool(x: Tensor, *window: Any) -> Tensor:
    exact = "float64" if x.dtype.kind != "f" and x.dtype.itemsize > 2 else None
    return ops.cast(ops.max_pool(tensor(x, exact), *window), x.dtype)


def _average_pool(x: Tensor, *window: Any) -> Tensor:
    """Narrow integers would overflow in Keras's sums."""
    return ops.average_pool(x if x.dtype.itemsize > 2 else floats(x), *window)


_POOLS = {
    "max": _define_pooling(
        "tf.nn.max_pool{,1d,2d,3d,_v2} tf.raw_ops.MaxPool{,3D}", "keras.ops.max_pool", _max_pool
    ),
    "avg": _define_pooling(
        "tf.nn.avg_pool{,1d,2d,3d,_v2} tf.raw_ops.AvgPool{,3D}", "keras.ops.average_pool", _average_pool
    ),
}


@define("K.pool{2d,3d}", padding="border_mode", data_format="dim_ordering")
def backend_pool(
    context: Context,
    x: Any,
    pool_size: Any,
    strides: Any = 1,
    padding: Any = "valid",
    data_format: Any = None,
    pool_mode: str = "max",
) -> Tensor:
    only("pool_mode", pool_mode, *_POOLS)
    if padding != "valid" and context.writer.computes_with_theano:
        raise UnsupportedError(
            f"Theano's pooling with padding {padding!r:.20} is not supported as a function"
        )
    return _POOLS[pool_mode](x, pool_size, strides, padding, backend_format(context, data_format))


@define("{tf.nn,K}.bias_add tf.raw_ops.BiasAdd", x="value")
def bias_add(x: Any, bias: Any, data_format: Any = None) -> Tensor:
    shift = tensor(bias, tensor(x).dtype)
    if shift.ndim > 1 and channels_first(data_format):
        # Keras reshapes such a bias, where it ought to transpose it.
        return tensor(x) + ops.reshape(shift, (shift.shape[-1], *shift.shape[:-1]))
    return with_channels_last(x, data_format, lambda y: y + shift)


@define("tf.nn.{lrn,local_response_normalization} tf.raw_ops.LRN")
def local_response_normalization(
    input: Any, depth_radius: Any = 5, bias: Any = 1.0, alpha: Any = 1.0, beta: Any = 0.5
) -> Tensor:
    return ops.local_response_norm(
        tensor(input), 2 * as_int(depth_radius, "depth_radius") + 1, alpha, beta, bias
    )
