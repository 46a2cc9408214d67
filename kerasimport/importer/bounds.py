"""Refuses a model whose weights or tensors are too large, before any of them exists."""

import math
from functools import cache

from kerasimport.errors import ShapeError
from kerasimport.ir import BATCH, Graph, Node, Size
from kerasimport.ir.primitives import Constant, Conv, Parameter, Pool
from kerasimport.ir.sizes import Shape, substitute, symbol, symbols_in
from kerasimport.ir.types import format_shape
from kerasimport.limits import Limits

_SMALL = 8  # What each unknown size counts as.
_CELL_COST = 1024  # Pooling takes a step for each cell of its window, however small the input.


def check_tensors(graph: Graph, limits: Limits) -> None:
    """Bound what one row of a small input would need."""
    estimate = cache(_estimate)
    for node in graph.nodes:
        if isinstance(node.op, Pool):
            cells = math.prod(node.op.window.size)
            what = f"The cost, in elements, of the {cells:,} cells in the window of layer {node.layer!r:.100}"
            limits.check("tensor_elements", cells * _CELL_COST, what)
        for shape in _shapes(node):
            count = math.prod(size if isinstance(size, int) else estimate(size) for size in shape)
            if count > limits.tensor_elements:
                tensor = f"a tensor of layer {node.layer!r:.100}, {format_shape(shape)},"
                limits.check("tensor_elements", count, f"The number of elements in {tensor}")


def _shapes(node: Node) -> list[Shape]:
    if isinstance(node.op, Parameter | Constant):
        return []
    shapes = [type.shape for type in node.types]
    if isinstance(node.op, Conv | Pool):  # The input is padded to at least the window's reach.
        shapes.append((*node.op.window.reach, node.inputs[0].shape[-1]))
    return shapes


def _estimate(size: Size) -> int:
    values = {name: 1 if symbol(name) == BATCH else _SMALL for name in symbols_in(size)}
    try:
        value = substitute(size, values)
    except (ShapeError, ZeroDivisionError):  # The model needs a larger input than that.
        return 1
    return max(value, 1) if isinstance(value, int) else 1
