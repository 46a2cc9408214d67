"""A replay of source that knows Keras: its names, and what symbolic tensors and variables can do."""

import re
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial

from kerasimport import dialects
from kerasimport.dialects.positions import expand
from kerasimport.dialects.tensor_lists import TensorList
from kerasimport.errors import UnsupportedError
from kerasimport.importer.resolvers import built_in_table
from kerasimport.interpreter.program import NOTHING
from kerasimport.interpreter.source.branches import same
from kerasimport.interpreter.source.machine import SourceReplay
from kerasimport.interpreter.source.modules import Modules
from kerasimport.interpreter.source.objects import Class, Instance, Native, SourceFunction
from kerasimport.interpreter.source.unknowns import Unknown
from kerasimport.interpreter.values import Builtin, DottedName
from kerasimport.ir import Tensor
from kerasimport.scripts import applications, other_libraries
from kerasimport.scripts.applications.sketch import Sketch
from kerasimport.scripts.built_in_classes import BuiltInClasses
from kerasimport.scripts.calling import is_building, shapes_of
from kerasimport.scripts.constructors import class_named
from kerasimport.scripts.control import Control
from kerasimport.scripts.helpers import Helpers
from kerasimport.scripts.layer_class import LayerClass
from kerasimport.scripts.model_class import ModelClasses
from kerasimport.scripts.objects import MODEL, OP, SEQUENTIAL, KerasObject, Record, Symbolic, Weight
from kerasimport.scripts.paths import is_first_version, is_tf_keras, plain_path, table_path
from kerasimport.scripts.registries import Registries
from kerasimport.scripts.stage import Stage
from kerasimport.scripts.variables import VariableMakers
from kerasimport.support.structures import leaves, replace_leaves

BUILDERS = frozenset({"Sequential", "Model", *applications.FAMILIES})
FILING = frozenset({"save", "save_weights", "load_weights", "ModelCheckpoint"})
_MERGES = ("add", "subtract", "multiply", "average", "maximum", "minimum", "concatenate", "dot")
_INITIALIZER = re.compile(
    r"keras\.(?:initializers|initializations)\.(?:\w+\.)?(\w+)|tensorflow\.(?:initializers\.(\w+)|(\w+_initializer))"
)
_STATIC_FUNCTIONS = (
    "K.int_shape",
    "K.ndim",
    "K.dtype",
    "keras.ops.shape",
    "keras.ops.ndim",
    "keras.ops.dtype",
)
_READS_EPSILON = re.compile(r"keras\..*(normaliz|entropy|ctc_|losses)")
_STALE = "it computes with a weight while it is built, so Keras kept that weight's initial value"
_STATIC_ATTRIBUTES = ("shape", "_keras_shape", "dtype", "ndim")
# What a star import of standalone Keras's layers brings along.
_WITH_LAYERS = {"K": "keras.backend", "np": "numpy"} | {
    name: f"keras.{name}" for name in ("activations", "initializers", "regularizers", "constraints")
}


class KerasReplay(SourceReplay):
    def __init__(
        self,
        context: dialects.Context,
        modules: Modules,
        defines: Mapping[str, object],
        solved: Mapping[int, object],
        record: Record,
    ) -> None:
        super().__init__(context, modules, defines, solved)
        self.record, self.stage = record, Stage(self, record)
        self._layers = LayerClass(self.stage)
        self._built_in = BuiltInClasses(self.stage, self._layers)
        self._variables, self.models = VariableMakers(self.stage), ModelClasses(self.stage, self._layers)
        sources = (
            Helpers(self, record),
            self._variables,
            Registries(self.stage, self._layers, self._built_in),
            Control(self),
        )
        natives = {
            name: Native(function, name)
            for source in sources
            for names, function in source.offers().items()
            for name in expand(names)
        }
        self._by_last_name = {
            name: each for name, each in natives.items() if "." not in name
        } | self.models.functions()
        self._by_last_name |= dict.fromkeys(["Layer", "AbstractRNNCell"], self._layers.base)
        self._by_last_name |= {
            "Wrapper": other_libraries.wrapper_class(self._layers),
            "merge": Native(self._merge),
        }
        self.offers |= {name: each for name, each in natives.items() if "." in name}
        self.offers["tensorflow.train.Checkpoint"] = self._by_last_name.pop("Checkpoint")
        self._last_bindings: dict[tuple[object, str], object] = {}

    # Names

    def library_member(self, path: str) -> object:
        plain = plain_path(path)
        self.record.mentions.add(plain)
        if (found := self._offer(path, plain)) is not NOTHING:
            return found
        if dialects.is_constant(known := table_path(path)):
            return dialects.constant_named(known)
        return super().library_member(path)

    def _offer(self, path: str, plain: str) -> object:
        module, _, name = plain.rpartition(".")
        writer = self.record.writer.undoubted
        if plain in self.offers:
            return self.offers[plain]
        if _INITIALIZER.fullmatch(plain):
            return (
                NOTHING
                if name.startswith("initializers") or name == "serialize"
                else self._variables.initializer(name)
            )
        if plain in ("keras.__version__", "keras.version") and not writer.is_guess:
            return writer.release.name if name[0] == "_" else Native(lambda: writer.release.name)
        if plain == "tensorflow.__version__" and writer.has_tensorflows_version and not writer.is_guess:
            return writer.release.name
        if found := applications.maker(plain, partial(Sketch, self.stage, self._built_in)):
            return found
        if not module.startswith("keras") or module.startswith(
            ("keras.ops", "keras.applications", "keras.losses", "keras.metrics", "keras.optimizers")
        ):
            return NOTHING
        if module == "keras.layers" and name in _WITH_LAYERS:
            return DottedName(_WITH_LAYERS[name])
        if name == "merge" and not writer.reads_old_arguments:
            return NOTHING
        if name in self._by_last_name and not (
            name == "merge" and module != "keras.layers" and "engine" not in module
        ):
            return self._by_last_name[name]
        if name in _MERGES and module.startswith("keras.layers"):
            return Native(partial(self._merged, name.title()), name)
        kind = class_named(name, writer.uses_old_setting_names)
        if ("class", kind) in built_in_table() or kind == "StackedRNNCells":
            return self._built_in.named(kind, is_tf_keras(path), is_first_version(path, writer))
        return NOTHING

    def plain_path(self, path: str) -> str:
        return plain_path(path)

    def library_has(self, path: str) -> bool:
        return self._offer(path, plain_path(path)) is not NOTHING or super().library_has(table_path(path))

    def bound(self, name: str, value: object) -> None:
        if isinstance(value, KerasObject) and value.kind in (MODEL, SEQUENTIAL):
            self.record.bindings[value].append(name)
        elif isinstance(value, int | float | str | tuple) and not self.stage.session:
            last = self._last_bindings.setdefault((self.python.place, name), value)
            if not same(last, value):
                self.record.unsteady.add(name)

    def stored(self, values: object) -> None:
        for layer in leaves(values, KerasObject):
            layer.stored_at = next(self.record.clock)

    def leads_to_models(self, names: frozenset[str]) -> bool:
        own = {cls.name for cls in self.classes if any(each.make for each in cls.classes)}
        return not names.isdisjoint(own | BUILDERS | FILING)

    def tracing(self) -> AbstractContextManager[None]:
        return self.stage.session.parts.unrecorded() if self.stage.session else nullcontext()

    def global_in_source(self, name: str) -> object:
        """For a saved Lambda. Where Keras built a graph at once, each trip of a loop had its own value."""
        if name in self.record.live_globals and not self.names.has(name):
            return self.record.live_globals[name]
        found = self.stage.definitions.named(name)
        if (
            name in self.record.unsteady
            and self.record.writer.undoubted.keeps_values_of_loops
            and not self.names.has(name)
        ):
            return self.python.unknown(
                f"a loop gives {name} several values, and the file does not say which this layer had"
            )
        return found

    # Values

    def as_data(self, value: Instance) -> object:
        if not isinstance(value, Weight):
            return value
        if session := self.stage.session:
            x = session.parts.tensor_of(value)
            if (
                isinstance(x, Tensor)
                and value.owner
                and self.record.writer.undoubted.builds_eagerly
                and is_building(self)
            ):
                return self.python.context.with_caveat(x, _STALE, fatal=True)
            return x
        return (
            self.python.unknown("a weight is used before the model runs", value)
            if value.owner
            else value.initial
        )

    def is_tensor(self, value: object) -> bool:
        return isinstance(value, Tensor | Symbolic | Weight | KerasObject | TensorList)

    def attribute(self, owner: object, name: str) -> object:
        match owner := self.python.settled(owner):
            case Symbolic():
                return self._of_symbolic(owner, name)
            case Weight():
                return self._of_weight(owner, name)
            case Tensor() if name == "_keras_mask" and self.stage.session:
                return self.stage.session.layer.mask_of(owner)
            case Tensor() if name == "shape":
                return shapes_of(owner, self.record.writer)
            case Tensor() if name == "numpy":
                return Native(partial(self._variables.as_array, owner))
            case Native() if owner is self._by_last_name["merge"]:  # Also a module, in Keras 2.
                return self.library_member(f"keras.layers.{name}")
            case Unknown(path=path) if path and (
                found := other_libraries.member(self._layers, self._built_in, f"{path}.{name}")
            ):
                return found
        return super().attribute(owner, name)

    def _of_symbolic(self, x: Symbolic, name: str) -> object:
        if name in _STATIC_ATTRIBUTES:
            return self.stage.probe.static(x, super().attribute(self.stage.probe.value_of(x), name))
        if name == "get_shape":
            return Native(lambda: self._of_symbolic(x, "shape"))
        if name == "set_shape":
            return Native(lambda shape: None)
        if name in ("name", "op", "_keras_history", "_keras_mask"):
            raise UnsupportedError(f"the attribute .{name} of a symbolic tensor is not supported")
        method = Native(lambda x, *args, **kwargs: self.call(self.attribute(x, name), *args, **kwargs))
        return Native(lambda *args, **kwargs: self._layers.op_call(name, method, [x, *args], kwargs))

    def _of_weight(self, weight: Weight, name: str) -> object:
        if name in ("assign", "assign_add", "assign_sub"):
            return Native(partial(self._variables.assign, weight))
        if name in ("name", "trainable"):
            return getattr(weight, name)
        if name in ("value", "read_value"):
            return weight if self.record.writer.undoubted.has_op_nodes else Native(lambda: weight)
        if name == "shape" and isinstance(weight.shape, list | tuple):
            return tuple(weight.shape)
        return self.attribute(self.as_data(weight), name)

    def assign(self, owner: object, name: str, value: object) -> None:
        if isinstance(owner, Tensor) and name == "_keras_mask" and self.stage.session:
            value = None if value is NOTHING else value
            if not isinstance(value, Tensor | None):
                raise self.python.misuse(value)
            self.stage.session.calls.masks.set(owner, value)
        super().assign(owner, name, value)

    def special(self, symbol: str, *operands: object) -> object:
        first = operands[0]
        if isinstance(first, Weight) and symbol in ("len", "iter", "bool"):
            return NotImplemented
        if not any(isinstance(each, Symbolic) for each in operands) or symbol.startswith(
            ("is", "in", "not", "[]=")
        ):
            return super().special(symbol, *operands)
        if isinstance(first, list | tuple | dict) and symbol == "[]":
            return NotImplemented
        if symbol == "bool":
            return True
        if isinstance(first, Symbolic) and symbol in ("len", "iter", "unpack", "[]"):
            return self._taken_apart(symbol, first, *operands[1:])
        if symbol == "+" and any(
            isinstance(each, list | tuple) and leaves(each, Symbolic) for each in operands
        ):
            return self.python.operate("+", *(self.python.items(each) for each in operands))
        if symbol in ("==", "!=") and (
            None in operands or not self.record.writer.undoubted.compares_tensors_by_value
        ):
            return (first is operands[1]) == (symbol == "==")
        return self._layers.op_call("operator", Native(partial(self.python.operate, symbol)), operands, {})

    def _taken_apart(self, symbol: str, x: Symbolic, *rest: object) -> object:
        """A call may give a list or a tensor. Where its shapes are unknown, how it is used tells which."""
        layer = x.call.layer
        is_several = layer.settings.get("return_state") or any(
            each.settings.get("return_state") for each in leaves(layer.settings, KerasObject)
        )
        is_plain = not (
            is_several
            or layer.is_custom
            or layer.has_graph
            or layer.kind in (OP, "Lambda", "Bidirectional", "TimeDistributed")
            or x.call.kwargs
        )
        if symbol == "unpack" and x.index is None and isinstance(rest[0], int) and not is_plain:
            return [replace(x, index=number) for number in range(rest[0])]
        if symbol == "[]" and is_several and x.index is None and isinstance(rest[0], int) and rest[0] >= 0:
            return replace(x, index=rest[0])
        parts = x if is_plain else self.stage.probe.parts_of(x)
        if not isinstance(parts, Symbolic):
            if symbol == "len":
                return self.call(Builtin("len"), parts)
            return self.python.operate("[]", parts, *rest) if symbol == "[]" else parts
        if symbol != "[]":
            raise UnsupportedError("a symbolic tensor has no length, and cannot be iterated over")
        return self._layers.op_call("getitem", Native(partial(self.python.operate, "[]")), [x, *rest], {})

    # Calls

    def _dispatch(self, callee: object, args: list[object], kwargs: dict[str, object]) -> object:
        result = super()._dispatch(callee, args, kwargs)
        if isinstance(callee, Class) and isinstance(result, KerasObject):
            result.arguments, result.ready = (tuple(args), dict(kwargs)), next(self.record.clock)
        return result

    def _run(self, function: SourceFunction, args: list[object], kwargs: dict[str, object]) -> object:
        layer = args[0] if args and function.owner and function.program.name == "build" else None
        if not isinstance(layer, KerasObject) or len(args) < 2:
            return super()._run(function, args, kwargs)
        if layer.cls.defines("call") and not self.stage.session:
            # It is built when it is lowered. Until then, this tells the shapes of a model's inputs.
            return self.call(self.models.model.names["build"], layer, args[1])
        result = super()._run(function, args, kwargs)
        if self.stage.session and self.record.writer.undoubted.builds_by_argument_names:
            self.python.heap.write(layer.names, "built", True)  # Keras 3 wraps the method.
        return result

    def call_library(self, path: str, args: list[object], kwargs: dict[str, object]) -> object:
        path = table_path(path)
        if _READS_EPSILON.match(path):
            self.record.require_usual_epsilon()
        symbolic = leaves([args, kwargs], Symbolic)
        if not symbolic:
            return super().call_library(path, args, kwargs)
        if dialects.require(path) not in _STATIC_FUNCTIONS:
            return self._layers.op_call(path, DottedName(path), args, kwargs)
        probed = replace_leaves([args, kwargs], Symbolic, self.stage.probe.value_of)
        return self.stage.probe.static(symbolic[0], super().call_library(path, *probed))

    def _merged(self, kind: str, inputs: object, /, *args: object, **kwargs: object) -> object:
        return self.call(self.call(self._built_in.named(kind), *args, **kwargs), inputs)

    def _merge(self, inputs: object, *args: object, **kwargs: object) -> object:
        return self.call(self.call(self._built_in.named("Merge"), None, *args, **kwargs), inputs)
