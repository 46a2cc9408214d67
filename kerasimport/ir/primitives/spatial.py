"""Ops over the spatial axes of a (batch, spatial..., channels) tensor."""

from typing import Literal, TypeAlias

from kerasimport.errors import ShapeError
from kerasimport.ir.convolution import Window
from kerasimport.ir.nodes import Op
from kerasimport.ir.sizes import Shape
from kerasimport.ir.types import TensorType, format_shape, same_size

Coordinates: TypeAlias = Literal["half_pixel", "asymmetric", "align_corners"]


class Spatial(Op):
    def spans(self, x: TensorType, *weights: TensorType) -> Shape:
        return (*x.shape[1:], *(size for weight in weights for size in weight.shape))


class Conv(Spatial):
    """Cross-correlation. Operands: x, a kernel (window..., in / groups, out), and optionally a bias."""

    window: Window
    groups: int = 1

    def infer(self, x: TensorType, kernel: TensorType, bias: TensorType | None = None) -> TensorType:
        sizes = _spatial_sizes(x, len(self.window.size))
        if kernel.shape[:-2] != self.window.size or self.groups < 1 or kernel.shape[-1] % self.groups != 0:
            raise ShapeError(f"a kernel {format_shape(kernel.shape)} does not fit {self.groups} groups")
        same_size(x.shape[-1], kernel.shape[-2] * self.groups, "the channels of the input and the kernel")
        return x.with_shape((x.shape[0], *self.window.output_sizes(sizes), kernel.shape[-1]))


class ConvTranspose(Spatial):
    """Scatters each cell through a kernel (window..., out, in), then adds the optional bias.

    `crop` is cut from both ends of each axis of the full result; below zero, it appends cells.
    """

    window: Window
    crop: tuple[tuple[int, int], ...]

    def infer(self, x: TensorType, kernel: TensorType, bias: TensorType | None = None) -> TensorType:
        window = self.window
        axes = zip(_spatial_sizes(x, len(window.size)), window.strides, window.reach, self.crop, strict=True)
        same_size(x.shape[-1], kernel.shape[-1], "the channels of the input and the kernel")
        sizes = [(size - 1) * stride + reach - sum(crop) for size, stride, reach, crop in axes]
        return x.with_shape((x.shape[0], *sizes, kernel.shape[-2]))


class Pool(Spatial):
    """Padding takes no part: it never wins a maximum, and an average counts real cells only."""

    function: Literal["max", "average"]
    window: Window

    def infer(self, x: TensorType) -> TensorType:
        sizes = self.window.output_sizes(_spatial_sizes(x, len(self.window.size)))
        return x.with_shape((x.shape[0], *sizes, x.shape[-1]))


class Repeat(Spatial):
    """Repeats each cell in place."""

    factors: tuple[int, ...]

    def infer(self, x: TensorType) -> TensorType:
        if min(self.factors, default=1) < 1:
            raise ShapeError(f"cells cannot be repeated {format_shape(self.factors)} times")
        sizes = zip(_spatial_sizes(x, len(self.factors)), self.factors, strict=True)
        return x.with_shape((x.shape[0], *(size * factor for size, factor in sizes), x.shape[-1]))


class Interpolate(Spatial):
    """Resizes two axes without antialiasing. Cubic has coefficient -0.5, and drops taps that lie outside."""

    sizes: Shape
    method: Literal["linear", "cubic"]
    coordinates: Coordinates = "half_pixel"

    def infer(self, x: TensorType) -> TensorType:
        _spatial_sizes(x, 2)
        return x.with_shape((x.shape[0], *self.sizes, x.shape[-1]))


def _spatial_sizes(x: TensorType, rank: int) -> Shape:
    if x.ndim != rank + 2:
        raise ShapeError(f"the input must have rank {rank + 2}, but its shape is {format_shape(x.shape)}")
    return x.shape[1:-1]
