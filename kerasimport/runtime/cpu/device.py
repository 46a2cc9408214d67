"""Picks the tuned kernel for a node, where there is one. Those for rows work a block of them at a time."""

from collections.abc import Callable
from functools import partial

import numpy as np

from kerasimport.ir import Graph, NDArray, Node
from kerasimport.ir.primitives import Activation, LayerNorm, Recurrent, Softmax
from kerasimport.ir.sizes import product
from kerasimport.kernels.reduction import as_rows
from kerasimport.kernels.table import Kernel
from kerasimport.runtime.cpu.blocks import TRANSCENDENTAL_COST, activate, cuts
from kerasimport.runtime.cpu.fusion import Product, Siblings, fuse_products, join_siblings
from kerasimport.runtime.cpu.lstm import USUAL_CELL, lstm
from kerasimport.runtime.cpu.products import product_kernel, siblings_kernel
from kerasimport.runtime.cpu.threads import for_each
from kerasimport.runtime.device import Device

_SMALLEST_BLOCKED = 2**12


class CpuDevice(Device):
    def prepare(self, graph: Graph) -> Graph:
        return join_siblings(fuse_products(graph))

    def kernel(self, node: Node) -> Kernel:
        op, result = node.op, node.types[0]
        large = isinstance(size := product(result.shape), int) and size >= _SMALLEST_BLOCKED
        match op:
            case Product():
                return product_kernel(op)
            case Siblings():
                return siblings_kernel(op)
            case Recurrent(cell) if cell == USUAL_CELL and 0 not in node.inputs[0].shape:
                return partial(lstm, op)
            case Activation() if large:
                return partial(_activation, op)
            case Softmax(axis, log=False) if large and axis == result.ndim - 1:
                return partial(_softmax, op)
            case LayerNorm() if large:
                return partial(_layer_norm, op)
        return super().kernel(node)


def _activation(op: Activation, x: NDArray, out: NDArray | None = None) -> NDArray:
    return _by_blocks(lambda block, y: activate(op, block, y), x, out)


def _softmax(op: Softmax, x: NDArray, out: NDArray | None = None) -> NDArray:
    ones = np.ones(x.shape[-1], x.dtype)

    def compute(block: NDArray, y: NDArray) -> None:
        np.exp(np.subtract(block, block.max(-1, keepdims=True), out=y), out=y)
        y *= (1 / (y @ ones))[:, None]

    return _by_blocks(compute, x, out)


def _layer_norm(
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
