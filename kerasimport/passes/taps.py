"""Spells out windows as a sum over their taps, for the dtypes in which a back end has no convolution."""

from collections.abc import Iterator, Sequence
from functools import reduce
from operator import add

from kerasimport import ops
from kerasimport.ir import Shape, Tensor, Window
from kerasimport.ir.primitives import Conv, ConvTranspose, Pool


def convolution(op: Conv, x: Tensor, kernel: Tensor, *bias: Tensor) -> list[Tensor]:
    window, sizes = op.window, x.shape[1:-1]
    taps = _taps(_padded(x, window), window, window.strides, window.output_sizes(sizes))
    return [reduce(add, [*(_grouped(cells, kernel[tap], op.groups) for tap, cells in taps), *bias])]


def transposed_convolution(op: ConvTranspose, x: Tensor, kernel: Tensor, *bias: Tensor) -> list[Tensor]:
    """A convolution with the flipped kernel, over cells that zeros hold a stride apart."""
    window, sizes = op.window, op.infer(x.type, kernel.type).shape[1:-1]
    for axis, (stride, reach, crop) in enumerate(zip(window.strides, window.reach, op.crop, strict=True), 1):
        before, after = [(0, 0)] * axis, [(0, 0)] * (x.ndim - axis - 1)
        spread = ops.pad(ops.expand_dims(x, axis + 1), [*before, (0, 0), (0, stride - 1), *after])
        x = ops.reshape(spread, (*x.shape[:axis], x.shape[axis] * stride, *x.shape[axis + 1 :]))
        x = ops.pad(x, [*before, [reach - 1 + max(-cut, 0) for cut in crop], *after])
        x = x[(slice(None),) * axis + (slice(max(crop[0], 0), None),)]
    flipped = ops.moveaxis(ops.flip(kernel, range(len(sizes))), -1, -2)
    taps = _taps(x, window, (1,) * len(sizes), sizes)
    return [reduce(add, [*(cells @ flipped[tap] for tap, cells in taps), *bias])]


def average_pool(op: Pool, x: Tensor) -> list[Tensor]:
    window, sizes = op.window, x.shape[1:-1]

    def total(values: Tensor) -> Tensor:
        taps = _taps(_padded(values, window), window, window.strides, window.output_sizes(sizes))
        summed: Tensor = reduce(add, [cells for _, cells in taps])
        return summed

    return [total(x) / total(ops.ones((1, *sizes, 1), x.dtype))]


def _padded(x: Tensor, window: Window) -> Tensor:
    return ops.pad(x, [(0, 0), *window.pads(x.shape[1:-1]), (0, 0)])


def _taps(
    x: Tensor, window: Window, strides: Sequence[int], sizes: Shape, place: tuple[int, ...] = ()
) -> Iterator[tuple[tuple[int, ...], Tensor]]:
    """Each place in the window, with the cells that it sees. Gathering keeps the size formulas short."""
    if (axis := len(place)) == len(sizes):
        yield place, x
        return
    starts = ops.arange(sizes[axis]) * strides[axis]
    for tap in range(window.size[axis]):
        cells = ops.take(x, starts + tap * window.dilation[axis], axis + 1)
        yield from _taps(cells, window, strides, sizes, (*place, tap))


def _grouped(x: Tensor, matrix: Tensor, groups: int) -> Tensor:
    if groups == 1:
        return x @ matrix
    inputs, outputs = matrix.shape
    blocks = ops.transpose(ops.reshape(matrix, (inputs, groups, outputs // groups)), (1, 0, 2))
    rows = ops.reshape(x, (*x.shape[:-1], groups, 1, inputs))
    products = rows * blocks if inputs == 1 else rows @ blocks
    return ops.reshape(products, (*x.shape[:-1], outputs))
