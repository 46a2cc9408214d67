"""Dense layers and convolutions with their bias and activation, a block at a time."""

import math
from collections.abc import Sequence

import numpy as np

from kerasimport.ir import NDArray, Tensor
from kerasimport.ir.primitives import Conv, constant_value
from kerasimport.ir.sizes import known
from kerasimport.kernels.reduction import as_rows
from kerasimport.runtime.cpu.blocks import BLOCK_ELEMENTS, WORTH_A_THREAD, Finisher, cost_per_element, cuts
from kerasimport.runtime.cpu.fusion import Product
from kerasimport.runtime.cpu.threads import for_each
from kerasimport.runtime.cpu.windows import Patches

# BLAS packs the whole kernel anew for every block, so a block needs this many rows to repay that.
_FEWEST_ROWS = 256
_ALL = slice(None)


class Products:
    """The products of each position's cells with some kernels. Patches are gathered a block at a time."""

    def __init__(self, members: Sequence[Product], x: Tensor, kernels: Sequence[Tensor]) -> None:
        op, matrices = members[0].product, [as_rows(weights_of(kernel)) for kernel in kernels]
        self._positions = known(op.infer(x.type, kernels[0].type).shape[:-1])
        self._rows, self._depth = rows, depth = math.prod(self._positions), len(matrices[0])
        self._filters = filters = sum(matrix.shape[1] for matrix in matrices)
        self._work = rows * filters * (depth + cost_per_element(members[0].activation))
        slides = isinstance(op, Conv) and (
            max(op.window.size + op.window.strides) > 1 or bool(op.window.padding)
        )
        # As one more row of a small kernel, a bias needs no pass over the result.
        is_cheap = (slides or 2 * depth <= filters) and depth < rows and depth * filters <= 2**16
        self._ones = is_cheap and all(member.bias is not None for member in members)
        self._patches = Patches(x, op.window, self._ones) if isinstance(op, Conv) and slides else None
        self._members = [
            (np.vstack([matrix, each.bias]), Finisher(None, each.activation))
            if self._ones and each.bias is not None
            else (matrix, Finisher(each.bias, each.activation, rows))
            for each, matrix in zip(members, matrices, strict=True)
        ]
        self._width = max(filters, depth * slides)
        self._is_one_block = self._work < WORTH_A_THREAD and rows * self._width <= BLOCK_ELEMENTS
        self._cuts_kernel = rows < min(2 * _FEWEST_ROWS, filters) and len(members) == 1  # It is the larger.

    def __call__(self, x: NDArray, addend: NDArray | None = None) -> tuple[NDArray, ...]:
        rows, patches = self._rows, self._patches
        source = patches.view(x) if patches else x.reshape(rows, self._depth)
        gather = patches.matrix if patches else _with_ones if self._ones else np.asarray
        outputs = [np.empty((rows, matrix.shape[1]), x.dtype) for matrix, _ in self._members]
        extra = None if addend is None else addend.reshape(rows, self._filters)

        def compute(gathered: NDArray, cells: slice, columns: slice) -> None:
            for (matrix, finish), y in zip(self._members, outputs, strict=True):
                block = np.matmul(gathered, matrix[:, columns], y[cells, columns])
                if extra is not None:
                    block += extra[cells, columns]
                finish(block, columns)

        if self._is_one_block:
            compute(gather(source), _ALL, _ALL)
        elif self._cuts_kernel:
            whole = gather(source)
            for_each(lambda columns: compute(whole, _ALL, columns), cuts(self._filters, 1, self._work))
        else:
            inner, block = rows // len(source), max(BLOCK_ELEMENTS, _FEWEST_ROWS * self._width)
            for_each(
                lambda part: compute(
                    gather(source[part]), slice(part.start * inner, part.stop * inner), _ALL
                ),
                cuts(len(source), rows * self._width, self._work, block),
            )
        return tuple([y.reshape(*self._positions, -1) for y in outputs])


def weights_of(kernel: Tensor) -> NDArray:
    value = constant_value(kernel)
    assert value is not None, "only products with constant kernels are fused"
    return value


def _with_ones(rows: NDArray) -> NDArray:
    matrix = np.empty((len(rows), rows.shape[1] + 1), rows.dtype)
    matrix[:, :-1], matrix[:, -1] = rows, 1
    return matrix
