"""Folds zero padding into the convolution that follows it."""

from dataclasses import replace

from kerasimport.ir import ConvolutionMode, Graph, Node, Tensor
from kerasimport.ir.primitives import Conv, Pad


def fold_padding(graph: Graph) -> Graph:
    return graph.rewrite(_rule)


def _rule(node: Node, inputs: tuple[Tensor, ...]) -> Tensor | None:
    op = node.op
    if not isinstance(op, Conv) or op.window.mode is ConvolutionMode.STRICT:
        return None
    x, *weights = inputs
    match x.node.op:
        case Pad([(0, 0), *added, (0, 0)], 0):
            pairs = zip(added, op.window.pads(x.shape[1:-1]), strict=True)
            totals = [(a + c, b + d) for (a, b), (c, d) in pairs]
            known = tuple((a, b) for a, b in totals if isinstance(a, int) and isinstance(b, int))
            if len(known) == len(totals):
                window = replace(op.window, mode=ConvolutionMode.TRUNCATE, padding=known)
                return replace(op, window=window)(x.node.inputs[0], *weights)
    return None
