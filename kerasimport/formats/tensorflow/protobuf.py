"""Reads protobuf's wire format, without a schema."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


def read_varint(data: bytes | memoryview, position: int) -> tuple[int, int]:
    """The unsigned number at `position`, and the position after it."""
    value = 0
    for shift in range(0, 70, 7):
        if position >= len(data):
            break
        byte, position = data[position], position + 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value & (2**64 - 1), position
    raise ValueError("a number in it breaks off")


class Message:
    """One level of a message. Inner messages are parsed when asked for, so depth costs nothing."""

    def __init__(self, data: bytes | memoryview = b"") -> None:
        self._numbers: dict[int, list[int]] = defaultdict(list)
        self._chunks: dict[int, list[memoryview]] = defaultdict(list)
        view, position = memoryview(data), 0
        while position < len(view):
            key, position = read_varint(view, position)
            field, kind = key >> 3, key & 7
            if not field or kind not in (_VARINT, _LENGTH_DELIMITED, *_FIXED_SIZES):
                raise ValueError("it is no valid protobuf")
            if kind == _VARINT:
                value, position = read_varint(view, position)
                self._numbers[field].append(value)
                continue
            size, start = (
                (_FIXED_SIZES[kind], position) if kind in _FIXED_SIZES else read_varint(view, position)
            )
            position = start + size
            if position > len(view):
                raise ValueError("it is truncated: a protobuf field breaks off")
            if kind == _LENGTH_DELIMITED:
                self._chunks[field].append(view[start:position])
            else:
                self._numbers[field].append(int.from_bytes(view[start:position], "little"))

    def __contains__(self, field: int) -> bool:
        return bool(self._numbers.get(field) or self._chunks.get(field))

    def number(self, field: int) -> int:
        return _signed(self._numbers.get(field, [0])[-1])

    def numbers(self, field: int) -> list[int]:
        """A repeated field of varints, packed or not."""
        values = list(self._numbers.get(field, ()))
        for chunk in self.chunks(field):
            position = 0
            while position < len(chunk):
                value, position = read_varint(chunk, position)
                values.append(value)
        return [_signed(value) for value in values]

    def chunks(self, field: int) -> list[memoryview]:
        return self._chunks.get(field, [])

    def chunk(self, field: int) -> memoryview:
        return self._chunks.get(field, [memoryview(b"")])[-1]

    def text(self, field: int) -> str:
        return str(self.chunk(field), "utf-8")

    def message(self, field: int) -> Message:
        return Message(self.chunk(field))

    def messages(self, field: int) -> Iterator[Message]:
        return map(Message, self.chunks(field))


def _signed(value: int) -> int:
    return value - 2**64 if value >= 2**63 else value
