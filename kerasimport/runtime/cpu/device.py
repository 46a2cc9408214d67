"""Picks the tuned kernel for a node, where there is one, and prepares what it can before the first call."""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import TypeVar, cast
from weakref import WeakValueDictionary

from kerasimport.ir import Graph, NDArray, Node, Tensor
from kerasimport.ir.primitives import (
    Activation,
    Conv,
    Input,
    LayerNorm,
    Pool,
    Recurrent,
    Softmax,
    constant_value,
)
from kerasimport.ir.sizes import known, product
from kerasimport.kernels.table import Kernel
from kerasimport.runtime.cpu import recurrent, rows, winograd
from kerasimport.runtime.cpu.blocks import Finisher
from kerasimport.runtime.cpu.depthwise import Depthwise
from kerasimport.runtime.cpu.fusion import Product, Siblings, fuse_products, join_siblings
from kerasimport.runtime.cpu.pooling import MaxPool
from kerasimport.runtime.cpu.products import Products, weights_of
from kerasimport.runtime.device import Device

T = TypeVar("T")

_SMALLEST_BLOCKED = 2**12


class CpuDevice(Device):
    def __init__(self) -> None:
        self._rearranged: WeakValueDictionary[Hashable, object] = WeakValueDictionary()

    def prepare(self, graph: Graph) -> Graph:
        return join_siblings(fuse_products(graph))

    def kernel(self, node: Node) -> Kernel:
        op, result = node.op, node.types[0]
        large = isinstance(size := product(result.shape), int) and size >= _SMALLEST_BLOCKED
        match op:
            case Product():
                run = self._product(op, *node.inputs[:2])
                return lambda x, _, addend=None: run(x, addend)
            case Siblings(members):
                products = Products(members, node.inputs[0], node.inputs[1:])
                return lambda x, *_: products(x)
            case Recurrent(cell) if recurrent.is_usual(cell) and size and 0 not in node.inputs[0].shape:
                weights = [weight for each in op.unpack(node.inputs)[2] for weight in each[1:4]]
                if all(constant_value(weight) is not None for weight in weights):
                    return partial(
                        recurrent.recurrent, op, self._shared(recurrent.GateWeights, weights, cell)
                    )
            case Pool("max", window) if size:
                return MaxPool(node.inputs[0], window)
            case Activation() if large:
                return partial(rows.activation, op)
            case Softmax(axis, log=False) if large and axis == result.ndim - 1:
                return rows.softmax
            case LayerNorm() if large:
                return partial(rows.layer_norm, op)
        return super().kernel(node)

    def _product(self, op: Product, x: Tensor, kernel: Tensor) -> Callable[..., NDArray]:
        if isinstance(conv := op.product, Conv):
            cells = math.prod(known(op.infer(x.type, kernel.type).shape[:-1]))
            finish = partial(Finisher, op.bias, op.activation, cells)
            if conv.groups > 1:
                return Depthwise(x, conv.window, weights_of(kernel), finish())
            if winograd.suits_winograd(x, conv.window, weights_of(kernel)):
                image = Input("image", x.type.with_shape((1, *x.shape[1:])))()
                weights = self._shared(winograd.transformed, [kernel])
                return winograd.Winograd(x, conv.window, weights, finish(), _direct(op, image, kernel))
        return _direct(op, x, kernel)

    def _shared(self, rearrange: Callable[..., T], weights: Sequence[Tensor], *settings: Hashable) -> T:
        """One copy serves the plans for all shapes, and goes with the last of them."""
        key = rearrange, *weights, *settings
        if (found := self._rearranged.get(key)) is None:
            found = self._rearranged[key] = rearrange(*settings, *map(weights_of, weights))
        return cast(T, found)


def _direct(op: Product, x: Tensor, kernel: Tensor) -> Callable[..., NDArray]:
    products = Products([op], x, [kernel])
    return lambda x, addend: products(x, addend)[0]
