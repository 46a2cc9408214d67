"""`keras.models`."""

import json
from collections.abc import Mapping
from typing import Any

from kerasimport.formats.sources import Source
from kerasimport.keras._model import KerasModel, Sequential, opened
from kerasimport.keras._names import other_names
from kerasimport.loading import LoadOptions

__all__ = [
    "Functional", "Model", "Sequential", "load_model", "model_from_config", "model_from_json",
    "model_from_yaml",
]  # fmt: skip

__getattr__ = other_names(__name__)
__path__: list[str] = []

Model = Functional = KerasModel


def load_model(
    filepath: Source,
    custom_objects: Mapping[str, object] | None = None,
    compile: bool = True,
    safe_mode: bool = True,
    *,
    options: object = None,
    **keywords: Any,
) -> KerasModel:
    """Open a model of any generation, in any container.

    Args:
        custom_objects: Its classes and functions are read from their source, and never called.
        compile: Whether `evaluate` gets the stored loss and metrics.
        safe_mode, options: They change nothing. No code in a file is ever run.
        keywords: Those of `kerasimport.load` that say how a file is read, such as `code` and `defines`.
    """
    return opened(filepath, custom_objects, LoadOptions(**keywords), compile)


def model_from_json(
    json_string: str | bytes, custom_objects: Mapping[str, object] | None = None, **keywords: Any
) -> KerasModel:
    """An architecture, which runs once `load_weights` or `set_weights` has given it its weights."""
    text = json_string.encode() if isinstance(json_string, str) else json_string
    return opened(text, custom_objects, LoadOptions(**keywords), awaits_weights=True)


model_from_yaml = model_from_json


def model_from_config(config: object, custom_objects: Mapping[str, object] | None = None) -> KerasModel:
    return model_from_json(json.dumps(config), custom_objects)
