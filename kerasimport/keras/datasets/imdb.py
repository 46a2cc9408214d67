"""`keras.datasets.imdb`: the numbers of its words."""

import os

from kerasimport.keras._files import cached_table
from kerasimport.keras._names import other_names

__all__ = ["get_word_index"]

__getattr__ = other_names(__name__)
__path__: list[str] = []

_ORIGIN = "https://storage.googleapis.com/tensorflow/tf-keras-datasets/imdb_word_index.json"


def get_word_index(path: str | os.PathLike[str] = "imdb_word_index.json") -> dict[str, int]:
    return cached_table(path, "datasets", _ORIGIN)
