"""Reads TensorFlow's checkpoint bundle: an index in LevelDB's table format, and shards of raw data."""

import math
import struct
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from kerasimport.errors import BadFileError, UnsupportedError
from kerasimport.formats.blobs import Blob, blaming
from kerasimport.formats.diagnosis import refuse_placeholder, truncated
from kerasimport.formats.hdf5.reading import widen_bfloat16
from kerasimport.formats.tensorflow.protobuf import Message, read_varint
from kerasimport.formats.tensors import StoredTensor

MAGIC = bytes.fromhex("57fb808b247547db")  # The last bytes of an index.
_FOOTER_SIZE = 48
_STRING, _BFLOAT16 = 7, 14
_DTYPES = {1: "<f4", 2: "<f8", 3: "<i4", 4: "u1", 5: "<i2", 6: "i1", 9: "<i8", 10: "?", 17: "<u2", 19: "<f2"}
_DTYPES |= {_BFLOAT16: "<u2", 22: "<u4", 23: "<u8"}

# Fields of BundleHeaderProto and BundleEntryProto.
_SHARD_COUNT, _BIG_ENDIAN = 1, 2
_DTYPE, _SHAPE, _SHARD, _OFFSET, _SIZE, _CHECKSUM, _SLICES = range(1, 8)


class Checkpoint:
    def __init__(self, index: Blob) -> None:
        self.label, self._index = index.label, index
        with blaming(index.label):
            refuse_placeholder(index)
            self._entries = dict(self._read_table(index.read_config()))
            header = Message(self._entries.pop(""))
        if header.number(_BIG_ENDIAN):
            raise UnsupportedError(
                f"{index.label} was written on a big-endian machine, which is not supported."
            )
        count, prefix = header.number(_SHARD_COUNT), index.name.removesuffix(".index")
        self._shards = [index.beside(f"{prefix}.data-{n:05}-of-{count:05}", "shard") for n in range(count)]
        for shard in self._shards:
            refuse_placeholder(shard)

    def __contains__(self, key: str) -> bool:
        return key in self._entries

    def tensor(self, key: str, name: str) -> StoredTensor:
        """Strings come as an array of bytes objects."""
        entry = Message(self._entries[key])
        code, shape = entry.number(_DTYPE), read_shape(entry.message(_SHAPE))
        if code not in (_STRING, *_DTYPES):
            raise UnsupportedError(
                f"{name!r:.200} in {self.label} is of a type (number {code}) that is not supported."
            )
        if _SLICES in entry:
            return self._sliced(key, name, shape, entry)
        if not 0 <= entry.number(_SHARD) < len(self._shards):
            raise ValueError(f"{name!r:.200} lies in a shard that does not exist")
        shard, offset, size = self._shards[entry.number(_SHARD)], entry.number(_OFFSET), entry.number(_SIZE)
        stored = np.dtype(_DTYPES.get(code, object))
        fits = size >= math.prod(shape) if code == _STRING else size == math.prod(shape) * stored.itemsize
        if offset < 0 or not fits:
            raise ValueError(f"the size of {name!r:.200} does not fit its shape")
        if offset + size > shard.size:
            raise truncated(
                shard.label, f"it has {shard.size:,} bytes, but a tensor ends at {offset + size:,}"
            )
        read = partial(self._read, entry, shard, name)
        return StoredTensor(name, shape, np.dtype("float32") if code == _BFLOAT16 else stored, read)

    def _sliced(self, key: str, name: str, shape: tuple[int, ...], entry: Message) -> StoredTensor:
        """A sharded variable: its entry lists blocks, each of which has an entry of its own."""
        blocks: list[tuple[tuple[slice, ...], StoredTensor]] = []
        for block in entry.messages(_SLICES):
            extents = [(each.number(1), each.number(2) if 2 in each else -1) for each in block.messages(1)]
            part = self.tensor(_slice_key(key, extents), name)
            place = tuple(slice(start, None if count < 0 else start + count) for start, count in extents)
            if part.shape != tuple(len(range(n)[span]) for n, span in zip(shape, place, strict=True)):
                raise ValueError(f"a shard of {name!r:.200} does not fit its place")
            blocks.append((place, part))
        if sum(math.prod(part.shape) for _, part in blocks) != math.prod(shape):
            raise ValueError(f"the shards of {name!r:.200} do not add up to it")

        def read() -> np.ndarray[Any, Any]:
            whole, filled = np.empty(shape, blocks[0][1].dtype), np.zeros(shape, bool)
            for place, part in blocks:
                whole[place], filled[place] = part.read(), True
            if not filled.all():
                raise BadFileError(f"{self.label} is damaged: the shards of {name!r:.200} overlap.")
            return whole

        return StoredTensor(name, shape, blocks[0][1].dtype, read)

    def _read(self, entry: Message, shard: Blob, name: str) -> np.ndarray[Any, Any]:
        code, shape, size = entry.number(_DTYPE), read_shape(entry.message(_SHAPE)), entry.number(_SIZE)
        if code == _STRING:
            shard.reading.limits.check("config_bytes", size, f"The size of {name!r:.200} in bytes")
        with blaming(shard.label):
            raw = np.empty(size, np.uint8)
            shard.read_into(raw.data, entry.number(_OFFSET))
            array, summed = _strings(raw.tobytes(), math.prod(shape)) if code == _STRING else (None, raw)
            if _masked_checksum(summed) != entry.number(_CHECKSUM):
                raise BadFileError(
                    f"{shard.label} is damaged: the checksum of {name!r:.200} is wrong. Download or save it "
                    "again."
                )
            array = (raw.view(_DTYPES[code]) if array is None else array).reshape(shape)
            return widen_bfloat16(array) if code == _BFLOAT16 else array

    def _read_table(self, table: bytes) -> Iterator[tuple[str, bytes]]:
        if len(table) < _FOOTER_SIZE or not table.endswith(MAGIC):
            raise truncated(self.label, "it does not end as a checkpoint's index does")
        footer = table[-_FOOTER_SIZE:]
        _, _, position = _read_handle(footer, 0)
        offset, size, _ = _read_handle(footer, position)
        end = key_bytes = 0
        for _, handle in _read_block(table, offset, size):
            offset, size, _ = _read_handle(handle, 0)
            if offset < end:
                raise ValueError("its blocks overlap")
            end = offset + size
            for key, value in _read_block(table, offset, size):
                key_bytes += len(key)
                self._index.reading.limits.check(
                    "config_bytes", key_bytes, "The size of the checkpoint's keys"
                )
                yield key.decode(errors="surrogateescape"), value


def read_shape(shape: Message) -> tuple[int, ...]:
    """From a TensorShapeProto."""
    sizes = tuple(dimension.number(1) for dimension in shape.messages(2))
    if len(sizes) > 32 or min(sizes, default=0) < 0:
        raise ValueError("a tensor has an impossible shape")
    return sizes


def _slice_key(key: str, extents: list[tuple[int, int]]) -> str:
    """In TensorFlow's OrderedCode: 0, the variable's key, its rank, and each axis's start and length."""
    name = key.encode(errors="surrogateescape").replace(b"\0", b"\0\xff")
    rank = bytes([1, len(extents)]) if extents else b"\0"
    numbers = b"".join(_ordered_code(number) for extent in extents for number in extent)
    return (b"\0" + name + b"\0\1" + rank + numbers).decode(errors="surrogateescape")


def _ordered_code(number: int) -> bytes:
    """Two's complement, with as many leading bits flipped as it takes bytes."""
    size = max(number, ~number).bit_length() // 7 + 1
    flipped = ((1 << size) - 1) << (7 * size)
    return (number % (1 << 8 * size) ^ flipped).to_bytes(size, "big")


def _read_handle(data: bytes, position: int) -> tuple[int, int, int]:
    offset, position = read_varint(data, position)
    return offset, *read_varint(data, position)


def _read_block(table: bytes, offset: int, size: int) -> Iterator[tuple[bytes, bytes]]:
    """Each key gives only what it does not share with the key before it."""
    block, trailer = table[offset : offset + size + 1], table[offset + size + 1 : offset + size + 5]
    if size < 4 or len(trailer) < 4 or _masked_checksum(block) != int.from_bytes(trailer, "little"):
        raise ValueError("the checksum of a block is wrong")
    if block[-1]:
        raise UnsupportedError(
            "The checkpoint's index is compressed, which TensorFlow itself does not write."
        )
    end = size - 4 - 4 * int.from_bytes(block[-5:-1], "little")  # Restart points and their count follow.
    key, position = b"", 0
    while position < end:
        shared, position = read_varint(block, position)
        added, length, position = _read_handle(block, position)
        if shared > len(key) or shared + added > 2**14 or position + added + length > end:
            raise ValueError("an entry of a block breaks off")
        key = key[:shared] + block[position : position + added]
        position += added + length
        yield key, block[position - length : position]


def _strings(raw: bytes, count: int) -> tuple[np.ndarray[Any, Any], bytes]:
    """The strings, and what their checksum covers. Their lengths come first, then a checksum of those."""
    lengths, position = [], 0
    for _ in range(count):
        length, position = read_varint(raw, position)
        lengths.append(length)
    if position + 4 + sum(lengths) != len(raw):
        raise ValueError("the lengths of its strings are wrong, as is its checksum")
    summed, position = struct.pack(f"<{count}I", *lengths) + raw[position:], position + 4
    strings = np.empty(count, object)
    for number, length in enumerate(lengths):
        strings[number], position = raw[position : position + length], position + length
    return strings, summed


def _masked_checksum(data: Any) -> int:
    import google_crc32c

    crc: int = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
