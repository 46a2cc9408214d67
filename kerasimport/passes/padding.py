"""Folds zero padding into the convolution or the pooling that follows it."""

from dataclasses import replace

from kerasimport.ir import ConvolutionMode, Graph, Node, Tensor
from kerasimport.ir.primitives import Activation, Conv, Pad, Pool


def fold_padding(graph: Graph) -> Graph:
    return graph.rewrite(without_padding)


def without_padding(node: Node, inputs: tuple[Tensor, ...]) -> Tensor | None:
    op = node.op
    if not isinstance(op, Conv | Pool) or op.window.mode is ConvolutionMode.STRICT:
        return None
    x, *weights = inputs
    match x.node.op:
        case Pad([(0, 0), *added, (0, 0)], 0):
            (source,) = x.node.inputs
            pairs = zip(added, op.window.pads(x.shape[1:-1]), strict=True)
            totals = [(a + c, b + d) for (a, b), (c, d) in pairs]
            known = tuple((a, b) for a, b in totals if isinstance(a, int) and isinstance(b, int))
            if len(known) == len(totals) and (isinstance(op, Conv) or _zeros_never_win(op, source, known)):
                window = replace(op.window, mode=ConvolutionMode.TRUNCATE, padding=known)
                return replace(op, window=window)(source, *weights)
    return None


def _zeros_never_win(op: Pool, x: Tensor, pads: tuple[tuple[int, int], ...]) -> bool:
    """A pool ignores its own padding. That is as good as zeros if every window has a cell of 0 or more."""
    reaches_a_cell = all(max(pair) < size for pair, size in zip(pads, op.window.size, strict=True))
    return op.function == "max" and x.node.op == Activation("relu") and reaches_a_cell
