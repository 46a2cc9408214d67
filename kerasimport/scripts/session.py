"""The source as a resolver: during one lowering, it converts the layers and functions that source defines."""

import ast
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial

from kerasimport import interpreter, ops
from kerasimport.binding.scope import Scope
from kerasimport.errors import UnsupportedError
from kerasimport.importer.activations import SavedActivation
from kerasimport.importer.calls import Calls
from kerasimport.importer.converter import Converter, Key
from kerasimport.importer.defaults import declared_layer
from kerasimport.importer.diagnostics import AbandonedError
from kerasimport.importer.layer import Layer
from kerasimport.importer.resolvers import built_in_table
from kerasimport.interpreter.program import NOTHING
from kerasimport.interpreter.source.machine import SourceReplay
from kerasimport.interpreter.source.modules import why_stopped
from kerasimport.interpreter.source.objects import OPEN_ARGUMENTS, Partial, RaisedError, SourceFunction
from kerasimport.interpreter.source.unknowns import BlockedError, Unknown
from kerasimport.interpreter.values import Function, SavedName
from kerasimport.ir import Tensor
from kerasimport.ir.types import FLOAT32
from kerasimport.scripts import sizes
from kerasimport.scripts.calling import CustomCall, checked, once
from kerasimport.scripts.definitions import Definitions
from kerasimport.scripts.entries import Entries
from kerasimport.scripts.inherited import BaseLayer, refuse_hooks
from kerasimport.scripts.objects import INPUT, OP, KerasObject, Record, Weight
from kerasimport.scripts.parts import Parts
from kerasimport.spec.calls import with_named_arguments
from kerasimport.spec.layers import COPIED, MADE, CallSpec, LayerSpec
from kerasimport.spec.namesakes import is_keras_module
from kerasimport.support.structures import leaves


class Session:
    def __init__(
        self, machine: SourceReplay, record: Record, entries: Entries, definitions: Definitions, calls: Calls
    ) -> None:
        self.machine, self.calls, self.entries, self.definitions = machine, calls, entries, definitions
        self.parts = Parts(machine, record, entries, calls)
        self.changes: list[Unknown] = []  # One for each place at which a call assigns to a variable.
        self._called: list[KerasObject] = []  # By the source, and so already through their `__call__`.
        self._entered: dict[KerasObject, CustomCall] = {}  # Those whose `__call__` runs for a graph.
        self._python, self._record, self._table = machine.python, record, built_in_table()

    @property
    def layer(self) -> Layer:
        """The one in whose call the replay is."""
        return self.parts.active[-1][1]

    # As a resolver

    def defines_class(self, spec: LayerSpec) -> bool:
        if isinstance(made := spec.made, KerasObject):
            return made.is_custom or made.kind == OP
        return self.definitions.class_for(spec, self.calls.names_keras_class(spec)) is not None

    def for_layer(self, keys: Sequence[Key], scope: Scope) -> Converter | None:
        spec = scope.spec
        if spec.class_name == "Normalization" or (spec.class_name == "Dot" and spec.config.get("normalize")):
            self._record.require_usual_epsilon()
        if isinstance(made := spec.made, KerasObject) and made.kind == OP:
            return Converter(partial(self._apply_op, scope, made), (), as_is=True, meaning=str(made.place))
        if isinstance(made, KerasObject) and not made.is_custom:
            self._require_settings(scope, spec)
            found = self._table.get(("class", spec.class_name))
            return found and replace(found, meaning=f"built in, as made in {made.place}")
        cls = made.cls if isinstance(made, KerasObject) else None
        if not (cls := cls or self.definitions.class_for(spec, self.calls.names_keras_class(spec))):
            return None
        return Converter(
            partial(self._convert, scope),
            (),
            as_is=True,
            check=partial(self._check, scope),
            meaning=str(cls.place or "built in"),
            first_states=partial(self._first_states, scope),
        )

    def for_activation(self, keys: Sequence[Key], saved: SavedActivation) -> Converter | None:
        function = self.definitions.activation(saved) if saved.made is None else saved.made
        if function is NOTHING:
            return None

        def apply(layer: Layer, x: Tensor) -> Tensor:
            with self.within(layer._scope, layer):
                return leaves(checked(self.machine, self.machine.call(function, x)), Tensor)[0]

        return Converter(apply, ())

    def code(self, layer: Layer, key: str) -> "SourceCode | None":
        saved = layer[key]
        if isinstance(saved, dict) and MADE in saved and layer._scope.spec.made is not None:
            return SourceCode(self, layer, saved[MADE])
        by_name = layer.get(f"{key}_type") == "function"
        module = str(layer.get("module" if key == "function" else f"{key}_module") or "")
        function = interpreter.read_function(saved, by_name, module)
        if isinstance(callee := function.callee, SavedName):
            own = self.definitions.named(callee.name) if not is_keras_module(callee.module) else NOTHING
            return SourceCode(self, layer, own) if isinstance(own, Function | Partial) else None
        found = map(self.machine.global_in_source, interpreter.globals_of(function))
        if all(each is NOTHING for each in found):
            return None
        layer.show(**interpreter.describe(function))
        return SourceCode(self, layer, callee, function)

    def finish(self) -> None:
        """A layer's parts come before it, since its lists hold theirs."""
        if self.calls.diagnostics.problems:
            return
        self._show_losses()
        for scope in sorted(self.parts.objects, key=lambda scope: -len(list(scope.ancestry()))):
            within = self.within(scope, Layer(self.calls, scope, FLOAT32))
            with suppress(AbandonedError), self.calls.diagnostics.blaming(scope), within:
                self.parts.settle(scope)

    def _show_losses(self) -> None:
        """Those that only the code adds. A config that names a weight's regulariser tells it."""
        made = {scope: each for each, scope in self.calls.scopes.made.items()} | self.parts.objects
        for scope, layer in made.items():
            is_told = any(key.endswith("_regularizer") and x for key, x in scope.spec.config.items())
            if isinstance(layer, KerasObject) and (
                layer.adds_losses or (layer.penalizes_weights and not is_told)
            ):
                self.calls.diagnostics.shown[scope if scope.parent else scope.children[-1]]["adds_losses"] = (
                    True
                )

    # Converting

    @contextmanager
    def within(self, scope: Scope, layer: Layer) -> Iterator[None]:
        python = self._python
        outer, place = python.context, python.place
        python.context = replace(self.calls.context(layer, scope), caveats=outer.caveats)
        self.parts.active.append((scope, layer))
        was_recording, was_patient = self.calls.is_recording, self.machine.is_patient
        self.machine.is_patient = True
        try:
            yield
        except RaisedError as error:
            raise UnsupportedError(
                f"{error.place}, `{error.place.construct}`: {why_stopped(error)}"
            ) from None
        except RecursionError:
            raise UnsupportedError(f"{python.place}: it nests too deep") from None
        finally:
            self.parts.active.pop()
            python.context, python.place = outer, place
            self.calls.is_recording, self.machine.is_patient = was_recording, was_patient

    def _object(self, scope: Scope) -> KerasObject:
        if scope not in self.parts.objects:
            spec, machine = scope.spec, self.machine
            with self._python.heap.certainly(), once(machine):
                if not isinstance(made := spec.made, KerasObject):
                    cls = self.definitions.class_for(spec, self.calls.names_keras_class(spec))
                    assert cls is not None
                    made = self.definitions.instance(cls, {"config": dict(spec.config)}, _rank(scope))
                elif COPIED in spec.saved:
                    made = self._copy(made)
            self.parts.adopt(scope, made)
        return self.parts.objects[scope]

    def _copy(self, layer: KerasObject) -> KerasObject:
        """Another layer from the same arguments, as Keras makes one from its config."""
        arguments = self._python.mapped(
            layer.arguments, lambda x: self._copy(x) if isinstance(x, KerasObject) else x
        )
        copy = self.machine.call(layer.cls, *arguments[0], **arguments[1])
        assert isinstance(copy, KerasObject)
        return copy

    def _convert(self, scope: Scope, layer: Layer, /, *args: object, **kwargs: object) -> object:
        with self.within(scope, layer):
            made = self._object(scope)
            for key in ("return_sequences", "return_state", "go_backwards", "zero_output_for_mask"):
                if COPIED in scope.spec.saved or scope.attribute.endswith("ward_layer"):
                    self._take_setting(made, layer, key)
            self._python.place = made.cls.place or made.place
            changes, call = len(self.changes), CustomCall(self.machine, made, layer)
            result = self._enter(scope, call, args, kwargs)
            if len(self.changes) > changes:
                raise BlockedError(*self.changes[changes:])
            return checked(self.machine, result)

    def _enter(
        self, scope: Scope, call: CustomCall, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> object:
        """As Keras enters a layer: by its `__call__`, or a whole model's `predict_step`."""
        made = self.parts.objects[scope]
        ways = [name for name in ("predict_step", "__call__")[not scope.is_top :] if made.cls.defines(name)]
        if not ways or made in self._called:
            return call.run(args, kwargs)
        method = made.cls.find(ways[0])
        if scope.is_top and isinstance(method, SourceFunction) and "training" in method.program.parameters:
            kwargs = {"training": False, **kwargs}
        self._entered[made] = call
        try:
            return self.machine.call(method, made, *args, **kwargs)
        finally:
            del self._entered[made]

    def _take_setting(self, made: KerasObject, layer: Layer, key: str) -> None:
        """Bidirectional changes these in its copies."""
        if key in layer:
            self._python.heap.write(made.settings, key, layer[key])
            self._python.heap.write(made.names, key, layer[key])

    def _check(self, scope: Scope, layer: Layer) -> None:
        """Without its inputs, find what in its `call` cannot be read."""
        with self.within(scope, layer):
            made, python = self._object(scope), self._python
            x = Unknown(0, python.place, is_tensor=True)
            python.place = made.cls.place or made.place
            method = made.cls.find("call")
            if not isinstance(method, SourceFunction):
                return
            with suppress(RaisedError):
                count = method.program.positional - 1 - len(method.defaults)
                result, _ = python.heap.trial(lambda: self.machine.call(method, made, *[x] * count))
                gaps = [
                    replace(each, parents=())
                    for unknown in self.machine.unknowns_in(result)
                    for each in unknown.ancestry()
                    if each.is_tensor and each.is_gap
                ]
                if gaps:
                    raise BlockedError(*gaps)

    def _apply_op(
        self, scope: Scope, made: KerasObject, layer: Layer, /, *args: object, **kwargs: object
    ) -> object:
        with self.within(scope, layer):
            self._python.place = made.place
            result = self.machine.call(made.settings["function"], *args, **kwargs)
            result = self._python.mapped(
                result, lambda x: ops.constant(x) if isinstance(x, int | float) else x
            )
            return ops.map_tensors(lambda y: layer.masked(y, None), checked(self.machine, result))

    def _first_states(self, scope: Scope, layer: Layer, x: Tensor) -> list[Tensor]:
        machine, python = self.machine, self._python
        with self.within(scope, layer):
            made = self._object(scope)
            CustomCall(machine, made, layer).build([x], {})
            if made.cls.defines("get_initial_state") and layer.writer.asks_cells_for_states:
                method = made.cls.find("get_initial_state")
                names = method.program.parameters if isinstance(method, SourceFunction) else ()
                given = {"inputs": None, "batch_size": x.shape[0], "dtype": str(layer.dtype)}
                states = machine.call(method, made, **{key: given[key] for key in given if key in names})
                return leaves(checked(machine, states), Tensor)
            shapes = python.resolved(machine.attribute(made, "state_size"))
            if unknown := leaves(shapes, Unknown):
                raise BlockedError(*unknown, what="its state_size")
            each = shapes if isinstance(shapes, list | tuple) else [shapes]
            sizes_ = [shape if isinstance(shape, list | tuple) else [shape] for shape in each]
            return [
                ops.zeros((x.shape[0], *(python.whole(n, "a state's size") for n in s)), layer.dtype)
                for s in sizes_
            ]

    def _require_settings(self, scope: Scope, spec: LayerSpec) -> None:
        if unknown := leaves(_without_layers(spec.config), Unknown):
            is_keras1 = self._record.writer.undoubted.uses_old_setting_names
            solutions = sizes.for_layer(
                spec.class_name, dict(spec.config), self.parts.nearby(scope), is_keras1
            )
            keys = [key for key, value in spec.config.items() if leaves(value, Unknown)]
            raise self.parts.undecided(
                solutions,
                BlockedError(*unknown, what="a setting" if keys[0] == OPEN_ARGUMENTS else f"its {keys[0]}"),
            )

    # For the code of a layer

    def call(self, made: KerasObject, args: Sequence[object], kwargs: Mapping[str, object]) -> object:
        """Call a sublayer on tensors."""
        python = self._python
        if made.kind == INPUT and len(args) == 1:
            return args[0]
        if made in self._entered:
            return self._entered[made].run(args, kwargs)
        if made.is_custom:
            training = CustomCall(self.machine, made, self.layer).training_in(args, kwargs)
        else:
            args, kwargs = _for_converter(made, python.resolved(args), python.resolved(kwargs))
            training = kwargs.get("training")
        if unknown := self.machine.unknowns_in([args[:1], training] if made.is_custom else [args, kwargs]):
            if made.is_custom and (scope := self.parts.scope_of(made)):
                self._check(scope, Layer(self.calls, scope, self.layer.dtype))
            raise BlockedError(*unknown)
        self._called.append(made)
        try:
            with self._scope_for(made) as scope:
                result = self.calls.call(scope, self.layer.dtype, args, kwargs, training)
        except AbandonedError:  # Its problem is listed, and the replay goes on to find the others.
            return Unknown(0, python.place, is_tensor=True)
        finally:
            self._called.pop()
        return result if made.is_custom else _from_converter(made, result)

    @contextmanager
    def _scope_for(self, made: KerasObject) -> Iterator[Scope]:
        if scope := self.parts.scope_of(made):
            yield scope
        else:
            with self.parts.loose_scope(made) as scope:
                yield scope

    def call_base(self, made: KerasObject, args: Sequence[object], kwargs: Mapping[str, object]) -> object:
        """The `call` that a custom layer inherits from a built-in class."""
        if made.cls.defines("_merge_function") and len({x.ndim for x in leaves(args, Tensor)}) == 1:
            return self.machine.call(self.machine.attribute(made, "_merge_function"), *args)
        refuse_hooks(made)
        args, kwargs = _for_converter(made, self._python.resolved(args), self._python.resolved(kwargs))
        if unknown := self.machine.unknowns_in([args, kwargs]):
            raise BlockedError(*unknown)
        return _from_converter(made, self._as_base(made, args, kwargs))

    def build_base(self, made: KerasObject) -> None:
        """Its `build`: the weights become the custom layer's own."""
        with self._scope_for(made) as scope, self.parts.unrecorded():
            before = len(scope.variables)
            states = dict(self.calls.variables.states)
            self._as_base(made, self.parts.example_arguments(made), {})
            self.calls.variables.states = states
            for variable in scope.variables[before:]:
                weight = self.parts.weight_for(made, variable)
                self._python.heap.touch(own := made.own_weights if variable.trainable else made.own_frozen)
                own.append(weight)
                self._python.heap.write(made.names, variable.name, weight)

    def _as_base(self, made: KerasObject, args: Sequence[object], kwargs: Mapping[str, object]) -> object:
        scope = self.parts.scope_of(made) or self.parts.active[-1][0]
        spec = declared_layer(made.kind, self.entries.config(made), scope.name, self._record.writer)
        self._require_settings(scope, spec)
        values = {name: value for name, value in made.names.items() if isinstance(value, Weight | Tensor)}
        replaced = {name: self._python.resolved(value) for name, value in values.items()}
        kind = partial(BaseLayer, spec, replaced)
        return self.calls.call_with(
            self._table["class", made.kind], scope, self.layer.dtype, args, kwargs, kind
        )


@dataclass(frozen=True)
class SourceCode:
    """A function in a built-in layer's settings that is the source's, or reads the source's globals."""

    session: Session
    layer: Layer
    function: object
    bytecode: interpreter.SavedFunction | None = None

    @property
    def parameters(self) -> Collection[str]:
        function = self.function.function if isinstance(self.function, Partial) else self.function
        return function.program.parameters if isinstance(function, Function) else ()

    def check(self) -> None:
        if isinstance(self.function, SourceFunction) and (node := self.function.place.node):
            self.layer.show(source=ast.unparse(node))
            self.session.calls.diagnostics.meanings[self.layer._scope] = str(self.function.place)

    def __call__(self, /, *args: object, **kwargs: object) -> object:
        machine = self.session.machine
        with self.session.within(self.layer._scope, self.layer):
            for reading in self.bytecode.readings if self.bytecode else ():
                if reading.doubt:
                    self.layer.warn(reading.doubt)
            result = machine.call(self.function, *args, **kwargs)
            return None if result is None else checked(machine, result)


def _rank(scope: Scope) -> tuple[int, int]:
    """Its place among the file's layers of its class, which Keras numbers as they are made."""
    alike = [
        each for each in scope.root.walk() if each.class_name == scope.class_name and each.spec.made is None
    ]
    alike.sort(key=lambda each: (len(each.name), each.name))
    return alike.index(scope) if scope in alike else 0, len(alike)


def _without_layers(value: object) -> object:
    """Settings, but for those of inner custom layers, whose own code deals with what is unknown."""
    if isinstance(value, Mapping):
        return {key: _without_layers(item) for key, item in value.items() if key != "arguments"}
    return value


def _for_converter(
    made: KerasObject, args: Sequence[object], kwargs: Mapping[str, object]
) -> tuple[Sequence[object], dict[str, object]]:
    call = with_named_arguments(CallSpec(args, kwargs), "Functional" if made.has_graph else made.kind)
    args, kwargs = list(call.args), dict(call.kwargs)
    if len(args) == 2 and isinstance(args[1], bool | int | None) and "Attention" not in made.kind:
        kwargs["training"] = args.pop()
    return args, {key: value for key, value in kwargs.items() if value is not None}


def _from_converter(made: KerasObject, result: object) -> object:
    if made.kind.endswith("Cell") and isinstance(result, list):
        return result[0], result[1:]
    return result
