"""Functions of the lists, tuples and dicts of tensors that a layer is called with."""

from collections.abc import Callable
from typing import Any

from kerasimport.ir import Graph, Tensor
from kerasimport.ir.rows import mixing_node
from kerasimport.support.structures import leaves, replace_leaves


def tensors_in(structure: object) -> list[Tensor]:
    """Every tensor, at any depth. Dicts go by sorted key, as in Keras."""
    return leaves(structure, Tensor)


def map_tensors(function: Callable[[Tensor], object], structure: object) -> Any:
    """The structure, with `function(x)` in place of each tensor."""
    return replace_leaves(structure, Tensor, function)


def mixes_rows(inputs: object, outputs: object) -> bool:
    """Whether a row of the outputs depends on other rows of the inputs."""
    return mixing_node(Graph(tensors_in(inputs), tensors_in(outputs))) is not None
