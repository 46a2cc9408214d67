"""Reads a marshalled code object into plain data, within bounds. Nothing here can run."""

import itertools
import math
import struct
from dataclasses import dataclass, field
from typing import TypeVar

from kerasimport.errors import LimitError
from kerasimport.interpreter.program import Version
from kerasimport.interpreter.values import DEEPEST, MOST_OBJECTS

T = TypeVar("T")

# On Windows, Keras turns every backslash in the marshalled bytes into a slash.
SLASH, BACKSLASH = 0x2F, 0x5C
LAYOUTS = ((3, 0), (3, 8), (3, 11), (3, 14))  # `Reader` tells versions apart only at these.

_MOST_LONG_DIGITS = 32
_REMEMBER = 0x80
_CELL, _FREE = 0x40, 0x80
_SINGLETONS = {"N": None, "T": True, "F": False, ".": ...}


class MisreadError(Exception):
    """The bytes are not what this version of Python writes."""


@dataclass(frozen=True, eq=False)
class CodeObject:
    name: str
    filename: str
    flags: int
    positional: int
    keyword_only: int
    bytecode: bytes
    offset: int  # Of the bytecode within the marshalled bytes.
    constants: tuple[object, ...]
    names: tuple[str, ...]
    variables: tuple[str, ...]  # Arguments first and free variables last, as from Python 3.11.
    cells: tuple[int, ...]  # The variables that inner functions share.
    free: int
    line_table: bytes


@dataclass
class Reader:
    """One attempt to read `data` as `version` wrote it."""

    data: bytes
    version: Version
    repairing: bool = False
    suspects: set[int] = field(default_factory=set)  # The slashes that would matter if they were backslashes.
    _position: int = 0
    _objects: int = 0
    _deepest: int = 0
    _remembered: list[tuple[object, int, int] | None] = field(default_factory=list)  # With size and height.
    _interned: list[str] = field(default_factory=list)

    def read(self) -> CodeObject:
        code = self._object(0)
        if not isinstance(code, CodeObject) or self._position != len(self.data):
            raise MisreadError
        return code

    def _take(self, count: int) -> bytes:
        start, self._position = self._position, self._position + count
        if count < 0 or self._position > len(self.data):
            raise MisreadError
        return self.data[start : self._position]

    def suspect(self, raw: bytes, start: int) -> None:
        if SLASH in raw:
            self.suspects.update(place for place, byte in enumerate(raw, start) if byte == SLASH)

    def _int(self, width: int = 4) -> int:
        raw = self._take(width)
        self.suspect(raw, self._position - width)
        return int.from_bytes(raw, "little", signed=width > 1)

    def _reach(self, objects: int, depth: int) -> None:
        self._objects, self._deepest = self._objects + objects, max(self._deepest, depth)
        if self._objects > MOST_OBJECTS or depth > DEEPEST:
            raise LimitError(
                f"its code holds over {MOST_OBJECTS:,} objects, or nests them over {DEEPEST} deep"
            )

    def _object(self, depth: int) -> object:
        objects_before, deepest_before, self._deepest = self._objects, self._deepest, depth
        self._reach(1, depth)
        (tag,) = self._take(1)
        remember, place = tag & _REMEMBER, len(self._remembered)
        if remember and self.version < (3, 0):
            raise MisreadError
        if remember:
            self._remembered.append(None)
        value = self._value(chr(tag & ~_REMEMBER), depth)
        if remember:
            self._remembered[place] = value, self._objects - objects_before, self._deepest - depth
        self._deepest = max(self._deepest, deepest_before)
        return value

    def _value(self, tag: str, depth: int) -> object:
        python2 = self.version < (3, 0)
        match tag:
            case "N" | "T" | "F" | ".":
                return _SINGLETONS[tag]
            case "i" | "I":
                return self._int(4 if tag == "i" else 8)
            case "l":
                return self._long()
            case "g":
                return self._float()
            case "y":
                return complex(self._float(), self._float())
            case "s" | "t" if python2:
                text = self._take(self._int()).decode("latin-1")
                self._interned += [text] * (tag == "t")
                return text
            case "R" if python2:
                return _item(self._interned, self._int())
            case "s":
                return self._take(self._int())
            case "u" | "t" | "a" | "A" | "z" | "Z":
                return self._take(self._int(1 if tag in "zZ" else 4)).decode("utf-8", "replace")
            case "(" | ")" | ">":
                count = self._int(1 if tag == ")" else 4)
                if not 0 <= count <= len(self.data):
                    raise MisreadError
                items = tuple([self._object(depth + 1) for _ in range(count)])
                return _frozen(items) if tag == ">" else items
            case ":" if self.version >= (3, 14):
                return slice(*[self._object(depth + 1) for _ in range(3)])
            case "r" if remembered := _item(self._remembered, self._int()):
                value, objects, height = remembered
                self._reach(objects, depth + height)
                return value
            case "c":
                return self._code(depth + 1)
        raise MisreadError

    def _long(self) -> int:
        count = self._int()
        if abs(count) > _MOST_LONG_DIGITS:
            raise MisreadError
        magnitude = sum(self._int(2) << 15 * place for place in range(abs(count)))
        return -magnitude if count < 0 else magnitude

    def _float(self) -> float:
        raw = self._take(8)
        spellings = [(SLASH, BACKSLASH) if byte == SLASH and self.repairing else (byte,) for byte in raw]
        values: list[float] = [struct.unpack("<d", bytes(each))[0] for each in itertools.product(*spellings)]
        # People write short decimals, and a changed byte makes one by accident about once in 10^8.
        likely = [value for value in values if float(f"{value:.8g}") == value] or values
        if not all(math.isclose(value, likely[0], rel_tol=1e-8) for value in likely[1:]):
            self.suspect(raw, self._position - 8)
            return values[0]
        return likely[0]

    def _code(self, depth: int) -> CodeObject:
        version = self.version
        count = 4 if version < (3, 0) else 6 if (3, 8) <= version < (3, 11) else 5
        header = struct.unpack(f"<{count}I", self._take(4 * count))
        positional, flags = header[0], header[-1]
        keyword_only = 0 if version < (3, 0) else header[1 if version < (3, 8) else 2]
        bytecode = self._bytes(depth)
        offset = self._position - len(bytecode)
        constants, names, variables = self._typed(tuple, depth), self._names(depth), self._names(depth)
        if version >= (3, 11):
            kinds = self._bytes(depth)
            cells = tuple(slot for slot, kind in enumerate(kinds) if kind & _CELL)
            free = sum(bool(kind & _FREE) for kind in kinds)
            consistent = len(kinds) == len(variables)
        else:
            consistent = header[-3] == len(variables)
            free_names, cell_names = self._names(depth), self._names(depth)
            slots = {name: slot for slot, name in enumerate(dict.fromkeys([*variables, *cell_names]))}
            consistent &= len(set(variables)) == len(variables)
            cells, free = tuple(map(slots.__getitem__, cell_names)), len(free_names)
            variables = (*slots, *free_names)
        filename, name = self._typed(str, depth), self._typed(str, depth)
        if version >= (3, 11):
            self._typed(str, depth)  # The qualified name.
        self._take(4)  # The first line's number.
        line_table = self._bytes(depth)
        if version >= (3, 11):
            self._bytes(depth)  # The exception table.
        if not consistent:
            raise MisreadError
        return CodeObject(
            name, filename, flags, positional, keyword_only, bytecode, offset,
            constants, names, variables, cells, free, line_table,
        )  # fmt: skip

    def _typed(self, kind: type[T], depth: int) -> T:
        if not isinstance(value := self._object(depth), kind):
            raise MisreadError
        return value

    def _bytes(self, depth: int) -> bytes:
        if self.version < (3, 0):
            return self._typed(str, depth).encode("latin-1", "replace")
        return self._typed(bytes, depth)

    def _names(self, depth: int) -> tuple[str, ...]:
        names: tuple[str, ...] = self._typed(tuple, depth)
        if not all(isinstance(name, str) for name in names):
            raise MisreadError
        return names


def _item(items: list[T], index: int) -> T:
    if not 0 <= index < len(items):
        raise MisreadError
    return items[index]


def _frozen(items: tuple[object, ...]) -> frozenset[object]:
    try:
        return frozenset(items)
    except TypeError:
        raise MisreadError from None
