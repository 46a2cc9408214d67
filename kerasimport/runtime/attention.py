"""Runs long attention a block of queries at a time, so that its memory grows only linearly.

A query's weights depend on no other query. So all that leads from the queries to `weights @ values`, with
whatever masks and scales lie on the way, becomes the body of a loop over blocks.
"""

import math
from dataclasses import replace
from typing import NamedTuple

from kerasimport import ops
from kerasimport.ir import Graph, Node, Shape, Tensor
from kerasimport.ir import primitives as p
from kerasimport.ir.sizes import product

_FEWEST_QUERIES = 16  # With fewer in a block, reading the keys again costs more than the product.


class Cut(NamedTuple):
    """A tensor with the axis along which its queries lie, or None if every block reads all of it."""

    tensor: Tensor
    axis: int | None

    @property
    def length(self) -> int:
        return 0 if self.axis is None else _count(self.tensor.shape[self.axis : self.axis + 1])

    def shape(self, share: int, of: int) -> Shape:
        return tuple(n * share // of if axis == self.axis else n for axis, n in enumerate(self.tensor.shape))


def attend_in_blocks(graph: Graph, scores_at_once: int) -> Graph:
    if all(_count(node.types[0].shape) <= 2 * scores_at_once for node in graph.nodes):
        return graph

    def rule(node: Node, inputs: tuple[Tensor, ...]) -> Tensor | None:
        # Weights that something else reads must be whole anyway.
        is_private_product = isinstance(node.op, p.MatMul) and graph.uses[node.inputs[0]] == 1
        if is_private_product and p.constant_value(inputs[1]) is None:
            return Attention(node.op(*inputs)).in_blocks(scores_at_once)
        return None

    return graph.rewrite(rule)


class Attention:
    """The nodes behind a product that have a cell for every pair of a query and a key."""

    def __init__(self, y: Tensor) -> None:
        self._result = Cut(y, y.ndim - 2)
        self._operands: dict[Cut, list[Cut]] = {}
        pairs, pending = _count(y.node.inputs[0].shape[-2:]), [self._result]
        while pairs and pending:
            cut = pending.pop()
            if cut not in self._operands and (operands := _cut_operands(cut)):
                self._operands[cut] = operands
                if cut == self._result or not _is_outer_product(cut.tensor):
                    pending += [x for x in operands if x.length and _count(x.tensor.shape) % pairs == 0]
        read = dict.fromkeys(x for operands in self._operands.values() for x in operands)
        self._stepped = [x for x in read if x.length and x not in self._operands]
        self._whole = [x for x in read if x.axis is None]
        # Queries on several axes, such as an image's, are cut along the first. A slab is one cell of that.
        self._slabs = math.gcd(*(x.length for x in [*self._operands, *self._stepped]))

    def in_blocks(self, scores_at_once: int) -> Tensor | None:
        """The same product, or None if blocks would save little."""
        largest = max((_count(x.tensor.shape) for x in self._operands if x != self._result), default=0)
        if largest <= 2 * scores_at_once:
            return None
        slabs, axis = self._slabs, self._result.tensor.ndim - 2
        fewest = math.ceil(_FEWEST_QUERIES * slabs / self._result.length)
        size = max(scores_at_once * slabs // largest, fewest)
        blocks, rest = divmod(slabs, size)
        if blocks < 2:
            return None
        y = self._loop(0, blocks, size)
        return ops.concatenate([y, self._loop(slabs - rest, 1, rest)], axis) if rest else y

    def _loop(self, first: int, blocks: int, size: int) -> Tensor:
        """The results of some blocks of `size` slabs, from the slab `first` on."""
        sequences = []
        for cut in self._stepped:
            (x, axis), cells = cut, cut.length // self._slabs
            assert axis is not None
            x = p.Slice(axis, first * cells, (first + blocks * size) * cells)(x)
            x = ops.reshape(x, (*x.shape[:axis], blocks, size * cells, *x.shape[axis + 1 :]))
            sequences.append(ops.moveaxis(x, axis, 1))
        y = p.Scan(self._body(size), 0, len(sequences))(*sequences, *(x.tensor for x in self._whole))
        return ops.reshape(ops.moveaxis(y, 1, -3), self._result.shape(blocks * size, self._slabs))

    def _body(self, size: int) -> Graph:
        parts = {
            x: p.Input("block", x.tensor.type.with_shape(x.shape(size, self._slabs)))()
            for x in [*self._stepped, *self._whole]
        }
        inputs = list(parts.values())
        for cut in sorted(self._operands, key=lambda cut: cut.tensor.node.serial):
            op = cut.tensor.node.op
            if isinstance(op, p.Reshape | p.Broadcast):
                op = replace(op, shape=cut.shape(size, self._slabs))
            parts[cut] = op(*[parts[x] for x in self._operands[cut]])
        return Graph(inputs, [parts[self._result]])


def _cut_operands(cut: Cut) -> list[Cut] | None:
    """What a block of this tensor is computed from, or None if it takes more than blocks of the operands."""
    y, axis = cut
    assert axis is not None
    operands = y.node.inputs

    def broadcast(x: Tensor) -> Cut:
        own = axis - y.ndim + x.ndim
        return Cut(x, own if own >= 0 and x.shape[own] != 1 else None)

    if cut.length < 2 or not all(_count(x.shape) for x in operands):
        return None
    match y.node.op:
        case p.Elementwise() | p.Broadcast():
            return list(map(broadcast, operands))
        case p.MatMul() if axis < y.ndim - 2:
            return list(map(broadcast, operands))
        case p.MatMul() if axis == y.ndim - 2:
            return [broadcast(operands[0]), Cut(operands[1], None)]
        case p.MatMul():
            return [Cut(operands[0], None), broadcast(operands[1])]
        case p.Softmax(along) if along != axis:
            return [Cut(operands[0], axis)]
        case p.Reduce(_, axes, keepdims):
            kept = [n for n in range(operands[0].ndim) if keepdims or n not in axes]
            return [Cut(operands[0], kept[axis])]
        case p.Transpose(order):
            return [Cut(operands[0], order[axis])]
        case p.Reshape():
            shape, outside = operands[0].shape, _count(y.shape[:axis])
            same = [n for n in range(len(shape)) if shape[n] != 1 and _count(shape[:n]) == outside]
            return [Cut(operands[0], n) for n in same]
    return None


def _is_outer_product(y: Tensor) -> bool:
    """As that of queries and keys is. What lies before it is the rest of the model."""
    return isinstance(y.node.op, p.MatMul) and all(_count(x.shape) < _count(y.shape) for x in y.node.inputs)


def _count(shape: Shape) -> int:
    """0 while a size is yet to be found in the data."""
    return count if isinstance(count := product(shape), int) else 0
