"""Joins a forward and a backward RNN over one sequence into one op, which back ends run faster."""

from dataclasses import replace

from kerasimport.ir import Graph, Node, Tensor
from kerasimport.ir.primitives import Recurrent
from kerasimport.ir.primitives.shaping import broadcast_constant


def pair_directions(graph: Graph) -> Graph:
    partners = _partners(graph)
    joined: dict[Node, tuple[Tensor, ...]] = {}

    def rule(node: Node, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...] | None:
        if node not in partners or not isinstance(node.op, Recurrent):
            return joined.get(node)
        backward = partners[node]
        both = replace(node.op, reverse=(False, True))
        results = both.apply(*inputs, *backward.inputs[1 + node.op.masked :])
        joined[backward] = results[len(node.types) :]
        return results[: len(node.types)]

    return graph.rewrite(rule) if partners else graph


def _partners(graph: Graph) -> dict[Node, Node]:
    """For a forward RNN, a later backward one that differs from it only in constants."""
    waiting: dict[object, Node] = {}
    partners = {}
    for node in graph.nodes:
        if isinstance(node.op, Recurrent) and len(node.op.reverse) == 1:
            x, mask, (direction,) = node.op.unpack(node.inputs)
            key = (replace(node.op, reverse=()), x, mask, direction.recurrent_kernel.shape)
            own = node.inputs[1 + node.op.masked :]
            if not direction.reverse:
                waiting[key] = node
            elif key in waiting and all(broadcast_constant(each) is not None for each in own):
                partners[waiting.pop(key)] = node
    return partners
