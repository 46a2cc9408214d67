"""Cuts from an input the margin that no window will read, such as what a pool drops of an odd size."""

import math
from collections.abc import Iterator

from kerasimport.ir import ConvolutionMode, Graph, Node, Tensor
from kerasimport.ir.primitives import Conv, Elementwise, Pool, Slice
from kerasimport.ir.sizes import known

Corners = dict[Tensor, tuple[int, ...]]

_WORTH_A_COPY = 0.95  # Of the convolutions' work, the most that may remain.


def cut_margins(graph: Graph) -> Graph:
    corners = corners_read(graph)

    def rule(node: Node, inputs: tuple[Tensor, ...]) -> Tensor | None:
        if not inputs or (x := inputs[0]) not in corners or x not in graph.inputs:
            return None
        for axis, size in enumerate(corners[x], 1):
            x = x if size == x.shape[axis] else Slice(axis, 0, size)(x)
        return node.op(x, *inputs[1:])

    return graph.rewrite(rule) if corners else graph


def corners_read(graph: Graph) -> Corners:
    """The spatial sizes to which `cut_margins` shrinks the inputs, and the tensors that follow them."""
    readers: dict[Tensor, Node] = {}
    varying = set(graph.inputs)
    for node in graph.nodes:
        if not varying.isdisjoint(node.inputs):
            if varying.isdisjoint(node.inputs[1:]) and graph.uses[node.inputs[0]] == 1:
                readers[node.inputs[0]] = node
            varying.update(node.outputs)
    sized = [x for x in graph.inputs if all(isinstance(size, int) for size in x.shape[1:])]
    return {y: sizes for x in sized for y, sizes in _corners(list(_chain(x, readers))).items()}


def _chain(x: Tensor, readers: dict[Tensor, Node]) -> Iterator[Node]:
    """The nodes from `x` on that each alone read the one before, and would take a smaller image."""
    while node := readers.get(x):
        match node.op:
            case Conv(window) | Pool(_, window):
                if window.mode is not ConvolutionMode.TRUNCATE or window.padding:
                    return
            case Elementwise() if all(set(c.shape[:-1]) <= {1} and c.ndim <= x.ndim for c in node.inputs[1:]):
                pass
            case _:
                return
        yield node
        x = node.outputs[0]


def _corners(chain: list[Node]) -> Corners:
    """How much of each operand the end of the chain depends on. Empty if a cut would save little."""
    corners: Corners = {}
    before = after = 0
    for node in reversed(chain):
        whole = known(node.types[0].shape[1:-1])
        sizes = corners.get(node.outputs[0], whole)
        if isinstance(node.op, Conv):
            weights = math.prod(known(node.inputs[1].shape))
            before, after = before + weights * math.prod(whole), after + weights * math.prod(sizes)
        if isinstance(node.op, Conv | Pool):
            axes = zip(sizes, node.op.window.strides, node.op.window.reach, strict=True)
            sizes = tuple((size - 1) * stride + reach for size, stride, reach in axes)
        corners[node.inputs[0]] = sizes
    return corners if after < _WORTH_A_COPY * before else {}
