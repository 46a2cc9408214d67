"""Proves that a Keras 3 layer computes what an imported call does: it lowers the layer, and compares the IR.

The importer knows what each release means by a layer, so no second list of their differences is kept.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from kerasimport.binding.scope import Scope
from kerasimport.binding.weight_names import snake_case
from kerasimport.export.keras3.activations import OLD_HARD_SIGMOID, spell_activation
from kerasimport.export.weights import weights_in
from kerasimport.importer.calls import Calls
from kerasimport.importer.converter import Converter
from kerasimport.importer.diagnostics import AbandonedError
from kerasimport.importer.part import Part
from kerasimport.importer.resolvers import Resolvers
from kerasimport.ir import DType, Graph, Op, Tensor
from kerasimport.ir import primitives as p
from kerasimport.ir.network import Network
from kerasimport.ir.primitives.text import Lookup, Tokenize
from kerasimport.limits import Limits
from kerasimport.spec.entries import Saved
from kerasimport.spec.layers import GraphSpec, LayerSpec, ModelSpec
from kerasimport.spec.models import read_layer
from kerasimport.spec.releases import Release
from kerasimport.spec.writer import Writer
from kerasimport.support.structures import leaves, replace_leaves

NEWEST, OLDEST = Release("3.16.0", (3, 16, 0), "jax"), Release("3.11.0", (3, 11, 0), "jax")
# A file must mean the same to all of these. On PyTorch, releases before 3.16 misplace 'same' padding.
RELEASES = (
    *(replace(NEWEST, backend=backend) for backend in ("jax", "tensorflow", "torch")),
    *(replace(OLDEST, backend=backend) for backend in ("jax", "tensorflow")),
)
_EMPTY = LayerSpec("model", "Functional", {}, graph=GraphSpec((), [], []))
# The layers that stand for it round differently in the last digit, which no comparison of ops would pass.
_STAND_IN = "old_hard_sigmoid"
_CONVERTERS = [Converter(lambda layer, x: OLD_HARD_SIGMOID(x), (("activation", _STAND_IN),))]


@dataclass(frozen=True)
class Argument:
    """A tensor, with the mask that Keras would hang on it in each release."""

    tensor: Tensor
    masks: tuple[Tensor | None, ...] = ()
    is_copy: bool = False  # Whether they are yet to be hung on a copy of it.


@dataclass(frozen=True)
class Match:
    weights: dict[str, Tensor | None]  # By their places in the layer's group. None is one that nothing reads.
    variables: dict[str, p.Parameter]  # As the layer declares them, by the same places.
    states: dict[str, str]  # The network's names, and the paths below the layer.
    masks: list[tuple[Tensor | None, ...]]  # Of each output, in each release.


class Matcher:
    def __init__(self, network: Network) -> None:
        self._network = network
        first, *others = RELEASES
        self._writers = [Writer(first, tuple(others)), *map(Writer, others)]
        self._resolvers = {each: Resolvers(_CONVERTERS, each, {}) for each in self._writers}

    def match(
        self, path: str, saved: Saved, dtype: DType, arguments: object, outputs: Mapping[int, Tensor]
    ) -> Match | None:
        """`arguments` are the positional and the named ones, with an Argument for each tensor."""
        saved = _with_stand_ins(saved, spell_activation(OLD_HARD_SIGMOID, str(dtype)))
        is_masked = any(each.masks for each in leaves(arguments, Argument))
        found: Match | None = None
        masks = []
        for number, writer in enumerate(self._writers):
            calls = Calls(ModelSpec(_EMPTY, writer), None, self._resolvers[writer], {}, Limits(), Part())
            spec = replace(read_layer(saved, writer, path), name=path)
            scope = calls.scopes.add(spec, calls.scopes.add(_EMPTY))
            try:
                results = leaves(calls.call(scope, dtype, *_carried(arguments, calls, number)), Tensor)
            except AbandonedError:
                return None
            if not (match := self._compare(calls, scope, results, outputs)):
                return None
            found = found or match
            masks.append([calls.masks.of(y) for y in results])
            if not (
                number or is_masked or calls.diagnostics.doubts
            ):  # The other releases would say the same.
                masks *= len(RELEASES)
                break
        assert found
        return replace(
            found, masks=[each if leaves(each, Tensor) else () for each in zip(*masks, strict=True)]
        )

    def _compare(
        self, calls: Calls, scope: Scope, results: list[Tensor], outputs: Mapping[int, Tensor]
    ) -> Match | None:
        states = {state: name for name, state in self._network.states.items()}
        own_states = calls.variables.states
        pairing = _Pairing({*calls.variables.parameters, *own_states.values()})
        if max(outputs) >= len(results) or not all(pairing.same(results[n], y) for n, y in outputs.items()):
            return None
        kept_states = {}
        for path, state in own_states.items():
            name = states.get(pairing.found.get(state, state))
            if not name or not pairing.same(calls.variables.updates[state], self._network.new_states[name]):
                return None
            kept_states[name] = path.removeprefix(scope.path)
        declared = {
            x.node.op.path: x for x in calls.variables.parameters if isinstance(x.node.op, p.Parameter)
        }
        places = {place: declared[path] for place, path in _places(scope)}
        weights = {place: pairing.found.get(x) for place, x in places.items()}
        if not all(x is None or weights_in(x) for x in weights.values()):
            return None
        variables = {place: x.node.op for place, x in places.items() if isinstance(x.node.op, p.Parameter)}
        return Match(weights, variables, kept_states, [])


def everywhere(mask: Tensor | None) -> tuple[Tensor | None, ...]:
    return () if mask is None else (mask,) * len(RELEASES)


def is_everywhere(masks: Sequence[Tensor | None], mask: Tensor) -> bool:
    """Whether these, one for each release, are all the same as `mask`."""
    return bool(masks) and all(each is not None and _Pairing(set()).same(each, mask) for each in masks)


@dataclass
class _Pairing:
    """Compares two graphs from their results back. Each `open` tensor stands for one of the other graph's."""

    open: set[Tensor]
    found: dict[Tensor, Tensor] = field(default_factory=dict)
    _seen: set[tuple[Tensor, Tensor]] = field(default_factory=set)

    def same(self, ours: Tensor, theirs: Tensor) -> bool:
        pending = [(ours, theirs)]
        while pending:
            a, b = pair = tuple(map(_plain, pending.pop()))
            if (a == b and a not in self.open) or pair in self._seen:
                continue
            self._seen.add((a, b))
            if a in self.open:
                first = self.found.setdefault(a, b)
                if a.type != b.type or not (first == b or _Pairing(set()).same(first, b)):
                    return False
                continue
            left, right = a.node, b.node
            if a.index != b.index or len(left.inputs) != len(right.inputs) or a.dtype != b.dtype:
                return False
            if not _is_same_op(left.op, right.op):
                return False
            pending += zip(left.inputs, right.inputs, strict=True)
        return True


def _is_same_op(a: Op, b: Op) -> bool:
    match a, b:
        case p.Constant(ours), p.Constant(theirs):
            return ours.dtype == theirs.dtype and np.array_equal(ours, theirs)
        case p.Input(), _:  # Only the very same will do.
            return False
        case p.Loop() as ours, p.Loop() as theirs:
            return replace(ours, body=theirs.body) == theirs and _is_same_body(ours.body, theirs.body)
        case p.Recurrent() as ours, p.Recurrent() as theirs:
            return replace(ours, cell=replace(ours.cell, dropout=theirs.cell.dropout)) == theirs
        case Tokenize(length=str()) as ours, Tokenize(length=str(name)) as theirs:  # Each call has its own.
            return replace(ours, length=name) == theirs
        case Lookup() as ours, Lookup() as theirs:
            is_alike = replace(ours, vocabulary=theirs.vocabulary) == theirs
            keys = ("tokens", "unknown", "mask")
            return is_alike and all(
                getattr(ours.vocabulary, k) == getattr(theirs.vocabulary, k) for k in keys
            )
    return a == b


def _is_same_body(a: Graph, b: Graph) -> bool:
    if (len(a.inputs), len(a.outputs)) != (len(b.inputs), len(b.outputs)):
        return False
    pairing = _Pairing(set(a.inputs), dict(zip(a.inputs, b.inputs, strict=True)))
    return all(map(pairing.same, a.outputs, b.outputs))


def _plain(x: Tensor) -> Tensor:
    """Behind the ops that change nothing."""
    while isinstance(x.node.op, p.Identity) or (
        isinstance(x.node.op, p.Reshape | p.Broadcast | p.Cast) and x.type == x.node.inputs[0].type
    ):
        x = x.node.inputs[0]
    return x


def _carried(arguments: object, calls: Calls, release: int) -> tuple[Sequence[object], Mapping[str, object]]:
    def carrier(each: Argument) -> Tensor:
        return calls.masks.carrier(each.tensor, each.masks[release] if each.masks else None)

    args, kwargs = replace_leaves(arguments, Argument, carrier)
    return args, kwargs


def _with_stand_ins(saved: Saved, old_hard_sigmoid: object) -> Saved:
    def replaced(value: object) -> object:
        if isinstance(value, dict):
            return _STAND_IN if value == old_hard_sigmoid else _with_stand_ins(value, old_hard_sigmoid)
        return [replaced(each) for each in value] if isinstance(value, list) else value

    return {key: replaced(value) for key, value in saved.items()}


def _places(scope: Scope, prefix: str = "") -> Iterator[tuple[str, str]]:
    """Each weight's place in a weights file, with its path."""
    for number, variable in enumerate(scope.own_variables()):
        yield f"{prefix}vars/{number}", variable.path
    counts: dict[str, int] = {}
    for part in scope.children:
        yield from _places(part, f"{prefix}{_group_of(part, counts)}/")


def _group_of(part: Scope, counts: dict[str, int]) -> str:
    holder, _, position = part.attribute.partition("/")
    if position:
        return f"{holder}/{numbered_group(part.class_name, counts)}"
    # MultiHeadAttention has a public name for each projection, which Keras meets first.
    is_public = part.parent and part.parent.class_name == "MultiHeadAttention"
    return holder.lstrip("_") if is_public else holder


def numbered_group(class_name: str, counts: dict[str, int]) -> str:
    """The group of the next object of this class in a list."""
    stem = snake_case("GroupedQueryAttention" if class_name == "GroupQueryAttention" else class_name)
    counts[stem] = number = counts.get(stem, -1) + 1
    return f"{stem}_{number}" if number else stem
