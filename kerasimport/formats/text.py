"""Parses the JSON that configs are written in."""

import json
from typing import Any

from kerasimport.errors import BadFileError, LimitError
from kerasimport.formats.diagnosis import truncated
from kerasimport.limits import Limits

_MOST_ENCODINGS = 4


def parse_json(text: str | bytes, label: str, limits: Limits) -> Any:
    """JSON in UTF-8, -16 or -32. A JSON string that holds JSON is parsed again."""
    limits.check("config_bytes", len(text), f"The size of the config in {label}, in bytes,")
    value: Any = text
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
    except RecursionError:
        raise LimitError(
            f"The nesting of the JSON in {label} is past the limit of what can be read."
        ) from None
    return value


def _count_layers(text: str | bytes, limits: Limits) -> None:
    """Before parsing, which takes many times the text's memory."""
    for key in ('"trainable":', '"inbound_nodes":'):
        count = text.count(key) if isinstance(text, str) else text.count(key.encode())
        limits.check("layers", count - 1, "The number of layers")


def text_of(value: Any) -> str | None:
    """A value that should be text, or None if it is anything else."""
    text = value.decode() if isinstance(value, bytes) else value
    return str(text) if isinstance(text, str) and text else None
