"""Reads the `vocabulary.txt` of a `.keras`. Keras escapes nothing in it, and names no encoding."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from kerasimport.errors import BadFileError
from kerasimport.formats.blobs import Blob
from kerasimport.formats.damage import DamageError, damage_in
from kerasimport.spec.layers import LayerSpec
from kerasimport.support.frozen import frozen

_MOST_SPECIAL_TOKENS = 2**20
_WESTERN_WINDOWS = "cp1252"
_CHARACTER_NGRAM = re.compile(r"(.(?: .)*)(?:\n|\Z)", re.DOTALL)

Tokens: TypeAlias = list[str] | list[int]  # By index, special ones included.


@frozen
class StoredVocabulary:
    tokens: Tokens
    warning: str | None = None


def read_vocabulary(blob: Blob, spec: LayerSpec, system_encoding: str | None) -> StoredVocabulary:
    raw, config = blob.read_config(), settings_of(spec)
    # Windows put a carriage return before every line feed, also before those in tokens.
    on_windows = 0 < raw.count(b"\r\n") == raw.count(b"\n")
    raw = raw.replace(b"\r\n", b"\n") if on_windows else raw
    with damage_in(blob.label):
        if spec.class_name == "IntegerLookup":
            return StoredVocabulary(whole_numbers(raw.split()))
        special, encoding = special_tokens(spec), str(config.get("encoding") or "utf-8")
    # Such a layer reads UTF-8 as several letters, and Windows writes those back as valid UTF-8.
    with damage_in(blob.label, LookupError, ValueError):
        mimics_utf8 = on_windows and "é".encode(encoding, "replace") != "é".encode()
    text, warning = _decode(raw, system_encoding, mimics_utf8, blob.label)
    tokens = _split(text, len(special), config, blob.label)
    # The table holds bytes, which Keras decoded with the layer's encoding in order to save them.
    with damage_in(blob.label, LookupError, ValueError):
        tokens = [t if t in special[:2] else token_of(t.encode(encoding)) for t in tokens]
    return StoredVocabulary(tokens, warning)


def settings_of(spec: LayerSpec) -> Mapping[str, object]:
    config = spec.saved.get("config")
    return config if isinstance(config, Mapping) else {}


def whole_numbers(lines: Iterable[bytes | int]) -> list[int]:
    try:
        return list(map(int, lines))
    except ValueError as error:
        raise DamageError("a vocabulary of whole numbers holds something else") from error


def token_of(raw: bytes) -> str:
    """To TensorFlow a token is any bytes. Those that are not UTF-8 stay distinct, as lone surrogates."""
    return raw.decode(errors="surrogateescape")


def special_tokens(spec: LayerSpec) -> list[Any]:
    """The tokens in front, which a table need not hold."""
    config = settings_of(spec)
    if spec.class_name == "TextVectorization":
        config = {**config, "mask_token": "", "oov_token": "[UNK]"}
    mask, unknown = (config.get(f"{kind}_token", config.get(f"{kind}_value")) for kind in ("mask", "oov"))
    count = config.get("num_oov_indices", 1)
    if not isinstance(count, int) or not 0 <= count <= _MOST_SPECIAL_TOKENS:
        raise DamageError(f"there cannot be {count!r:.40} slots for unknown tokens")
    has_mask = mask is not None and config.get("output_mode", "int") == "int"
    return [mask] * has_mask + [unknown] * count


def _decode(raw: bytes, given: str | None, mimics_utf8: bool, label: str) -> tuple[str, str | None]:
    """The text, and a warning if its encoding is a guess. Keras writes in that of the system's locale."""
    is_utf8 = raw.isascii() or (not mimics_utf8 and raw.decode(errors="replace").encode() == raw)
    encoding = given or ("utf-8" if is_utf8 else _WESTERN_WINDOWS)
    option = '--vocabulary-encoding NAME or vocabulary_encoding="NAME", such as cp1251 or gbk'
    try:
        text = raw.decode(encoding)
    except UnicodeError as error:
        raise BadFileError(
            f"{label} is not in {encoding}. Keras writes it in the encoding of the system that saves "
            f"the model: name that with {option}"
        ) from error
    if given or is_utf8:
        return text, None
    example = next(line for line in text.split("\n") if not line.isascii())
    return text, (
        "its vocabulary is in the encoding of the system that saved it, which the file does not name. "
        f"Assumed: {encoding}, as on a western Windows, which gives tokens such as {example!r:.40}. If it "
        f"was another, pass {option}"
    )


def _split(text: str, special: int, config: Mapping[str, object], label: str) -> list[str]:
    """Line feeds part the tokens, but tokens may hold line feeds too."""
    lines, size = text.split("\n") if text else [], config.get("vocabulary_size")
    if len(lines) == size:
        return lines
    front, rest = lines[:special], lines[special:]
    if config.get("split") == "character":
        return front + _CHARACTER_NGRAM.findall("\n".join(rest))
    empty = [place for place, line in enumerate(rest) if not line]
    if len(empty) == 2 and empty[1] == empty[0] + 1 and size in (None, len(lines) - 1):
        return [*front, *rest[: empty[0]], "\n", *rest[empty[1] + 1 :]]
    while rest and not rest[-1]:  # As an editor adds them.
        rest.pop()
    if isinstance(size, int) and len(front + rest) > size and config.get("split") != "whitespace":
        raise BadFileError(
            f"{label} has {len(lines)} lines for {size} tokens: some tokens hold line feeds, and the file "
            "does not show which. Give the layer its vocabulary as a list, and save the model again"
        )
    return front + rest
