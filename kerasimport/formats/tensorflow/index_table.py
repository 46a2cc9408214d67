"""Reads the index of a checkpoint: a sorted table in LevelDB's format."""

from collections.abc import Iterator

import google_crc32c
import numpy as np
from numpy.typing import NDArray

from kerasimport.errors import UnsupportedError
from kerasimport.formats.blobs import Blob
from kerasimport.formats.damage import DamageError, truncated
from kerasimport.formats.tensorflow import INDEX_MAGIC

_FOOTER_SIZE = 48
_LONGEST_KEY = 2**14


def read_index(index: Blob) -> Iterator[tuple[bytes, bytes]]:
    """Each key, with its value."""
    table = index.read_config()
    if len(table) < _FOOTER_SIZE or not table.endswith(INDEX_MAGIC):
        raise truncated(index.label, "it does not end as a checkpoint's index does")
    (_, _, offset, size), _ = read_varints(table[-_FOOTER_SIZE:], 4)  # The first block is unused.
    end = key_bytes = 0
    for _, handle in _read_block(table, offset, size):
        (offset, size), _ = read_varints(handle, 2)
        if offset < end:
            raise DamageError("its blocks overlap")
        end = offset + size
        for key, value in _read_block(table, offset, size):
            key_bytes += len(key)
            index.reading.limits.check("config_bytes", key_bytes, "The size of the checkpoint's keys")
            yield key, value


def read_varints(data: bytes, count: int, position: int = 0) -> tuple[list[int], int]:
    """The unsigned numbers from `position` on, and the position after them."""
    numbers: list[int] = []
    value = shift = 0
    while len(numbers) < count:
        if position >= len(data) or shift > 63:
            raise DamageError("a number in it breaks off")
        byte, position = data[position], position + 1
        value, shift = value | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            numbers.append(value)
            value = shift = 0
    return numbers, position


def has_checksum(data: bytes | NDArray[np.uint8], masked: int) -> bool:
    crc: int = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF == masked


def _read_block(table: bytes, offset: int, size: int) -> Iterator[tuple[bytes, bytes]]:
    """Each key gives only what it does not share with the key before it."""
    block, trailer = table[offset : offset + size + 1], table[offset + size + 1 : offset + size + 5]
    if size < 4 or len(trailer) < 4 or not has_checksum(block, int.from_bytes(trailer, "little")):
        raise DamageError("the checksum of a block is wrong")
    if block[-1]:
        raise UnsupportedError(
            "The checkpoint's index is compressed, which TensorFlow itself does not write."
        )
    end = size - 4 - 4 * int.from_bytes(block[-5:-1], "little")  # Restart points and their count follow.
    key, position = b"", 0
    while position < end:
        (shared, added, length), position = read_varints(block, 3, position)
        if shared > len(key) or shared + added > _LONGEST_KEY or position + added + length > end:
            raise DamageError("an entry of a block breaks off")
        key = key[:shared] + block[position : position + added]
        position += added + length
        yield key, block[position - length : position]
