"""`keras.saving`."""

from typing import Any

from kerasimport.keras._model import KerasModel
from kerasimport.keras._names import other_names
from kerasimport.keras._registry import (
    CustomObjectScope,
    custom_object_scope,
    get_custom_objects,
    register_keras_serializable,
)
from kerasimport.keras.models import load_model

__all__ = [
    "CustomObjectScope", "custom_object_scope", "deserialize_model_from_bytecode", "get_custom_objects",
    "load_model", "register_keras_serializable",
]  # fmt: skip

__getattr__ = other_names(__name__)
__path__: list[str] = []


def deserialize_model_from_bytecode(serialized_model: Any) -> KerasModel:
    """What a pickle of tf.keras 2.6 to 2.15 calls, with bytes or an array of them."""
    return load_model(bytes(serialized_model))
