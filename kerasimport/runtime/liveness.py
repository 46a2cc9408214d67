"""Whose memory a result may take."""

from kerasimport.ir import Graph, Node, Tensor
from kerasimport.ir.primitives import Broadcast, Identity, Loop, Reshape, Slice, StopGradient, Transpose

# The kernels of these ops may return their operand's memory. All others return memory of their own.
VIEWS = (Reshape, Transpose, Slice, Broadcast, Identity, StopGradient, Loop)


def reusable_operands(graph: Graph) -> dict[Node, Tensor]:
    """For each node that has one, an operand of the result's type whose memory nothing needs afterwards."""
    owner: dict[Tensor, Tensor] = {}  # Only for memory that the plan itself allocates.
    last_reader: dict[Tensor, Node | None] = {}
    pinned = list(graph.outputs)
    for node in graph.nodes:
        last_reader.update({owner[x]: node for x in node.inputs if x in owner})
        if isinstance(node.op, Loop):
            pinned += node.inputs  # A carry may come out as it went in.
        elif isinstance(node.op, VIEWS):
            if node.inputs[0] in owner:
                owner[node.outputs[0]] = owner[node.inputs[0]]
        elif node.inputs and len(node.types) == 1:
            owner[node.outputs[0]] = node.outputs[0]
    last_reader.update({owner[x]: None for x in pinned if x in owner})

    reusable: dict[Node, Tensor] = {}
    for node in graph.nodes:
        viewed = {owner[x] for x in node.inputs if owner.get(x, x) != x}
        for x in reversed(node.inputs):
            is_dead = owner.get(x) == x and last_reader[x] is node and x not in viewed
            if is_dead and x.type == node.types[0] and x.ndim > 0:
                reusable[node] = x
    return reusable
