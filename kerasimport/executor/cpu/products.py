"""Dense layers and convolutions with their bias and activation, a block at a time."""

import math
from collections.abc import Callable

import numpy as np

from kerasimport.executor.cpu.blocks import Finish, cuts
from kerasimport.executor.cpu.fusion import Product
from kerasimport.executor.cpu.threads import for_each
from kerasimport.ir import NDArray, Window
from kerasimport.ir.primitives import Conv
from kerasimport.kernels.reduction import as_rows
from kerasimport.kernels.spatial import patches

# BLAS packs the whole kernel anew for every block, so a block needs this many rows to repay that.
_FEWEST_ROWS = 256
_EINSUM_COST = 16  # How many of BLAS's multiply-adds take as long as one of einsum's.


def product_kernel(op: Product) -> Callable[..., NDArray]:
    finish, product = Finish(op.bias, op.activation), op.product
    if not isinstance(product, Conv):
        return lambda x, kernel, addend=None: _multiply(x, x.shape[:-1], kernel, addend, finish)
    if product.groups > 1:
        return _Depthwise(product.window, finish)

    def convolve(x: NDArray, kernel: NDArray, addend: NDArray | None = None) -> NDArray:
        view = patches(np, x, product.window)
        return _multiply(view, view.shape[: x.ndim - 1], as_rows(kernel), addend, finish)

    return convolve


def _multiply(
    source: NDArray, positions: tuple[int, ...], kernel: NDArray, addend: NDArray | None, finish: Finish
) -> NDArray:
    """The product of each position's cells with the kernel. A strided source is gathered block by block."""
    rows, (depth, filters) = math.prod(positions), kernel.shape
    y = np.empty((rows, filters), kernel.dtype)
    extra = None if addend is None else addend.reshape(rows, filters)

    def compute(matrix: NDArray, cells: slice, columns: slice = slice(None)) -> None:
        block = np.matmul(matrix, kernel[:, columns], out=y[cells, columns])
        if extra is not None:
            block += extra[cells, columns]
        finish(block, columns)

    if rows < 2 * _FEWEST_ROWS and filters > rows:
        matrix, parts = source.reshape(rows, depth), cuts(filters, 1, rows * depth * filters)
        for_each(lambda part: compute(matrix, slice(None), part if len(parts) > 1 else slice(None)), parts)
        return y.reshape(*positions, filters)
    if source.flags.c_contiguous:
        source = source.reshape(rows, depth)
    elif positions[0] == 1 and len(positions) > 1:
        source = source[0]
    inner, width = rows // len(source), max(filters, depth * (not source.flags.c_contiguous))
    parts = cuts(len(source), rows * width, rows * depth * filters, max(2**16, _FEWEST_ROWS * width))
    for_each(lambda p: compute(source[p].reshape(-1, depth), slice(p.start * inner, p.stop * inner)), parts)
    return y.reshape(*positions, filters)


class _Depthwise:
    """One einsum over the taps. At stride 1, columns and channels merge into one long inner loop."""

    def __init__(self, window: Window, finish: Finish) -> None:
        self.window, self.finish = window, finish
        self.factors: NDArray | None = None

    def __call__(self, x: NDArray, kernel: NDArray, addend: NDArray | None = None) -> NDArray:
        rank = len(self.window.size)
        view = np.moveaxis(patches(np, np.ascontiguousarray(x), self.window), rank, -2)
        y = np.empty((*view.shape[:rank], *view.shape[-2:]), x.dtype)
        if self.window.strides[-1] == 1:
            view = view.reshape(*view.shape[:-2], 1, -1)
        if self.factors is None:
            self.factors = np.tile(kernel[..., 0, :], view.shape[-1] // x.shape[-1])
        factors, sums = self.factors, y.reshape(*y.shape[:rank], *view.shape[-2:])
        outer, taps = "nhd"[:rank], "ijk"[:rank]
        axis = int(len(x) == 1 and rank > 1)

        def compute(part: slice) -> None:
            cells = (slice(None),) * axis + (part,)
            np.einsum(f"{outer}{taps}wc,{taps}c->{outer}wc", view[cells], factors, out=sums[cells])
            if addend is not None:
                y[cells] += addend[cells]
            self.finish(y[cells])

        for_each(compute, cuts(y.shape[axis], y.size, y.size * math.prod(self.window.size) * _EINSUM_COST))
        return y
