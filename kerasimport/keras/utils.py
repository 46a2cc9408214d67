"""`keras.utils`."""

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from kerasimport.data.words import pad_sequences
from kerasimport.ir import NDArray
from kerasimport.keras._names import other_names
from kerasimport.keras._registry import (
    CustomObjectScope,
    custom_object_scope,
    get_custom_objects,
    register_keras_serializable,
)
from kerasimport.keras.preprocessing.image import array_to_img, img_to_array, load_img, save_img

__all__ = [
    "CustomObjectScope", "array_to_img", "custom_object_scope", "get_custom_objects", "img_to_array",
    "load_img", "normalize", "pad_sequences", "register_keras_serializable", "save_img", "to_categorical",
]  # fmt: skip

__getattr__ = other_names(__name__)
__path__: list[str] = []


def to_categorical(y: ArrayLike, num_classes: int | None = None, dtype: DTypeLike = "float32") -> NDArray:
    classes = np.asarray(y).astype(int)
    classes = classes[..., 0] if classes.ndim > 1 and classes.shape[-1] == 1 else classes
    table = np.zeros((*classes.shape, num_classes or classes.max() + 1), dtype)
    np.put_along_axis(table, classes[..., None], 1, -1)
    return table


def normalize(x: ArrayLike, axis: int = -1, order: float = 2) -> NDArray:
    length = np.linalg.norm(np.asarray(x), order, axis, keepdims=True)
    return np.asarray(np.asarray(x) / np.where(length == 0, 1, length))
