"""Parses the JSON that configs are written in."""

import json
from contextlib import suppress

from kerasimport.errors import BadFileError, LimitError
from kerasimport.formats.blobs import Blob
from kerasimport.formats.contents import JsonObject
from kerasimport.formats.damage import DamageError, truncated
from kerasimport.limits import Limits

_MOST_ENCODINGS = 4


def parse_json(text: str | bytes, label: str, limits: Limits) -> object:
    """JSON in UTF-8, -16 or -32. A JSON string that holds JSON is parsed again."""
    limits.check("config_bytes", len(text), f"The size of the config in {label}, in bytes,")
    value = text
    try:
        for _ in range(_MOST_ENCODINGS):
            _count_layers(value, limits)
            value = json.loads(value)
            if not (isinstance(value, str) and value.lstrip().startswith(("{", "[", '"'))):
                break
    except json.JSONDecodeError as error:
        if error.msg.startswith("Unterminated") or not set(error.doc[error.pos :]) & set(",]}"):
            raise truncated(label, f"its JSON breaks off in line {error.lineno}") from error
        raise BadFileError(f"{label} holds invalid JSON: {error}. Mend it, or save it again.") from error
    except ValueError as error:  # Bytes that are no text, or a number of thousands of digits.
        raise BadFileError(f"{label} holds invalid JSON: {error!s:.200}. Save it again.") from error
    except RecursionError:
        message = f"The nesting of the JSON in {label} is past the limit of what can be read."
        raise LimitError(message) from None
    return value


def parse_object(text: str | bytes, blob: Blob) -> JsonObject:
    value = parse_json(text, blob.label, blob.reading.limits)
    if not isinstance(value, dict):
        raise BadFileError(f"{blob.label} is damaged: it holds no JSON object. Download or save it again.")
    return value


def parse_training(text: object, blob: Blob) -> JsonObject | None:
    """The settings of `compile`, which must never block a load."""
    with suppress(BadFileError):
        return parse_object(text_of(text) or "", blob)
    return None


def _count_layers(text: str | bytes, limits: Limits) -> None:
    """Before parsing, which takes many times the text's memory."""
    for key in ('"trainable":', '"inbound_nodes":'):
        count = text.count(key) if isinstance(text, str) else text.count(key.encode())
        limits.check("layers", count - 1, "The number of layers")


def text_of(value: object) -> str | None:
    """A value that should be text, or None if it is anything else."""
    try:
        text = value.decode() if isinstance(value, bytes) else value
    except UnicodeDecodeError as error:
        raise DamageError("a text in it is not in UTF-8") from error
    return str(text) if isinstance(text, str) and text else None
