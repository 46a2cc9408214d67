"""Refuses a model whose weights or tensors are too large, before any of them exists."""

import math
from collections.abc import Iterable

from kerasimport.formats.store import Weight
from kerasimport.ir import Dim, Graph
from kerasimport.limits import Limits


def weight_bytes(weights: Iterable[Weight]) -> int:
    return sum(math.prod(weight.shape) * weight.dtype.itemsize for weight in weights)


def check_tensors(graph: Graph, limits: Limits) -> None:
    """Bound what one row of the smallest input would need."""
    for node in graph.nodes:
        for type in node.types:
            count = math.prod(map(_least, type.shape))
            if count > limits.tensor_elements and node.inputs:
                what = f"The number of elements in a tensor of layer {node.layer!r:.100}, {type},"
                limits.check("tensor_elements", count, what)


def _least(size: Dim) -> int:
    return size if isinstance(size, int) else 1
