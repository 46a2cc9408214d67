"""The size of the terms that each element of a result sums up. A sum that cancels keeps their errors."""

import numpy as np

from kerasimport import ops
from kerasimport.ir import Graph, Tensor
from kerasimport.ir import primitives as p


def with_term_sizes(graph: Graph) -> Graph:
    """`graph` with a further output for each of its own: the root of its terms' squares, or itself.

    The terms of a deep graph carry more error, and count for up to ten times their size.
    """
    depth = sum(isinstance(node.op, p.MatMul | p.Conv | p.ConvTranspose) for node in graph.nodes)
    weight = min(max(depth / 5, 1), 10)
    sizes = [(y, _term_size(y)) for y in graph.outputs]
    return Graph(graph.inputs, [*graph.outputs, *(y if size is None else size * weight for y, size in sizes)])


def _term_size(y: Tensor) -> Tensor | None:
    if y.dtype != np.float32:
        return None
    match y.node.op, y.node.inputs:
        case p.Activation("relu" | "leaky_relu"), [x]:
            return _term_size(x)
        case p.Softmax(log=False) | p.Activation("sigmoid"), [x]:
            return None if (size := _term_size(x)) is None else size * y * (1 - y)
        case p.Binary("add"), [x, other] if x.shape == y.shape and p.constant_value(other) is not None:
            return _term_size(x)
        case p.Reshape() | p.Transpose() as op, [x]:
            return None if (size := _term_size(x)) is None else op(size)
        case p.MatMul() | p.Conv() | p.ConvTranspose() as op, [x, kernel, *_]:
            if (weights := p.constant_value(kernel)) is not None:
                with np.errstate(all="ignore"):
                    return ops.sqrt(op(x * x, p.Constant(weights * weights)()))
        case p.LayerNorm(), [_, scale, _]:
            return p.Broadcast(y.shape)(ops.abs(scale))
    return None
