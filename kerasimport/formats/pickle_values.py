"""Reads what a pickle says, without doing it: nothing that it names is imported, called or built."""

from __future__ import annotations

import math
import pickletools
import re
from dataclasses import dataclass, field
from typing import IO

from kerasimport.formats.blobs import Blob
from kerasimport.formats.diagnosis import truncated

_OPCODES = {opcode.code.encode("latin-1"): opcode for opcode in pickletools.opcodes}
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_BYTES_PER_OPCODE = 16  # What each counts towards the limit for configs.


@dataclass(frozen=True)
class Name:
    """A class or a function."""

    module: object
    name: object


@dataclass(eq=False)
class Call:
    """An object that unpickling would make."""

    function: object
    arguments: list[object]
    state: object = None
    items: list[object] = field(default_factory=list)  # What would be put into it afterwards.

    def is_to(self, *names: str) -> bool:
        return isinstance(self.function, Name) and self.function.name in names


@dataclass(frozen=True)
class Array:
    """A NumPy array. Its dtype is spelled as in "<f4"."""

    dtype: str
    shape: tuple[int, ...]
    is_fortran: bool
    data: object = field(repr=False)


def read_pickles(blob: Blob) -> list[object]:
    """Each object that was dumped into the file. Tuples and sets come as lists, and dicts as `Pairs`."""
    reader, values = _Reader(blob), []
    while not reader.at_end():
        values.append(reader.read_value())
    return values


class Pairs(list[object]):
    """A dict, as its keys and values in turn. Its keys need not be hashable here."""

    def by_text(self) -> dict[str, object]:
        return {key: value for key, value in zip(self[::2], self[1::2], strict=True) if isinstance(key, str)}


def bytes_of(value: object) -> bytes | None:
    """Python 2 keeps bytes in a str, and so do the protocols before 3."""
    match value:
        case bytes() | bytearray():
            return bytes(value)
        case str() if max(value, default="") <= "\xff":
            return value.encode("latin-1")
        case Call(arguments=[str(text), "latin1"]) if value.is_to("encode"):
            return bytes_of(text)
        case Call(arguments=[]) if value.is_to("bytes"):
            return b""
    return None


def array_of(value: object) -> Array | None:
    match value:
        case Array():
            return value
        case Call(state=[_, list(shape), dtype, is_fortran, data]) if value.is_to("_reconstruct"):
            return Array(_dtype_name(dtype), _sizes(shape), bool(is_fortran), data)
        case Call(arguments=[data, dtype, list(shape), order]) if value.is_to("_frombuffer"):
            return Array(_dtype_name(dtype), _sizes(shape), order == "F", data)
        case Call(arguments=[dtype, data]) if value.is_to("scalar"):
            return Array(_dtype_name(dtype), (), False, data)
    return None


def _dtype_name(dtype: object) -> str:
    match dtype:
        case Call(arguments=[str(code), *_], state=[_, str(byte_order), _, _, _, int(size), *_]):
            return byte_order + (f"{code[0]}{size}" if size >= 0 else code)  # For text, it counts letters.
    raise ValueError("an array has no dtype")


def _holds_objects(dtype: object) -> bool:
    match dtype:
        case Call(state=[_, _, _, _, _, _, _, int(flags), *_]):
            return bool(flags & 1)
    return False


def _sizes(shape: object) -> tuple[int, ...]:
    if isinstance(shape, list) and len(shape) <= 32 and all(type(n) is int and n >= 0 for n in shape):
        return tuple(shape)
    raise ValueError("an array has an impossible shape")


class _Reader:
    """`pickletools` knows each opcode's argument. It reads that from this object, as from a file."""

    def __init__(self, blob: Blob) -> None:
        self._blob, self._count = blob, 0
        self._file: IO[bytes] = blob.seekable()

    def at_end(self) -> bool:
        return self._file.tell() >= self._blob.size

    def read(self, count: int) -> bytes:
        if count > self._blob.size - self._file.tell():
            raise truncated(self._blob.label, "its pickle breaks off")
        return self._file.read(count)

    def readline(self) -> bytes:
        line = self._file.readline()
        return line if line.endswith(b"\n") else self.read(1)

    def read_value(self, of_joblib: bool = True) -> object:
        frames: list[list[object]] = [[]]  # A mark starts a new one.
        memo: dict[object, object] = {}
        while (opcode := self._next_opcode()).name != "STOP":
            name, stack, argument = opcode.name, frames[-1], self._argument(opcode)
            if name == "MARK":
                frames.append([])
            elif name in ("PUT", "BINPUT", "LONG_BINPUT", "MEMOIZE"):
                memo[len(memo) if name == "MEMOIZE" else argument] = stack[-1]
            elif name in ("GET", "BINGET", "LONG_BINGET"):
                stack.append(memo[argument])
            elif name == "DUP":
                stack.append(stack[-1])
            else:
                operands = _take_operands(opcode, frames)
                value = _result(name, argument, operands)
                if name == "BUILD" and of_joblib:
                    value = self._with_inline_array(value)
                frames[-1] += [value] * len(opcode.stack_after)
        return frames[-1].pop()

    def _next_opcode(self) -> pickletools.OpcodeInfo:
        self._count += _BYTES_PER_OPCODE
        what = f"The size of the objects in the pickle {self._blob.label}, in bytes,"
        self._blob.reading.limits.check("config_bytes", self._count, what)
        if (code := self.read(1)) not in _OPCODES:
            raise ValueError("its pickle holds an unknown opcode")
        return _OPCODES[code]

    def _argument(self, opcode: pickletools.OpcodeInfo) -> object:
        if opcode.name == "STRING":  # `pickletools` takes only ASCII here.
            return self.readline()[1:-2].decode("unicode_escape")
        return opcode.arg.reader(self) if opcode.arg else None  # type: ignore[arg-type]

    def _with_inline_array(self, value: object) -> object:
        """joblib puts an array's bytes behind the object that describes it, between two opcodes."""
        if not (isinstance(value, Call) and isinstance(value.state, Pairs)):
            return value
        # The protocols before 2 pass the class to a function.
        makers = [value.function, *value.arguments[:1]]
        if not any(isinstance(maker, Name) and maker.name == "NumpyArrayWrapper" for maker in makers):
            return value
        state = value.state.by_text()
        dtype, shape = _dtype_name(state["dtype"]), _sizes(state["shape"])
        if _holds_objects(state["dtype"]):
            value.items.append(self.read_value(of_joblib=False))
            return value
        if state.get("numpy_array_alignment_bytes"):
            self.read(self.read(1)[0])
        data = self.read(math.prod(shape) * int(re.sub(r"\D", "", dtype)))
        return Array(dtype, shape, state["order"] == "F", data)


def _take_operands(opcode: pickletools.OpcodeInfo, frames: list[list[object]]) -> list[object]:
    wanted = opcode.stack_before
    has_mark = pickletools.markobject in wanted or (opcode.name == "POP" and not frames[-1])
    marked = frames.pop() if has_mark else []
    count = max(len(wanted) - 2 * has_mark, 0)
    return [frames[-1].pop() for _ in range(count)][::-1] + marked


def _result(name: str, argument: object, operands: list[object]) -> object:
    match name, operands:
        case "GLOBAL", _:
            return Name(*str(argument).split(" ", 1))
        case "STACK_GLOBAL", [module, attribute]:
            return Name(module, attribute)
        case "REDUCE" | "NEWOBJ" | "NEWOBJ_EX", [function, list(arguments), *keywords]:
            return Call(function, arguments, items=keywords)
        case "OBJ" | "INST" | "BINPERSID", _:
            return Call(argument, operands)
        case "BUILD", [Call() as target, state]:
            target.state = state
            return target
        case "APPEND" | "APPENDS" | "SETITEM" | "SETITEMS" | "ADDITEMS", [
            list(items) | Call(items=items),
            *more,
        ]:
            items.extend(more)
            return operands[0]
        case "EMPTY_DICT" | "DICT", _:
            return Pairs(operands)
        case "READONLY_BUFFER" | "BUILD", [target, *_]:
            return target
    is_collection = name.startswith(("EMPTY_", "TUPLE", "LIST", "FROZENSET"))
    return operands if is_collection else _CONSTANTS.get(name, argument)
