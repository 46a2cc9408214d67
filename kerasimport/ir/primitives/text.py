"""Ops on strings and ids. They run on the host, and no gradient flows through them."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from kerasimport.ir.nodes import Op
from kerasimport.ir.sizes import Shape, symbol
from kerasimport.ir.types import INT64, TensorType, broadcast_shapes

Salt = tuple[int, int]


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Tokens in id order: the mask token if it has an id, the slots for unknown tokens, then the known ones.

    It compares by identity, since it may be large.
    """

    tokens: list[str] | list[int] = field(repr=False)
    unknown: range  # The ids of unknown tokens.
    mask: str | int | None = None  # It gives 0 if that comes before `unknown`, and -1 otherwise.

    @cached_property
    def ids(self) -> dict[object, int]:
        first = self.unknown.stop
        known: dict[object, int] = {token: id for id, token in enumerate(self.tokens[first:], first)}
        return known if self.mask is None else known | {self.mask: self.unknown.start - 1}


class TextOp(Op):
    on_host = True

    def infer(self, *inputs: TensorType) -> TensorType:
        return TensorType(INT64, broadcast_shapes(*(x.shape for x in inputs)))

    def spans(self, *inputs: TensorType) -> Shape:
        return ()


class Standardize(TextOp):
    """Lowers ASCII letters, and deletes ASCII punctuation."""

    lower: bool
    strip: bool

    def infer(self, *inputs: TensorType) -> TensorType:
        return inputs[0]


class Tokenize(TextOp):
    """Gives the n-grams of each text along a new axis, padded with empty strings.

    Without `split`, the last axis already holds a text's tokens. `length` is a fixed size, or the name
    of the size that the longest text decides.
    """

    split: Literal["whitespace", "character"] | None
    ngrams: tuple[int, ...]
    length: int | str

    def infer(self, *inputs: TensorType) -> TensorType:
        (x,) = inputs
        length = symbol(self.length) if isinstance(self.length, str) else self.length
        return x.with_shape((*(x.shape if self.split else x.shape[:-1]), length))

    def spans(self, *inputs: TensorType) -> Shape:
        return () if self.split else inputs[0].shape[-1:]


class Lookup(TextOp):
    """The id of each string or int64. An unknown one picks its slot by its hash, or else by its remainder."""

    vocabulary: Vocabulary
    hashed: bool
    salt: Salt | None = None


class Hash(TextOp):
    """The bin of each string, or of an int64's digits: by FarmHash, or with a salt by SipHash.

    With a mask, that value alone falls into bin 0.
    """

    bins: int
    salt: Salt | None = None
    mask: str | int | None = None


class HashCross(TextOp):
    """The bin of each combination of strings or int64, as `tf.sparse.cross_hashed` gives it."""

    bins: int


class Bincount(TextOp):
    """How often each of 0..depth occurs along the last axis of int64 ids. Other ids do not count."""

    depth: int

    def infer(self, *inputs: TensorType) -> TensorType:
        return TensorType(INT64, (*inputs[0].shape[:-1], self.depth))

    def spans(self, *inputs: TensorType) -> Shape:
        return inputs[0].shape[-1:]
