"""The builtins and the methods of plain data that source uses beyond those of a Lambda."""

import operator
import string
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from kerasimport import dialects
from kerasimport.dialects.tensor_lists import TensorList
from kerasimport.errors import UnsupportedError
from kerasimport.interpreter.failures import FailureError, failure, natively
from kerasimport.interpreter.library import TYPES, Library
from kerasimport.interpreter.program import NOTHING
from kerasimport.interpreter.source import data_flow
from kerasimport.interpreter.source.blocks import LATER, ROUND_OF_PYTHON_2
from kerasimport.interpreter.source.objects import (
    Class,
    Descriptor,
    Instance,
    RaisedError,
    Super,
    TensorShape,
)
from kerasimport.interpreter.source.protocol import SourceMachine
from kerasimport.interpreter.source.unknowns import Unknown
from kerasimport.interpreter.values import Builtin, DottedName, Function, Method
from kerasimport.ir import Size, Tensor

_OF_TEXT = frozenset(
    """lower upper title capitalize strip lstrip rstrip split rsplit splitlines partition rpartition
    startswith endswith removeprefix removesuffix isdigit isalpha isnumeric islower isupper find rfind index
    count replace""".split()  # noqa: SIM905
)
_TYPES: dict[str, type | tuple[type, ...]] = {
    **TYPES, "int": (int, Size), "long": (int, Size), "set": set, "bytes": bytes, "basestring": str,
    "unicode": str, "slice": slice, "range": range, "object": object, "type": Class,
}  # fmt: skip
_LIBRARY_TYPES: dict[str, type | tuple[type, ...]] = {
    "ndarray": np.ndarray, "Tensor": Tensor, "Integral": (int, Size), "integer": np.integer,
    "Number": (int, float, Size), "Real": (int, float, Size), "Mapping": dict, "OrderedDict": dict,
    "Sequence": (list, tuple, str), "Iterable": (list, tuple, str, dict, set, np.ndarray),
    "SparseTensor": (), "RaggedTensor": (), "Dimension": (), "FunctionType": Function,
}  # fmt: skip
_PLAIN = (int, float, str, list, tuple, dict, type(None))


class SourceLibrary(Library):
    def __init__(self, machine: SourceMachine) -> None:
        super().__init__(machine.python, machine.call)
        self._machine, self.python = machine, machine.python
        python, lambdas_own = machine.python, dict(self.builtins)
        self.builtins |= {
            "callable": machine.is_callable,
            "dict": lambda pairs=(), /, **named: self._dict(self._as_mapping(pairs), **named),
            "float": lambda x=0.0: (
                natively(float, x) if isinstance(x, str) else self._float(python.resolved(x))
            ),
            "frozenset": lambda values=(): frozenset(map(python.key, python.items(values))),
            "getattr": self._getattr,
            "globals": lambda: machine.callers[-1].module.names,
            "hasattr": lambda owner, name: self._getattr(owner, name, NOTHING) is not NOTHING,
            "int": self._whole,
            "issubclass": lambda cls, base: isinstance(cls, Class) and self._isinstance(Instance(cls), base),
            "iter": python.iterate,
            "locals": lambda: dict(machine.callers[-1].names),
            "next": self._next,
            "object": lambda: Instance(Class("object")),
            "ord": lambda letter: natively(ord, python.text(letter)),
            "chr": lambda number: natively(chr, python.whole(number, "a letter")),
            "repr": lambda value: repr(python.shown(value)),
            "set": lambda values=(): set(map(python.key, python.items(values))),
            "setattr": self._setattr,
            LATER: self._later,
            ROUND_OF_PYTHON_2: self._round_away,
            **dict.fromkeys(["exec", "execfile"], self._exec),
            "sorted": self._sorted_by,
            "str": lambda value="": str(python.shown(value)),
            "super": self._super,
            "type": self._type,
            "vars": lambda owner: machine.attribute(owner, "__dict__"),
            **dict.fromkeys(["exit", "quit"], self.leave),
            **{kind: partial(Descriptor, kind) for kind in ("property", "classmethod", "staticmethod")},
            **{name: self._with_tensors(lambdas_own[name]) for name in ("max", "min", "round")},
        }
        for name in ("dict", "list", "set", "sorted", "range", "map", "zip", "filter"):
            self.builtins[name] = self._fresh(self.builtins[name])

    def leave(self, *_: object) -> None:
        raise RaisedError("SystemExit", self.python.place)

    def _setattr(self, owner: object, name: object, value: object) -> None:
        if not isinstance(name, Unknown) or not isinstance(owner, Instance | Class):
            return self._machine.assign(owner, self.python.text(name), value)
        cls = owner.cls if isinstance(owner, Instance) else owner
        for each in (owner, *(each for each in cls.classes if each.place)):
            self.python.heap.forget(each.names, name)
        return None

    def _later(self, function: object, items: object) -> Iterator[object]:
        yield from self.python.items(self._machine.call(function, items))

    def _exec(self, *_: object) -> None:
        doubt = self.python.unknown("this runs text as code, which may bind any name")
        self.python.heap.forget(self._machine.callers[-1].names, doubt)

    def _round_away(self, *args: object) -> object:
        version, self.python.version = self.python.version, (2, 7)
        try:
            return self.builtins["round"](*args)
        finally:
            self.python.version = version

    def _fresh(self, function: Callable[..., object]) -> Callable[..., object]:
        return lambda *args, **kwargs: self.python.heap.born(call_native(function, "", args, kwargs))

    def _with_tensors(self, function: Callable[..., object]) -> Callable[..., object]:
        return lambda *args: call_native(function, "", self.python.resolved(args), {})

    def _as_mapping(self, value: object) -> object:
        if isinstance(value, Instance) and value.cls.find("keys") is not NOTHING:
            keys = self.python.items(self._call(self._machine.attribute(value, "keys")))
            return {key: self.python.operate("[]", value, key) for key in keys}
        return value

    def _whole(self, value: object = 0) -> object:
        if isinstance(value, Unknown):
            return self.python.renamed(self.python.derived("int", value), value.text)
        return natively(int, value) if isinstance(value, str) else self._int(self.python.resolved(value))

    def _len(self, value: object) -> object:
        if isinstance(value, Unknown):
            return data_flow.length(self.python, value)
        if (length := self._machine.special("len", value)) is not NotImplemented:
            return length
        return super()._len(self._machine.as_data(value) if isinstance(value, Instance) else value)

    def _next(self, iterator: object, default: object = NOTHING) -> object:
        if isinstance(iterator, Unknown | list | tuple):
            raise self.python.misuse(iterator)
        if (item := self.python.advance(iterator)) is NOTHING and default is NOTHING:
            raise failure("there is no next item", "StopIteration")
        return default if item is NOTHING else item

    def _sorted_by(self, values: object, key: object = None, reverse: object = False) -> list[object]:
        if key is None:
            return self._sorted(values, reverse)
        items = self.python.items(values)
        ranks = [self.python.concrete(self._call(key, item)) for item in items]
        order = partial(sorted, key=ranks.__getitem__, reverse=self.python.truth(reverse))
        return [items[place] for place in natively(order, range(len(items)))]

    def _getattr(self, owner: object, name: object, *default: object) -> object:
        try:
            value = self._machine.attribute(owner, name := self.python.text(name))
        except FailureError as error:
            if error.kind != "AttributeError" or not default:
                raise
            return default[0]
        if not default:
            return value
        if isinstance(value, Method) and isinstance(owner, list | dict | str | int | float | None):
            return value if hasattr(owner, name) else default[0]
        if isinstance(value, Method) and isinstance(owner, tuple) and name in ("__len__", "__iter__"):
            return value
        is_vague = isinstance(value, DottedName) and not self._machine.library_has(value.path)
        if is_vague or isinstance(value, Method) or isinstance(owner, Unknown):
            raise self.python.misuse(value)
        return value

    def _super(self, cls: object = None, owner: object = None) -> Super:
        if cls is None:
            frames = [
                each for each in self._machine.callers[-1].chain() if each.function and each.function.owner
            ]
            if frames and (method := frames[0].function) and method.program.positional:
                cls, owner = method.owner, frames[0].names.get(method.program.variables[0])
        if not isinstance(cls, Class) or not isinstance(owner, Instance | Class):
            raise failure("super() is used outside a class")
        order = (owner.cls if isinstance(owner, Instance) else owner).classes
        # The name of the class may have been bound again, by a later draft of it.
        return Super(
            cls if cls in order else next((each for each in order if each.name == cls.name), cls), owner
        )

    def _type(self, value: object) -> object:
        if isinstance(value, Instance):
            return value.cls
        if isinstance(value, Tensor | TensorShape):
            return Class(type(value).__name__)  # Which is none of Python's own.
        if type(value) not in TYPES.values():
            raise self.python.misuse(value)
        return Builtin(type(value).__name__)

    def _isinstance(self, value: object, kinds: object) -> bool:
        if isinstance(kinds, tuple):
            known = sorted(kinds, key=lambda kind: not isinstance(kind, Builtin | Class))
            return any(self._isinstance(value, kind) for kind in known)
        if isinstance(value, Unknown | Method):
            raise self.python.misuse(value)
        match kinds:
            case Class():
                return isinstance(value, Instance) and kinds in value.cls.order
            case Builtin("tuple") if isinstance(value, TensorShape):
                return False
            case Builtin(name) if name in _TYPES:
                return isinstance(value, _TYPES[name]) and not (
                    name == "str" and type(value) is dialects.DTypeName
                )
            case DottedName(path) if path.endswith((".Tensor", ".KerasTensor")):
                return self._machine.is_tensor(value)
            case DottedName(path) if path.endswith(".TensorShape"):
                return isinstance(value, tuple)
            case DottedName(path) if (name := path.rpartition(".")[2]) in _LIBRARY_TYPES:
                return isinstance(value, _LIBRARY_TYPES[name])
            case DottedName(path) if "keras" in path and isinstance(value, _PLAIN):
                return False
        raise self.python.misuse(kinds)

    def method(self, owner: object, name: str, args: list[object], kwargs: dict[str, object]) -> object:
        python, heap = self.python, self.python.heap
        if isinstance(owner, str):
            return self._of_text(owner, name, args, kwargs)
        if isinstance(owner, TensorList):
            return self._call(
                self._machine.library_member(f"tensorflow.TensorArray.{name}"), owner, *args, **kwargs
            )
        if isinstance(owner, list | dict | set) and name in data_flow.CHANGING_METHODS:
            heap.change(owner)
            self._machine.stored(
                [each for each in args if name in ("extend", "update") or isinstance(each, Instance)]
            )
        match owner, name, args:
            case dict(), "update", [] | [_]:
                for key, value in self._dict(*map(self._as_mapping, args), **kwargs).items():
                    owner[key] = value
            case dict(), "get" | "pop" | "setdefault" | "has_key", [key, *default]:
                if (
                    name != "setdefault"
                    and key not in (None,)
                    and (anything := owner.get("**"))
                    and key not in owner
                ):
                    return python.derived(str(key), anything)
                return natively(
                    getattr(owner, name.replace("has_key", "__contains__")), python.key(key), *default
                )
            case dict(), "iteritems" | "itervalues" | "iterkeys", []:
                return self.method(owner, name.removeprefix("iter"), [], {})
            case list() | dict() | set(), "clear", []:
                owner.clear()
            case list(), "sort", []:
                owner[:] = self._sorted_by(owner, kwargs.get("key"), kwargs.get("reverse", False))
            case list() | tuple(), "index" | "remove" | "count", [item]:
                hits = [
                    n for n, x in enumerate(owner) if x is item or python.truth(python.operate("==", x, item))
                ]
                if name == "count":
                    return len(hits)
                place = natively(operator.getitem, hits, 0)
                if name == "index":
                    return place
                python.delete(owner, place)
            case set(), "add" | "discard" | "remove", [item]:
                natively(getattr(owner, name), python.key(item))
            case set(), "update", [items]:
                owner.update(map(python.key, items if isinstance(items, set) else python.items(items)))
            case _:
                result = super().method(owner, name, args, kwargs)
                return heap.born(result) if name in ("copy", "keys", "values", "items") else result
        return None

    def _of_text(self, text: str, name: str, args: list[object], kwargs: dict[str, object]) -> object:
        python = self.python
        if name == "join" and len(args) == 1:
            pieces = list(map(python.text, python.items(args[0])))
            python.budget.spend((sum(map(len, pieces)) + len(text) * len(pieces)) // 16)
            return text.join(pieces)
        if name != "format" and name not in _OF_TEXT:
            return NotImplemented
        values, named = python.shown(args), python.shown(kwargs)
        if name != "format":
            python.budget.spend(len(text) * (1 + len(repr(values)) * (name == "replace")) // 64)
            return python.heap.born(natively(partial(getattr(text, name), **named), *values))
        fields = natively(lambda: list(string.Formatter().parse(text)))
        if any(set(field or "") & set(".[") or "{" in (spec or "") for _, field, spec, _ in fields):
            raise UnsupportedError("a text's field that reaches into a value is not supported")
        return python.formatted(text, partial(text.format, **named), *values)


def call_native(
    function: Callable[..., object], name: str, args: Sequence[object], kwargs: Mapping[str, object]
) -> object:
    try:
        return function(*args, **kwargs)
    except TypeError as error:
        if error.__traceback__ and error.__traceback__.tb_next:  # It is not the call that failed.
            raise
        raise UnsupportedError(f"this call of {name or 'a function'} is not supported") from None
