"""The output-size and padding arithmetic of convolution and pooling, for every back end."""

from enum import Enum
from typing import TypeAlias

from kerasimport.errors import ShapeError
from kerasimport.ir.sizes import Dim, Shape, maximum
from kerasimport.support.frozen import frozen

Padding: TypeAlias = tuple[tuple[Dim, Dim], ...]


class ConvolutionMode(Enum):
    """How a window treats the borders of its input."""

    TRUNCATE = "truncate"
    """Keras's `valid`: cells past the last whole window are dropped."""
    SAME = "same"
    """Padded so that the output has ceil(size / stride) cells. An odd cell of padding goes behind."""
    CAUSAL = "causal"
    """Padded in front only, so that no output sees a later input."""
    STRICT = "strict"
    """Truncate, but an error unless the stride divides evenly."""


@frozen
class Window:
    """A window that slides over the spatial axes. `padding` is explicit, and goes with Truncate or Strict."""

    size: tuple[int, ...]
    strides: tuple[int, ...]
    dilation: tuple[int, ...]
    mode: ConvolutionMode = ConvolutionMode.TRUNCATE
    padding: tuple[tuple[int, int], ...] | None = None

    def __post_init__(self) -> None:
        for name, values in (("size", self.size), ("strides", self.strides), ("dilation", self.dilation)):
            if len(values) != len(self.size) or not all(type(n) is int and n > 0 for n in values):
                raise ShapeError(f"a window's {name} must be {len(self.size)} positive numbers, not {values}")
        if self.padding is None:
            return
        if self.mode in (ConvolutionMode.SAME, ConvolutionMode.CAUSAL):
            raise ShapeError(f"explicit padding cannot go with the {self.mode.name.title()} mode")
        if len(self.padding) != len(self.size) or any(n < 0 for pair in self.padding for n in pair):
            raise ShapeError(f"{self.padding} is no padding for a window of size {self.size}")

    @property
    def reach(self) -> tuple[int, ...]:
        """The window's size with its dilation."""
        return tuple((size - 1) * rate + 1 for size, rate in zip(self.size, self.dilation, strict=True))

    def pads(self, sizes: Shape) -> Padding:
        """The cells added in front of and behind each axis of an input of these sizes."""
        self._check_rank(sizes)
        if self.mode is ConvolutionMode.CAUSAL:
            return tuple((reach - 1, 0) for reach in self.reach)
        if self.mode is ConvolutionMode.SAME:
            return tuple(map(_same_pads, sizes, self.reach, self.strides))
        return self.padding or ((0, 0),) * len(self.size)

    def output_sizes(self, sizes: Shape) -> Shape:
        self._check_rank(sizes)
        if self.mode in (ConvolutionMode.SAME, ConvolutionMode.CAUSAL):
            return tuple((size - 1) // stride + 1 for size, stride in zip(sizes, self.strides, strict=True))
        outputs = []
        for size, travel, stride in zip(sizes, self._travel(sizes), self.strides, strict=True):
            if isinstance(travel, int) and travel < 0:
                raise ShapeError(f"an axis of size {size} is shorter than the window of {size - travel}")
            if isinstance(travel, int) and travel % stride and self.mode is ConvolutionMode.STRICT:
                raise ShapeError(f"a stride of {stride} leaves {travel % stride} of {size} cells over")
            outputs.append(travel // stride + 1)
        return tuple(outputs)

    def dropped(self, sizes: Shape) -> Shape:
        """How many cells at the end of each axis lie behind the last window."""
        spare = zip(self._travel(sizes), self.strides, self.pads(sizes), strict=True)
        return tuple(maximum(travel % stride - behind, 0) for travel, stride, (_, behind) in spare)

    def _check_rank(self, sizes: Shape) -> None:
        if len(sizes) != len(self.size):
            raise ShapeError(f"a window of size {self.size} does not fit {len(sizes)} spatial axes")

    def _travel(self, sizes: Shape) -> Shape:
        """How far the window can move along each padded axis."""
        axes = zip(sizes, self.pads(sizes), self.reach, strict=True)
        return tuple(size + front + behind - reach for size, (front, behind), reach in axes)


def _same_pads(size: Dim, reach: int, stride: int) -> tuple[Dim, Dim]:
    total = 0 if reach == 1 else maximum(reach - 1 - (size - 1) % stride, 0)
    return total // 2, total - total // 2


def transposed_crop(
    mode: ConvolutionMode, reach: int, stride: int, output_padding: int | None
) -> tuple[int, int]:
    """What a transposed convolution cuts from each end of its full result. Below zero, it appends cells."""
    if mode is not ConvolutionMode.SAME:
        return 0, -(max(stride - reach, 0) if output_padding is None else output_padding)
    total = reach - stride if output_padding is None else 2 * (reach // 2) - output_padding
    front = max(total, 0) // 2
    return front, total - front
