"""Gives the layers and weights of source their scopes and variables, in one lowering."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from kerasimport import ops
from kerasimport.binding.scope import Holdings, Scope, Variable
from kerasimport.binding.weight_lists import weight_lists
from kerasimport.dialects.known import as_sizes
from kerasimport.errors import UnsupportedError
from kerasimport.importer.calls import Calls
from kerasimport.importer.layer import Layer
from kerasimport.importer.signature import open_size
from kerasimport.interpreter.source.machine import SourceReplay
from kerasimport.interpreter.source.objects import Class, Instance
from kerasimport.interpreter.source.unknowns import BlockedError, Unknown
from kerasimport.ir import DType, Size, Tensor
from kerasimport.ir.arithmetic import as_dtype
from kerasimport.ir.network import unique_name
from kerasimport.ir.types import FLOAT32
from kerasimport.scripts import sizes
from kerasimport.scripts.entries import Entries
from kerasimport.scripts.objects import MODEL, Example, KerasObject, Record, Weight
from kerasimport.scripts.tracking import held_by, tracked_by
from kerasimport.support.structures import replace_leaves

WEIGHT = Class("Variable")


class Parts:
    def __init__(self, machine: SourceReplay, record: Record, entries: Entries, calls: Calls) -> None:
        self._machine, self._python, self._record = machine, machine.python, record
        self._entries, self._calls, self._writer = entries, calls, calls.writer.undoubted
        self.objects: dict[Scope, KerasObject] = {}  # Those whose own code is replayed.
        self.active: list[tuple[Scope, Layer]] = []  # The layers in whose calls the replay is.
        self.open_inputs: dict[str, object] = {}  # The shapes of those with sizes that are unknown.
        self.solutions: list[sizes.Solution] = []  # With one of these, another lowering may get further.
        self._constants: set[Weight] = set()
        self._weights: dict[Variable, Weight] = {}

    # Scopes

    def adopt(self, scope: Scope, layer: KerasObject) -> None:
        self.objects[scope] = layer
        self._calls.scopes.made[layer] = scope

    def scope_of(self, layer: KerasObject) -> Scope | None:
        """None for a layer that no attribute holds."""
        if layer not in self._calls.scopes.made:
            self._attach_active()
        return self._calls.scopes.made.get(layer)

    def _attach_active(self) -> None:
        for scope, _ in reversed(self.active):
            if scope in self.objects:
                self.attach(self.objects[scope])

    def attach(self, owner: KerasObject) -> None:
        """Give a scope to each layer that the attributes hold by now."""
        scopes, scope = self._calls.scopes, self._calls.scopes.made[owner]
        present = {child.spec.made for child in scope.children}
        tracked = {held.value for held in tracked_by(owner, self._python, self._writer)}
        for held in held_by(owner, self._python):
            layer = held.value
            if isinstance(layer, Weight):
                self._claim(owner, layer, held.attribute, layer in tracked)
            elif layer not in present and not self._holds(layer, scope):
                present.add(layer)
                attribute = unique_name(held.attribute, scopes.parts[scope])
                spec = self._entries.spec(layer, attribute.strip("_").replace("/", "_"))
                is_new = layer not in scopes.made
                child = scopes.add(
                    spec, scope, attribute, listed=scope in scopes.listed and owner.kind == MODEL
                )
                if is_new and layer.is_custom:
                    self.objects[child] = layer
                    self.attach(layer)
        for weight in (*owner.own_weights, *owner.own_frozen):
            if isinstance(weight, Weight):
                self._claim(owner, weight, "", True)

    def _holds(self, layer: KerasObject, scope: Scope) -> bool:
        """Whether `scope` lies within `layer`, to which an attribute then only points back."""
        pending = [self._calls.scopes.made[layer]] if layer in self._calls.scopes.made else []
        for each in pending:
            self._python.budget.spend(1)
            pending += [child.original or child for child in each.children]
        return scope in pending

    @contextmanager
    def loose_scope(self, layer: KerasObject) -> Iterator[Scope]:
        """For a layer that a call makes and drops, or takes from outside."""
        scopes, parent = self._calls.scopes, self.active[-1][0]
        attribute = unique_name(layer.stem, scopes.parts[parent])
        scope = scopes.add(self._entries.spec(layer, attribute), parent, attribute, listed=False)
        scopes.listed -= set(scope.walk())
        try:
            yield scope
        finally:
            scopes.detach(scope)
            for each in scope.walk():
                self.objects.pop(each, None)
        if scope.declared():
            raise UnsupportedError(
                f"no attribute holds the {layer.cls.name} of {layer.place}, so Keras never saved its weights"
            )

    # Weights

    def _claim(self, owner: KerasObject, weight: Weight, attribute: str, is_tracked: bool) -> None:
        heap = self._python.heap
        heap.touch(vars(weight))
        if weight.owner in (None, owner):
            weight.name = weight.name or attribute
        if weight.owner or not is_tracked or (attribute and not self.may_track(weight)):
            return
        if weight in self._constants:
            raise UnsupportedError(
                f"it uses the variable {weight.name!r} before it lists it among its weights"
            )
        weight.owner = owner

    def may_track(self, weight: Weight) -> bool:
        return bool(weight.names.get("is_keras_variable")) or self._writer.tracks_tensorflow_variables

    def tensor_of(self, weight: Weight) -> object:
        if not weight.owner or not weight.name:
            self._attach_active()
        if not weight.owner:
            self._constants.add(weight)
            return weight.initial
        if weight.declared is None:
            if (scope := self.scope_of(weight.owner)) is None:
                raise UnsupportedError(
                    f"it uses a weight of the layer of {weight.owner.place}, which was not saved"
                )
            self._python.heap.touch(vars(weight))
            weight.declared = (
                self._inherited(scope, weight) if weight.is_inherited else self._declare(scope, weight)
            )
            self._weights[weight.declared[0]] = weight
        return weight.declared[1]

    def _declare(self, scope: Scope, weight: Weight) -> tuple[Variable, Tensor]:
        python = self._python
        given = python.mapped(weight.shape, lambda n: self._unknown_size(n) if isinstance(n, Size) else n)
        if unknown := self._machine.unknowns_in(given):
            blocked = BlockedError(*unknown, what=f"the shape of its {weight.name or 'weight'}")
            shapes = [shape for each in self.nearby(scope) for shape in each]
            raise self.undecided(sizes.for_weight(given, shapes), blocked)
        shape = as_sizes(python.for_table([given] if isinstance(given, int) else given), "a weight's shape")
        name = unique_name(weight.name or "variable", {each.name for each in scope.variables})
        dtype = as_dtype(weight.dtype) if isinstance(weight.dtype, str) else self._dtype_of(scope)
        dtype = FLOAT32 if dtype.kind == "f" and dtype.itemsize < 4 else dtype
        tensor = self._calls.variables.weight(scope, name, shape, dtype, weight.trainable, None)
        return scope.variables[-1], tensor

    def _unknown_size(self, size: Size) -> object:
        """An input's size that is open only since the source does not tell it."""
        for name, shape in self.open_inputs.items():
            for axis, each in enumerate(shape) if isinstance(shape, tuple) else ():
                if isinstance(each, Unknown) and size == open_size(name, axis):
                    return each
        return size

    def _dtype_of(self, scope: Scope) -> DType:
        return next((layer.dtype for each, layer in reversed(self.active) if each is scope), FLOAT32)

    def _inherited(self, scope: Scope, weight: Weight) -> tuple[Variable, Tensor]:
        assert weight.owner
        self.build_built_in(scope, weight.owner)
        own = [
            *scope.variables,
            *(w for child in scope.children if child.path == scope.path for w in child.variables),
        ]
        if not (found := [variable for variable in own if variable.name == weight.name]):
            raise UnsupportedError(
                f"the {weight.owner.cls.name} of {weight.owner.place} has no {weight.name} yet"
            )
        return found[0], self.parameter(found[0])

    def parameter(self, variable: Variable) -> Tensor:
        return self._calls.variables.tensors[variable.path]

    def build_built_in(self, scope: Scope, layer: KerasObject) -> None:
        """Declare the weights of a built-in layer that was built by hand, and is not called or not yet."""
        if layer.example is not None and not layer.is_custom and not scope.declared():
            with self.unrecorded():
                self._calls.call(scope, FLOAT32, self.example_arguments(layer), {})

    def example_arguments(self, layer: KerasObject) -> list[object]:
        """Zeros of the shapes that it was built for."""

        def zeros(example: Example) -> Tensor:
            shape = [1 if n is None else n for n in self._python.items(example.shape)]
            return ops.zeros(as_sizes(self._python.for_table(shape)), FLOAT32)

        given = replace_leaves(layer.example, Example, zeros)
        if layer.kind.endswith("Cell"):
            state = ops.zeros(
                (given.shape[0], self._python.whole(layer.settings.get("units"), "units")), FLOAT32
            )
            return [given, [state] * (2 if layer.kind == "LSTMCell" else 1)]
        return list(given) if layer.kind.endswith("Attention") and isinstance(given, tuple) else [given]

    @contextmanager
    def unrecorded(self) -> Iterator[None]:
        """Around calls whose outputs are no activations of the model."""
        calls, was = self._calls, self._calls.is_recording
        calls.is_recording = False
        try:
            yield
        finally:
            calls.is_recording = was

    def undecided(self, solutions: Sequence[sizes.Solution], blocked: BlockedError) -> BlockedError:
        """The first such question of a lowering is the one to go on with."""
        if solutions and not self.solutions:
            self.solutions = list(solutions)
        return blocked

    def nearby(self, scope: Scope) -> Iterator[sizes.Shapes]:
        """The shapes that the file holds for it, and then for each scope around it."""
        for each in scope.ancestry():
            if stored := self._calls.variables.stored(each):
                yield [tensor.shape for tensor in stored]

    def lists_of(self, layer: KerasObject) -> tuple[list[object], list[object]]:
        """Its `trainable_weights` and `non_trainable_weights`, as the base class gathers them."""
        writer, machine = self._writer, self._machine
        if not layer.is_custom:
            if (scope := self.scope_of(layer)) is None:
                raise UnsupportedError(
                    f"it reads the weights of the layer of {layer.place}, which is in no model"
                )
            self.build_built_in(scope, layer)
            lists = weight_lists(scope, not writer.tracks_as_added)
            return [self.weight_for(layer, each) for each in lists[0]], [
                self.weight_for(layer, each) for each in lists[1]
            ]
        own: tuple[list[object], list[object]] = list(layer.own_weights), list(layer.own_frozen)
        inner: tuple[list[object], list[object]] = [], []
        if scope := self._calls.scopes.made.get(layer):
            for child in (
                child for child in scope.children if child.spec.made is None
            ):  # Of a built-in base.
                for side, more in zip(inner, weight_lists(child, not writer.tracks_as_added), strict=True):
                    side += [self.weight_for(layer, each) for each in more]
        for _, _, value in tracked_by(layer, self._python, writer):
            if isinstance(value, KerasObject) and self._is_part(value, scope):
                for side, name in zip(inner, ("trainable_weights", "non_trainable_weights"), strict=True):
                    side += self._python.items(machine.attribute(value, name))
            elif isinstance(value, Weight) and self.may_track(value) and value not in (*own[0], *own[1]):
                (own if writer.tracks_as_added else inner)[not value.trainable].append(value)
        first, second = (
            (inner, own) if layer.kind == MODEL and writer.lists_own_model_weights_last else (own, inner)
        )
        trainable, frozen = first[0] + second[0], first[1] + second[1]
        return ([], trainable + frozen) if self._entries.is_frozen(layer) else (trainable, frozen)

    def _is_part(self, layer: KerasObject, scope: Scope | None) -> bool:
        self.scope_of(layer)
        return scope is None or any(child.spec.made is layer for child in scope.children)

    def weight_for(self, owner: KerasObject, variable: Variable) -> Weight:
        if variable not in self._weights:
            declared = variable, self.parameter(variable)
            self._weights[variable] = Weight(
                WEIGHT,
                {},
                variable.name,
                variable.shape,
                None,
                variable.trainable,
                None,
                owner,
                True,
                declared,
            )
        return self._weights[variable]

    # What binding needs

    def settle(self, scope: Scope) -> None:
        """Declare what a layer holds and never used, and say how Keras saves it all."""
        layer, python = self.objects[scope], self._python
        self.attach(layer)
        held = held_by(layer, python)
        children = {child.spec.made: child for child in scope.children}
        tracked = [each.value for each in tracked_by(layer, python, self._writer) if each.value in children]
        order: dict[object, int] = {value: place for place, value in enumerate(tracked)}
        scope.children.sort(
            key=lambda child: -1 if child.spec.made is None else order.get(child.spec.made, len(order))
        )
        for child in scope.children:
            if isinstance(child.spec.made, KerasObject) and not child.original:
                self.build_built_in(child, child.spec.made)
        lists = [
            list(dict.fromkeys(map(self._variable, python.items(self._machine.attribute(layer, name)))))
            for name in ("trainable_weights", "non_trainable_weights")
        ]
        own = [self._variable(weight) for weight in (*layer.own_weights, *layer.own_frozen)]
        rank = {variable: place for place, variable in reversed(list(enumerate(own)))}
        scope.variables.sort(key=lambda variable: rank.get(variable, len(rank)))
        attributes: dict[str, Scope] = {}
        containers: dict[tuple[str, ...], list[Scope]] = defaultdict(list)
        for each in (each for each in held if each.value in children):
            if each.route:
                containers[each.route].append(children[each.value])
            else:
                attributes[each.attribute] = children[each.value]
        if layer.kind == MODEL:
            containers["layers",] = [children[value] for value in tracked]
        others = frozenset(name for name, value in layer.names.items() if isinstance(value, Unknown))
        scope.holdings = Holdings(attributes, containers, others, (lists[0], lists[1]))

    def _variable(self, weight: object) -> Variable:
        if isinstance(weight, Weight) and not weight.owner and self.active:
            self._claim(self.objects[self.active[-1][0]], weight, "", True)
        if isinstance(weight, Weight) and self.tensor_of(weight) is not None and weight.declared:
            return weight.declared[0]
        raise (
            self._python.misuse(weight)
            if isinstance(weight, Unknown | Instance)
            else UnsupportedError("it lists something as a weight that is no variable")
        )
