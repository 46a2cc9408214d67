"""Kernels for strings and ids. They get numpy arrays on every device."""

import math
import re
import string
import struct
from collections.abc import Callable
from functools import reduce

import numpy as np

from kerasimport.errors import DataError
from kerasimport.ir import NDArray
from kerasimport.ir.primitives.text import Bincount, Hash, HashCross, Lookup, Salt, Standardize, Tokenize
from kerasimport.ir.types import INT64, STRING, DType
from kerasimport.kernels.farmhash import fingerprint, join_fingerprints
from kerasimport.kernels.table import Namespace, kernel

# TensorFlow splits at ASCII whitespace only; `str.split` would also split at a no-break space.
_WORD = re.compile(r"\S+", re.ASCII)
_SPLITS: dict[str | None, Callable[..., list[str]]] = {
    None: list,
    "whitespace": _WORD.findall,
    "character": lambda text: list(_bytes(text).decode(errors="replace")),  # As TensorFlow does.
}
_CROSSING_SEED = 0xDECAFCAFFE


@kernel(Standardize)
def standardize(xp: Namespace, op: Standardize, texts: NDArray) -> NDArray:
    letters = string.ascii_uppercase if op.lower else ""
    table = str.maketrans(letters, letters.lower(), string.punctuation if op.strip else "")
    return _each(lambda text: text.translate(table), STRING, texts)


@kernel(Tokenize)
def tokenize(xp: Namespace, op: Tokenize, texts: NDArray) -> NDArray:
    outer = texts.shape if op.split else texts.shape[:-1]
    split = _SPLITS[op.split]
    rows = [_ngrams(split(texts[index]), op.ngrams) for index in np.ndindex(outer)]
    length = op.length if isinstance(op.length, int) else max(map(len, rows), default=0)
    tokens = np.full((len(rows), length), "", STRING)
    for padded, row in zip(tokens, rows, strict=True):
        padded[: len(row)] = row[:length]
    return tokens.reshape(*outer, length)


def _ngrams(words: list[str], widths: tuple[int, ...]) -> list[str]:
    if widths == (1,):
        return words
    return [" ".join(words[start : start + n]) for n in widths for start in range(len(words) - n + 1)]


@kernel(Lookup)
def lookup(xp: Namespace, op: Lookup, tokens: NDArray) -> NDArray:
    ids, slots = op.vocabulary.ids, op.vocabulary.unknown

    def unknown(token: str | int) -> int:
        if not slots:
            raise DataError(f"{token!r:.60} is not in the vocabulary, which has no slot for unknown tokens")
        number = 0 if len(slots) == 1 else _hash(token, op.salt) if op.hashed else int(token)
        return slots[number % len(slots)]

    return _each(lambda token: ids[token] if token in ids else unknown(token), INT64, tokens)


@kernel(Hash)
def hash_to_bins(xp: Namespace, op: Hash, values: NDArray) -> NDArray:
    if op.mask is None or op.bins == 1:
        return _each(lambda value: _hash(value, op.salt) % op.bins, INT64, values)
    return _each(lambda v: 0 if v == op.mask else _hash(v, op.salt) % (op.bins - 1) + 1, INT64, values)


@kernel(HashCross)
def hash_cross(xp: Namespace, op: HashCross, *features: NDArray) -> NDArray:
    def cross(*values: str | int) -> int:
        numbers = [value if isinstance(value, int) else _hash(value, None) for value in values]
        return reduce(join_fingerprints, numbers, _CROSSING_SEED) % op.bins

    return _each(cross, INT64, *np.broadcast_arrays(*features))


@kernel(Bincount)
def bincount(xp: Namespace, op: Bincount, ids: NDArray) -> NDArray:
    outer = ids.shape[:-1]
    cells = np.arange(math.prod(outer)).reshape(*outer, 1) * op.depth + ids
    counts = np.bincount(cells[(ids >= 0) & (ids < op.depth)], minlength=math.prod(outer) * op.depth)
    return counts.astype(INT64, copy=False).reshape(*outer, op.depth)


def _bytes(value: str | int) -> bytes:
    try:
        return str(value).encode(errors="surrogateescape")
    except UnicodeEncodeError as error:
        raise DataError(f"{value!r:.60} is not valid Unicode") from error


def _hash(value: str | int, salt: Salt | None) -> int:
    data = _bytes(value)
    if salt is None:
        return fingerprint(data)
    from siphashc import siphash

    return int(siphash(struct.pack("<2Q", *(half % 2**64 for half in salt)), data))


def _each(function: Callable[..., object], dtype: DType, *arrays: NDArray) -> NDArray:
    results = map(function, *(array.ravel().tolist() for array in arrays))
    return np.fromiter(results, dtype, arrays[0].size).reshape(arrays[0].shape)
