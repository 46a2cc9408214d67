"""Keras's own folder. Nothing is ever downloaded into it."""

import json
import os
from pathlib import Path
from typing import Any

from kerasimport.errors import BadFileError


def keras_home() -> Path:
    return Path(os.environ.get("KERAS_HOME") or os.path.expanduser("~/.keras"))


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise BadFileError(f"{path} is no valid JSON ({error}). Fetch or write it again.") from error


def cached_table(name: str | os.PathLike[str], folder: str, origin: str) -> dict[str, Any]:
    """The JSON object in Keras's cached file of this name, or else in the file at this path."""
    cached = keras_home() / folder / name
    if not (path := next((each for each in (cached, Path(name)) if each.is_file()), None)):
        raise BadFileError(
            f"{name} is missing, and kerasimport downloads nothing. Fetch {origin}, and put it at {cached} "
            "or pass its place as path=."
        )
    if not isinstance(table := read_json(path), dict):
        raise BadFileError(f"{path} is not the file at {origin}.")
    return table
