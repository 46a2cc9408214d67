"""Lookups and counts. Standard ONNX can neither hash, nor clean and split text as TensorFlow does."""

import re
from typing import NoReturn

from kerasimport.errors import UnsupportedError
from kerasimport.export.onnx.builder import OnnxBuilder, rule
from kerasimport.ir import Op, Tensor
from kerasimport.ir.primitives.text import Bincount, Hash, HashCross, Lookup, Standardize, Tokenize
from kerasimport.ir.types import STRING
from kerasimport.passes.index_reports import NOT_IN_VOCABULARY


@rule(Standardize, Tokenize, Hash, HashCross)
def refuse(b: OnnxBuilder, op: Op, *operands: Tensor) -> NoReturn:
    what = "cleans and splits text" if isinstance(op, Standardize | Tokenize) else "hashes"
    raise UnsupportedError(
        f"standard ONNX has no op that {what} as Keras does. Export the model from its token ids with "
        "--from-token-ids, or from_token_ids=True; the vocabulary is then written beside it"
    )


@rule(Lookup)
def lookup(b: OnnxBuilder, op: Lookup, x: Tensor) -> str:
    ids, slots = op.vocabulary.ids, op.vocabulary.unknown
    if len(slots) > 1 and op.hashed:
        refuse(b, op)
    default = slots[0] if len(slots) == 1 else NOT_IN_VOCABULARY
    # ONNX's strings are UTF-8, so no input can equal a token of other bytes.
    ids = {token: id for token, id in ids.items() if not re.search("[\ud800-\udfff]", str(token))}
    table = ids or {"" if x.dtype == STRING else 0: default}  # An attribute cannot be an empty list.
    keys = {"keys_strings" if x.dtype == STRING else "keys_int64s": list(table)}
    values = {"values_int64s": list(table.values()), "default_int64": default}
    found = b.emit("LabelEncoder", b.read(x), domain="ai.onnx.ml", **keys, **values)
    if len(slots) == 1:
        return found
    missing = b.emit("Equal", found, b.scalar(NOT_IN_VOCABULARY))
    if not slots:  # Keras fails on an unknown token. So does this Gather, whose index is then out of range.
        return b.emit("Add", found, b.emit("Gather", b.ints([0]), b.cast(missing, "int64")))
    slot = b.emit("Add", b.emit("Mod", b.read(x), b.scalar(len(slots))), b.scalar(slots.start))
    return b.emit("Where", missing, slot, found)


@rule(Bincount)
def bincount(b: OnnxBuilder, op: Bincount, x: Tensor) -> str:
    if b.opset < 16:
        raise UnsupportedError("counting tokens needs opset 16 or later")
    ids = b.read(x)
    held = b.emit("Min", b.emit("Max", ids, b.scalar(0)), b.scalar(op.depth - 1))
    counted = b.cast(b.emit("Equal", ids, held), "int64")
    zeros = b.emit("Expand", b.scalar(0), b.ints(b.result.shape))
    return b.emit("ScatterElements", zeros, held, counted, axis=-1, reduction="add")
