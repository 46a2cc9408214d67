"""Picks the tuned kernel for a node, where there is one."""

from functools import partial

from kerasimport.ir import Graph, Node
from kerasimport.ir.primitives import Activation, LayerNorm, Recurrent, Softmax
from kerasimport.ir.sizes import product
from kerasimport.kernels.table import Kernel
from kerasimport.runtime.cpu import rowwise
from kerasimport.runtime.cpu.fusion import Product, Siblings, fuse_products, join_siblings
from kerasimport.runtime.cpu.lstm import USUAL_CELL, lstm
from kerasimport.runtime.cpu.products import product_kernel, siblings_kernel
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
                return partial(rowwise.activation, op)
            case Softmax(axis, log=False) if large and axis == result.ndim - 1:
                return partial(rowwise.softmax, op)
            case LayerNorm() if large:
                return partial(rowwise.layer_norm, op)
        return super().kernel(node)
