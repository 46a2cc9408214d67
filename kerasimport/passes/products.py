"""Spells matrix products as the built-in layers do, where a trace has reshapes or transposes around them."""

from kerasimport.ir import Graph, Node, Tensor
from kerasimport.ir.primitives import MatMul, Reshape, Transpose
from kerasimport.passes.constants import evaluate
from kerasimport.passes.simplify import shortcut


def tidy_products(graph: Graph) -> Graph:
    def rule(node: Node, inputs: tuple[Tensor, ...]) -> Tensor | None:
        if not inputs or not isinstance(inputs[0].node.op, MatMul) or graph.uses[node.inputs[0]] > 1:
            return None
        a, b = inputs[0].node.inputs
        match node.op, a.node.op:
            case Reshape(shape), Reshape() if a.ndim == b.ndim == 2:  # As `tensordot` leaves it.
                (x,) = a.node.inputs
                return x @ b if x.shape == (*shape[:-1], a.shape[1]) and shape[-1:] == b.shape[1:] else None
            case Transpose(order), _ if a.ndim == b.ndim > 2 and order[-2:] == (a.ndim - 1, a.ndim - 2):
                # Attention's scores, keys first. Its softmax is twice as quick along the last axis.
                product = _swapped(b) @ _swapped(a)
                return _transposed(product, (*order[:-2], a.ndim - 2, a.ndim - 1))
        return None

    return graph.rewrite(rule)


def _swapped(x: Tensor) -> Tensor:
    return _transposed(x, (*range(x.ndim - 2), x.ndim - 1, x.ndim - 2))


def _transposed(x: Tensor, order: tuple[int, ...]) -> Tensor:
    op = Transpose(order)
    return (shortcut(op, (x,)) or evaluate(op, (x,)) or op.apply(x))[0]
