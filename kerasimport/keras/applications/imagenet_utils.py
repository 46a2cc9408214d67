"""`keras.applications.imagenet_utils`."""

import os
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kerasimport.data.words import check_choice
from kerasimport.dialects import imagenet
from kerasimport.errors import BadFileError, DataError
from kerasimport.keras._eager import EagerTensor
from kerasimport.keras._files import cached_table
from kerasimport.keras._names import other_names
from kerasimport.keras.backend import has_channels_first

__all__ = ["decode_predictions", "preprocess_input"]

__getattr__ = other_names(__name__)
__path__: list[str] = []

_ORIGIN = "https://storage.googleapis.com/download.tensorflow.org/data/imagenet_class_index.json"
_CLASSES = 1000


def preprocess_input(x: ArrayLike, data_format: str | None = None, mode: str = "caffe") -> Any:
    """As in Keras, an array of floats is changed in place, which some programs rely on."""
    check_choice("mode", mode, imagenet.MODES)
    pixels = np.asarray(x)
    is_own = pixels.dtype.kind == "f" and pixels.flags.writeable
    pixels = pixels if is_own else pixels.astype(pixels.dtype if pixels.dtype.kind == "f" else "float32")
    axis = (0 if pixels.ndim == 3 else 1) if mode != "tf" and has_channels_first(data_format) else -1
    view = np.moveaxis(pixels, axis, -1)
    if mode != "tf" and view.shape[-1] != 3:
        raise DataError(f"preprocess_input takes pictures of 3 channels, but got the shape {pixels.shape}.")
    scaled = imagenet.scaled(view, mode, lambda values: np.array(values, view.dtype))
    view = view[..., ::-1] if mode == "caffe" else view  # Blue comes first in the result, but not in `x`.
    view[...] = scaled
    result = np.moveaxis(view, -1, axis)
    return EagerTensor(result) if isinstance(x, EagerTensor) else result


def decode_predictions(
    preds: ArrayLike, top: int = 5, path: str | os.PathLike[str] = "imagenet_class_index.json"
) -> list[list[tuple[str, str, float]]]:
    """For each row, the id, the name and the score of its best ImageNet classes."""
    scores = np.asarray(preds)
    if scores.shape[1:] != (_CLASSES,):
        raise DataError(f"decode_predictions takes rows of {_CLASSES} scores, but got {scores.shape}.")
    index = cached_table(path, "models", _ORIGIN)
    if not all(isinstance(pair := index.get(str(n)), list) and len(pair) == 2 for n in range(_CLASSES)):
        raise BadFileError(f"{path} is not the file at {_ORIGIN}.")
    return [[(*index[str(n)], row[n]) for n in np.argsort(row)[::-1][:top]] for row in scores]
