"""Which tensors a written layer can hold as its own weights, and their values."""

from collections.abc import Mapping

import numpy as np

from kerasimport.ir import Graph, NDArray, Node, Tensor
from kerasimport.ir import primitives as p
from kerasimport.kernels import KERNELS
from kerasimport.passes.specialize import has_unknowns

MOVES = (p.Reshape, p.Transpose, p.Slice, p.Concat)


def stored_weights(x: Tensor) -> frozenset[str]:
    """The paths of the weights that `x` merely rearranges, or none. Training it is then training them."""
    nodes, pending = set[Node](), [x.node]
    while pending:
        node = pending.pop()
        if not isinstance(node.op, (*MOVES, p.Parameter)) or has_unknowns(node.op):
            return frozenset()
        pending += {each.node for each in node.inputs} - nodes
        nodes.add(node)
    shapes = {node.op.path: node.op.type.shape for node in nodes if isinstance(node.op, p.Parameter)}
    joins_copies = any(isinstance(node.op, p.Concat) for node in nodes) and _repeats(x, shapes)
    return frozenset() if joins_copies else frozenset(shapes)


def weights_in(x: Tensor) -> frozenset[str]:
    """The paths of the weights that `x` is computed from, or none if it also depends on an input."""
    ops = [node.op for node in Graph([], [x]).nodes]
    if any(isinstance(op, p.Input | p.Loop) or has_unknowns(op) for op in ops):
        return frozenset()
    return frozenset(op.path for op in ops if isinstance(op, p.Parameter))


def _repeats(x: Tensor, shapes: Mapping[str, tuple[object, ...]]) -> bool:
    numbered, start = {}, 0
    for path, shape in shapes.items():
        sizes = [size for size in shape if isinstance(size, int)]
        numbered[path] = start + np.arange(np.prod(sizes, dtype=int)).reshape(sizes)
        start += numbered[path].size
    return bool(np.bincount(value_of(x, numbered).ravel()).max(initial=0) > 1)


def recipe(x: Tensor) -> object:
    """Equal for tensors that are made of the same leaves in the same way."""
    graph = Graph([], [x])
    numbers: dict[object, int] = {}
    steps: dict[Tensor, int] = {}
    for node in graph.nodes:
        steps[node.outputs[0]] = numbers.setdefault((node.op, *map(steps.get, node.inputs)), len(numbers))
    return tuple(numbers)


def value_of(x: Tensor, weights: Mapping[str, NDArray]) -> NDArray:
    """For a tensor that depends on no input."""
    values: dict[Tensor, NDArray] = {}
    for node in Graph([], [x]).nodes:
        match node.op:
            case p.Parameter(path):
                values[node.outputs[0]] = weights[path]
            case p.Constant(value):
                values[node.outputs[0]] = value
            case op:
                values[node.outputs[0]] = np.asarray(KERNELS[type(op)](np, op, *map(values.get, node.inputs)))
    return values[x]
