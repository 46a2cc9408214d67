"""Folds constant scales and offsets, such as a BatchNormalization's, into the weights before them."""

import numpy as np

from kerasimport.ir import Graph, NDArray, Node, Tensor, in_layer
from kerasimport.ir.primitives import (
    Binary,
    Constant,
    Conv,
    ConvTranspose,
    LayerNorm,
    MatMul,
    Transpose,
    constant_value,
)


def fold_affine(graph: Graph) -> Graph:
    shared: set[Tensor] = set()  # New tensors that have several readers, and so must keep their value.

    def rule(node: Node, inputs: tuple[Tensor, ...]) -> Tensor | None:
        shared.update(x for old, x in zip(node.inputs, inputs, strict=True) if graph.uses[old] > 1)
        match node.op:
            case Binary("add" | "multiply" as function) if (value := constant_value(inputs[1])) is not None:
                x = inputs[0]
                if x.dtype.kind == "f" and x.shape == node.types[0].shape and np.isfinite(value).all():
                    aligned = value.reshape((1,) * (x.ndim - value.ndim) + value.shape)
                    return _absorb(x, function, aligned, shared)
        return None

    return graph.rewrite(rule)


def _absorb(x: Tensor, function: str, value: NDArray, shared: set[Tensor], depth: int = 0) -> Tensor | None:
    """`x` plus or times `value` at no further cost, or None if that cannot be had."""
    op, operands = x.node.op, x.node.inputs
    if x in shared or depth > 4 or not operands:
        return None
    if isinstance(op, Transpose):
        inner = _absorb(operands[0], function, value.transpose(np.argsort(op.order)), shared, depth + 1)
        return None if inner is None else op(inner)
    weights = [weight for operand in operands[1:] if (weight := constant_value(operand)) is not None]
    if len(weights) != len(operands) - 1 or not x.ndim or value.size != value.shape[-1]:
        return None
    channels = value.reshape(-1)
    # Only a product's offset is a bias. Others stay apart, since merging them may lose digits.
    is_bias = isinstance(operands[0].node.op, MatMul)
    with in_layer(x.node.layer):
        match op, function:
            case Conv() | ConvTranspose(), "add":
                filters = weights[0].shape[-2 if isinstance(op, ConvTranspose) else -1]
                bias = channels + sum(weights[1:], np.zeros(filters, x.dtype))
                return op(*operands[:2], Constant(bias)())
            case Conv() | ConvTranspose() | MatMul(), "multiply":
                kernel = weights[0] * (channels[:, None] if isinstance(op, ConvTranspose) else channels)
                return op(operands[0], Constant(kernel)(), *(Constant(b * channels)() for b in weights[1:]))
            case LayerNorm(), "multiply":
                return op(operands[0], *(Constant(weight * channels)() for weight in weights))
            case LayerNorm(), "add":
                return op(*operands[:2], Constant(weights[1] + channels)())
            case Binary("add"), "add" if is_bias:
                return op(operands[0], Constant(weights[0] + channels)())
            case Binary("add"), "multiply" if operands[0].shape == x.shape and is_bias:
                scaled = _absorb(operands[0], function, value, shared, depth + 1)
                return None if scaled is None else op(scaled, Constant(weights[0] * channels)())
    return None
