"""Settles which way each RNN runs, since PyTorch's run forwards or both ways."""

from collections.abc import Sequence
from dataclasses import replace

from kerasimport import ops
from kerasimport.export.layer_tree import LayerTree
from kerasimport.export.torch.modules import has_module
from kerasimport.export.weights import stored_weights
from kerasimport.ir import Graph, Node, Tensor, in_layer
from kerasimport.ir import primitives as p
from kerasimport.ir.graph import Rule
from kerasimport.ir.primitives.shaping import is_zero


def settling_directions(graph: Graph, layers: LayerTree) -> Rule:
    """The halves of a Bidirectional become one node where one module runs them. Any other runs forwards."""
    waiting: dict[object, Node] = {}
    partners: dict[Node, Node] = {}
    for node in graph.nodes:
        if isinstance(op := node.op, p.Recurrent) and has_module(op.cell) and not op.masked:
            x, _, (direction,) = op.unpack(node.inputs)
            parent = layers.parent(node.layer)
            key = parent, op.cell, x, direction.recurrent_kernel.shape, is_zero(direction.bias)
            is_plain = all(map(is_zero, direction.states)) and stored_weights(direction.kernel)
            if is_plain and not layers.is_model(parent) and not direction.reverse:
                waiting[key] = node
            elif is_plain and key in waiting and _needs_no_input(node.inputs[1:]):
                partners[waiting.pop(key)] = node
    joined: dict[Node, tuple[Tensor, ...]] = {}

    def rule(node: Node, inputs: tuple[Tensor, ...]) -> Sequence[Tensor] | None:
        if not isinstance(op := node.op, p.Recurrent) or node in joined:
            return joined.get(node)
        if other := partners.get(node):
            with in_layer(layers.parent(node.layer)):
                results = replace(op, reverse=(False, True)).apply(*inputs, *other.inputs[1:])
            joined[other] = results[len(node.types) :]
            return results[: len(node.types)]
        if op.reverse != (True,):
            return None
        flipped = [ops.flip(x, 1) for x in inputs[: 1 + op.masked]]
        y, *states = replace(op, reverse=(False,)).apply(*flipped, *inputs[1 + op.masked :])
        return [ops.flip(y, 1), *states]

    return rule


def _needs_no_input(tensors: Sequence[Tensor]) -> bool:
    return all(
        is_zero(x) or stored_weights(x.node.inputs[0] if isinstance(x.node.op, p.Reduce) else x)
        for x in tensors
    )
