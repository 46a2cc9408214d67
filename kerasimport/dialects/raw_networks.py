"""The ops of TensorFlow's graphs that Keras's layers and the image functions are made of."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Literal

from kerasimport import ops
from kerasimport.dialects.arguments import AtLeast1D, AtLeast2D, AtLeast4D, Ints
from kerasimport.dialects.context import ArgumentError, Context
from kerasimport.dialects.known import as_int, known_value
from kerasimport.dialects.pixels import rgb_to_hsv
from kerasimport.dialects.shaping import channels_first
from kerasimport.dialects.table import define
from kerasimport.dialects.values import check_parts, equally_long, floats, only
from kerasimport.dialects.windows import Padding, per_axis, require_later_functions, with_channels_last
from kerasimport.ir import Dim, Shape, Tensor, sizes
from kerasimport.ir import primitives as p
from kerasimport.ir.primitives.shaping import broadcast_constant, is_zero


@define("tf.raw_ops.FusedBatchNorm{,V2,V3}")
def fused_batch_norm(
    x: AtLeast4D,
    scale: Tensor,
    offset: Tensor,
    mean: Tensor,
    variance: Tensor,
    epsilon: float = 1e-4,
    exponential_avg_factor: float = 1.0,
    data_format: str = "NHWC",
    is_training: bool = True,
) -> list[Tensor]:
    """Gives the result, and the new moving mean and variance."""
    y = ops.moveaxis(floats(x), 1, -1) if channels_first(data_format) else floats(x)
    statistics = [mean, variance]
    if is_training:
        count = sizes.product(y.shape[:-1])
        mean, variance = ops.mean(y, range(y.ndim - 1)), ops.var(y, range(y.ndim - 1))
        new = [mean, variance * count / ops.maximum(ops.constant(count, variance.dtype) - 1, 1)]
        rate = exponential_avg_factor
        statistics = new if rate == 1 else [a + (b - a) * rate for a, b in zip(statistics, new, strict=True)]
        if channels_first(data_format) and (rows := _normalized_rows(x, scale, offset, epsilon)) is not None:
            return [rows, *statistics]
    y = ops.batch_norm(y, mean, variance, scale, offset, epsilon)
    return [ops.moveaxis(y, -1, 1) if channels_first(data_format) else y, *statistics]


def _normalized_rows(x: Tensor, scale: Tensor, offset: Tensor, epsilon: float) -> Tensor | None:
    """tf.keras's LayerNormalization takes each of its rows for a channel."""
    factor = broadcast_constant(scale)
    if (
        x.ndim != 4
        or (x.shape[0], x.shape[3]) != (1, 1)
        or factor is None
        or (factor != 1).any()
        or not is_zero(offset)
    ):
        return None
    rows = x.node.inputs[0] if isinstance(x.node.op, p.Reshape) else x
    rows = rows if rows.shape[-1:] == x.shape[2:3] else ops.reshape(x, x.shape[1:3])
    return ops.reshape(ops.layer_norm(rows, None, None, epsilon), x.shape)


@define("tf.raw_ops.Conv2DBackpropInput tf.raw_ops.Conv3DBackpropInputV2")
def transposed_convolution(
    input_sizes: Shape,
    filter: AtLeast4D,
    out_backprop: AtLeast4D,
    strides: Ints,
    padding: Padding,
    *,
    data_format: str | None = None,
    dilations: Ints | None = None,
    use_cudnn_on_gpu: object = None,
) -> Tensor:
    """The gradient of a convolution whose input has `input_sizes`."""
    steps, rates = (per_axis(each, out_backprop, data_format) for each in (strides, dilations))
    spatial = slice(2, None) if channels_first(data_format) else slice(1, -1)
    wanted = input_sizes if len(input_sizes) == len(steps) else input_sizes[spatial]
    window = ops.make_window(
        filter.shape[:-2], steps, rates, padding if isinstance(padding, str) else padding[spatial]
    )
    equally_long("input_sizes, the strides and the kernel", wanted, steps, window.size)
    axes = zip(out_backprop.shape[spatial], steps, window.reach, wanted, strict=True)
    surplus = [(size - 1) * step + reach - result for size, step, reach, result in axes]
    if padding == "SAME":
        fronts = [sizes.maximum(each, 0) // 2 for each in surplus]
    else:
        fronts = [front for front, _ in window.pads(wanted)]
    crops = [(front, each - front) for front, each in zip(fronts, surplus, strict=True)]

    def spread(y: Tensor) -> Tensor:
        if all(isinstance(n, int) for pair in crops for n in pair):
            return ops.conv_transpose(y, filter, steps, [(as_int(a), as_int(b)) for a, b in crops], rates)
        y = ops.conv_transpose(y, filter, steps, [(0, -step) for step in steps], rates)
        y = y[:, *(slice(front, front + size) for front, size in zip(fronts, wanted, strict=True))]
        return ops.reshape(y, (y.shape[0], *wanted, y.shape[-1]))

    return with_channels_last(floats(out_backprop), data_format, spread)


@define("tf.nn.conv{2d,3d}_transpose", x="input value", kernel="filter filters")
def transposed_in_tensorflow(
    x: AtLeast4D,
    kernel: AtLeast4D,
    output_shape: Shape,
    strides: Ints,
    padding: Padding = "SAME",
    data_format: str | None = None,
    dilations: Ints | None = None,
) -> Tensor:
    return transposed_convolution(
        output_shape, kernel, x, strides, padding, data_format=data_format, dilations=dilations
    )


@define("K.conv2d_transpose")
def transposed_in_backend(
    context: Context,
    x: AtLeast4D,
    kernel: AtLeast4D,
    output_shape: Shape,
    strides: Ints = (1, 1),
    padding: str = "valid",
    data_format: str | None = None,
    dilation_rate: Ints = (1, 1),
) -> Tensor:
    require_later_functions(context)
    only("dilation_rate", dilation_rate, (1, 1))
    return transposed_in_tensorflow(x, kernel, output_shape, strides, padding.upper(), data_format)


def _pairs(pairs: list[Shape], block_shape: Ints, x: Tensor) -> list[Shape]:
    equally_long("the blocks, their margins and the axes", pairs, block_shape, x.shape[1 : len(pairs) + 1])
    if min(block_shape) < 1 or any(len(pair) != 2 for pair in pairs):
        raise ArgumentError("the blocks or their margins are impossible")
    return pairs


@define("tf.raw_ops.SpaceToBatchND tf.space_to_batch_nd")
def space_to_batch(input: Tensor, block_shape: Ints, paddings: list[Shape]) -> Tensor:
    rank, margins = len(block_shape), _pairs(paddings, block_shape, input)
    x = ops.pad(input, [(0, 0), *margins, *[(0, 0)] * (input.ndim - rank - 1)])
    batch, rest = x.shape[0], x.shape[rank + 1 :]
    counts = [size // block for size, block in zip(x.shape[1:], block_shape, strict=False)]
    x = ops.reshape(x, (batch, *(n for pair in zip(counts, block_shape, strict=True) for n in pair), *rest))
    order = [*range(2, 2 * rank + 1, 2), 0, *range(1, 2 * rank, 2), *range(2 * rank + 1, x.ndim)]
    return ops.reshape(ops.transpose(x, order), (batch * math.prod(block_shape), *counts, *rest))


@define("tf.raw_ops.BatchToSpaceND tf.batch_to_space_nd")
def batch_to_space(input: Tensor, block_shape: Ints, crops: list[Shape]) -> Tensor:
    rank, margins = len(block_shape), _pairs(crops, block_shape, input)
    batch, counts, rest = (
        input.shape[0] // math.prod(block_shape),
        input.shape[1 : rank + 1],
        input.shape[rank + 1 :],
    )
    x = ops.reshape(input, (*block_shape, batch, *counts, *rest))
    order = [
        rank,
        *(n for axis in range(rank) for n in (rank + 1 + axis, axis)),
        *range(2 * rank + 1, x.ndim),
    ]
    whole = [count * block for count, block in zip(counts, block_shape, strict=True)]
    return cropped(ops.reshape(ops.transpose(x, order), (batch, *whole, *rest)), margins)


def cropped(x: Tensor, margins: list[Shape]) -> Tensor:
    """From both ends of the axes behind the batch."""
    axes = list(zip(x.shape[1:], margins, strict=False))
    kept = [size - front - behind for size, (front, behind) in axes]
    y = x[:, *(slice(front, size - behind) for size, (front, behind) in axes)]
    return ops.reshape(y, (x.shape[0], *kept, *x.shape[len(kept) + 1 :]))


@define("tf.raw_ops.MaxPoolWithArgmax tf.nn.max_pool_with_argmax")
def max_pool_with_argmax(
    input: AtLeast4D,
    ksize: Ints,
    strides: Ints,
    padding: str,
    *,
    data_format: Literal["NHWC"] = "NHWC",
    output_dtype: object = None,
    include_batch_in_index: bool = False,
) -> list[Tensor]:
    """Each index counts the cells of one image, or of all. The first of equal values wins."""
    window = ops.make_window(per_axis(ksize, input), per_axis(strides, input), 1, padding)
    check_parts(math.prod(window.size))
    counted = input.shape if include_batch_in_index else (1, *input.shape[1:])
    cells = ops.reshape(ops.arange(sizes.product(counted)), counted)
    values = ops.stack(ops.window_taps(floats(input), window, -math.inf), -1)
    places = ops.take_along_axis(
        ops.stack(ops.window_taps(cells, window), -1), ops.argmax(values)[..., None], -1
    )
    return [ops.max(values, -1), places[..., 0]]


@define("tf.raw_ops.Dilation2D")
def dilation(input: AtLeast4D, filter: Tensor, strides: Ints, rates: Ints, padding: str) -> Tensor:
    window = ops.make_window(filter.shape[:-1], per_axis(strides, input), per_axis(rates, input), padding)
    heights = ops.reshape(filter, (check_parts(math.prod(window.size)), filter.shape[-1]))
    taps = ops.window_taps(floats(input), window, -math.inf)
    return reduce(ops.maximum, [tap + heights[number] for number, tap in enumerate(taps)])


@define("tf.raw_ops.L2Loss tf.nn.l2_loss")
def l2_loss(t: Tensor) -> Tensor:
    return ops.sum(ops.square(floats(t))) / 2


@define("tf.raw_ops.SoftmaxCrossEntropyWithLogits")
def cross_entropy(features: AtLeast2D, labels: Tensor) -> list[Tensor]:
    return [-ops.sum(labels * ops.log_softmax(features), -1), ops.softmax(features) - labels]


@define("tf.raw_ops.SparseSoftmaxCrossEntropyWithLogits")
def sparse_cross_entropy(features: AtLeast2D, labels: Tensor) -> list[Tensor]:
    depth = features.shape[-1]
    return cross_entropy(
        features, ops.one_hot(ops.take(ops.arange(depth), labels, wrap=False), depth, features.dtype)
    )


# Images


@define("tf.raw_ops.HSVToRGB tf.image.hsv_to_rgb")
def hsv_to_rgb(images: AtLeast1D) -> Tensor:
    hue, saturation, value = ops.split(floats(images), [1, 1, 1])
    distances = ops.abs(hue * 6 - [3.0, 2.0, 4.0])
    pure = ops.clip(distances * [1.0, -1.0, -1.0] + [-1.0, 2.0, 2.0], 0, 1)
    return (1 - saturation + saturation * pure) * value


@define("tf.raw_ops.AdjustHue")
def adjust_hue(images: AtLeast1D, delta: Tensor) -> Tensor:
    """Each pixel keeps its least and its largest channel."""
    low = ops.min(floats(images), -1, keepdims=True)
    hue, saturation, value = ops.split(rgb_to_hsv(images - low), [1, 1, 1])
    return hsv_to_rgb(ops.concatenate([(hue + delta) % 1, saturation, value])) + low


@define("tf.raw_ops.AdjustSaturation")
def adjust_saturation(images: AtLeast1D, scale: Tensor) -> Tensor:
    hue, saturation, value = ops.split(rgb_to_hsv(images), [1, 1, 1])
    return hsv_to_rgb(ops.concatenate([hue, ops.clip(saturation * scale, 0, 1), value]))


@define("tf.raw_ops.CropAndResize tf.image.crop_and_resize", box_ind="box_indices")
def crop_and_resize(
    image: AtLeast4D,
    boxes: AtLeast2D,
    box_ind: AtLeast1D,
    crop_size: Ints,
    method: Literal["bilinear", "nearest"] = "bilinear",
    extrapolation_value: float = 0.0,
) -> Tensor:
    equally_long("crop_size and an image's axes", crop_size, image.shape[1:-1], range(2))
    batch, height, width, channels = image.shape
    pixels = ops.reshape(ops.cast(image, "float32"), (batch * height * width, channels))

    def places(axis: int, size: Dim) -> Tensor:
        first, last, count = boxes[:, axis, None], boxes[:, axis + 2, None], crop_size[axis]
        if count == 1:
            return 0.5 * (first + last) * (size - 1)
        return first * (size - 1) + ops.arange(count, "float32") * ((last - first) * (size - 1) / (count - 1))

    def pixel(row: Tensor, column: Tensor) -> Tensor:
        images = ops.take(ops.arange(batch), box_ind, wrap=False)[:, None, None]
        return ops.take(
            pixels, (images * height + ops.cast(row, "int64")) * width + ops.cast(column, "int64")
        )

    y, x = places(0, height)[:, :, None], places(1, width)[:, None, :]
    inside = (y >= 0) & (y <= height - 1) & (x >= 0) & (x <= width - 1)
    y, x = ops.where(inside, y, 0), ops.where(inside, x, 0)
    if method == "nearest":
        found = pixel(ops.floor(y + 0.5), ops.floor(x + 0.5))
    else:
        found = _between(y, lambda row: _between(x, lambda column: pixel(row, column)))
    return ops.where(inside[..., None], found, extrapolation_value)


def _between(place: Tensor, value_at: Callable[[Tensor], Tensor]) -> Tensor:
    before = value_at(ops.floor(place))
    return before + (value_at(ops.ceil(place)) - before) * (place - ops.floor(place))[..., None]


_KERNELS = {"triangle": "bilinear", "keyscubic": "bicubic"}


@define("tf.raw_ops.ScaleAndTranslate")
def scale_and_translate(
    images: AtLeast4D,
    size: Shape,
    scale: Tensor,
    translation: Tensor,
    kernel_type: str = "lanczos3",
    antialias: bool = True,
) -> Tensor:
    """Only as `tf.image.resize` uses it, where `scale` is the quotient of the sizes."""
    equally_long("size and an image's axes", size, images.shape[1:-1])
    given = scale.node.inputs if scale.node.op == p.Binary("divide") else ()
    is_quotient = [known_value(x) for x in given] == [list(size), list(images.shape[1:-1])]
    if not is_quotient and isinstance(factors := known_value(scale), list) and len(factors) == len(size):
        pairs = zip(factors, images.shape[1:-1], size, strict=True)
        is_quotient = all(math.isclose(f * as_int(old), as_int(new), rel_tol=1e-6) for f, old, new in pairs)
    if (
        not is_quotient
        or known_value(translation) != [0, 0]
        or (kernel_type == "keyscubic" and not antialias)
    ):
        raise ArgumentError("only plain resizing is supported")
    return ops.resize(images, size, _KERNELS.get(kernel_type, kernel_type), antialias=antialias)
