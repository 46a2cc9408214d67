"""Joins each product with the bias, the sum and the activation after it, which then run block by block."""

from dataclasses import replace

import numpy as np

from kerasimport.ir import Graph, NDArray, Node, Op, Tensor, TensorType
from kerasimport.ir.primitives import Activation, Binary, Conv, MatMul, constant_value


class Product(Op):
    """`activation(product(x, kernel) + bias + addend)`. Operands: x, the kernel, maybe the addend."""

    product: Conv | MatMul
    bias: NDArray | None = None
    activation: Activation | None = None

    __eq__, __hash__ = object.__eq__, object.__hash__

    def infer(self, x: TensorType, kernel: TensorType, *addend: TensorType) -> TensorType:
        return self.product.infer(x, kernel)


class Siblings(Op):
    """Convolutions with one window and one input, which share their patches. Operands: x, the kernels."""

    members: tuple[Product, ...]

    def infer(self, x: TensorType, *kernels: TensorType) -> tuple[TensorType, ...]:
        return tuple(member.infer(x, kernel) for member, kernel in zip(self.members, kernels, strict=True))


def join_siblings(graph: Graph) -> Graph:
    families: dict[object, list[Node]] = {}
    for node in graph.nodes:
        match node.op, node.inputs:
            case Product(Conv(window, groups=1)), [x, _]:
                families.setdefault((x, window), []).append(node)
    members = {family[0]: family for family in families.values() if len(family) > 1}
    joined: dict[Node, Tensor] = {}

    def rule(node: Node, inputs: tuple[Tensor, ...]) -> Tensor | None:
        if family := members.get(node):
            op = Siblings(tuple(each.op for each in family if isinstance(each.op, Product)))
            joined.update(zip(family, op.apply(inputs[0], *(each.inputs[1] for each in family)), strict=True))
        return joined.get(node)

    return graph.rewrite(rule) if members else graph


def is_depthwise(op: Conv, x: Tensor, kernel: Tensor) -> bool:
    return kernel.shape[-2:] == (1, op.groups) and x.ndim <= 5


def fuse_products(graph: Graph) -> Graph:
    def rule(node: Node, inputs: tuple[Tensor, ...]) -> Tensor | None:
        op, values = node.op, [constant_value(x) for x in inputs]
        if node.types[0].dtype not in (np.float32, np.float64) or 0 in node.types[0].shape:
            return None
        if isinstance(op, Conv) and all(value is not None for value in values[1:]):
            plain = op.groups == 1 or is_depthwise(op, *inputs[:2])
            return Product(op, next(iter(values[2:]), None))(*inputs[:2]) if plain else None
        if isinstance(op, MatMul) and values[1] is not None and inputs[1].ndim == 2:
            return Product(op)(*inputs)
        for place, x in enumerate(inputs):
            fused = x.node.op
            if not isinstance(fused, Product) or fused.activation or graph.uses[node.inputs[place]] > 1:
                continue
            if isinstance(op, Activation):
                return replace(fused, activation=op)(*x.node.inputs)
            if op == Binary("add") and len(x.node.inputs) == 2:
                other, value = inputs[1 - place], values[1 - place]
                if value is not None and fused.bias is None and other.shape == x.shape[-1:]:
                    return replace(fused, bias=value)(*x.node.inputs)
                if other.shape == x.shape:
                    return fused(*x.node.inputs, other)
        return None

    return graph.rewrite(rule)
