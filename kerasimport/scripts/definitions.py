"""Finds the class or function that a file names in the source, and makes a saved layer anew."""

import ast
import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from kerasimport.errors import UnsupportedError
from kerasimport.importer.activations import LAMBDA, SavedActivation
from kerasimport.importer.policies import is_inert
from kerasimport.interpreter.program import NOTHING
from kerasimport.interpreter.source.branches import same
from kerasimport.interpreter.source.machine import SourceReplay
from kerasimport.interpreter.source.objects import Class, Instance, RaisedError, SourceFunction
from kerasimport.interpreter.source.unknowns import BlockedError, Unknown
from kerasimport.interpreter.values import DottedName
from kerasimport.scripts.objects import CUSTOM, MODEL, KerasObject, Record, place_of
from kerasimport.spec.entries import Saved, is_entry
from kerasimport.spec.layers import LayerSpec
from kerasimport.spec.namesakes import COMMON_KEYS, has_activation, is_keras_module


class Definitions:
    """Where the source has several of one name, the first serves, and `rivals` tells of the others."""

    def __init__(self, machine: SourceReplay, record: Record) -> None:
        self._machine, self._python, self._record = machine, machine.python, record
        self.rivals: dict[str, list[object]] = {}
        self.preferred: set[Class] = set()  # The classes in the model that is saved under the file's name.
        # Whether an argument is missing that a function which was not called may give.
        self.wants_uses = False
        self.assumed: list[str] = []  # Of each argument for which only its default could be taken.

    def named(self, name: str, kinds: type | tuple[type, ...] = object) -> object:
        """NOTHING if the source has none."""
        machine, record, plain = self._machine, self._record, name.rpartition(">")[2]
        if machine.names.has(plain):
            return self._python.defined(plain)
        bound = [self._python.settled(m.names[plain]) for m in machine.modules.all if plain in m.names]
        used = [layer.cls for layer in record.made if layer.cls.place and layer.cls.name == plain]
        inner = [cls for cls in machine.classes if cls.name == plain]
        listed = [*record.registered.get(name, ()), *record.registered.get(plain, ())]
        if live := [record.live_objects[key] for key in (name, plain) if key in record.live_objects]:
            listed, bound, used = live[:1], [], []
        listed = [each.cls if kinds is Class and isinstance(each, Instance) else each for each in listed]
        found = _distinct(
            [each for each in (*reversed(listed), *bound, *reversed(used)) if isinstance(each, kinds)]
        )
        own = [each for each in found if not isinstance(each, Unknown | DottedName)]
        found = [each for each in own if isinstance(each, Class) and each in self.preferred] or own or found
        found = found or _distinct([each for each in reversed(inner) if isinstance(each, kinds)])
        if len(found) > 1 and own:
            self.rivals[plain] = found
        choice = self._python.solved.get(choice_key(plain), 0)
        return found[choice % len(found)] if found and isinstance(choice, int) else NOTHING

    def activation(self, saved: SavedActivation) -> object:
        """A function of the source that has the name of one of Keras's must show that it is meant."""
        record, name = self._record, saved.plain_name
        if (saved.module and is_keras_module(saved.module)) or self._machine.names.has(name):
            return NOTHING
        if not saved.module and record.is_passed_over(name):
            return NOTHING
        used = [f for f in record.activations if isinstance(f, SourceFunction) and f.program.name == name]
        if name == LAMBDA and name not in record.registered:
            return used[-1] if len({f.place for f in used}) == 1 else NOTHING
        is_keras_name = has_activation(record.writer, name)
        if not is_keras_name or saved.module or name in record.registered:
            if isinstance(function := self.named(saved.name), Unknown):
                return NOTHING if is_keras_name else function
            return function if function is not NOTHING and self._machine.is_callable(function) else NOTHING
        if used and name in [each for each in record.activations if isinstance(each, str)]:
            raise UnsupportedError(f"the source uses both Keras's {name} and its own, of {used[0].place}")
        return used[-1] if used else NOTHING

    def class_for(self, spec: LayerSpec, is_keras_class: bool) -> Class | None:
        """The source's class of a saved layer. A namesake of Keras's must show that it is meant."""
        is_overridden = spec.class_name in self._record.overridden
        if "module" in spec.saved and is_keras_module(spec.module) and not is_overridden:
            return None
        registered = spec.saved.get("registered_name")
        cls = self.named(
            registered if isinstance(registered, str) and ">" in registered else spec.class_name, Class
        )
        if not isinstance(cls, Class) or not cls.place:
            return None
        if not any(each.make for each in cls.classes) and all(isinstance(each, Class) for each in cls.order):
            return None  # It is no layer.
        if is_overridden or (not is_keras_class and not spec.is_op):
            return cls
        made = [layer.cls for layer in self._record.made if layer.cls.name == cls.name]
        parameters = {name for each in cls.classes for name in _parameters(each.names.get("__init__"))}
        is_subclass = any(each.name == spec.class_name and not each.place for each in cls.classes)
        is_used = any(each.place for each in made) or spec.class_name in self._record.registered or not made
        if not is_used or not (is_subclass or spec.config.keys() - COMMON_KEYS <= parameters):
            return None
        if made and not all(each.place for each in made):
            raise UnsupportedError(f"the source uses both Keras's {cls.name} and its own, of {cls.place}")
        return cls

    def instance(
        self, cls: Class, saved: Mapping[str, object], rank: tuple[int, int] = (0, 1)
    ) -> KerasObject:
        """`rank` is the layer's place among those of its class in the file, and their number."""
        machine, config = self._machine, dict(saved["config"]) if isinstance(saved["config"], dict) else {}
        if missing := [base for base in cls.order if isinstance(base, Unknown)]:
            raise BlockedError(replace(missing[0], is_tensor=True), what=f"its class, of {cls.place},")
        count, uses = len(self._record.made), self._uses(cls)
        if uses:
            self._forget_counts(cls)
        if cls.defines("from_config"):
            layer = machine.call(machine.attribute(cls, "from_config"), config)
        else:
            layer = self.from_config(cls, config, rank)
        del self._record.made[count:]  # Only what the source itself makes tells of its habits.
        if not isinstance(layer, KerasObject):
            raise (
                BlockedError(*machine.unknowns_in(layer))
                if isinstance(layer, Unknown)
                else self._python.misuse(layer)
            )
        if not layer.is_custom and not layer.has_graph:  # `from_config` gave one of Keras's own.
            layer.cls = Class(layer.cls.name, (layer.cls,), place=cls.place)
        self._take_later_changes(layer, uses, config, rank)
        for key in ("name", "trainable"):
            if key in config:
                (layer.settings if key == "name" else layer.names)[key] = config[key]
        return layer

    def _uses(self, cls: Class) -> list[KerasObject]:
        return [layer for layer in self._record.made if layer.cls.place == cls.place and layer.saved is None]

    def _forget_counts(self, cls: Class) -> None:
        """The script's own layers have moved on what a class counts as its layers are made."""
        if isinstance(init := cls.find("__init__"), SourceFunction) and init.place.node:
            steps = [node.target for node in ast.walk(init.place.node) if isinstance(node, ast.AugAssign)]
            for name in {step.attr for step in steps if isinstance(step, ast.Attribute)} & cls.names.keys():
                doubt = self._python.unknown(f"{cls.name}.{name} counts the layers that were made before")
                self._python.heap.write(cls.names, name, replace(doubt, is_tensor=True))

    def _take_later_changes(
        self, layer: KerasObject, uses: list[KerasObject], config: Saved, rank: tuple[int, int]
    ) -> None:
        """The attributes that the script sets on its layer once that is made, and that no file holds."""
        named = [use for use in uses if use.given_name == config.get("name")]
        uses = named or (uses[rank[0] :][:1] if len(uses) == rank[1] else uses)
        for name in {name for use in uses for name, time in use.assigned.items() if time > use.ready}:
            values = [use.names.get(name) for use in uses]
            if name not in config and isinstance(values[0], int | float | str | Unknown):
                is_agreed = all(same(values[0], value) for value in values)
                reason = f"the script sets {name} to several values"
                layer.names[name] = values[0] if is_agreed else self._python.unknown(reason)

    def _changed_again(self, layer: object, config: Saved) -> set[str]:
        """The settings that `__init__` changes and `get_config` saves so: they are not its arguments."""
        if not isinstance(layer, KerasObject) or not layer.cls.defines("get_config"):
            return set()
        with suppress(RaisedError, UnsupportedError):
            again, _ = self._python.heap.trial(
                lambda: self._machine.call(self._machine.attribute(layer, "get_config"))
            )
            numbers = {key: x for key, x in config.items() if isinstance(x, int | float)}
            if isinstance(again, dict):
                return {
                    key
                    for key, x in numbers.items()
                    if isinstance(y := again.get(key), int | float) and not math.isclose(x, y, rel_tol=1e-6)
                } - COMMON_KEYS
        return set()

    def from_config(self, cls: Class, config: Saved, rank: tuple[int, int] = (0, 1)) -> object:
        """As `cls(**config)`, with what `get_config` left out, and without what `__init__` lacks."""
        init = cls.find("__init__")
        given = {key: self.revived(value) for key, value in config.items()}
        if not isinstance(init, SourceFunction):
            layer = self._machine.call(cls, **given)
        else:
            names = _parameters(init)
            if self._saves_defaults(cls):
                defaults = _defaults(init)
                given = {
                    key: x for key, x in given.items() if key not in defaults or not _alike(x, defaults[key])
                }

            def made_without(omitted: set[str]) -> object:
                lacking = [name for name in names if name not in given or name in omitted]
                passed = {
                    key: value for key, value in given.items() if key in names or init.program.double_star
                }
                arguments = passed | self._unsaved(cls, init, lacking, config, rank)
                return self._machine.call(cls, **arguments)

            count, layer = len(self._record.made), made_without(set())
            if changed := self._changed_again(layer, given) & set(names):
                del self._record.made[count:]
                if self._changed_again(layer := made_without(changed), given) & changed:
                    raise UnsupportedError(
                        f"its class, of {cls.place}, saves {min(changed)} in a changed form, "
                        "and the code does not show the original"
                    )
        if isinstance(layer, KerasObject) and layer.kind in (CUSTOM, MODEL):
            for key in (key for key in given.keys() - COMMON_KEYS if not _is_taken(cls, key)):
                self._check_unread(layer, key, given[key])
        return layer

    def _saves_defaults(self, cls: Class) -> bool:
        """`Model.__new__` drops its arguments, so the config that Keras makes up has the defaults instead."""
        is_model = any(each.name == MODEL and not each.place for each in cls.classes)
        return (
            is_model
            and self._record.writer.undoubted.saves_defaults_for_models
            and not cls.defines("get_config")
        )

    def _check_unread(self, layer: KerasObject, key: str, saved: object) -> None:
        own = layer.names.get(key, NOTHING)
        is_plain = isinstance(saved, int | float | str) and isinstance(own, int | float | str)
        if not is_inert(key) and (own is NOTHING or (is_plain and own != saved)):
            raise UnsupportedError(
                f"the file gives it the setting {key}={saved!r:.40}, which the class of {layer.cls.place} "
                "does not take. Give the code as it was when the model was saved"
            )

    def _unsaved(
        self, cls: Class, init: SourceFunction, names: list[str], config: Saved, rank: tuple[int, int]
    ) -> dict[str, object]:
        """The arguments that the file lacks are those with which the source makes such layers."""
        machine, python = self._machine, self._python
        uses = self._uses(cls)
        self.wants_uses |= bool(names)
        named = [layer for layer in uses if layer.given_name == config.get("name")]
        rows = [self._arguments(init, layer) for layer in named or uses]
        defaults = _defaults(init)
        found: dict[str, object] = {}
        for name in (name for name in names if name not in COMMON_KEYS):
            values = [row[name] for row in rows if name in row]
            if machine.names.has(name):
                found[name] = python.defined(name)
            elif values and all(_alike(values[0], value) for value in values):
                found[name] = values[0]
            elif values and len(values) == rank[1]:
                found[name] = values[rank[0]]
            elif values or name not in defaults:
                why = (
                    "the source makes layers of this class with several values"
                    if values
                    else "it has no default"
                )
                reason = f"the file does not hold the argument {name} of {cls.name}, and {why}"
                found[name] = Unknown(
                    hash((cls.place, config.get("name"), name)), init.place, reason, text=name
                )
            elif isinstance(defaults[name], int | float | str) and not is_inert(name):
                self.assumed.append(
                    f"Neither the file nor the code tells the argument {name} of {cls.name}. Assumed: its "
                    f"default, {defaults[name]!r:.40}. If it was another, pass --define {name}=VALUE."
                )
        return found

    def _arguments(self, init: SourceFunction, layer: KerasObject) -> dict[str, object]:
        try:
            return self._machine.parameters(init, [layer, *layer.arguments[0]], layer.arguments[1])
        except UnsupportedError:
            return {}

    def revived(self, value: object) -> object:
        """A setting, with a layer or a function where the file has the entry of one."""
        if isinstance(value, list):
            return list(map(self.revived, value))
        if isinstance(value, dict) and value.get("class_name") == "function":
            return self._machine.call(self._machine.library_member("keras.activations.get"), value)
        if is_entry(value) and {"trainable", "layers"} & value["config"].keys():
            return self._machine.call(self._machine.library_member("keras.layers.deserialize"), value)
        return dict(value) if isinstance(value, dict) else value


def choice_key(name: str) -> int:
    return hash(("definition", name))


def _distinct(values: list[object]) -> list[object]:
    """A script that is both imported and run makes each definition twice."""
    first: dict[object, object] = {}
    for value in values:
        is_plain = isinstance(value, int | float | str | DottedName)
        first.setdefault(place_of(value) or (value if is_plain else id(value)), value)
    return list(first.values())


def _parameters(function: object) -> tuple[str, ...]:
    return function.program.parameters[1:] if isinstance(function, SourceFunction) else ()


def _defaults(init: SourceFunction) -> dict[str, object]:
    last_first = init.program.parameters[: init.program.positional][::-1]
    return dict(zip(last_first, init.defaults[::-1], strict=False)) | dict(init.keyword_defaults)


def _is_taken(cls: Class, key: str) -> bool:
    inits = [each.names.get("__init__") for each in cls.classes]
    reads_keywords = any(
        isinstance(f, SourceFunction) and not f.mentions.isdisjoint(("pop", "get")) for f in inits
    )
    return reads_keywords or any(key in _parameters(init) for init in inits)


def _alike(a: object, b: object) -> bool:
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and all(map(_alike, a, b))
    return same(a, b)
