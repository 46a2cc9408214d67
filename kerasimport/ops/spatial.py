"""Convolution, pooling and resizing of (batch, spatial..., channels) tensors."""

import itertools
import math
from collections.abc import Sequence
from typing import Literal, TypeAlias

from kerasimport.errors import ShapeError, UnsupportedError
from kerasimport.ir import ConvolutionMode, Dim, Tensor, Window
from kerasimport.ir.arithmetic import as_float, promote
from kerasimport.ir.convolution import transposed_crop
from kerasimport.ir.indexing import slice_axis
from kerasimport.ir.primitives import Conv, ConvTranspose, Interpolate, Pool, Repeat
from kerasimport.ops.elementwise import abs
from kerasimport.ops.shaping import as_shape, pad, reshape

Ints: TypeAlias = int | Sequence[int]
# A mode, its name in Keras, or explicit (front, behind) pairs.
Border: TypeAlias = ConvolutionMode | str | Sequence[Sequence[int]]

_MODES = {"valid": ConvolutionMode.TRUNCATE, "same": ConvolutionMode.SAME, "causal": ConvolutionMode.CAUSAL}


def make_window(size: Sequence[Dim], strides: Ints, dilation: Ints, padding: Border) -> Window:
    def spread(values: int | Sequence[Dim]) -> tuple[int, ...]:
        numbers = as_shape([values] * len(size) if isinstance(values, int) else values)
        if not all(isinstance(number, int) for number in numbers):
            raise ShapeError("a window's size must be known at import")
        return tuple(number for number in numbers if isinstance(number, int))

    geometry = spread(size), spread(strides), spread(dilation)
    if isinstance(padding, ConvolutionMode):
        return Window(*geometry, padding)
    if not isinstance(padding, str):
        return Window(*geometry, padding=tuple((front, behind) for front, behind in padding))
    if padding.lower() not in _MODES:
        raise UnsupportedError(f"the padding {padding!r} is not one of {', '.join(_MODES)}")
    return Window(*geometry, _MODES[padding.lower()])


def conv(
    x: Tensor,
    kernel: Tensor,
    strides: Ints = 1,
    padding: Border = "valid",
    dilation: Ints = 1,
    groups: int = 1,
) -> Tensor:
    """Cross-correlate with a kernel of shape (window..., in / groups, out)."""
    return Conv(make_window(kernel.shape[:-2], strides, dilation, padding), groups)(*promote(x, kernel))


def depthwise_conv(
    x: Tensor, kernel: Tensor, strides: Ints = 1, padding: Border = "valid", dilation: Ints = 1
) -> Tensor:
    """Convolve each channel alone, with a kernel of shape (window..., in, multiplier)."""
    channels = kernel.shape[-2]
    if not isinstance(channels, int):
        raise ShapeError("a kernel's channels must be known at import")
    return conv(x, reshape(kernel, (*kernel.shape[:-2], 1, -1)), strides, padding, dilation, channels)


def conv_transpose(
    x: Tensor,
    kernel: Tensor,
    strides: Ints = 1,
    padding: Border = "valid",
    dilation: Ints = 1,
    output_padding: Ints | None = None,
) -> Tensor:
    """Scatter through a kernel of shape (window..., out, in). Explicit padding is cut from the result."""
    explicit = not isinstance(padding, ConvolutionMode | str)
    window = make_window(kernel.shape[:-2], strides, dilation, "valid" if explicit else padding)
    if window.mode is ConvolutionMode.CAUSAL:
        raise UnsupportedError("a transposed convolution cannot be causal")
    if isinstance(padding, ConvolutionMode | str):
        extra = (
            output_padding if isinstance(output_padding, Sequence) else [output_padding] * len(window.size)
        )
        axes = zip(window.reach, window.strides, extra, strict=True)
        padding = [transposed_crop(window.mode, *axis) for axis in axes]
    return ConvTranspose(window, tuple((front, behind) for front, behind in padding))(*promote(x, kernel))


def max_pool(x: Tensor, size: Ints, strides: Ints | None = None, padding: Border = "valid") -> Tensor:
    return _pool("max", x, size, strides, padding)


def average_pool(x: Tensor, size: Ints, strides: Ints | None = None, padding: Border = "valid") -> Tensor:
    """The average of the real cells in each window: padding does not count."""
    return _pool("average", x, size, strides, padding)


def pnorm_pool(
    x: Tensor, size: Ints, strides: Ints | None = None, padding: Border = "valid", p: float = 2
) -> Tensor:
    """`sum(abs(x) ** p) ** (1 / p)` over each window."""
    if p <= 0:
        raise ShapeError(f"p must be positive, not {p}")
    return window_sums(abs(as_float(x)) ** p, size, strides, padding) ** (1 / p)


def window_sums(x: Tensor, size: Ints, strides: Ints | None, padding: Border) -> Tensor:
    sizes = [size] * (x.ndim - 2) if isinstance(size, int) else size
    window = make_window(sizes, sizes if strides is None else strides, 1, padding)
    # With the zeros in place, every window has the same number of cells.
    padded = pad(x, [(0, 0), *window.pads(x.shape[1:-1]), (0, 0)])
    return average_pool(padded, sizes, window.strides) * math.prod(sizes)


def _pool(
    function: Literal["max", "average"], x: Tensor, size: Ints, strides: Ints | None, padding: Border
) -> Tensor:
    sizes = [size] * (x.ndim - 2) if isinstance(size, int) else size
    return Pool(function, make_window(sizes, sizes if strides is None else strides, 1, padding))(as_float(x))


def window_taps(x: Tensor, window: Window, fill: float = 0) -> list[Tensor]:
    """For each cell of the window, in row-major order, what it sees at every output position."""
    outputs = window.output_sizes(x.shape[1:-1])
    padded = pad(x, [(0, 0), *window.pads(x.shape[1:-1]), (0, 0)], value=fill)
    taps = []
    for offsets in itertools.product(*map(range, window.size)):
        axes = zip(offsets, window.dilation, window.strides, outputs, strict=True)
        tap = padded
        for axis, (at, rate, stride, n) in enumerate(axes, 1):
            tap = slice_axis(tap, axis, at * rate, at * rate + (n - 1) * stride + 1, stride)
        taps.append(reshape(tap, (x.shape[0], *outputs, x.shape[-1])))
    return taps


def upsample(x: Tensor, factors: Sequence[int]) -> Tensor:
    """Repeat each cell along the spatial axes."""
    return x if set(factors) == {1} else Repeat(tuple(factors))(x)


def interpolate(
    x: Tensor,
    sizes: Sequence[Dim],
    method: Literal["linear", "cubic"] = "linear",
    coordinates: Literal["half_pixel", "asymmetric", "align_corners"] = "half_pixel",
) -> Tensor:
    """Resize an image without antialiasing."""
    return Interpolate(as_shape(sizes), method, coordinates)(as_float(x))
