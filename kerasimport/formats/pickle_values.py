"""Reads what a pickle says, without doing it: nothing that it names is imported, called or built."""

import math
import pickletools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO

from kerasimport.formats.blobs import Blob
from kerasimport.formats.damage import DamageError, truncated
from kerasimport.formats.tensors import checked_shape

_OPCODES = {opcode.code.encode("latin-1"): opcode for opcode in pickletools.opcodes}
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_ADDITIONS = ("APPEND", "APPENDS", "SETITEM", "SETITEMS", "ADDITEMS")
_BYTES_PER_OPCODE = 16  # What each counts towards the limit for configs.


@dataclass(frozen=True)
class PickledName:
    """A class or a function."""

    module: object
    name: object


@dataclass(eq=False)
class PickledCall:
    """An object that unpickling would make."""

    function: object
    arguments: list[object]
    state: object = None
    items: list[object] = field(default_factory=list)  # What would be put into it afterwards.

    def is_to(self, *names: str) -> bool:
        return isinstance(self.function, PickledName) and self.function.name in names


@dataclass(frozen=True)
class PickledArray:
    """A NumPy array. Its dtype is spelled as in "<f4"."""

    dtype: str
    shape: tuple[int, ...]
    is_fortran: bool
    data: object = field(repr=False)


def read_pickles(blob: Blob) -> list[object]:
    """Each object that was dumped into the file. Tuples and sets come as lists, and dicts as `Pairs`."""
    reader, values = _PickleReader(blob), []
    while reader.file.tell() < blob.size:
        values.append(reader.read_value())
    return values


class ByteText(str):
    """Python 2's `str`, with a letter for each byte."""

    __slots__ = ()


class Pairs(list[object]):
    """A dict, as its keys and values in turn. Its keys need not be hashable here."""

    def by_text(self) -> dict[str, object]:
        return {key: value for key, value in zip(self[::2], self[1::2], strict=False) if isinstance(key, str)}


def walk(root: object) -> Iterator[object]:
    seen, pending = set(), [root]
    while pending:
        value = pending.pop()
        if id(value) in seen:
            continue
        seen.add(id(value))
        yield value
        match value:
            case list():
                pending += value
            case PickledCall():
                pending += [value.function, value.arguments, value.state, value.items]
            case PickledArray():
                pending.append(value.data)


def bytes_of(value: object) -> bytes | None:
    """Python 2 keeps bytes in a str, and so do the protocols before 3."""
    match value:
        case bytes() | bytearray():
            return bytes(value)
        case str() if max(value, default="") <= "\xff":
            return value.encode("latin-1")
        case PickledCall(arguments=[str(text), "latin1"]) if value.is_to("encode"):
            return bytes_of(text)
        case PickledCall(arguments=[]) if value.is_to("bytes"):
            return b""
    return None


def array_of(value: object) -> PickledArray | None:
    match value:
        case PickledArray():
            return value
        case PickledCall(state=[_, list(shape), dtype, is_fortran, data]) if value.is_to("_reconstruct"):
            return PickledArray(_dtype_name(dtype), checked_shape(shape), bool(is_fortran), data)
        case PickledCall(arguments=[data, dtype, list(shape), order]) if value.is_to("_frombuffer"):
            return PickledArray(_dtype_name(dtype), checked_shape(shape), order == "F", data)
        case PickledCall(arguments=[dtype, data]) if value.is_to("scalar"):
            return PickledArray(_dtype_name(dtype), (), False, data)
    return None


def _dtype_name(dtype: object) -> str:
    match dtype:
        case PickledCall(arguments=[str(code), *_], state=[_, str(byte_order), _, _, _, int(size), *_]) if (
            size < 2**31
        ):
            return byte_order + (f"{code[:1]}{size}" if size >= 0 else code)  # For text, it counts letters.
    raise DamageError("an array has no dtype")


def _holds_objects(dtype: object) -> bool:
    match dtype:
        case PickledCall(state=[_, _, _, _, _, _, _, int(flags), *_]):
            return bool(flags & 1)
    return False


class _PickleReader:
    """`pickletools` knows each opcode's argument. It reads that from this object, as from a file."""

    def __init__(self, blob: Blob) -> None:
        self._blob, self._count = blob, 0
        self.file: IO[bytes] = blob.seekable()

    def read(self, count: int) -> bytes:
        if count > self._blob.size - self.file.tell():
            raise truncated(self._blob.label, "its pickle breaks off")
        return self.file.read(count)

    def readline(self) -> bytes:
        line = self.file.readline()
        return line if line.endswith(b"\n") else self.read(1)

    def read_value(self, of_joblib: bool = True) -> object:
        frames: list[list[object]] = [[]]  # A mark starts a new one.
        memo: dict[object, object] = {}
        while (opcode := self._next_opcode()).name != "STOP":
            name, argument = opcode.name, self._argument(opcode)
            if name == "MARK":
                frames.append([])
            elif name in ("PUT", "BINPUT", "LONG_BINPUT", "MEMOIZE"):
                memo[len(memo) if name == "MEMOIZE" else argument] = _top(frames[-1], 1)[0]
            elif name in ("GET", "BINGET", "LONG_BINGET"):
                if argument not in memo:
                    raise DamageError("its pickle refers to an object that it does not hold")
                frames[-1].append(memo[argument])
            elif name == "DUP":
                frames[-1] += _top(frames[-1], 1)
            else:
                operands = _take_operands(opcode, frames)
                value = _result(name, argument, operands)
                if name == "BUILD" and of_joblib:
                    value = self._with_inline_array(value)
                frames[-1] += [value] * len(opcode.stack_after)
        return _top(frames[-1], 1)[0]

    def _next_opcode(self) -> pickletools.OpcodeInfo:
        self._count += _BYTES_PER_OPCODE
        what = f"The size of the objects in the pickle {self._blob.label}, in bytes,"
        self._blob.reading.limits.check("config_bytes", self._count, what)
        if (code := self.read(1)) not in _OPCODES:
            raise DamageError("its pickle holds an unknown opcode")
        return _OPCODES[code]

    def _argument(self, opcode: pickletools.OpcodeInfo) -> object:
        try:
            if opcode.name == "STRING":  # `pickletools` takes only ASCII here.
                return ByteText(self.readline()[1:-2].decode("unicode_escape"))
            value = opcode.arg.reader(self) if opcode.arg else None  # type: ignore[arg-type]
            return ByteText(value) if opcode.name.endswith("BINSTRING") else value
        except (ValueError, DeprecationWarning) as error:  # The latter is for an unknown escape.
            raise DamageError(f"its pickle holds a bad {opcode.name}") from error

    def _with_inline_array(self, value: object) -> object:
        """joblib puts an array's bytes behind the object that describes it, between two opcodes."""
        if not (isinstance(value, PickledCall) and isinstance(value.state, Pairs)):
            return value
        # The protocols before 2 pass the class to a function.
        makers = [value.function, *value.arguments[:1]]
        if not any(isinstance(maker, PickledName) and maker.name == "NumpyArrayWrapper" for maker in makers):
            return value
        state = value.state.by_text()
        dtype, shape = _dtype_name(state.get("dtype")), checked_shape(state.get("shape"))
        if _holds_objects(state["dtype"]):
            value.items.append(self.read_value(of_joblib=False))
            return value
        if state.get("numpy_array_alignment_bytes"):
            self.read(self.read(1)[0])
        if not (item_size := re.search("[0-9]{1,10}", dtype)):
            raise DamageError("an array's dtype has no size")
        data = self.read(math.prod(shape) * int(item_size[0]))
        return PickledArray(dtype, shape, state.get("order") == "F", data)


def _take_operands(opcode: pickletools.OpcodeInfo, frames: list[list[object]]) -> list[object]:
    wanted = opcode.stack_before
    has_mark = pickletools.markobject in wanted or (opcode.name == "POP" and not frames[-1])
    if has_mark and len(frames) < 2:
        raise DamageError("its pickle lacks a mark")
    marked = frames.pop() if has_mark else []
    operands = _top(frames[-1], max(len(wanted) - 2 * has_mark, 0))
    del frames[-1][len(frames[-1]) - len(operands) :]
    return operands + marked


def _top(stack: list[object], count: int) -> list[object]:
    if count > len(stack):
        raise DamageError("its pickle lacks an operand")
    return stack[len(stack) - count :]


def _result(name: str, argument: object, operands: list[object]) -> object:
    match name, operands:
        case "GLOBAL", _:
            return PickledName(*str(argument).split(" ", 1))
        case "STACK_GLOBAL", [module, attribute]:
            return PickledName(module, attribute)
        case "REDUCE" | "NEWOBJ" | "NEWOBJ_EX", [function, list(arguments), *keywords]:
            return PickledCall(function, arguments, items=keywords)
        case "OBJ" | "INST" | "BINPERSID", _:
            return PickledCall(argument, operands)
        case "BUILD", [PickledCall() as target, state]:
            target.state = state
            return target
        case _, [list(items) | PickledCall(items=items), *more] if name in _ADDITIONS:
            items.extend(more)
            return operands[0]
        case "EMPTY_DICT" | "DICT", _:
            return Pairs(operands)
        case "READONLY_BUFFER" | "BUILD", [target, *_]:
            return target
    is_collection = name.startswith(("EMPTY_", "TUPLE", "LIST", "FROZENSET"))
    return operands if is_collection else _CONSTANTS.get(name, argument)
