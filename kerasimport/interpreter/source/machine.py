"""Replays source: its names, the members of its objects, and its calls."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import numpy as np

from kerasimport import dialects
from kerasimport.interpreter.failures import failure
from kerasimport.interpreter.names import Names
from kerasimport.interpreter.program import NOTHING
from kerasimport.interpreter.replay import Replay
from kerasimport.interpreter.source import data_flow
from kerasimport.interpreter.source.blocks import YIELDED, Place
from kerasimport.interpreter.source.frame import BlockFrame
from kerasimport.interpreter.source.library import SourceLibrary, call_native
from kerasimport.interpreter.source.loops import MOST_IDLE_STEPS, PATIENCE
from kerasimport.interpreter.source.modules import Modules
from kerasimport.interpreter.source.objects import (
    OPEN_ARGUMENTS,
    Class,
    Descriptor,
    Instance,
    Module,
    Namespace,
    Native,
    Partial,
    SourceFunction,
    Super,
)
from kerasimport.interpreter.source.semantics import SourceSemantics
from kerasimport.interpreter.source.skipping import forget_effects, reach_of
from kerasimport.interpreter.source.standard import standard_library
from kerasimport.interpreter.source.unknowns import Unknown
from kerasimport.interpreter.values import Builtin, DefinedText, DottedName, Function, Method, SavedName
from kerasimport.ir import Tensor
from kerasimport.support.structures import leaves

_SPECIAL_METHODS = {
    "+": "add", "-": "sub", "*": "mul", "/": "truediv", "//": "floordiv", "%": "mod", "**": "pow",
    "@": "matmul", "neg": "neg", "==": "eq", "[]": "getitem", "[]=": "setitem", "len": "len", "iter": "iter",
    "bool": "bool",
}  # fmt: skip


class _SourceNames(Names):
    """A saved Lambda's globals are the source's, where that has them."""

    def __init__(self, defines: Mapping[str, object], find: Callable[[str], object]) -> None:
        super().__init__(defines)
        self._find = find

    def of_global(self, name: str) -> object:
        return super().of_global(name) if (found := self._find(name)) is NOTHING else found

    def of_saved(self, saved: SavedName) -> object:
        return super().of_saved(saved) if (found := self._find(saved.name)) is NOTHING else found


class SourceReplay(Replay):
    """It knows Python and its standard library. A subclass adds what Keras offers."""

    python: SourceSemantics

    def __init__(
        self,
        context: dialects.Context,
        modules: Modules,
        defines: Mapping[str, object],
        solved: Mapping[int, object],
    ) -> None:
        names = _SourceNames(defines, self.global_in_source)
        super().__init__(SourceSemantics(context, self, names, solved), names)
        self.modules = modules
        self.callers: list[Namespace] = []
        self.catching: list[Callable[[str], bool]] = []  # Whether each open `try` handles a kind of error.
        self.functions: list[SourceFunction] = []  # All that were defined, and those that were called.
        self.called: set[SourceFunction] = set()
        self.escaped: set[Place] = set()  # Those that were handed to code which is not at hand.
        self.classes: list[Class] = []
        self.instances: list[Instance] = []  # Of those.
        self.progress = self.trainings = 0  # How many layers were made or called, and models used.
        self.is_patient = False  # Whether a loop that seems to serve no model is still run to its end.
        self.last_use = 0  # The step at which the statement began, or last made progress.
        self._reaches: dict[Place, frozenset[str]] = {}
        self.trusts_arguments = True  # Whether argparse gives its defaults.
        self._library = SourceLibrary(self)
        self.offers: dict[str, object] = standard_library(self)

    # What a subclass adds

    def library_member(self, path: str) -> object:
        """What a dotted name in a library stands for."""
        if path in self.offers:
            return self.offers[path]
        return self.names.at(path)

    def plain_path(self, path: str) -> str:
        """The one of its dotted names under which `offers` has something."""
        return path

    def library_has(self, path: str) -> bool:
        return path in self.offers or dialects.canonical(path) is not None

    def bound(self, name: str, value: object) -> None:
        """Told of each binding of a name or an attribute."""

    def stored(self, values: object) -> None:
        """Told of what is put into a list or a dict."""

    def leads_to_models(self, names: frozenset[str]) -> bool:
        return False

    def advance(self) -> None:
        """A layer is made, or called on a symbolic tensor."""
        self.progress += 1
        self.last_use = self.python.budget.spent

    def tracing(self) -> AbstractContextManager[None]:
        """Around a trip of a loop on tensors, whose values exist only within that loop."""
        return nullcontext()

    def global_in_source(self, name: str) -> object:
        return NOTHING

    def as_data(self, value: Instance) -> object:
        return value

    def is_tensor(self, value: object) -> bool:
        return isinstance(value, Tensor)

    # Names

    def look_up(self, namespace: Namespace, name: str) -> object:
        for each in namespace.shared.get(name, namespace).chain():
            if name in each.names:
                return each.names[name]
        return self._unbound(namespace.module, name)

    def _unbound(self, module: Module, name: str) -> object:
        if self.names.has(name):
            return self.python.defined(name)
        for star in reversed(module.stars):
            if isinstance(star, DottedName) and self.library_has(f"{star.path}.{name}"):
                return self.library_member(f"{star.path}.{name}")
        if name in self.offers:
            return self.offers[name]
        if name in self._library.builtins or self.supports(Builtin(name)):
            return Builtin(name)
        if not any(isinstance(star, Unknown) for star in module.stars):
            # A notebook may have lost the cell of its imports.
            for path in {"tf": ["tensorflow"], "K": ["keras.backend"], "np": ["numpy"]}.get(name, ()):
                return self.library_member(path)
        unknown = self.python.unknown(f"the name {name!r} is not defined in the code that is given")
        return replace(unknown, key=hash((module.path, name)), text=name, path=name)

    def bind(self, namespace: Namespace, name: str, value: object) -> None:
        namespace = namespace.shared.get(name, namespace)
        if self.names.has(name) and self._is_overridden(namespace, name, value):
            value = self.python.defined(name)
        elif isinstance(value, Unknown):
            value = self.python.renamed(value, name)
        self.python.heap.write(namespace.names, name, value)
        self.bound(name, value)

    def _is_overridden(self, namespace: Namespace, name: str, value: object) -> bool:
        """A method's variables, and those that hide a global, only happen to have the name."""
        if isinstance(namespace, Module) or namespace.is_class or isinstance(value, Unknown):
            return True
        return not (namespace.function and namespace.function.owner) and name not in namespace.module.names

    # Members

    def attribute(self, owner: object, name: str) -> object:
        match owner := self.python.settled(owner):
            case Unknown():
                return data_flow.attribute(self.python, owner, name)
            case Module():
                return self.modules.member(self, owner, name)
            case DottedName(path):
                self.python.budget.spend(len(path) // 16)
                return self.library_member(f"{path}.{name}")
            case Instance() | Class() | Super():
                return self._member(owner, name)
            case SourceFunction(program) if name == "__name__":
                return program.name
            case Descriptor("property", function) if name == "setter":
                return Native(lambda setter: Descriptor("property", function, setter))
            case tuple() if name in getattr(owner, "fields", ()):
                return owner[getattr(owner, "fields", ()).index(name)]
            case int() | None if (
                name == "value" and not self.python.context.writer.undoubted.runs_tensorflow_1
            ):
                if any(catches("AttributeError") for catches in self.catching):
                    raise failure("a size has no value", "AttributeError")
        return super().attribute(owner, name)

    def _member(self, owner: Instance | Class | Super, name: str) -> object:
        subject, after = (owner.owner, owner.after) if isinstance(owner, Super) else (owner, None)
        cls = subject.cls if isinstance(subject, Instance) else subject
        found = cls.find(name, after)
        is_property = isinstance(found, Descriptor) and found.kind == "property"
        if isinstance(owner, Instance) and name in owner.names and not is_property:
            return owner.names[name]
        match found:
            case Descriptor("property", function) if isinstance(subject, Instance):
                return self.call(function, subject)
            case Descriptor("classmethod", function):
                return Partial(function, (cls,))
            case Descriptor("staticmethod", function):
                return function
            case Function() | Native() if isinstance(subject, Instance):
                return Partial(found, (subject,))
            case Unknown() if found in cls.order:
                return data_flow.attribute(self.python, found, name)
            case _ if found is not NOTHING:
                return found
        match name:
            case "__class__" | "__name__" | "__dict__":
                return {"__class__": cls, "__name__": cls.name}.get(name, subject.names)
            case "__init__":
                return Native(lambda *args, **kwargs: None)
            case "__setattr__" if isinstance(subject, Instance):
                return Native(lambda key, value: self.python.heap.write(subject.names, key, value))
            case _ if isinstance(subject, Instance) and (fallback := cls.find("__getattr__")) is not NOTHING:
                return self.call(fallback, subject, name)
        raise failure(f"{cls.name} has no attribute {name!r}", "AttributeError")

    def assign(self, owner: object, name: str, value: object) -> None:
        if isinstance(value, Unknown) and not value.path and self.python.place.node:
            value = self.python.renamed(value, data_flow.target_text(self.python.place, name) or value.text)
        match owner:
            case Instance(cls, names):
                found = cls.find(name)
                if isinstance(found, Descriptor) and found.setter:
                    self.call(found.setter, owner, value)
                elif isinstance(hook := cls.find("__setattr__"), Native | Function):
                    self.call(hook, owner, name, value)
                else:
                    self.python.heap.write(names, name, value, absent=found)
            case Class() | Module():
                self.python.heap.write(owner.names, name, value)
            case DottedName(path):
                self.python.heap.write(self.offers, self.plain_path(f"{path}.{name}"), value)
        self.bound(name, value)

    def special(self, symbol: str, *operands: object) -> object:
        if not any(isinstance(each, Instance) for each in operands):
            return NotImplemented
        name = _SPECIAL_METHODS.get(symbol, "")
        first, last = operands[0], operands[-1]
        if isinstance(first, Instance) and (method := first.cls.find(f"__{name}__")) is not NOTHING:
            return self.call(method, *operands)
        name = "__contains__" if symbol in ("in", "not in") else f"__r{name}__"
        if isinstance(last, Instance) and (method := last.cls.find(name)) is not NOTHING:
            result = self.call(method, last, first)
            return not self.python.truth(result) if symbol == "not in" else result
        return NotImplemented

    # Calls

    def _dispatch(self, callee: object, args: list[object], kwargs: dict[str, object]) -> object:
        match callee := self.python.settled(callee):
            case SourceFunction():
                return self._run(callee, args, kwargs)
            case Partial(function, first, named):
                return self._dispatch(function, [*first, *args], named | kwargs)
            case Native(function, name):
                return call_native(function, name, args, kwargs)
            case Descriptor("staticmethod", function):
                return self._dispatch(function, args, kwargs)
            case Class():
                make = next((each.make for each in callee.classes if each.make), Instance)
                instance = make(callee)
                if callee.place:
                    self.instances.append(instance)
                self._dispatch(self._member(Super(Class(""), instance), "__init__"), args, kwargs)
                return instance
            case Instance():
                return self._dispatch(self._member(callee, "__call__"), args, kwargs)
            case Unknown():
                handed = leaves([args, kwargs], SourceFunction) + [
                    f.function for f in leaves([args, kwargs], Partial)
                ]
                self.escaped.update(each.place for each in handed if isinstance(each, SourceFunction))
                return data_flow.call(self.python, callee, args, kwargs)
            case Builtin(name) if name in self._library.builtins:
                return call_native(self._library.builtins[name], name, args, kwargs)
            case DefinedText():
                return self._dispatch(self.library_member(callee), args, kwargs)
            case DottedName(path) if "." in path or dialects.canonical(path):
                return self.call_library(path, args, kwargs)
            case Method(owner, name) if isinstance(owner, np.ndarray) and name in ("tolist", "item"):
                return self.python.paid_for(owner).tolist()
        return super()._dispatch(callee, args, kwargs)

    def call_library(self, path: str, args: list[object], kwargs: dict[str, object]) -> object:
        if reshaped := data_flow.shaped(self.python, path, args, kwargs):
            return reshaped
        name = dialects.require(path)
        return self.python.heap.born(super()._dispatch(DottedName(name), args, kwargs))

    def _argument(self, value: object) -> object:
        if isinstance(value, Native | Partial | Class) or (
            isinstance(value, Instance) and self.is_callable(value)
        ):
            return lambda *args, **kwargs: self.python.for_table(self.call(value, *args, **kwargs))
        if isinstance(value, Function):
            return lambda *args, **kwargs: self.python.for_table(self.call(value, *args, **kwargs))
        return super()._argument(value)

    def is_callable(self, value: object) -> bool:
        if isinstance(value, Instance):
            return value.cls.find("__call__") is not NOTHING
        if isinstance(value, Unknown | Method):
            raise self.python.misuse(value)
        return isinstance(value, Function | Native | Partial | Class | Builtin | DottedName) or callable(
            value
        )

    def _run(self, function: SourceFunction, args: list[object], kwargs: dict[str, object]) -> object:
        key, was_patient = hash((self.python.place, PATIENCE)), self.is_patient
        if not was_patient and key not in self.python.solved and self._is_beside_the_point(function, args):
            doubt = Unknown(key, self.python.place, "this call is too long", options=(PATIENCE,))
            reach = self._reaches[function.place]
            forget_effects(self.python, function, reach, [*args, *kwargs.values()], doubt)
            return self.python.unknown("", doubt)
        self.is_patient = was_patient or key in self.python.solved
        try:
            return self._entered(function, args, kwargs)
        finally:
            self.is_patient = was_patient

    def _is_beside_the_point(self, function: SourceFunction, args: list[object]) -> bool:
        """Whether the statement has gone on for long without a layer, and this call cannot make one."""
        if self.python.budget.spent - self.last_use < MOST_IDLE_STEPS or function.program.name[0] == "<":
            return False
        if function.place not in self._reaches:
            self._reaches[function.place] = reach_of(function, self.functions)
        return not self.leads_to_models(self._reaches[function.place]) and not any(map(self.is_tensor, args))

    def _entered(self, function: SourceFunction, args: list[object], kwargs: dict[str, object]) -> object:
        program, python = function.program, self.python
        namespace = Namespace(python.heap.born({}), function.home, function)
        namespace.names |= self.parameters(function, args, kwargs)
        if program.is_generator:
            namespace.names[YIELDED] = python.heap.born([])
        self.called.add(function)
        self.callers.append(namespace)
        place, version = python.place, python.version
        try:
            result = BlockFrame(self, namespace).result(program.instructions)
        finally:
            python.place, python.version = place, version
            self.callers.pop()
        if not program.is_generator:
            return result
        items = python.settled(namespace.names[YIELDED])
        return iter(items) if isinstance(items, list) else items

    def parameters(
        self, function: SourceFunction, args: list[object], kwargs: Mapping[str, object]
    ) -> dict[str, object]:
        """The variables with which a call begins."""
        program, kwargs = function.program, dict(kwargs)
        left = [name for name in program.parameters[len(args[: program.positional]) :] if name not in kwargs]
        anything = kwargs.get(OPEN_ARGUMENTS) if program.double_star else kwargs.pop(OPEN_ARGUMENTS, None)
        if anything is not None:
            kwargs |= {name: self.python.renamed(self.python.derived(name, anything), name) for name in left}
        values = dict(zip(program.variables, self._bind(function, args, kwargs), strict=True))
        for name, value in values.items():
            self.python.heap.born(value if name not in program.parameters else None)
            if self.names.has(name) and (isinstance(value, Unknown) or (name in left and not function.owner)):
                values[name] = self.python.defined(name)
        return values

    def _unsaved(self, parameter: str) -> object:
        raise failure(f"the argument {parameter!r} is missing", "TypeError")

    def unknowns_in(self, value: object) -> list[Unknown]:
        return leaves(self.python.mapped(value, lambda each: each), Unknown)
