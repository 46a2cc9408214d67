"""Finds the roundings that quantisation-aware training left in a graph, so that their ranges last."""

from kerasimport import ops
from kerasimport.ir import Graph, Node, Tensor
from kerasimport.ir import primitives as p
from kerasimport.ir.types import FLOAT32
from kerasimport.passes.simplify import simplify

_LEVELS = 256


class Quantized(p.Elementwise):
    """Gives the nearest of `(level - zero) * step`, for levels from 0 to 255. Only ONNX has a rule for it."""

    step: float
    zero: int


def has_fake_quantization(graph: Graph) -> bool:
    return any(map(_parts, graph.nodes))


def recognize_quantization(graph: Graph) -> Graph:
    """`graph` has its weights, and is not yet simplified. Rounded weights are left to fold into constants."""
    varying = {x.node for x in graph.inputs}

    def number(x: Tensor) -> float | None:
        value = None if x.node in varying else p.constant_value(simplify(Graph([], [x])).outputs[0])
        return float(value.item()) if value is not None and value.size == 1 else None

    def rule(node: Node, inputs: tuple[Tensor, ...]) -> Tensor | None:
        if not any(x.node in varying for x in node.inputs):
            return None
        varying.add(node)
        if node.types[0].dtype != FLOAT32 or not (parts := _parts(node)):
            return None
        step, bottom, top = map(number, parts)
        if not step or bottom is None or top is None or not bottom <= 0 <= top:
            return None
        if (levels := round((top - bottom) / step) + 1) > _LEVELS:
            return None
        clipped = inputs[1].node.inputs[0]
        unclipped = clipped.node.inputs[0].node.inputs[0]
        x = unclipped if levels == _LEVELS else ops.clip(unclipped, bottom, top)
        return Quantized(step, round(-bottom / step))(x)

    return graph.rewrite(rule)


def _parts(node: Node) -> tuple[Tensor, Tensor, Tensor] | None:
    """The step, bottom and top of `stop(levels * step) + (clipped - stop(clipped))`, the dialect's form."""
    if node.op != p.Binary("add") or node.inputs[0].node.op != p.StopGradient():
        return None
    rounded, through = node.inputs[0].node.inputs[0].node, node.inputs[1].node
    if (rounded.op, through.op) != (p.Binary("multiply"), p.Binary("subtract")):
        return None
    (levels, step), raised = rounded.inputs, through.inputs[0].node
    if levels.node.op not in (p.Unary("floor"), p.Unary("rint")) or raised.op != p.Binary("maximum"):
        return None
    lowered = raised.inputs[0].node
    return (step, raised.inputs[1], lowered.inputs[1]) if lowered.op == p.Binary("minimum") else None
