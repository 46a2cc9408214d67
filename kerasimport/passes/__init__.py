"""Rewrites from graph to graph. They know neither Keras nor any back end."""

from collections.abc import Mapping

from kerasimport.ir import Graph, NDArray, Node, Tensor
from kerasimport.ir.primitives import Constant, Parameter
from kerasimport.passes.affine import fold_affine
from kerasimport.passes.directions import pair_directions
from kerasimport.passes.margins import cut_margins
from kerasimport.passes.padding import fold_padding
from kerasimport.passes.products import tidy_products
from kerasimport.passes.recurrences import recognize_recurrences
from kerasimport.passes.simplify import simplify
from kerasimport.passes.strides import hoist_strides

PASSES = (
    simplify,
    recognize_recurrences,
    tidy_products,
    fold_padding,
    fold_affine,
    hoist_strides,
    cut_margins,
    pair_directions,
)


def optimize(graph: Graph) -> Graph:
    """The rewrites that every back end gains from."""
    for rewrite in PASSES:
        graph = rewrite(graph)
    return graph


def bind_weights(graph: Graph, weights: Mapping[str, NDArray]) -> Graph:
    def rule(node: Node, _: tuple[Tensor, ...]) -> Tensor | None:
        return Constant(weights[node.op.path])() if isinstance(node.op, Parameter) else None

    return graph.rewrite(rule)
