"""Turns a traced loop over a Keras cell into the RNN op. Keras 3 marks none, and tf.keras only some."""

from collections.abc import Sequence

import numpy as np

from kerasimport import ops
from kerasimport.ir import Graph, Node, Tensor
from kerasimport.ir import primitives as p
from kerasimport.ir.primitives.shaping import is_zero
from kerasimport.passes.cells import find_cell
from kerasimport.passes.simplify import simplify

_MOST_CARRIES = 4  # Two states, the output before, and a list of the last.


def as_recurrence(node: Node, inputs: tuple[Tensor, ...]) -> Sequence[Tensor] | None:
    op = node.op
    if isinstance(op, p.Scan) and op.sequences == 1 and not op.reverse and op.carries <= _MOST_CARRIES:
        return _Loop(op, inputs).results(node) if _counts_from_zero(inputs[op.carries]) else None
    return None


def recognize_recurrences(graph: Graph) -> Graph:
    if not any(isinstance(node.op, p.Scan) for node in graph.nodes):
        return graph
    rewritten = graph.rewrite(as_recurrence)
    return graph if rewritten.outputs == graph.outputs else simplify(rewritten)


def _counts_from_zero(x: Tensor) -> bool:
    if (value := p.constant_value(x)) is not None:
        return np.array_equal(value, [np.arange(value.size)])
    return x.ndim == 2 and x.shape[0] == 1 and isinstance(_unshaped(x).node.op, p.Range)


def _folded(x: Tensor) -> Tensor:
    """As a constant, if it is made of nothing else."""
    graph = Graph([], [x])
    is_fixed = not any(isinstance(node.op, p.Input | p.Parameter) for node in graph.nodes)
    return simplify(graph).outputs[0] if is_fixed else x


def _unshaped(x: Tensor) -> Tensor:
    return x.node.inputs[0] if isinstance(x.node.op, p.Reshape) else x


class _Loop:
    """A scan that counts its steps, and reads lists at the counter."""

    def __init__(self, op: p.Scan, inputs: tuple[Tensor, ...]) -> None:
        self._steps, outer = inputs[op.carries].shape[1], [*map(_folded, inputs[op.carries + 1 :])]
        *self._carries, self._counter = op.body.inputs[: op.carries + 1]
        self._firsts, self._outer = dict(zip(self._carries, inputs, strict=False)), outer
        outputs = op.body.rewrite(inputs=[*self._carries, self._counter, *outer]).outputs
        varying = [x for x in dict.fromkeys(outer) if p.constant_value(x) is None]
        self._outputs = simplify(Graph([*self._carries, self._counter, *varying], outputs)).outputs

    def results(self, node: Node) -> list[Tensor] | None:
        nexts = dict(zip(self._carries, self._outputs, strict=False))
        chosen = {x: self._chosen(y) for x, y in nexts.items()}
        steps = {x: new for x, (_, new, old) in chosen.items() if old in (None, x) and x.ndim == 2}
        if not (found := find_cell(steps)) or (x := self._list_read(found.x)) is None:
            return None
        mask, new_h, _ = chosen[found.states[0]]
        if any(chosen[state][0] != mask for state in found.states):
            return None
        # What else the loop keeps or stacks must be the step's output.
        others = [nexts[carry] for carry in self._carries if carry not in found.states]
        shown = {self._written(y) for y in (*others, *self._outputs[len(nexts) :])}
        hold = self._holds(shown, nexts, mask, new_h)
        if hold is None:
            return None
        lists = [x] if mask is None else [x, mask]
        reverse = all(each.node.op == p.Slice(0, None, None, -1) for each in lists)
        x, *masks = [ops.moveaxis(each.node.inputs[0] if reverse else each, 0, 1) for each in lists]
        masks = [ops.reshape(each, x.shape[:2]) for each in masks]
        op = p.Recurrent(found.cell, (reverse,), sequences=True, masked=bool(masks), hold=hold)
        firsts = [self._firsts[state] for state in found.states]
        outputs, *lasts = op.apply(x, *masks, *found.weights, *firsts)
        is_state = not masks or (hold and is_zero(firsts[0]))
        last = lasts[0] if is_state else outputs[:, 0 if reverse else -1]
        states = dict(zip(found.states, lasts, strict=True))
        stacked = ops.moveaxis(ops.flip(outputs, 1) if reverse else outputs, 1, 0)
        results = [states.get(carry, last) for carry in self._carries]
        results += [stacked] * (len(node.types) - len(results))
        return [ops.reshape(y, type.shape) for y, type in zip(results, node.types, strict=True)]

    def _holds(
        self, shown: set[Tensor], nexts: dict[Tensor, Tensor], mask: Tensor | None, new_h: Tensor
    ) -> bool | None:
        """Whether a masked step repeats the output before it. None if the output is not the cell's."""
        if len(shown) != 1:
            return None if shown else False
        own_mask, new, old = self._chosen(y := shown.pop())
        if (own_mask, new) != (mask, new_h):
            return None
        if old is None or is_zero(old):
            return False
        return True if nexts.get(old) == y and is_zero(self._firsts[old]) else None

    def _written(self, y: Tensor) -> Tensor:
        """What is stacked, or put into a list of one."""
        if isinstance(y.node.op, p.Where) and y.ndim == 3 and y.shape[0] == 1:
            always = p.constant_value(y.node.inputs[0])
            return y.node.inputs[1] if always is not None and always.all() else y
        return (
            y.node.inputs[0]
            if isinstance(y.node.op, p.Reshape) and y.node.inputs[0].shape == y.shape[1:]
            else y
        )

    def _chosen(self, y: Tensor) -> tuple[Tensor | None, Tensor, Tensor | None]:
        """The mask, the value of a step that counts, and that of one that does not."""
        if isinstance(y.node.op, p.Where):
            flags, new, old = y.node.inputs
            flags = flags.node.inputs[0] if isinstance(flags.node.op, p.Broadcast) else flags
            if flags.shape[1:] == (1,) and (mask := self._list_read(flags)) is not None:
                return mask, new, old
        return None, y, None

    def _list_read(self, x: Tensor) -> Tensor | None:
        """The (time, batch, features) tensor of which `x` is the step."""
        op = x.node.op
        if not isinstance(op, p.Gather) or op.axis or x.ndim != 2:
            return None
        items, index = x.node.inputs
        while isinstance(index.node.op, p.Cast | p.Reshape) and index.dtype.name in ("int32", "int64"):
            index = index.node.inputs[0]
        return (
            items
            if index == self._counter and items in self._outer and items.shape[0] == self._steps
            else None
        )
