"""`keras.preprocessing.sequence`."""

from kerasimport.data.words import pad_sequences
from kerasimport.keras._names import other_names

__all__ = ["pad_sequences"]

__getattr__ = other_names(__name__)
__path__: list[str] = []
