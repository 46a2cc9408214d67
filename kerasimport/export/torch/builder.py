"""Turns nodes into steps: it knows how each value lies, where sizes can be read, and what is stored."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from kerasimport.errors import UnsupportedError
from kerasimport.export.torch.layers import LayerTree
from kerasimport.export.torch.spelling import as_tuple, call, dtype_text, literal, per_axis, subscript, unless
from kerasimport.export.torch.steps import ASSIGNMENT, LayerCall, Member, Place, Step
from kerasimport.export.torch.weights import MOVES, recipe, stored_weights
from kerasimport.ir import Dim, DType, Graph, Node, Op, Size, Tensor
from kerasimport.ir import primitives as p
from kerasimport.ir.primitives.shaping import broadcast_constant
from kerasimport.ir.sizes import Atom, lone_atom
from kerasimport.ir.types import STRING

Axes: TypeAlias = tuple[int, ...]


class Value(NamedTuple):
    """For each dimension of `text`, the axis of the IR's tensor. An axis of size 1 may have none."""

    text: str
    axes: Axes


# From the builder, the op and its operands, to a value for each result. Text lies as the IR's tensor does.
Rule: TypeAlias = Callable[..., Value | str | Sequence[Value | str | None] | None]
R = TypeVar("R", bound=Rule)
RULES: dict[type[Op], Rule] = {}


def rule(*ops: type[Op]) -> Callable[[R], R]:
    def register(function: R) -> R:
        RULES.update(dict.fromkeys(ops, function))
        return function

    return register


def plain(ndim: int) -> Axes:
    return tuple(range(ndim))


class UnwritableError(UnsupportedError):
    """It names the layer."""


@dataclass
class _Block:
    """The steps of a function or a loop, and what later steps in there can use."""

    steps: list[Step] = field(default_factory=list)
    values: dict[Tensor, Value] = field(default_factory=dict)
    sizes: dict[Size, str] = field(default_factory=dict)
    arranged: dict[object, str] = field(default_factory=dict)
    neighbour: str = ""  # A tensor that tells the device.


class Builder:
    """`loose` are the weights that no module may hold, since they are used in several ways."""

    def __init__(self, layers: LayerTree, loose: Container[str]) -> None:
        self.layers, self._loose = layers, loose
        self.members: dict[str, Member] = {}
        self.hints: dict[str, str] = {}  # The names that variables would like to have.
        self.block = _Block()
        self.place: Place = ()
        self.node: Node
        self._member_marks: dict[object, str] = {}
        self._depth = 0
        self._numbers = itertools.count()
        self._calls: Counter[str] = Counter()
        self._readers: dict[Tensor, list[Node | None]] = defaultdict(list)
        self._waiting: dict[Node, bool] = {}

    # Nodes

    def add(self, graph: Graph) -> None:
        for node in graph.nodes:
            for x in node.inputs:
                self._readers[x].append(node)
        for y in graph.outputs:
            self._readers[y].append(None)
        outer = self.place
        for node in graph.nodes:
            if self.waits(node.outputs[0]):
                continue
            chain = self.layers.chain(node.layer)
            place = tuple(LayerCall(path, self._calls[path]) for path in chain)
            self.place = place if place[: len(outer)] == outer else outer
            try:
                self._write(node)
            except UnwritableError:
                raise
            except UnsupportedError as error:
                raise UnwritableError(
                    f"Layer {node.layer!r} cannot be written for PyTorch: {error}."
                ) from error
        self.place = outer

    def waits(self, x: Tensor) -> bool:
        """Whether it is a weight or a constant, more or less, and so is written only where it is read."""
        node = x.node
        if node not in self._waiting:
            if isinstance(node.op, p.Broadcast | p.Cast):
                self._waiting[node] = isinstance(node.inputs[0].node.op, p.Constant | p.SizeValue)
            else:
                is_leaf = isinstance(node.op, p.Parameter | p.Constant | p.SizeValue)
                self._waiting[node] = is_leaf or (
                    isinstance(node.op, MOVES) and all(map(self.waits, node.inputs))
                )
        return self._waiting[node]

    def _write(self, node: Node) -> None:
        if any(x.dtype == STRING for x in (*node.inputs, *node.outputs)):
            raise UnsupportedError(
                "PyTorch has no strings. --from-token-ids makes it take ids in place of text"
            )
        if type(node.op) not in RULES:
            raise UnsupportedError(f"PyTorch has nothing like its {type(node.op).__name__}")
        for x in reversed(node.inputs):
            if x in self.block.values:
                self.bind(x, self.block.values[x])
        outer, self.node = getattr(self, "node", node), node
        results = RULES[type(node.op)](self, node.op, *node.inputs)
        self.node = outer
        if results is not None:
            values = [results] if isinstance(results, Value | str) else results
            for y, value in reversed(list(zip(node.outputs, values, strict=True))):
                if value is not None:
                    self.bind(y, value if isinstance(value, Value) else Value(value, plain(y.ndim)))

    def bind(self, y: Tensor, value: Value) -> None:
        dtype_text(y.dtype)
        if not (value.text.startswith("§") and value.text[2:].isdigit()):
            value = value._replace(text=self.let(value.text, "mask" if y.dtype == bool else ""))
        self.block.values[y] = value
        if not self.waits(y):
            self.block.neighbour = value.text
            for dim, axis in enumerate(value.axes):
                if isinstance(size := y.shape[axis], Size):
                    self.block.sizes[size] = f"{value.text}.shape[{dim}]"

    def is_read(self, y: Tensor) -> bool:
        return bool(self._readers[y])

    def sole_reader(self, y: Tensor) -> Node | None:
        return self._readers[y][0] if len(self._readers[y]) == 1 else None

    def end_call(self) -> None:
        self._calls[self.node.layer] += 1

    # Steps

    def variable(self, hint: str = "") -> str:
        self.hints[mark := f"§v{next(self._numbers)}"] = hint
        return mark

    def let(self, expression: str, hint: str = "") -> str:
        self.do(mark := self.variable(hint), expression)
        return mark

    def do(self, left: str, right: str, form: str = ASSIGNMENT) -> None:
        self.block.steps.append(Step(self.place, left, right, form))

    @contextmanager
    def indented(self, form: str, left: str = "", right: str = "") -> Iterator[None]:
        outer = self.block
        self.block = _Block([], dict(outer.values), dict(outer.sizes), dict(outer.arranged), outer.neighbour)
        self._depth += 1
        yield
        self._depth -= 1
        outer.steps.append(Step(self.place, left, right, form, tuple(self.block.steps)))
        self.block = outer

    # Values

    def value(self, x: Tensor) -> Value:
        """As it lies. A weight is a member of the layer that reads it, so each read of one starts afresh."""
        if x in self.block.values:
            return self.block.values[x]
        self._write(x.node)
        return self.block.values.pop(x) if self.waits(x) else self.block.values[x]

    def order(self, x: Tensor) -> Axes:
        """An order of all its axes that is cheap to read."""
        axes = plain(x.ndim) if self.waits(x) else self.value(x).axes
        return (
            plain(x.ndim)
            if list(axes) == sorted(axes)
            else (*axes, *(a for a in range(x.ndim) if a not in axes))
        )

    def read(self, x: Tensor, axes: Axes | None = None) -> str:
        """`x` with these axes, by default its own. One that it lacks has size 1."""
        axes = plain(x.ndim) if axes is None else axes
        if (constant := p.constant_value(x)) is not None and constant.size != 1:
            own = [axis for axis in axes if 0 <= axis < x.ndim]
            array = constant.transpose([*own, *(axis for axis in range(x.ndim) if axis not in own)])
            return self.constant(array.reshape([constant.shape[a] if a in own else 1 for a in axes]))
        return self._arranged(x, self.value(x), axes)

    def read_to_broadcast(self, x: Tensor, axes: Axes) -> tuple[str, int]:
        """As `read`, but without the leading axes that it lacks. Also gives how many are left."""
        if (constant := p.constant_value(x)) is not None and constant.size != 1:
            axes = tuple(itertools.dropwhile(lambda axis: axis < 0 or x.shape[axis] == 1, axes))
            return self.read(x, axes), len(axes)
        value = self.value(x)
        axes = tuple(itertools.dropwhile(lambda axis: axis not in value.axes, axes))
        return self._arranged(x, value, axes), len(axes)

    def _arranged(self, x: Tensor, value: Value, axes: Axes) -> str:
        text, have = value
        if have == axes:
            return text
        if surplus := [dim for dim, axis in enumerate(have) if axis not in axes]:
            text, have = f"{text}.squeeze({per_axis(surplus)})", tuple(a for a in have if a in axes)
        dims = [have.index(axis) for axis in axes if axis in have]
        if moved := [place for place, dim in enumerate(dims) if place != dim]:
            text = call(f"{text}.transpose", *moved) if len(moved) == 2 else call(f"{text}.permute", *dims)
            text = text if self.waits(x) else self._between_layers(value.text, text)
        return subscript(text, [":" if axis in have else "None" for axis in axes])

    def _between_layers(self, source: str, text: str) -> str:
        """A permute stands before the layer that needs it, where the model's next layers can use it too."""
        steps = self.block.steps
        depth = max(
            (n + 1 for n, each in enumerate(self.place) if self.layers.is_model(each.path)), default=0
        )
        model, layer, start = self.place[:depth], self.place[: depth + 1], len(steps)
        while layer != model and start and steps[start - 1].place[: depth + 1] == layer:
            start -= 1
        if any(source in step.sets for step in steps[start:]) or self._depth:
            return text
        if (model, text) not in self.block.arranged:
            self.block.arranged[model, text] = mark = self.variable()
            steps.insert(start, Step(model, mark, text))
        return self.block.arranged[model, text]

    def number(self, x: Tensor) -> str | None:
        """`x` as a Python number, if it is one."""
        if x.dtype.kind not in "fiu":
            return None
        if (value := p.constant_value(x)) is not None:
            return literal(value.flat[0], x.dtype) if value.size == 1 else None
        source = x.node.inputs[0] if isinstance(x.node.op, p.Cast) else x
        return self.size(source.node.op.size) if isinstance(source.node.op, p.SizeValue) else None

    def size(self, size: Dim) -> str:
        if isinstance(size, int):
            return f"({size})"
        if size in self.block.sizes:
            return self.block.sizes[size]
        if atom := lone_atom(size):
            self.block.sizes[size] = self.let(self._formula(atom), "size")
            return self.block.sizes[size]
        text = ""
        for atoms, factor in sorted(size.terms, key=lambda term: (term[1] < 0, not term[0])):
            factors = [self.size(Size((((atom,), 1),))) for atom in atoms]
            text += "+-"[factor < 0] + "*".join(
                factors + [str(abs(factor))] * (abs(factor) != 1 or not atoms)
            )
        return f"({text.removeprefix('+')})"

    def _formula(self, atom: Atom) -> str:
        if atom.kind == "symbol":
            raise UnsupportedError(f"it needs the size {atom.text!r}, which no tensor before it tells")
        operands = [self.size(each) for each in atom.operands]
        return " // ".join(operands) if atom.kind == "floordiv" else call(atom.kind, *operands)

    def shape(self, sizes: Iterable[Dim]) -> str:
        return as_tuple(map(self.size, sizes))

    def new(self, function: str, *arguments: str, dtype: DType, usual: str = "float32") -> str:
        """Call one of torch's functions that make a tensor, whose dtype is `usual` unless it is told."""
        own = unless(dtype_text(dtype), f"torch.{usual}")
        return call(f"torch.{function}", *arguments, dtype=own, device=f"{self.block.neighbour}.device")

    # Members

    def can_hold(self, main: Tensor, *others: Tensor) -> bool:
        """Whether a module can have these as its weights. The others may be constants, which stay so."""

        def is_free(x: Tensor) -> bool:
            paths = stored_weights(x)
            flags = {self.layers.variables[path].trainable for path in paths}
            return len(flags) == 1 and x.dtype.kind == "f" and not any(path in self._loose for path in paths)

        return is_free(main) and all(is_free(x) or broadcast_constant(x) is not None for x in others)

    def module(self, role: str, constructor: str, **tensors: Tensor | None) -> str:
        held = {name: x for name, x in tensors.items() if x is not None}
        paths = frozenset(path for x in held.values() for path in stored_weights(x))
        if dtypes := {x.dtype for x in held.values() if x.dtype.kind == "f" and x.dtype != "float32"}:
            constructor += f".to({dtype_text(dtypes.pop())})"
        how = constructor, *((name, recipe(x)) for name, x in held.items())
        return self._member(Member("module", "", role, constructor, held, paths, how))

    def weight(self, x: Tensor, path: str) -> str:
        name = self.layers.variables[path].name
        return self._member(Member("weight", "", name, "", {"": x}, frozenset([path]), path))

    def constant(self, value: np.ndarray[Any, Any], role: str = "constant") -> str:
        dtype_text(value.dtype)
        how = value.dtype, value.shape, value.tobytes()
        return self._member(Member("constant", "", role, "", {"": p.Constant(value)()}, recipe=how))

    def _member(self, member: Member) -> str:
        layer = self.place[-1].path if self.place else ""
        mark = self._member_marks.setdefault((layer, member.recipe), f"§m{len(self._member_marks)}")
        self.members.setdefault(mark, replace(member, layer=layer))
        return mark
