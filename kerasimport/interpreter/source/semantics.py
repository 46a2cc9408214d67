"""Python's operators for source, whose values may be unknown, or objects of its own classes."""

import operator
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from kerasimport import dialects
from kerasimport.dialects.tensor_lists import TensorList
from kerasimport.errors import UnsupportedError
from kerasimport.interpreter.failures import failure, natively
from kerasimport.interpreter.names import Names
from kerasimport.interpreter.semantics import Semantics
from kerasimport.interpreter.source.blocks import Place
from kerasimport.interpreter.source.heap import CONTAINERS, Heap
from kerasimport.interpreter.source.objects import Class, Instance, Module, Native, Partial
from kerasimport.interpreter.source.unknowns import BlockedError, Unknown
from kerasimport.interpreter.values import Builtin, DottedName, Function, Method, UnknownText
from kerasimport.ir import Size, Tensor

_OBJECTS = (Instance, Class, Function, Native, Partial, Module, Builtin, DottedName, TensorList)
_SCALARS = (bool, int, float, str, type(None))
_WIDE_FIELD = re.compile(r"[%:][^a-zA-Z{}%]*(\d{4}|\*)")
_MOST_ITEMS_SEARCHED = 200


class Objects(Protocol):
    """What operators need to know of instances."""

    def special(self, symbol: str, *operands: object) -> object:
        """What the operands' own methods make of an operator or a builtin, or NotImplemented."""

    def stored(self, values: object) -> None: ...

    def as_data(self, value: Instance) -> object: ...

    def is_tensor(self, value: object) -> bool: ...


class SourceSemantics(Semantics):
    def __init__(
        self, context: dialects.Context, objects: Objects, names: Names, solved: Mapping[int, object]
    ) -> None:
        super().__init__(context, (3, 11))
        self.heap, self.place, self.solved = Heap(), Place(""), solved
        self.doubts = 0  # How many unknown things have been done.
        self._objects, self._names = objects, names
        self._births: Counter[Place] = Counter()

    # Unknown values

    def unknown(self, reason: str, *operands: object) -> Unknown:
        """A new one, which is another each time that this place is reached."""
        self._births[self.place] += 1
        self.doubts += 1
        key = hash((self.place, self._births[self.place]))
        parents, is_tensor = self._searched(operands)
        return Unknown(key, self.place, reason, parents, is_tensor=is_tensor)

    def derived(self, how: str, *operands: object, text: str = "") -> Unknown:
        """What an operation without effects makes of unknown operands: the same for the same."""
        if not all(isinstance(each, (Unknown, slice, *_SCALARS)) for each in operands):
            return self.unknown("", *operands)
        key = hash((how, *(each.key if isinstance(each, Unknown) else repr(each) for each in operands)))
        parents, is_tensor = self._searched(operands)
        return Unknown(key, self.place, "", parents, text, is_tensor)

    def renamed(self, unknown: Unknown, name: str) -> object:
        if unknown.is_tensor or unknown.text.startswith("hp["):
            return unknown
        return replace(unknown, text=name, reason=unknown.reason * bool(unknown.path), parents=(unknown,))

    def _searched(self, operands: Sequence[object]) -> tuple[tuple[Unknown, ...], bool]:
        """The unknown ones among them, and whether there is a tensor."""
        pending, found = list(operands), []
        for item in map(self.settled, pending):
            if isinstance(item, list | tuple | dict) and len(pending) < _MOST_ITEMS_SEARCHED:
                pending += list(item.values() if isinstance(item, dict) else item)[:_MOST_ITEMS_SEARCHED]
            elif isinstance(item, slice | Method | Partial):
                bounds = (item.start, item.stop, item.step) if isinstance(item, slice) else ()
                pending += bounds or ([item.owner] if isinstance(item, Method) else getattr(item, "args", ()))
            found.append(item)
        unknowns = tuple(item for item in found if isinstance(item, Unknown))
        return unknowns, any(each.is_tensor for each in unknowns) or any(map(self._objects.is_tensor, found))

    def settled(self, value: object) -> object:
        """`value`, as far as it is known by now."""
        if isinstance(value, CONTAINERS) and id(value) in self.heap.spoiled:
            value = self.heap.spoiled[id(value)][1]
        if not isinstance(value, Unknown):
            return value
        if value.text and self._names.has(value.text):
            return self.defined(value.text)
        return self.solved.get(value.key, value)

    def defined(self, name: str) -> object:
        value = self._names.at(name)
        return tuple(value) if name.endswith(".shape") and isinstance(value, list) else value

    def resolved(self, value: object) -> Any:
        """`value`, settled throughout, with a tensor for each weight. What is unknown stays in."""
        self.budget.weigh(value)
        return self.mapped(
            value, lambda each: self._objects.as_data(each) if isinstance(each, Instance) else each
        )

    def mapped(self, value: object, function: Callable[[object], object]) -> Any:
        value = self.settled(value)
        if isinstance(value, slice):
            return slice(*self.mapped((value.start, value.stop, value.step), function))
        if isinstance(value, dict):
            return {key: self.mapped(item, function) for key, item in value.items()}
        if isinstance(value, list | tuple):
            items = [self.mapped(item, function) for item in value]
            return items if isinstance(value, list) else tuple(items)
        return function(value)

    def text(self, value: object) -> str:
        if not isinstance(value := self.settled(value), str):
            raise self.misuse(value)
        return value

    def misuse(self, value: object) -> UnsupportedError:
        match value:
            case Unknown():
                return BlockedError(value)
            case DottedName(path):
                return UnsupportedError(f"{path:.100} is not among the supported values")
            case Instance(cls):
                return UnsupportedError(f"computes with a {cls.name}, which is not supported")
        return super().misuse(value)

    # Operators

    def for_table(self, value: object) -> object:
        return super().for_table(self.resolved(value))

    def known(self, value: object, purpose: str) -> object:
        return super().known(self._plain(value), purpose)

    def concrete(self, value: object) -> object:
        return value if isinstance(value, _SCALARS) else super().concrete(self.resolved(value))

    def whole(self, value: object, purpose: str) -> int:
        return super().whole(self._plain(value), purpose)

    def key(self, value: object) -> object:
        return value if isinstance(value, _OBJECTS) else super().key(value)

    def _plain(self, value: object) -> object:
        if isinstance(value := self.settled(value), Unknown):
            raise BlockedError(value)
        return self._objects.as_data(value) if isinstance(value, Instance) else value

    def truth(self, value: object) -> bool:
        if isinstance(value := self.settled(value), Instance):
            for name in ("bool", "len"):
                if (answer := self._objects.special(name, value)) is not NotImplemented:
                    return self.truth(answer)
        if isinstance(value, DottedName) and dialects.canonical(value.path):
            return True
        return super().truth(value)

    def iterate(self, value: object) -> Iterator[object]:
        if isinstance(value := self.settled(value), Instance):
            items = self._objects.special("iter", value)
            value = self._plain(value) if items is NotImplemented else items
        return super().iterate(value)

    def advance(self, iterator: object) -> object:
        return self.settled(super().advance(iterator))

    def operate(self, symbol: str, *operands: object) -> object:
        operands = tuple(map(self.settled, operands))
        if any(isinstance(each, Unknown) for each in operands) and not _only_holds(symbol, *operands):
            raise BlockedError(*(each for each in operands if isinstance(each, Unknown)))
        if (result := self._objects.special(symbol, *operands)) is not NotImplemented:
            return result
        match symbol, operands:
            case "==" | "!=" | "is" | "is not", [a, b] if self._is_object(a, symbol) or self._is_object(
                b, symbol
            ):
                return self._identical(a, b) == (symbol in ("==", "is"))
            case "%", [str(template), values]:
                return self.formatted(template, operator.mod, template, self.shown(values))
            case "|" | "&" | "-", [dict() | set() as a, dict() | set() as b]:
                self.budget.spend(len(a) + len(b))
                combine = {"|": operator.or_, "&": operator.and_, "-": operator.sub}[symbol]
                return self.heap.born(natively(combine, a, b))
            case "[]", [list() | tuple() | dict() as container, key]:
                item = super().operate(
                    symbol, container, self._plain(key) if isinstance(key, Instance) else key
                )
                return self.heap.born(item) if isinstance(key, slice) else item
        result = super().operate(symbol, *operands)
        is_view = isinstance(result, np.ndarray) and symbol == "[]"
        return result if is_view else self.heap.born(result)

    def _is_object(self, value: object, symbol: str) -> bool:
        return isinstance(value, _OBJECTS) and (symbol[0] == "i" or not self._objects.is_tensor(value))

    def _identical(self, a: object, b: object) -> bool:
        for name, other in ((a, b), (b, a)):
            if isinstance(name, DottedName) and not dialects.canonical(name.path) and other != name:
                if other is None and re.search(r"keras\.\w+\.", name.path):
                    return False
                raise self.misuse(name)
        if isinstance(a, DottedName) and isinstance(b, DottedName):
            return dialects.canonical(a.path) == dialects.canonical(b.path)
        return a is b or (isinstance(a, Builtin) and a == b)

    def update(self, symbol: str, target: object, other: object) -> object:
        target, other = self.settled(target), self.settled(other)
        if isinstance(target, CONTAINERS):
            self.heap.change(target)
        if isinstance(target, list) and symbol == "+":
            target += self.items(other)
            return target
        if isinstance(target, dict) and isinstance(other, dict) and symbol == "|":
            target |= other
            return target
        return super().update(symbol, target, other)

    def store(self, container: object, key: object, value: object) -> None:
        self._objects.stored(value if isinstance(value, Instance) else ())
        if isinstance(container, dict):
            self.heap.write(container, self.key(key), value, absent=self._absent(container))
        elif self._objects.special("[]=", container, key, value) is NotImplemented:
            if isinstance(container, np.ndarray) and isinstance(container.base, np.ndarray):
                self.heap.change(container.base)
            self.heap.change(container)
            super().store(self._plain(container), key, value)

    def _absent(self, table: dict[object, object]) -> object:
        """A key that only one side of a branch sets may be asked for with `get` or `in`."""
        return Unknown(id(table), self.place, "the key is set only under a condition that is unknown")

    def delete(self, container: object, key: object) -> None:
        self.heap.change(container)
        super().delete(self._plain(container), key)

    # Text

    def shown(self, value: object) -> Any:
        """`value` for Python's own formatting, which must show it as the source's Python did."""
        if isinstance(value := self.concrete(value), UnknownText | Size | Tensor):
            raise failure("the text depends on a tensor")
        return value

    def formatted(self, template: str, function: Callable[..., object], *values: object) -> object:
        if _WIDE_FIELD.search(template):
            raise UnsupportedError("a text has a field of thousands of characters")
        self.budget.spend(len(template) * (1 + len(repr(values)) // 256) // 16)
        return natively(function, *values)

    def format(self, template: str, field: str, special: str, values: Sequence[object]) -> str | UnknownText:
        return str(self.formatted(template, template.format, *map(self.shown, values)))


def _only_holds(symbol: str, *operands: object) -> bool:
    """Whether the result is known although an operand is not."""
    return symbol in ("in", "not in") and isinstance(operands[1], list | tuple | dict) and not operands[1]
