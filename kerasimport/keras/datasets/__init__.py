"""`keras.datasets`."""

from kerasimport.keras._names import other_names

__getattr__ = other_names(__name__)
