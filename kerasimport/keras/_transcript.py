"""Writes an application's custom objects down as source, for `code=` to read. None of them is called.

Each class and function gets a module of its own, with its text and the present value of each name that it
uses. So the rest of the application is never read, and what it computed as it ran is known exactly.
"""

import ast
import inspect
import math
import re
import symtable
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import PurePath
from types import FunctionType, ModuleType

import numpy as np

from kerasimport.dialects import DTypeName
from kerasimport.importer.resolvers import built_in_table
from kerasimport.ir.network import unique_name
from kerasimport.keras._absent import Absent
from kerasimport.keras._eager import EagerTensor
from kerasimport.keras._locating import (
    Located,
    first_line,
    function_in,
    locate_class,
    locate_function,
    methods_of,
)
from kerasimport.keras._objects import library_path

_DEEPEST = 8  # Of lists and objects within each other.
_MAIN = "custom_objects"
_NOTHING = object()


@dataclass
class _Module:
    name: str
    imports: dict[str, None] = field(default_factory=dict)
    words: Collection[str] = ()  # The attributes that its text may ask an object for.
    after: list[str] = field(default_factory=list)


class Transcript:
    def __init__(self, overrides: bool) -> None:
        """`overrides` if the objects replace even classes that the file says are Keras's own."""
        self._overrides = overrides
        self.files: dict[str, str] = {}  # By module.
        self.defines: dict[str, object] = {}  # The arrays.
        self._main, self._objects, self._globals = _Module(_MAIN), list[str](), list[str]()
        self._written: dict[int, tuple[_Module, str, object]] = {}  # Each value stays, so that its id does.

    def add(self, name: str, value: object, is_global: bool, makes_layers: bool) -> None:
        """A custom object, or a global that only Lambdas see. Keras takes a function in place of a class."""
        main, text = self._main, self._expression(value, self._main)
        if makes_layers:
            base = name if ("class", name) in built_in_table() else "Layer"
            maker = f"from_config = classmethod(lambda cls, config: {text}(**config))"
            main.after.append(f"class {(text := f'Made{len(main.after)}')}(_keras.layers.{base}): {maker}")
        (self._globals if is_global else self._objects).append(f"{name!r}: {text}")
        tables = ", ".join(f"{{{', '.join(entries)}}}" for entries in (self._objects, self._globals))
        last = f"_keras.utils.get_custom_objects().from_application({tables}, {self._overrides})"
        self.files[_MAIN] = "\n".join(["import keras as _keras", *main.imports, *main.after, last])

    def _expression(self, value: object, module: _Module, depth: int = 0) -> str:
        """For what cannot be written down, a name that nothing defines, so that only its use is refused."""
        inner = partial(self._expression, module=module, depth=depth + 1)
        match value:
            case DTypeName():
                return _imported(f"tensorflow.{value}", module)
            case np.ndarray() | np.generic() | np.dtype() | EagerTensor():
                name = f"_array_{len(self.defines)}"
                self.defines[name] = value.numpy() if isinstance(value, EagerTensor) else value
                return (
                    f"{_imported('tensorflow.constant', module)}({name})"
                    if isinstance(value, EagerTensor)
                    else name
                )
            case float() if not math.isfinite(value):
                return f"float({str(value)!r})"
            case _ if type(value) in (bool, int, float, str, bytes, range, type(None), type(...)):
                return repr(value)
            case _ if path := library_path(value):
                return _imported(path, module)
            case FunctionType() | type():
                return self._defined(value, module)
            case _ if depth > _DEEPEST:
                return _undefined(value)
            case list() | tuple() | set() | frozenset() if not hasattr(value, "_fields"):
                opening, closing = "[]" if isinstance(value, list) else "()"
                return opening + "".join(f"{inner(item)}, " for item in value) + closing
            case dict():
                return "{" + ", ".join(f"{inner(key)}: {inner(item)}" for key, item in value.items()) + "}"
            case partial():
                maker, args, kwargs = (
                    _imported("functools.partial", module),
                    (value.func, *value.args),
                    value.keywords,
                )
            case Absent():
                is_class = type(value) is not Absent
                maker = inner(type(value)) if is_class else _imported(value._path, module)
                args, kwargs = value._made_with
            case _ if callable(value) or not (kwargs := _attributes(value, module.words)):
                return _undefined(value)
            case _:
                maker, args = _imported("types.SimpleNamespace", module), ()
        return f"{maker}({', '.join([*map(inner, args), *(f'{k}={inner(x)}' for k, x in kwargs.items())])})"

    def _defined(self, value: FunctionType | type, user: _Module) -> str:
        if id(value) not in self._written:
            place = locate_class(value) if isinstance(value, type) else locate_function(value)
            name = (
                value.__name__
                if isinstance(value, type)
                else value.__code__.co_name.replace("<lambda>", "function")
            )
            stem = re.sub(r"\W|^(?=\d)", "_", f"{PurePath(place.filename).stem if place else 'class'}_{name}")
            module = _Module(unique_name(stem, [each.name for each, _, _ in self._written.values()]))
            self._written[id(value)] = module, name, value
            try:
                self.files[module.name] = self._text(value, name, place, module)
            except BaseException:
                del self._written[id(value)]
                raise
        module, name, _ = self._written[id(value)]
        return name if module is user else _imported(f"{module.name}.{name}", user)

    def _text(self, value: FunctionType | type, name: str, place: Located | None, module: _Module) -> str:
        expression = partial(self._expression, module=module)
        if place is None:
            assert isinstance(value, type)
            body, start, bindings = (
                f"class {name}({', '.join(map(expression, value.__bases__))}): pass",
                1,
                [],
            )
        else:
            nodes = list(ast.walk(place.node))
            module.words = {getattr(n, "attr", None) or str(getattr(n, "value", "")) for n in nodes}
            body, start = (
                place.text([(node, expression(x)) for node, x in _evaluated(value, place)]),
                place.start,
            )
            body = f"{name} = ({body})" if isinstance(place.node, ast.Lambda) else body
            functions = list(filter(place.holds, methods_of(value))) if isinstance(value, type) else [value]
            bindings = self._bindings(_used_values(body, functions), name, module)
        for key, member in _later_members(value, place) if isinstance(value, type) else ():
            module.after.append(f"{name}.{key} = {expression(member)}")
        above = ["; ".join([*module.imports, *bindings]), *["if True:"] * body[0].isspace()]
        return "\n".join([*above, *[""] * (start - 1 - len(above)), body, *module.after, ""])

    def _bindings(self, used: Mapping[str, object], own: str, module: _Module) -> list[str]:
        bindings = []
        for name, value in used.items():
            other, theirs, _ = self._written.get(id(value), (module, "", None))
            if other is not module and other.name not in self.files:  # Two that use each other.
                other.after.append(f"{_imported(f'{module.name}.{name}', other)} = {theirs}")
            elif name != own:
                bindings.append(f"{name} = {self._expression(value, module)}")
        return bindings


def _imported(path: str, module: _Module) -> str:
    root, dot, rest = path.partition(".")
    if root == "builtins" and rest:
        return rest
    module.imports[f"import {root} as _{root}"] = None
    return f"_{root}{dot}{rest}"


def _undefined(value: object) -> str:
    return re.sub(r"\W", "_", f"an_object_of_the_class_{type(value).__name__}")


def _attributes(value: object, words: Collection[str]) -> dict[str, object]:
    """Those that a module or an object of settings plainly holds. No property is run."""
    own = value._asdict() if isinstance(value, tuple) and hasattr(value, "_asdict") else {}
    found = {word: inspect.getattr_static(value, word, _NOTHING) for word in words if word.isidentifier()}
    is_module = isinstance(value, ModuleType)
    return {
        word: own.get(word, each if is_module or not hasattr(type(each), "__get__") else object())
        for word, each in found.items()
        if each is not _NOTHING and not word.startswith("__")
    }


def _evaluated(value: FunctionType | type, place: Located) -> Iterator[tuple[ast.expr, object]]:
    """The expressions that ran when it was defined, with their results: its bases, and the defaults."""
    node, functions = place.node, {place.node: value}
    if isinstance(node, ast.ClassDef) and isinstance(value, type):
        yield from (
            zip(node.bases, value.__bases__, strict=False) if len(node.bases) == len(value.__bases__) else ()
        )
        methods = {
            function.__code__.co_firstlineno: function for function in filter(place.holds, methods_of(value))
        }
        defined = [each for each in node.body if isinstance(each, ast.FunctionDef)]
        functions = {each: methods[first_line(each)] for each in defined if first_line(each) in methods}
    for each, function in functions.items():
        assert isinstance(function, FunctionType) and not isinstance(each, ast.ClassDef)
        yield from zip(each.args.defaults, function.__defaults__ or (), strict=False)
        keywords = filter(None, each.args.kw_defaults)
        yield from zip(keywords, (function.__kwdefaults__ or {}).values(), strict=False)


def _used_values(text: str, functions: list[FunctionType]) -> dict[str, object]:
    """The globals and the enclosing functions' variables that `text` reads."""
    visible = dict(functions[0].__globals__)
    for function in functions:
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # It is still empty.
                visible[name] = cell.cell_contents
    tables, names = [symtable.symtable("if True:\n" * text[0].isspace() + text, "", "exec")], list[str]()
    for table in tables:
        tables += table.get_children()
        names += [
            each.get_name() for each in table.get_symbols() if each.is_referenced() and each.is_global()
        ]
    return {name: visible[name] for name in names if name in visible and not name.startswith("__")}


def _later_members(cls: type, place: Located | None) -> Iterator[tuple[str, object]]:
    """Its constants as they are now, and the methods that were put into it from elsewhere."""
    for key, member in vars(cls).items():
        if function := function_in(member):
            is_generated = function.__code__.co_filename == "<string>" and hasattr(
                cls, "__dataclass_fields__"
            )
            if not (is_generated or (place and place.holds(function))):
                yield key, member
        elif not key.startswith("__") and key != "_abc_impl" and not hasattr(type(member), "__get__"):
            yield key, member
