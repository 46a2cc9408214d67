"""Ops, the nodes that apply them, and graphs of nodes."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeAlias, dataclass_transform

from kerasimport.ir.sizes import Dim
from kerasimport.ir.tensor import Tensor
from kerasimport.ir.types import TensorType

_serials = itertools.count()
_current_layer: ContextVar[str] = ContextVar("layer", default="")


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Op:
    """A primitive. Its fields are its settings; its operands are the inputs of the node that applies it.

    Every subclass is a dataclass that never changes. They share the methods below, since generating those
    for each would take a sixth of a cold start.
    """

    __dataclass_fields__: ClassVar[dict[str, Any]]

    # True for an op that only numpy can run, whichever device runs the rest.
    on_host: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        dataclass(cls, eq=False, repr=False)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash((type(self), *vars(self).values()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{value!r:.80}' for value in vars(self).values())})"

    def infer(self, *inputs: Any, **_: Any) -> TensorType | tuple[TensorType, ...]:
        """The types of the results, from the operands' types. Raises ShapeError if those do not fit."""
        raise NotImplementedError

    def spans(self, *inputs: Any, **_: Any) -> Iterable[Dim]:
        """The sizes of the axes that the op works along, as opposed to treating each position alike."""
        return [size for operand in inputs for size in operand.shape]

    def __call__(self, *inputs: Tensor) -> Tensor:
        """Apply an op that has one result."""
        return Tensor(Node(self, inputs), 0)

    def apply(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return Node(self, inputs).outputs


class Node:
    """One application of an op. It refers only backwards, so dropping a graph frees its constants at once."""

    __slots__ = ("inputs", "layer", "op", "serial", "types")

    def __init__(self, op: Op, inputs: Sequence[Tensor]) -> None:
        types = op.infer(*[tensor.type for tensor in inputs])
        self.op = op
        self.inputs = tuple(inputs)
        self.types = types if isinstance(types, tuple) else (types,)
        self.layer = _current_layer.get()
        self.serial = next(_serials)  # Operands are older than their users, so this sorts any graph.

    @property
    def outputs(self) -> tuple[Tensor, ...]:
        return tuple([Tensor(self, index) for index in range(len(self.types))])

    def __repr__(self) -> str:
        return f"<{self.op} in {self.layer!r}>"


@contextmanager
def in_layer(path: str) -> Iterator[None]:
    """Record `path` as the origin of the nodes made in this block."""
    token = _current_layer.set(path)
    try:
        yield
    finally:
        _current_layer.reset(token)


# Given an old node and its new operands, the tensors that replace its results, or None to keep its op.
Rule: TypeAlias = Callable[[Node, tuple[Tensor, ...]], Tensor | Sequence[Tensor] | None]


class Graph:
    """The nodes that lead from `inputs` to `outputs`, in an order in which they can run."""

    def __init__(self, inputs: Iterable[Tensor], outputs: Iterable[Tensor]) -> None:
        self.inputs = tuple(inputs)
        self.outputs = tuple(outputs)
        given, found, pending = set(self.inputs), set(), list(self.outputs)
        while pending:
            tensor = pending.pop()
            if tensor.node not in found and tensor not in given:
                found.add(tensor.node)
                pending += tensor.node.inputs
        self.nodes: list[Node] = sorted(found, key=lambda node: node.serial)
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
            operands = tuple([new[tensor] for tensor in node.inputs])
            with in_layer(node.layer):
                results = rule(node, operands) if rule else None
                if results is None:
                    results = node.outputs if operands == node.inputs else node.op.apply(*operands)
            for old, result in zip(node.outputs, as_tuple(results), strict=True):
                new.setdefault(old, result)
        return new

    def rewrite(self, rule: Rule | None = None, inputs: Sequence[Tensor] | None = None) -> Graph:
        inputs = self.inputs if inputs is None else inputs
        new = self.replay(inputs, rule)
        return Graph(inputs, [new[tensor] for tensor in self.outputs])

    def __reduce__(self) -> tuple[Any, ...]:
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
