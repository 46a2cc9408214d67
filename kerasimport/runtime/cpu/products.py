"""Dense layers and convolutions with their bias and activation, a block at a time."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from kerasimport.ir import NDArray, Window
from kerasimport.ir.primitives import Conv
from kerasimport.kernels.reduction import as_rows
from kerasimport.kernels.spatial import patches
from kerasimport.runtime.cpu.blocks import BLOCK_ELEMENTS, Finisher, cost_per_element, cuts
from kerasimport.runtime.cpu.fusion import Product, Siblings
from kerasimport.runtime.cpu.threads import for_each

# BLAS packs the whole kernel anew for every block, so a block needs this many rows to repay that.
_FEWEST_ROWS = 256
_EINSUM_COST = 16  # How many of BLAS's multiply-adds take as long as one of einsum's.


def product_kernel(op: Product) -> Callable[..., NDArray]:
    finish = Finisher(op.bias, op.activation)
    if isinstance(op.product, Conv) and op.product.groups > 1:
        return _Depthwise(op.product.window, finish)
    return lambda x, kernel, addend=None: _multiply(op, x, [kernel], [finish], addend)[0]


def siblings_kernel(op: Siblings) -> Callable[..., tuple[NDArray, ...]]:
    finishes = [Finisher(member.bias, member.activation) for member in op.members]
    return lambda x, *kernels: _multiply(op.members[0], x, kernels, finishes, None)


def _multiply(
    op: Product, x: NDArray, kernels: Sequence[NDArray], finishes: Sequence[Finisher], addend: NDArray | None
) -> tuple[NDArray, ...]:
    """The products of each position's cells with the kernels. Patches are gathered a block at a time."""
    source = patches(np, x, op.product.window) if isinstance(op.product, Conv) else x
    positions, matrices = source.shape[: x.ndim - 1], [as_rows(kernel) for kernel in kernels]
    rows, depth, filters = math.prod(positions), len(matrices[0]), sum(m.shape[1] for m in matrices)
    outputs = [np.empty((rows, matrix.shape[1]), x.dtype) for matrix in matrices]
    extra = None if addend is None else addend.reshape(rows, filters)
    work = rows * filters * (depth + cost_per_element(op.activation))

    def compute(gathered: NDArray, cells: slice, columns: slice = slice(None)) -> None:
        for matrix, y, finish in zip(matrices, outputs, finishes, strict=True):
            block = np.matmul(gathered, matrix[:, columns], out=y[cells, columns])
            if extra is not None:
                block += extra[cells, columns]
            finish(block, columns)

    if rows < min(2 * _FEWEST_ROWS, filters) and len(kernels) == 1:  # The kernel is the larger: cut that.
        for_each(partial(compute, source.reshape(rows, depth), slice(None)), cuts(filters, 1, work))
    else:
        if source.flags.c_contiguous:
            source = source.reshape(rows, depth)
        elif positions[0] == 1 and len(positions) > 1:
            source = source[0]
        inner, width = rows // len(source), max(filters, depth * (not source.flags.c_contiguous))

        def gather_and_compute(part: slice) -> None:
            cells = slice(part.start * inner, part.stop * inner)
            compute(source[part].reshape(cells.stop - cells.start, depth), cells)

        block = max(BLOCK_ELEMENTS, _FEWEST_ROWS * width)
        for_each(gather_and_compute, cuts(len(source), rows * width, work, block))
    return tuple(y.reshape(*positions, -1) for y in outputs)


class _Depthwise:
    """One einsum over the taps. At stride 1, columns and channels merge into one long inner loop."""

    def __init__(self, window: Window, finish: Finisher) -> None:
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
