"""Joins a product with a constant kernel and its bias, which ONNX has one node for."""

from collections.abc import Sequence
from dataclasses import replace

from kerasimport.ir import Graph, Node, Op, Tensor, TensorType
from kerasimport.ir import primitives as p
from kerasimport.ir.types import FLOAT32


class BiasedProduct(Op):
    """Operands: x, a constant matrix, and a constant vector."""

    def infer(self, x: TensorType, kernel: TensorType, bias: TensorType) -> TensorType:
        return p.MatMul().infer(x, kernel)


def is_kernel(b: Tensor) -> bool:
    return b.ndim == 2 and b.dtype.kind == "f" and p.constant_value(b) is not None and 0 not in b.shape


def join_biases(graph: Graph) -> Graph:
    def rule(node: Node, inputs: tuple[Tensor, ...]) -> Tensor | Sequence[Tensor] | None:
        match node.op, inputs:
            case p.Loop(body) as op, _:
                return replace(op, body=join_biases(body)).apply(*inputs)
            case p.Binary("add"), [y, bias] if y.node.op == p.MatMul() and graph.uses[node.inputs[0]] == 1:
                x, kernel = y.node.inputs
                is_bias = bias.shape == y.shape[-1:] and p.constant_value(bias) is not None
                if is_kernel(kernel) and is_bias and y.dtype == FLOAT32:  # tract's Gemm takes no other bias.
                    return BiasedProduct()(x, kernel, bias)
        return None

    return graph.rewrite(rule)
