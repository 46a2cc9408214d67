"""StringLookup, IntegerLookup and TextVectorization."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from kerasimport import Layer, Tensor, converts, ops
from kerasimport.errors import BadFileError, ShapeError, UnsupportedError

from .categories import encode, output_mode, salt_of, token_of

_INERT = (
    *("sparse", "vocabulary_size", "vocabulary_dtype", "has_input_vocabulary", "has_static_table"),
    *("max_tokens", "max_values", "pad_to_max_tokens", "idf_weights", "encoding", "salt", "oov_method"),
)
_MOST_SLOTS, _WIDEST_NGRAM = 2**24, 1000
_STANDARDIZATIONS = (None, "lower", "strip_punctuation", "lower_and_strip_punctuation")


@dataclass(frozen=True)
class SpecialTokens:
    mask: str | int | None
    unknown: str | int | None
    unknown_slots: int


@converts("StringLookup", "IntegerLookup", mask="drop", inert=_INERT, autocast=False)
def lookup(layer: Layer, x: Tensor) -> Tensor:
    """In ONNX too, unless unknown tokens are hashed into several slots."""
    of_text, inverted = layer.class_name == "StringLookup", layer.get("invert", False)
    special = SpecialTokens(
        token_of(layer, "mask_token" if "mask_token" in layer else "mask_value"),
        token_of(layer, "oov_token" if "oov_token" in layer else "oov_value"),
        layer.read("num_oov_indices", int, 1),
    )
    if not 0 <= special.unknown_slots <= _MOST_SLOTS:
        raise UnsupportedError(f"it has {special.unknown_slots} slots for unknown tokens")
    if (x.dtype == object) != (of_text and not inverted):
        raise ShapeError(f"it cannot look up values of {x.type}")
    vocabulary = _vocabulary(layer, special, str if of_text else int)
    if inverted:
        layer.choice("output_mode", ["int"], "int")
        ids, size = ops.cast(x, "int64"), len(vocabulary.tokens)
        tokens = np.array([*vocabulary.tokens, special.unknown], object if of_text else "int64")
        return ops.take(ops.constant(tokens), ops.where((ids >= 0) & (ids < size), ids, size))
    hashed = of_text or layer.choice("oov_method", ["floormod", "farmhash"], "floormod") == "farmhash"
    return _encoded(layer, ops.lookup(x, vocabulary, hashed, salt_of(layer)), vocabulary)


def _check_text_steps(layer: Layer) -> None:
    for key, known in (("standardize", _STANDARDIZATIONS), ("split", (None, "whitespace", "character"))):
        if layer.get(key) not in known:
            raise UnsupportedError(
                f"its {key} is a custom function, which is not supported. Apply that function to the texts "
                f"yourself, and save the layer with {key}=None"
            )
    if layer.get("ragged"):
        raise UnsupportedError("it gives a ragged tensor, which is not supported; save it with ragged=False")


@converts("TextVectorization", mask="drop", inert=_INERT, autocast=False, check=_check_text_steps)
def text_vectorization(layer: Layer, x: Tensor) -> Tensor:
    """A custom `standardize` or `split`, and ragged output, are refused. ONNX export starts from the ids."""
    if x.dtype != object:
        raise ShapeError(f"it takes strings, but gets {x.type}")
    if steps := layer.get("standardize"):
        x = ops.standardize(x, "lower" in steps, "strip" in steps)
    split, ngrams = layer.get("split"), layer.get("ngrams")
    length = layer.read("output_sequence_length", int, None)
    if split and x.ndim > 1:
        x = ops.reshape(x, x.shape[:-1])
    if split or ngrams:
        widths = layer.ints("ngrams", None, 1)
        if not 0 < min(widths, default=1) <= max(widths, default=1) <= _WIDEST_NGRAM:
            raise UnsupportedError(f"its ngrams are {ngrams!r:.60}")
        widths = widths or (1,) if isinstance(ngrams, list | tuple) else tuple(range(1, widths[0] + 1))
        # The number of tokens in the longest text differs for each call.
        longest = re.sub(r"\W", "_", f"tokens_of_{layer.path}", flags=re.ASCII)
        longest += f"_call{layer.earlier_calls}" * bool(layer.earlier_calls)
        x = ops.tokenize(x, split, widths, length or longest)
    vocabulary = _vocabulary(layer, SpecialTokens("", "[UNK]", 1), str)
    ids = ops.lookup(x, vocabulary)
    if length and ids.shape[-1] != length:
        ids = ops.pad(ids, [*[(0, 0)] * (ids.ndim - 1), (0, ops.largest_size(length - ids.shape[-1], 0))])
        ids = ops.reshape(ids[..., :length], (*ids.shape[:-1], length))
    return _encoded(layer, ids, vocabulary)


def _vocabulary(layer: Layer, special: SpecialTokens, kind: type) -> ops.Vocabulary:
    given = layer.get("vocabulary")
    saved = list(given) if isinstance(given, list | tuple | np.ndarray) else layer.vocabulary()
    if saved is None and isinstance(given, str):
        raise UnsupportedError(
            f"its vocabulary is given as the path {given!r:.100}, and a model file is never followed to "
            "another file. Give the layer the tokens as a list, and save it again"
        )
    if saved is None:
        raise BadFileError(
            "its vocabulary is neither in its config nor among the file's assets. Save the whole model as "
            ".keras or as a SavedModel, after `adapt`"
        )
    mask_has_id = special.mask is not None and output_mode(layer) == "int"
    front = [special.mask] * mask_has_id + [special.unknown] * special.unknown_slots
    try:
        tokens = [kind(token) for token in saved]
    except (OverflowError, TypeError, ValueError) as error:
        raise BadFileError("its vocabulary holds tokens that are no whole numbers") from error
    tokens = tokens if tokens[: len(front)] == front else front + tokens
    if layer.get("vocabulary_size") not in (None, len(tokens)):
        raise BadFileError(
            f"its vocabulary has {len(tokens)} tokens, but its config says {layer['vocabulary_size']}"
        )
    if repeated := [token for token, count in Counter(tokens[len(front) :]).items() if count > 1]:
        raise BadFileError(f"its vocabulary holds {repeated[0]!r:.60} more than once")
    return ops.Vocabulary(tokens, range(mask_has_id, len(front)), special.mask)


def _encoded(layer: Layer, ids: Tensor, vocabulary: ops.Vocabulary) -> Tensor:
    limit = layer.read("max_tokens" if "max_tokens" in layer else "max_values", int, None)
    depth = limit if limit and layer.get("pad_to_max_tokens") else len(vocabulary.tokens)
    y, mode = encode(layer, ids, depth), output_mode(layer)
    if mode == "tf_idf":
        return ops.cast(y, layer.dtype) * _idf_weights(layer, len(vocabulary.tokens), depth)
    return ops.cast(y, "int64") if mode != "int" and layer.writer.encodes_tokens_as_integers else y


def _idf_weights(layer: Layer, size: int, depth: int) -> Tensor:
    given = layer.read("idf_weights", list[float], None)
    if given is None or layer.stored:
        return layer.weight("idf_weights", (depth,), trainable=False)
    if not 0 < len(given) <= size <= depth:
        raise BadFileError(f"it has {len(given)} idf_weights for {size} tokens")
    # Special tokens that the given vocabulary left out get the mean weight.
    weights = np.pad(np.asarray(given, float), (max(size - len(given), 0), 0), constant_values=np.mean(given))
    return ops.constant(np.pad(weights, (0, depth - len(weights))), layer.dtype)
