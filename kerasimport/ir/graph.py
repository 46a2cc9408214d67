"""Graphs of nodes, and their rewriting."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from typing import TypeAlias

from kerasimport.ir.nodes import Node, Op, Tensor, in_layer
from kerasimport.ir.sizes import Dim

# Given an old node and its new operands, the tensors that replace its results, or None to keep its op.
Rule: TypeAlias = Callable[[Node, tuple[Tensor, ...]], Tensor | Sequence[Tensor] | None]


def ancestors(tensors: Iterable[Tensor], follows: Callable[[Tensor], bool]) -> list[Node]:
    """The nodes that lead to `tensors`, oldest first. The walk stops at a tensor that it does not follow."""
    found, pending = set(), list(tensors)
    while pending:
        tensor = pending.pop()
        if tensor.node not in found and follows(tensor):
            found.add(tensor.node)
            pending += tensor.node.inputs
    return sorted(found, key=attrgetter("serial"))


class Graph:
    """The nodes that lead from `inputs` to `outputs`, in an order in which they can run."""

    def __init__(self, inputs: Iterable[Tensor], outputs: Iterable[Tensor]) -> None:
        self.inputs = tuple(inputs)
        self.outputs = tuple(outputs)
        given = set(self.inputs)
        self.nodes = ancestors(self.outputs, lambda tensor: tensor not in given)
        self._uses: Counter[Tensor] | None = None

    @property  # Python 3.11's `cached_property` has one lock for all graphs, which a fork can leave locked.
    def uses(self) -> Counter[Tensor]:
        """How often each tensor is read, as an operand or as an output."""
        if self._uses is None:
            self._uses = Counter([*self.outputs, *(tensor for node in self.nodes for tensor in node.inputs)])
        return self._uses

    def replay(self, inputs: Sequence[Tensor], rule: Rule | None = None) -> dict[Tensor, Tensor]:
        """Build the graph again on other inputs, through `rule`, and map each old tensor to its new one."""
        new = dict(zip(self.inputs, inputs, strict=True))
        for node in self.nodes:
            operands, outputs = tuple([new[tensor] for tensor in node.inputs]), node.outputs
            with in_layer(node.layer):
                results = rule(node, operands) if rule else None
                if results is None:
                    results = outputs if operands == node.inputs else node.op.apply(*operands)
            for old, result in zip(outputs, as_tuple(results), strict=True):
                new.setdefault(old, result)
        return new

    def rewrite(self, rule: Rule | None = None, inputs: Sequence[Tensor] | None = None) -> Graph:
        inputs = self.inputs if inputs is None else inputs
        new = self.replay(inputs, rule)
        return Graph(inputs, [new[tensor] for tensor in self.outputs])

    def __reduce__(self) -> tuple[object, ...]:
        # A flat list, since pickle would recurse once per node.
        nodes = [tensor.node for tensor in self.inputs] + self.nodes
        place = {node: index for index, node in enumerate(nodes)}
        steps = [(n.op, n.layer, [(place[t.node], t.index) for t in n.inputs]) for n in nodes]
        outputs = [(place[t.node], t.index) for t in self.outputs]
        # Sizes nest as deeply as nodes do. Met in order, each needs only what is already written.
        sizes = list(dict.fromkeys(size for node in nodes for y in node.types for size in y.shape))
        return _unpickle, (sizes, steps, len(self.inputs), outputs)


def as_tuple(results: Tensor | Sequence[Tensor]) -> tuple[Tensor, ...]:
    return (results,) if isinstance(results, Tensor) else tuple(results)


def _unpickle(
    _sizes: list[Dim],
    steps: list[tuple[Op, str, list[tuple[int, int]]]],
    input_count: int,
    outputs: list[tuple[int, int]],
) -> Graph:
    made: list[tuple[Tensor, ...]] = []
    for op, layer, operands in steps:
        with in_layer(layer):
            made.append(op.apply(*[made[node][index] for node, index in operands]))
    return Graph([results[0] for results in made[:input_count]], [made[node][i] for node, i in outputs])
