"""A model's graph, with names for everything that can be fed or fetched."""

from __future__ import annotations

from collections.abc import Container, Hashable, Iterable, Sequence
from dataclasses import field, fields
from typing import Any

from kerasimport.ir.graph import Graph, Rule
from kerasimport.ir.nodes import Tensor
from kerasimport.support.frozen import frozen


@frozen
class Network:
    inputs: dict[str, Tensor]
    outputs: dict[str, Tensor]
    # What a stateful model reads before a call and leaves after it, under the same keys.
    states: dict[str, Tensor] = field(default_factory=dict)
    new_states: dict[str, Tensor] = field(default_factory=dict)
    # Each layer's output, by the layer's path. Further outputs and calls are `path:1`, `path:2`.
    activations: dict[str, Tensor] = field(default_factory=dict)
    # The masks of those outputs that have one, by the output's name.
    masks: dict[str, Tensor] = field(default_factory=dict)
    # Tensors on the way to those above, which someone wants to find again after rewriting and cutting.
    marks: dict[Hashable, Tensor] = field(default_factory=dict)

    @property
    def sources(self) -> list[Tensor]:
        return [*self.inputs.values(), *self.states.values()]

    def graph(self, outputs: Iterable[Tensor] | None = None) -> Graph:
        """From the inputs and states to `outputs`; by default, to the outputs and the new states."""
        default = [*self.outputs.values(), *self.new_states.values()]
        return Graph(self.sources, default if outputs is None else outputs)

    def whole_graph(self) -> Graph:
        """The graph that leads to every named tensor."""
        return self.graph(tensor for group in self._groups() for tensor in group.values())

    def rewrite(self, rule: Rule | None = None, sources: Sequence[Tensor] | None = None) -> Network:
        new = self.whole_graph().replay(self.sources if sources is None else sources, rule)
        return Network(*({name: new[tensor] for name, tensor in group.items()} for group in self._groups()))

    def _groups(self) -> list[dict[Any, Tensor]]:
        return [getattr(self, group.name) for group in fields(self)]

    def __reduce__(self) -> tuple[object, ...]:
        return _unpickle, (self.whole_graph(), [list(group) for group in self._groups()])


def unique_name(name: str, taken: Container[str]) -> str:
    """`name`, or the first of `name_1`, `name_2`, ... that is free."""
    candidate, number = name, 0
    while candidate in taken:
        number += 1
        candidate = f"{name}_{number}"
    return candidate


def _unpickle(graph: Graph, names: list[list[Any]]) -> Network:
    tensors = iter(graph.outputs)
    return Network(*({name: next(tensors) for name in group} for group in names))
