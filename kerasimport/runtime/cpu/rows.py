"""Activations, softmax and layer normalisation, a block of rows at a time."""

from collections.abc import Callable

import numpy as np

from kerasimport.ir import NDArray
from kerasimport.ir.primitives import Activation, LayerNorm
from kerasimport.kernels.reduction import as_rows
from kerasimport.runtime.cpu.blocks import TRANSCENDENTAL_COST, activate, cuts
from kerasimport.runtime.cpu.threads import for_each


def activation(op: Activation, x: NDArray, out: NDArray | None = None) -> NDArray:
    return _by_blocks(lambda block, y: activate(op, block, y), x, out)


def softmax(x: NDArray, out: NDArray | None = None) -> NDArray:
    ones = np.ones(x.shape[-1], x.dtype)

    def compute(block: NDArray, y: NDArray) -> None:
        largest = block[np.arange(len(block)), block.argmax(-1)]  # Three times as quick as `max`.
        np.exp(np.subtract(block, largest[:, None], out=y), out=y)
        y *= (1 / (y @ ones))[:, None]

    return _by_blocks(compute, x, out)


def layer_norm(
    op: LayerNorm, x: NDArray, scale: NDArray, offset: NDArray, out: NDArray | None = None
) -> NDArray:
    width, ones = x.shape[-1], np.ones_like(scale)

    def compute(block: NDArray, y: NDArray) -> None:
        np.subtract(block, (block @ ones / width)[:, None], out=y)
        y *= (1 / np.sqrt(np.vecdot(y, y) / width + op.epsilon))[:, None]
        y *= scale
        y += offset

    return _by_blocks(compute, x, out)


def _by_blocks(compute: Callable[[NDArray, NDArray], None], x: NDArray, out: NDArray | None) -> NDArray:
    y = out if out is not None and out.flags.c_contiguous else np.empty(x.shape, x.dtype)
    source, target = as_rows(x), as_rows(y)
    parts = cuts(len(source), x.size, x.size * TRANSCENDENTAL_COST)
    for_each(lambda part: compute(source[part], target[part]), parts)
    return y
