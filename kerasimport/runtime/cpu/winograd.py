"""3×3 convolutions by Winograd's F(2×2, 3×3), which takes 16 products for four cells in place of 36.

Larger tiles would save more, but would let a cell's rounding depend on cells outside its window.
"""

import itertools
import math
from collections.abc import Callable

import numpy as np

from kerasimport.ir import NDArray, Tensor, Window
from kerasimport.ir.sizes import known
from kerasimport.kernels.shaping import padded
from kerasimport.runtime.cpu.blocks import BLOCK_ELEMENTS, Finisher, cuts
from kerasimport.runtime.cpu.threads import for_each

# Below these, the additions or the reading of the larger kernel cost more than the products save.
_FEWEST_CHANNELS, _FEWEST_TILES = 64, 36
_TILES_AT_ONCE = 196


def suits_winograd(x: Tensor, window: Window, kernel: NDArray) -> bool:
    if (window.size, window.strides, window.dilation) != ((3, 3), (1, 1), (1, 1)):
        return False
    cells = math.prod(known(window.output_sizes(x.shape[1:3]))) * known(x.shape)[0]
    # A weight of zero must hide its cell however large that is, and here it would only cancel.
    return min(kernel.shape[2:]) >= _FEWEST_CHANNELS and cells >= 4 * _FEWEST_TILES and bool(kernel.all())


def transformed(kernel: NDArray) -> NDArray:
    spread = np.array([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]], kernel.dtype)
    return np.reshape(np.kron(spread, spread) @ kernel.reshape(9, -1), (16, *kernel.shape[2:]))


class Winograd:
    """`direct` computes a single image that is not finite, since differences turn an infinity into NaN."""

    def __init__(
        self, x: Tensor, window: Window, kernel: NDArray, finish: Finisher, direct: Callable[..., NDArray]
    ) -> None:
        self._kernel, self._finish, self._direct = kernel, finish, direct
        self._sizes = known(window.output_sizes(x.shape[1:3]))
        pads = zip(window.pads(x.shape[1:3]), self._sizes, strict=True)
        self._pads = [(0, 0), *((front, behind + size % 2) for (front, behind), size in pads), (0, 0)]

    def __call__(self, x: NDArray, addend: NDArray | None = None) -> NDArray:
        source, (height, width) = padded(np, x, self._pads), self._sizes
        y = np.empty((len(x), height, width, self._kernel.shape[2]), x.dtype)
        spoilt: set[int] = set()

        def compute(block: tuple[slice, slice]) -> None:
            images, bands = block
            cells = images, slice(2 * bands.start, 2 * bands.stop)
            part = y[cells]
            _convolve(source[images, 2 * bands.start : 2 * bands.stop + 2], self._kernel, part)
            flat = part.reshape(len(part), -1)
            spoilt.update(images.start + np.flatnonzero(~np.isfinite(np.vecdot(flat, flat))))
            if addend is not None:
                part += addend[cells]
            self._finish(part)

        for_each(compute, self._blocks(len(x)))
        for image in (slice(number, number + 1) for number in spoilt):
            y[image] = self._direct(x[image], None if addend is None else addend[image])
        return y

    def _blocks(self, images: int) -> list[tuple[slice, slice]]:
        """Groups of small images, or bands of a large one."""
        bands, columns = ((size + 1) // 2 for size in self._sizes)
        tiles, work = bands * columns, bands * columns * self._kernel.size
        most = max(_TILES_AT_ONCE, BLOCK_ELEMENTS // 32 // max(self._kernel.shape[1:]))
        if images > 1 and tiles <= most:
            return [(group, slice(0, bands)) for group in cuts(images, images * tiles, images * work, most)]
        each = [slice(number, number + 1) for number in range(images)]
        return list(itertools.product(each, cuts(bands, tiles, work, most)))


def _convolve(x: NDArray, kernel: NDArray, y: NDArray) -> None:
    images, height, width, channels = x.shape
    tiles = images, height // 2 - 1, width // 2 - 1
    rows = np.empty((4, *tiles[:2], width, channels), x.dtype)
    _spread(x[:, :-2:2], x[:, 1:-1:2], x[:, 2::2], x[:, 3::2], rows)
    spread = np.empty((4, 4, *tiles, channels), x.dtype)
    _spread(
        rows[..., :-2:2, :],
        rows[..., 1:-1:2, :],
        rows[..., 2::2, :],
        rows[..., 3::2, :],
        spread.swapaxes(0, 1),
    )
    products = np.matmul(spread.reshape(16, -1, channels), kernel).reshape(4, 4, *tiles, -1)
    for row, half in enumerate(_joined(products)):
        for column, quarter in enumerate(_joined(half)):
            cells = y[:, row::2, column::2]
            cells[...] = quarter[:, : cells.shape[1], : cells.shape[2]]


def _spread(a: NDArray, b: NDArray, c: NDArray, d: NDArray, out: NDArray) -> None:
    np.subtract(a, c, out[0])
    np.add(b, c, out[1])
    np.subtract(c, b, out[2])
    np.subtract(d, b, out[3])


def _joined(products: NDArray) -> tuple[NDArray, NDArray]:
    a, b, c, d = products
    a += b
    a += c
    d += b
    d -= c
    return a, d
