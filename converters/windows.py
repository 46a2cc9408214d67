"""What convolution, pooling and their kin share: data formats, border modes and kernel layouts."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from kerasimport import ConvolutionMode, Layer, Tensor, ops
from kerasimport.errors import ShapeError, UnsupportedError, UsageError


def spatial_rank(layer: Layer) -> int:
    """The N of a class such as Conv2DTranspose."""
    return int(re.findall(r"([123])D", layer.class_name)[0])


def is_channels_first(layer: Layer) -> bool:
    if "data_format" not in layer and layer.writer.omits_dim_ordering and spatial_rank(layer) > 1:
        return _unsaved_ordering(layer) == "th"
    return says_channels_first(layer)


def says_channels_first(layer: Layer) -> bool:
    return layer.choice("data_format", ["channels_last", "channels_first", None], None) == "channels_first"


def _unsaved_ordering(layer: Layer) -> str:
    """Keras 1 saves no dim_ordering for padding, cropping and upsampling."""
    if (given := layer.defines.get("dim_ordering")) is not None:
        if given not in ("th", "tf"):
            raise UsageError(f'dim_ordering must be "th" or "tf", not {given!r}')
        return str(given)
    guess = layer.get("likely_dim_ordering") or ("th" if layer.writer.defaults_to_channels_first else "tf")
    other = "tf" if guess == "th" else "th"
    layer.warn(
        f"The file does not say which dim_ordering it has. Assumed: {guess}. If it was {other}, "
        f'pass --define dim_ordering={other} or defines={{"dim_ordering": "{other}"}}'
    )
    return guess


def in_channels_last(layer: Layer, x: Tensor, function: Callable[[Tensor], Tensor]) -> Tensor:
    """Apply a function of (batch, spatial..., channels), whatever the layer's data format."""
    if x.ndim != spatial_rank(layer) + 2:
        raise ShapeError(f"it needs an input of rank {spatial_rank(layer) + 2}, but gets {x.type}")
    if not is_channels_first(layer):
        return function(x)
    y = function(ops.moveaxis(x, 1, -1))
    return ops.moveaxis(y, -1, 1) if y.ndim == x.ndim else y


def saved_window(layer: Layer, rank: int) -> ops.Window:
    """A convolution's window, as yet without a border."""
    size, strides = layer.ints("kernel_size", rank), layer.ints("strides", rank, 1)
    return ops.make_window(size, strides, layer.ints("dilation_rate", rank, 1), "valid")


def convolution_window(layer: Layer, sizes: ops.Shape, theano_trims: bool = True) -> ops.Window:
    """Theano pads 'same' evenly, and all but its separable convolution then trim the surplus output."""
    window = saved_window(layer, len(sizes))
    if layer.class_name == "DepthwiseConv2D" and layer.writer.ignores_depthwise_dilation:
        window = replace(window, dilation=(1, 1))  # TF.js saves the dilation, but does not use it.
    border: ops.Border = layer.get("padding", "valid")
    leaves_surplus = not theano_trims and any(n % 2 == 0 for n in window.reach)
    if border == "full":
        border = [(reach - 1, reach - 1) for reach in window.reach]
    elif border == "same" and leaves_surplus and layer.writer.pads_like_theano:
        border = [(reach // 2, reach // 2) for reach in window.reach]
    elif border == "same":
        border = same_padding(layer, window, sizes, [reach // 2 for reach in window.reach])
        warn_of_centring(layer, window, sizes)
    elif not isinstance(border, str):
        raise UnsupportedError(f"the padding {border!r} is not supported")
    return shown(layer, ops.make_window(window.size, window.strides, window.dilation, border), sizes)


def warn_of_centring(layer: Layer, window: ops.Window, sizes: ops.Shape) -> None:
    """Where 'same' windows leave cells over, some of TensorFlow's CPU kernels skip half of them in front."""
    axes = zip(sizes, window.strides, window.reach, strict=True)
    if all(((n - 1) % stride if isinstance(n, int) else stride - 1) <= reach for n, stride, reach in axes):
        return
    writer = layer.writer.undoubted
    if writer.may_centre_sparse_volumes if len(sizes) == 3 else writer.may_centre_sparse_windows:
        layer.warn(
            "The file does not say on which device it ran. With a stride this far above the window's size, "
            "TensorFlow on a CPU may have centred the windows. Here they start at the first cell"
        )


def same_padding(
    layer: Layer, window: ops.Window, sizes: ops.Shape, theano_fronts: Sequence[int]
) -> ops.Border:
    """Theano pads a fixed amount in front, which is not always what the Same mode does."""
    usual = ops.make_window(window.size, window.strides, window.dilation, "same").pads(sizes)
    if [front for front, _ in usual] == list(theano_fronts) or not layer.writer.pads_like_theano:
        return ConvolutionMode.SAME
    return [(front, reach - 1 - front) for front, reach in zip(theano_fronts, window.reach, strict=True)]


def shown(layer: Layer, window: ops.Window, sizes: ops.Shape) -> ops.Window:
    layer.show(window=window, pads=window.pads(sizes), dropped=window.dropped(sizes))
    return window


def sliding(window: ops.Window) -> tuple[tuple[int, ...], ops.Border, tuple[int, ...]]:
    """A window as the strides, padding and dilation that `ops.conv` takes."""
    return window.strides, window.padding or window.mode, window.dilation


def kernel_weight(
    layer: Layer, name: str, size: Sequence[int], rows: ops.Dim, columns: ops.Dim, within: str | None = None
) -> Tensor:
    """Declare a kernel as its writer stored it, and give it as (window..., rows, columns), unflipped."""
    rank = len(size)
    if not layer.writer.lays_kernels_out_by_data_format:
        kernel = layer.weight(name, (*size, rows, columns), within=within)
    elif rank == 1:
        kernel = _keras1_kernel_1d(layer, name, size[0], rows, columns)
    elif is_channels_first(layer):
        kernel = ops.transpose(layer.weight(name, (columns, rows, *size)), [*range(2, rank + 2), 1, 0])
    else:
        kernel = layer.weight(name, (*size, rows, columns))
    return ops.flip(kernel, range(rank)) if max(size) > 1 and layer.writer.flips_kernels else kernel


def _keras1_kernel_1d(layer: Layer, name: str, length: int, rows: ops.Dim, columns: ops.Dim) -> Tensor:
    late, early = (length, 1, rows, columns), (columns, rows, length, 1)
    stored = [tensor.shape for tensor in layer.stored[:1]]
    if stored == [early] and early != late:
        return ops.transpose(layer.weight(name, early)[..., 0])
    return layer.weight(name, late)[:, 0]


def add_bias(layer: Layer, y: Tensor) -> Tensor:
    return y + layer.weight("bias", y.shape[-1:]) if layer.get("use_bias", True) else y
