"""Reads TensorFlow's checkpoint bundle: an index, and shards of raw data."""

import math
from functools import partial
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from kerasimport.errors import BadFileError, UnsupportedError
from kerasimport.formats.blobs import Blob
from kerasimport.formats.damage import DamageError, damage_in, truncated
from kerasimport.formats.diagnosis import refuse_placeholder
from kerasimport.formats.tensorflow import schema
from kerasimport.formats.tensorflow.index_table import has_checksum, read_index, read_varints
from kerasimport.formats.tensorflow.protobuf import parse
from kerasimport.formats.tensorflow.schema import BundleEntryProto, BundleHeaderProto, TensorShapeProto
from kerasimport.formats.tensors import StoredTensor, checked_shape, widen_bfloat16

_DTYPES = {1: "<f4", 2: "<f8", 3: "<i4", 4: "u1", 5: "<i2", 6: "i1", 9: "<i8", 10: "?", 17: "<u2", 19: "<f2"}
_DTYPES |= {schema.DT_STRING: "O", schema.DT_BFLOAT16: "<u2", 22: "<u4", 23: "<u8"}


class Checkpoint:
    def __init__(self, index: Blob) -> None:
        self.label = index.label
        refuse_placeholder(index)
        with damage_in(index.label):
            self._entries = dict(read_index(index))
            header = parse(BundleHeaderProto, self._value(b"", "its header"))
        if header.endianness:
            raise UnsupportedError(
                f"{index.label} was written on a big-endian machine, which is not supported."
            )
        count, prefix = header.num_shards, index.name.removesuffix(".index")
        self._shards = [index.beside(f"{prefix}.data-{n:05}-of-{count:05}", "shard") for n in range(count)]
        for shard in self._shards:
            refuse_placeholder(shard)

    def __contains__(self, key: str) -> bool:
        return key.encode() in self._entries

    def tensor(self, key: str, name: str) -> StoredTensor:
        """Strings come as an array of bytes objects."""
        with damage_in(self.label):
            entry = parse(BundleEntryProto, self._value(key.encode(), name))
            return self._sliced(key, name, entry) if entry.slices else self._plain(name, entry)

    def _value(self, key: bytes, name: str) -> bytes:
        if key not in self._entries:
            raise DamageError(f"the entry for {name!r:.200} is missing")
        return self._entries[key]

    def _plain(self, name: str, entry: BundleEntryProto) -> StoredTensor:
        if entry.dtype not in _DTYPES:
            raise UnsupportedError(
                f"{name!r:.200} in {self.label} is of a type (number {entry.dtype}) that is not supported."
            )
        if not 0 <= entry.shard_id < len(self._shards):
            raise DamageError(f"{name!r:.200} lies in a shard that does not exist")
        shard, shape = self._shards[entry.shard_id], read_shape(entry.shape)
        stored, count, end = np.dtype(_DTYPES[entry.dtype]), math.prod(shape), entry.offset + entry.size
        fits = (
            entry.size >= count if entry.dtype == schema.DT_STRING else entry.size == count * stored.itemsize
        )
        if entry.offset < 0 or not fits:
            raise DamageError(f"the size of {name!r:.200} does not fit its shape")
        if end > shard.size:
            raise truncated(shard.label, f"it has {shard.size:,} bytes, but a tensor ends at {end:,}")
        dtype = np.dtype("float32") if entry.dtype == schema.DT_BFLOAT16 else stored
        return StoredTensor(name, shape, dtype, partial(_read, entry, shard, name))

    def _sliced(self, key: str, name: str, entry: BundleEntryProto) -> StoredTensor:
        """A sharded variable: its entry lists blocks, each of which has an entry of its own."""
        shape = read_shape(entry.shape)
        blocks: list[tuple[tuple[slice, ...], StoredTensor]] = []
        for block in entry.slices:
            extents = [(each.start, each.length if each.HasField("length") else -1) for each in block.extent]
            place = tuple(slice(start, None if count < 0 else start + count) for start, count in extents)
            sizes = tuple(len(range(size)[span]) for size, span in zip(shape, place, strict=False))
            if len(place) != len(shape):
                raise DamageError(f"a shard of {name!r:.200} has another rank")
            inner = parse(BundleEntryProto, self._value(_slice_key(key, extents), name))
            part = self._plain(name, inner)
            if (part.shape, inner.dtype) != (sizes, entry.dtype):
                raise DamageError(f"a shard of {name!r:.200} does not fit its place")
            blocks.append((place, part))
        if sum(math.prod(part.shape) for _, part in blocks) != math.prod(shape):
            raise DamageError(f"the shards of {name!r:.200} do not add up to it")

        def read() -> NDArray[np.generic]:
            whole, filled = np.empty(shape, blocks[0][1].dtype), np.zeros(shape, bool)
            for place, part in blocks:
                whole[place], filled[place] = part.read(), True
            if not filled.all():
                raise BadFileError(f"{self.label} is damaged: the shards of {name!r:.200} overlap.")
            return whole

        return StoredTensor(name, shape, blocks[0][1].dtype, read)


def read_shape(shape: TensorShapeProto) -> tuple[int, ...]:
    return checked_shape([dim.size for dim in shape.dim])


def _read(entry: BundleEntryProto, shard: Blob, name: str) -> NDArray[np.generic]:
    shape, is_text = read_shape(entry.shape), entry.dtype == schema.DT_STRING
    if is_text:
        shard.reading.limits.check("config_bytes", entry.size, f"The size of {name!r:.200} in bytes")
    raw = np.empty(entry.size, np.uint8)
    shard.read_into(raw.data, entry.offset)
    with damage_in(shard.label):
        array, summed = _strings(raw.tobytes(), math.prod(shape)) if is_text else (None, raw)
        if not has_checksum(summed, entry.crc32c):
            raise DamageError(f"the checksum of {name!r:.200} is wrong")
    values = (raw.view(_DTYPES[entry.dtype]) if array is None else array).reshape(shape)
    return widen_bfloat16(values) if entry.dtype == schema.DT_BFLOAT16 else values


def _strings(raw: bytes, count: int) -> tuple[NDArray[np.object_], bytes]:
    """The strings, and what their checksum covers. Their lengths come first, then a checksum of those."""
    lengths, position = read_varints(raw, count)
    bounds = list(accumulate(lengths, initial=position + 4))
    if bounds[-1] != len(raw):
        raise DamageError("the lengths of its strings are wrong, as is its checksum")
    strings = np.array([raw[start:end] for start, end in pairwise(bounds)], object)
    return strings, np.array(lengths).astype("<u4").tobytes() + raw[position:]


def _slice_key(key: str, extents: list[tuple[int, int]]) -> bytes:
    """In TensorFlow's OrderedCode: 0, the variable's key, its rank, and each axis's start and length."""
    rank = bytes([1, len(extents)]) if extents else b"\0"
    numbers = b"".join(_ordered_code(number) for extent in extents for number in extent)
    return b"\0" + key.encode().replace(b"\0", b"\0\xff") + b"\0\1" + rank + numbers


def _ordered_code(number: int) -> bytes:
    """Two's complement, with as many leading bits flipped as it takes bytes."""
    size = max(number, ~number).bit_length() // 7 + 1
    flipped = ((1 << size) - 1) << (7 * size)
    return (number % (1 << 8 * size) ^ flipped).to_bytes(size, "big")
