"""The ops that TextVectorization and Hashing leave in a trace."""

import re
import string
from typing import Literal

from kerasimport import ops
from kerasimport.dialects.arguments import AtLeast1D
from kerasimport.dialects.context import ArgumentError, Context
from kerasimport.dialects.flagged import sparse_of
from kerasimport.dialects.found import FoundSizes
from kerasimport.dialects.known import as_sizes
from kerasimport.dialects.table import define
from kerasimport.ir import Tensor
from kerasimport.ir.primitives import constant_value
from kerasimport.ir.types import STRING

# As Keras spells it, and as `re.escape` does.
_PUNCTUATION = (r"""[!"#$%&()\*\+,-\./:;<=>?@\[\\\]^_`{|}~\']""", f"[{re.escape(string.punctuation)}]")


def _texts(x: Tensor) -> Tensor:
    if x.dtype != STRING:
        raise ArgumentError(f"it needs strings, not {x.dtype}")
    return x


@define("tf.raw_ops.StringLower")
def lower(input: Tensor, encoding: Literal[""] = "") -> Tensor:
    return ops.standardize(_texts(input), lower=True, strip_punctuation=False)


@define("tf.raw_ops.StaticRegexReplace")
def replace_pattern(
    input: Tensor, pattern: str, rewrite: Literal[""], replace_global: Literal[True] = True
) -> Tensor:
    if pattern not in _PUNCTUATION:
        raise ArgumentError(f"only punctuation can be removed, not {pattern!r:.60}")
    return ops.standardize(_texts(input), lower=False, strip_punctuation=True)


@define("tf.raw_ops.StringSplitV2")
def split(context: Context, input: AtLeast1D, sep: Tensor, maxsplit: Literal[-1] = -1) -> list[Tensor]:
    """Gives a sparse matrix of words."""
    if (separator := constant_value(sep)) is None or separator.tolist() != "":
        raise ArgumentError("texts can be split at whitespace only")
    words = ops.tokenize(_texts(input), "whitespace", [1], f"words_{next(context.size_numbers)}")
    flags = ops.not_equal(words, "")
    indices, values, _, _ = sparse_of(context, words, flags)
    return [
        indices,
        values,
        ops.stack([ops.constant(input.shape[0]), ops.cast(ops.max(ops.sum(flags, 1)), "int64")]),
    ]


@define("tf.raw_ops.StringToHashBucketFast")
def hash_bucket(input: Tensor, num_buckets: int) -> Tensor:
    if num_buckets < 1:
        raise ArgumentError(f"there cannot be {num_buckets} buckets")
    return ops.hash_bins(_texts(input), num_buckets)


@define("tf.raw_ops.RaggedTensorToTensor")
def ragged_to_dense(
    context: Context,
    shape: Tensor,
    values: AtLeast1D,
    default_value: Tensor,
    *partitions: Tensor,
    row_partition_types: object,
    num_row_partition_tensors: object = None,
) -> Tensor:
    """For one ragged axis. A size of -1 is that of the longest row."""
    found = FoundSizes(context)
    match row_partition_types, partitions:
        case ["ROW_SPLITS"], [splits] if splits.ndim == 1:
            starts, lengths = splits[:-1], splits[1:] - splits[:-1]
        case ["FIRST_DIM_SIZE", "VALUE_ROWIDS"], [count, ids]:
            lengths = ops.segment_reduce(ops.ones(ids.shape, "int64"), ids, found.size(count))
            starts = ops.cumsum(lengths, 0) - lengths
        case _:
            raise ArgumentError("only one ragged axis is supported")
    rows, width, *inner = [*as_sizes(shape), -1, -1][: max(len(as_sizes(shape)), 2)]
    if rows not in (-1, lengths.shape[0]) or any(
        n not in (-1, m) for n, m in zip(inner, values.shape[1:], strict=False)
    ):
        raise ArgumentError("only the ragged axis can be cut or padded")
    places = ops.arange(found.size(ops.max(ops.pad(lengths, [(1, 0)]))) if width == -1 else width)
    padded = ops.concatenate([ops.broadcast_to(default_value, (1, *values.shape[1:])), values], 0)
    return found.keep(ops.take(padded, ops.where(places < lengths[:, None], starts[:, None] + places + 1, 0)))
