"""Convolution, pooling and resizing of (batch, spatial..., channels) tensors."""

import itertools
import math
from collections.abc import Sequence
from typing import Literal, TypeAlias, get_args

import numpy as np

from kerasimport.errors import ShapeError, UnsupportedError
from kerasimport.ir import ConvolutionMode, Dim, Shape, Tensor, Window
from kerasimport.ir.arguments import as_int, as_ints, as_list, as_pairs, as_real, as_shape
from kerasimport.ir.arithmetic import as_float, promote
from kerasimport.ir.convolution import transposed_crop
from kerasimport.ir.indexing import slice_axis
from kerasimport.ir.primitives import Conv, ConvTranspose, Interpolate, Pool, Repeat
from kerasimport.ir.primitives.spatial import Coordinates
from kerasimport.ir.types import format_shape
from kerasimport.ops.elementwise import abs
from kerasimport.ops.shaping import pad, reshape

Ints: TypeAlias = int | Sequence[int]
# A mode, its name in Keras, or explicit (front, behind) pairs.
Border: TypeAlias = ConvolutionMode | str | Sequence[Sequence[int]]

_MODES = {"valid": ConvolutionMode.TRUNCATE, "same": ConvolutionMode.SAME, "causal": ConvolutionMode.CAUSAL}


def make_window(size: Sequence[Dim], strides: Ints, dilation: Ints, padding: Border) -> Window:
    rank = len(as_list(size))
    geometry = as_ints(size, rank), as_ints(strides, rank), as_ints(dilation, rank)
    if isinstance(padding, ConvolutionMode):
        return Window(*geometry, padding)
    if not isinstance(padding, str):
        return Window(*geometry, padding=as_pairs(padding, as_int))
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
    window = make_window(_window_of(kernel), strides, dilation, padding)
    return Conv(window, as_int(groups))(*promote(x, kernel))


def depthwise_conv(
    x: Tensor, kernel: Tensor, strides: Ints = 1, padding: Border = "valid", dilation: Ints = 1
) -> Tensor:
    """Convolve each channel alone, with a kernel of shape (window..., in, multiplier)."""
    grouped = reshape(kernel, (*_window_of(kernel), 1, -1))
    return conv(x, grouped, strides, padding, dilation, as_int(kernel.shape[-2]))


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
    window = make_window(_window_of(kernel), strides, dilation, "valid" if explicit else padding)
    if window.mode is ConvolutionMode.CAUSAL:
        raise UnsupportedError("a transposed convolution cannot be causal")
    rank = len(window.size)
    if not explicit:
        extra = as_list(output_padding, rank) if np.iterable(output_padding) else [output_padding] * rank
        axes = zip(window.reach, window.strides, [n if n is None else as_int(n) for n in extra], strict=True)
        padding = [transposed_crop(window.mode, *axis) for axis in axes]
    return ConvTranspose(window, as_pairs(as_list(padding, rank), as_int))(*promote(x, kernel))


def _window_of(kernel: Tensor) -> Shape:
    if kernel.ndim < 2:
        raise ShapeError(f"a kernel of shape {format_shape(kernel.shape)} has no axes for its channels")
    return kernel.shape[:-2]


def max_pool(x: Tensor, size: Ints, strides: Ints | None = None, padding: Border = "valid") -> Tensor:
    return Pool("max", _pooling_window(x, size, strides, padding))(as_float(x))


def average_pool(x: Tensor, size: Ints, strides: Ints | None = None, padding: Border = "valid") -> Tensor:
    """The average of the real cells in each window: padding does not count."""
    return Pool("average", _pooling_window(x, size, strides, padding))(as_float(x))


def pnorm_pool(
    x: Tensor, size: Ints, strides: Ints | None = None, padding: Border = "valid", p: float = 2
) -> Tensor:
    """`sum(abs(x) ** p) ** (1 / p)` over each window."""
    if as_real(p) <= 0:
        raise ShapeError(f"p must be positive, not {p}")
    return window_sums(abs(as_float(x)) ** p, size, strides, padding) ** (1 / p)


def window_sums(x: Tensor, size: Ints, strides: Ints | None, padding: Border) -> Tensor:
    window = _pooling_window(x, size, strides, padding)
    # With the zeros in place, every window has the same number of cells.
    padded = pad(x, [(0, 0), *window.pads(x.shape[1:-1]), (0, 0)])
    return average_pool(padded, window.size, window.strides) * math.prod(window.size)


def _pooling_window(x: Tensor, size: Ints, strides: Ints | None, padding: Border) -> Window:
    sizes = [size] * (x.ndim - 2) if isinstance(size, int) else size
    return make_window(sizes, sizes if strides is None else strides, 1, padding)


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
    counts = tuple(map(as_int, as_list(factors)))
    return x if set(counts) == {1} else Repeat(counts)(x)


def interpolate(
    x: Tensor,
    sizes: Sequence[Dim],
    method: Literal["linear", "cubic"] = "linear",
    coordinates: Coordinates = "half_pixel",
) -> Tensor:
    """Resize an image without antialiasing."""
    if method not in ("linear", "cubic") or coordinates not in get_args(Coordinates):
        raise UnsupportedError(f"{method!r} interpolation with {coordinates!r} coordinates is not supported")
    return Interpolate(as_shape(sizes, 2), method, coordinates)(as_float(x))
