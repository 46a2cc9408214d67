"""Functions of strings and ids. They run on the host, and no gradient flows through them."""

from collections.abc import Sequence
from typing import Literal

from kerasimport.errors import ShapeError, UnsupportedError
from kerasimport.ir import Tensor
from kerasimport.ir.arguments import as_int, as_list
from kerasimport.ir.arithmetic import cast
from kerasimport.ir.primitives.text import (
    Bincount,
    Hash,
    HashCross,
    Lookup,
    Salt,
    Standardize,
    Tokenize,
    Vocabulary,
)
from kerasimport.ir.types import INT64, STRING
from kerasimport.support.kinds import conforms


def standardize(x: Tensor, lower: bool, strip_punctuation: bool) -> Tensor:
    """Of ASCII characters only, as in TensorFlow."""
    return Standardize(lower, strip_punctuation)(x)


def tokenize(
    x: Tensor, split: Literal["whitespace", "character"] | None, ngrams: Sequence[int], length: int | str
) -> Tensor:
    """Each text's n-grams along a new axis. `length` is fixed, or names the size that the longest decides."""
    if split not in ("whitespace", "character", None):
        raise UnsupportedError(f"the split {split!r:.60} is not supported")
    return Tokenize(split, tuple(map(as_int, as_list(ngrams))), length)(x)


def lookup(
    x: Tensor, vocabulary: Vocabulary, hashed: bool = True, salt: Sequence[int] | None = None
) -> Tensor:
    """Each token's id. An unknown one picks its slot by its hash, or else by its remainder."""
    return Lookup(vocabulary, hashed, _salt(salt))(_as_keys(x))


def hash_bins(
    x: Tensor, bins: int, salt: Sequence[int] | None = None, mask: str | int | None = None
) -> Tensor:
    """By FarmHash, or with a salt by SipHash. With a mask, that value alone falls into bin 0."""
    return Hash(bins, _salt(salt), mask)(_as_keys(x))


def hash_cross(features: Sequence[Tensor], bins: int) -> Tensor:
    """The bin of each combination, as `tf.sparse.cross_hashed` gives it."""
    if not features:
        raise ShapeError("a crossing needs at least one feature")
    return HashCross(bins)(*map(_as_keys, features))


def bincount(ids: Tensor, depth: int) -> Tensor:
    """How often each id below `depth` occurs along the last axis."""
    return Bincount(depth)(cast(ids, INT64))


def _as_keys(x: Tensor) -> Tensor:
    return x if x.dtype == STRING else cast(x, INT64)


def _salt(numbers: Sequence[int] | None) -> Salt | None:
    if numbers is not None and not (conforms(numbers, list[int]) and len(numbers) == 2):
        raise ShapeError(f"a salt is two numbers, not {numbers!r:.60}")
    return None if numbers is None else (numbers[0], numbers[1])
