"""`keras.layers.Layer`, as a class that source can call and derive from."""

import ast
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from kerasimport import dialects
from kerasimport.errors import UnsupportedError
from kerasimport.interpreter.failures import failure
from kerasimport.interpreter.program import NOTHING
from kerasimport.interpreter.source.objects import (
    OPEN_ARGUMENTS,
    Class,
    Descriptor,
    Instance,
    Native,
    SourceFunction,
    native_class,
)
from kerasimport.interpreter.source.unknowns import BlockedError, Unknown
from kerasimport.ir import Tensor
from kerasimport.scripts import constructors, defaults
from kerasimport.scripts.calling import is_building
from kerasimport.scripts.objects import CUSTOM, INPUT, OP, Example, KerasObject, LayerCall, Symbolic, Weight
from kerasimport.scripts.parts import WEIGHT
from kerasimport.scripts.stage import Stage
from kerasimport.support.structures import leaves, replace_leaves

SYMBOLIC = Class("KerasTensor")
_BUILT_IN_WEIGHTS = re.compile(r"(\w+_)?kernel|bias|embeddings|gamma|beta|moving_(mean|variance)|alpha|W|U|b")
_OWN_LISTS = {
    **dict.fromkeys(["trainable_weights", "_trainable_weights", "_trainable_variables"], "own_weights"),
    **dict.fromkeys(
        ["non_trainable_weights", "_non_trainable_weights", "_non_trainable_variables"], "own_frozen"
    ),
}
# What every real layer has besides. Any other attribute that a custom layer lacks is really missing.
_UNMODELLED = (
    "losses",
    "updates",
    "metrics",
    "dtype_policy",
    "get_weights",
    "count_params",
    "_inbound_nodes",
)
_IDLE_METHODS = """add_metric add_update summary reset_states reset_state set_weights adapt __repr__
    reset_metrics _check_super_called"""


class LayerClass:
    def __init__(self, stage: Stage) -> None:
        self._stage, self._machine, self._python = stage, stage.machine, stage.machine.python
        self._record, self._writer = stage.record, stage.record.writer.undoubted
        self.machine = stage.machine
        self.base = self._base_class()

    def _base_class(self) -> Class:
        stage = self._stage
        cls = native_class(
            "Layer",
            {
                "__init__": self.start,
                "__call__ apply": self.call,
                "__getattr__": self._missing,
                "__setattr__": self._set,
                "call": lambda layer, inputs, *_, **__: inputs,
                "build": lambda layer, *_, **__: self._python.heap.write(layer.names, "built", True),
                "compute_mask": self._compute_mask,
                "compute_output_shape get_output_shape_for": self._output_shape,
                "add_loss": self._add_loss,
                "add_weight add_variable": self._add_weight,
                "get_config": lambda layer: {
                    "name": self.name_of(layer),
                    "trainable": layer.names.get("trainable", True),
                },
                _IDLE_METHODS: lambda *_, **__: None,
                "@name": self.name_of,
                "@dtype @compute_dtype @variable_dtype @_compute_dtype": self._dtype,
                "@trainable_weights @trainable_variables": partial(self._listed, [0]),
                "@non_trainable_weights @non_trainable_variables": partial(self._listed, [1]),
                "@weights @variables": partial(self._listed, [0, 1]),
                "@input": lambda layer: self._end(layer, 0, is_input=True),
                "@output": lambda layer: self._end(layer, 0, is_input=False),
                "get_input_at": partial(self._end, is_input=True),
                "get_output_at": partial(self._end, is_input=False),
                "@input_shape": lambda layer: stage.shape_of(self._machine.attribute(layer, "input")),
                "@output_shape": lambda layer: stage.shape_of(self._machine.attribute(layer, "output")),
            },
        )
        cls.names |= {"supports_masking": False, "built": False, "trainable": True, "input_spec": None}
        cls.names["from_config"] = Descriptor("classmethod", Native(self._from_config))
        cls.make = partial(self.make, CUSTOM)
        return cls

    # Making

    def make(self, kind: str, cls: Class) -> KerasObject:
        record, python = self._record, self._python
        layer = KerasObject(cls, {}, kind, python.place, record.key_at(python.place), next(record.clock))
        for container in (layer.names, layer.settings, layer.own_weights, layer.own_frozen, vars(layer)):
            python.heap.born(container)
        python.heap.touch(record.numbers)
        number = record.numbers[layer.stem] = record.numbers.get(layer.stem, -1) + 1
        layer.auto_name = layer.stem + f"_{number}" * bool(number)
        record.made.append(layer)
        self._machine.advance()
        return layer

    def start(self, layer: KerasObject, /, *args: object, **kwargs: object) -> None:
        write = self._python.heap.write
        named = dict(zip(("trainable", "name", "dtype"), args, strict=False)) | kwargs
        for key, value in ({"dtype": self._record.defaults.get("dtype")} | named).items():
            if value is not None:
                write(
                    layer.settings,
                    key,
                    self._python.mapped(value, lambda each: each) if key != "arguments" else value,
                )
        if "trainable" in named:
            write(layer.names, "trainable", named["trainable"])
        if not self._writer.always_passes_mask:
            write(
                layer.names,
                "supports_masking",
                layer.cls.defines("compute_mask") and self._writer.tracks_containers,
            )

    def _from_config(self, cls: Class, config: object, custom_objects: object = None) -> object:
        if not isinstance(config, dict):
            raise self._python.misuse(config)
        return self._stage.definitions.from_config(cls, config)

    # Attributes

    def name_of(self, layer: KerasObject) -> object:
        return layer.settings.get("name", layer.auto_name)

    def _dtype(self, layer: KerasObject) -> object:
        session = self._stage.session
        inner = (
            [each.dtype for scope, each in session.parts.active if session.parts.objects.get(scope) is layer]
            if session
            else []
        )
        dtype = layer.settings.get("dtype")
        return dialects.DTypeName(str(inner[-1]) if inner else dtype if dtype == "float64" else "float32")

    def _set(self, layer: KerasObject, name: str, value: object) -> None:
        heap, record = self._python.heap, self._record
        if name in ("name", "_name"):
            return heap.write(layer.settings, "name", value)
        if name in _OWN_LISTS:
            own = self._python.items(value)
            return heap.write(vars(layer), _OWN_LISTS[name], heap.born(own))
        if constructors.is_setting(layer.kind, name):
            if layer.calls and self._writer.keeps_values_of_loops:
                return None  # Its part of the graph is built.
            if name not in layer.settings:
                heap.write(layer.settings, name, value)
        old = layer.names.get(name)
        if self._counts_calls(layer, name) and isinstance(old, int | float):
            value = self._python.unknown(f"{name} counts how often Keras has called or traced the layer")
        earlier: dict[object, int] = {part: part.stored_at for part in leaves(old, KerasObject)}
        if isinstance(value, Weight) and self._writer.tracks_sublayers:
            self._track(layer, value, old)
        if name == "trainable" and self._writer.tracks_containers:
            for part in self._stage.all_within(layer):
                heap.write(part.names, name, value, absent=True)
        heap.write(
            layer.names, name, value, absent=layer.cls.find(name) if name in self.base.names else NOTHING
        )
        heap.touch(layer.assigned)
        if old is not value:
            layer.assigned[name] = next(record.clock)
        for held in leaves(value, Instance) if self._writer.tracks_as_added else ():
            heap.touch(layer.first_held)
            layer.first_held.setdefault(held, earlier.get(held) or next(record.clock))
        return None

    def _counts_calls(self, layer: KerasObject, name: str) -> bool:
        """Whether a call steps an attribute that it has not set afresh."""
        is_step = isinstance(self._python.place.node, ast.AugAssign) and not is_building(self._machine)
        return is_step and bool(self._stage.session) and layer.assigned.get(name, 0) < layer.ready

    def _track(self, layer: KerasObject, weight: Weight, old: object) -> None:
        """A variable joins a layer's own as it is assigned. In tf.keras, one that it replaces leaves them."""
        heap = self._python.heap
        own = layer.own_weights if weight.trainable else layer.own_frozen
        heap.touch(own)
        is_kept = self._writer.tracks_tensorflow_variables or weight.names.get("is_keras_variable")
        is_foreign = weight.owner not in (None, layer) and not self._writer.lists_own_model_weights_last
        if is_kept and not is_foreign and weight not in (*layer.own_weights, *layer.own_frozen):
            own.append(weight)
        is_dropped = old is not weight and sum(value is old for value in layer.names.values()) == 1
        if old in own and is_dropped and self._writer.lists_own_model_weights_last:
            own.remove(old)

    def _missing(self, layer: KerasObject, name: str) -> object:
        if name in _OWN_LISTS:
            return getattr(layer, _OWN_LISTS[name])
        if name == "_name":
            return self.name_of(layer)
        if (value := defaults.attribute(layer, name)) is not NOTHING:
            is_activation = name in ("activation", "recurrent_activation")
            return (
                self._machine.call(self._machine.library_member("keras.activations.get"), value)
                if is_activation
                else value
            )
        if layer.kind not in (CUSTOM, "Model") and _BUILT_IN_WEIGHTS.fullmatch(name):
            return Weight(WEIGHT, name=name, owner=layer, is_inherited=True)
        if layer.kind not in (CUSTOM, "Model") or name in _UNMODELLED:
            raise UnsupportedError(f"the attribute .{name} of a {layer.cls.name} is not supported")
        raise failure(f"{layer.cls.name} has no attribute {name!r}", "AttributeError")

    # Weights

    def _add_weight(self, layer: KerasObject, /, *args: object, **kwargs: object) -> Weight:
        python = self._python
        if args and isinstance(args[0], str | None):
            names = ["name", "shape", "dtype", "initializer", "regularizer", "trainable"]
        else:
            names = ["shape", "initializer", "dtype" if self._writer.has_op_nodes else "name", "trainable"]
        given = dict(zip(names, args, strict=False)) | kwargs
        if anything := given.get(OPEN_ARGUMENTS):
            raise python.misuse(anything)
        name, flag = given.get("name"), given.get("trainable")
        is_trainable = flag is None or python.truth(flag)
        shape = () if given.get("shape") is None else python.mapped(given["shape"], lambda size: size)
        weight = Weight(
            WEIGHT,
            {},
            name if isinstance(name, str) else "",
            shape,
            given.get("dtype"),
            is_trainable,
            None,
            layer,
        )
        if given.get("regularizer") is not None:
            python.heap.write(vars(layer), "penalizes_weights", True)
        python.heap.touch(own := layer.own_weights if is_trainable else layer.own_frozen)
        own.append(weight)
        return weight

    def _add_loss(self, layer: KerasObject, /, *_: object, **__: object) -> None:
        with self._python.heap.certainly():
            self._python.heap.write(vars(layer), "adds_losses", True)

    def _listed(self, sides: Sequence[int], layer: KerasObject) -> object:
        if layer.is_custom and not self._writer.tracks_sublayers and layer.kind == CUSTOM and len(sides) == 1:
            is_frozen = layer.names.get("trainable") is False
            if not is_frozen:  # The very list, to which old layers append.
                return (layer.own_weights, layer.own_frozen)[sides[0]]
        if not (session := self._stage.session):
            raise UnsupportedError("the weights of a layer are known only within a layer's call")
        lists = session.parts.lists_of(layer)
        return self._python.heap.born([weight for side in sides for weight in lists[side]])

    # Calls

    def call(self, layer: KerasObject, /, *args: object, **kwargs: object) -> object:
        python, session = self._python, self._stage.session
        given = python.mapped([args, kwargs], lambda each: each)
        if leaves(given, Symbolic):
            return self.record_call(layer, *given)
        if session and session.parts.active:
            return session.call(layer, args, kwargs)
        if unknown := [each for each in leaves(given, Unknown) if each.is_tensor]:
            raise BlockedError(*unknown)
        self._machine.trainings += 1
        self.note_example(layer, given[0][0] if args else None)
        return python.unknown("a layer is called on data", layer)

    def note_example(self, layer: KerasObject, inputs: object) -> None:
        def example(x: object) -> object:
            if isinstance(x, Symbolic):
                return Example(self._stage.shape_of(x), self._machine.attribute(x, "dtype"))
            shape = x.shape if isinstance(x, Tensor | np.ndarray | Unknown) else None
            return shape and Example(
                tuple(shape), None if isinstance(x, Unknown) else str(getattr(x, "dtype", ""))
            )

        if (layer.kind == "Model" and not layer.has_graph) or layer.kind == "Sequential":
            found = self._python.mapped(inputs, example)
            if leaves(found, Example) and not leaves(found, type(None)):
                self._python.heap.write(vars(layer), "example", found)

    def record_call(self, layer: KerasObject, args: Sequence[object], kwargs: Mapping[str, object]) -> object:
        if self._writer.keeps_values_of_loops and isinstance(
            function := layer.settings.get("function"), SourceFunction
        ):
            layer.settings["function"] = _as_it_is_now(function)
        if (
            layer.kind == "Model"
            and not layer.has_graph
            and all(map(_is_shaped_input, leaves(args, Symbolic)))
        ):
            self.note_example(layer, args[0] if args else None)
        is_training = self._record.defaults.get("learning_phase") == 1 and self._writer.keeps_values_of_loops
        if is_training and re.search(r"BatchNormalization|Dropout", layer.kind):
            kwargs = {"training": True, **kwargs}
        call = LayerCall(layer, args, kwargs, self._record.key_at(self._python.place))
        layer.calls.append(call)
        self._machine.advance()
        whole = Symbolic(SYMBOLIC, call=call)
        if not layer.has_graph or layer.is_custom or len(outputs := leaves(layer.outputs, Symbolic)) < 2:
            return whole
        numbers = {id(x): number for number, x in enumerate(outputs)}
        return replace_leaves(layer.outputs, Symbolic, lambda x: replace(whole, index=numbers[id(x)]))

    def op_call(
        self, name: str, function: object, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> object:
        """A function of symbolic tensors becomes a layer."""
        layer = self.make(OP, Class(name.rpartition(".")[2] or "op"))
        layer.settings["function"] = function
        return self.record_call(layer, *self._python.mapped([args, kwargs], lambda each: each))

    def _end(self, layer: KerasObject, number: object = 0, *, is_input: bool) -> object:
        if layer.has_graph and number == 0:
            return layer.inputs if is_input else layer.outputs
        if not layer.calls:
            raise UnsupportedError(f"the {layer.cls.name} has not been called on a symbolic tensor")
        place = self._python.whole(number, "a call's number")
        call = self._python.operate("[]", layer.calls, place - (layer.has_graph and place > 0))
        assert isinstance(call, LayerCall)
        return call.args[0] if is_input and call.args else Symbolic(SYMBOLIC, call=call)

    def _output_shape(self, layer: KerasObject, shape: object) -> object:
        is_same = layer.kind == CUSTOM and not self._writer.tracks_containers
        return (
            shape if is_same else self._stage.shape_behind(layer, as_examples(self._python.resolved(shape)))
        )

    def _compute_mask(
        self, layer: KerasObject, inputs: object, mask: object = None, **named: object
    ) -> object:
        mask = named.get("previous_mask", named.get("input_mask", mask))
        passes = self._writer.has_op_nodes or self._python.truth(
            self._machine.attribute(layer, "supports_masking")
        )
        return mask if passes else None


def as_examples(shape: object) -> object:
    """Shapes, or lists of them, as Examples."""
    if isinstance(shape, dict):
        return {key: as_examples(each) for key, each in shape.items()}
    if (
        isinstance(shape, list | tuple)
        and shape
        and all(isinstance(each, list | tuple | dict) for each in shape)
    ):
        return [as_examples(each) for each in shape]
    return Example(shape)


def _is_shaped_input(x: Symbolic) -> bool:
    return x.call.layer.kind == INPUT and x.call.layer.settings.get("batch_input_shape") is not None


def _as_it_is_now(function: SourceFunction) -> SourceFunction:
    """Where Keras builds a graph at once, a Lambda has the values that its variables had then."""
    home = None
    for namespace in reversed(list(function.home.chain())):
        home = replace(namespace, names=dict(namespace.names), parent=home)
    assert home is not None
    return replace(function, home=home)
