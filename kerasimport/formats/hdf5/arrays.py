"""Reads HDF5 files of plain arrays: a user's data, or results. Damage comes as an OSError."""

from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
from h5py import Dataset
from numpy.typing import NDArray

from kerasimport.formats.hdf5.reading import h5py_errors


def is_hdf5(path: Path) -> bool:
    return bool(h5py.is_hdf5(path))


class ArrayInfo(NamedTuple):
    shape: tuple[int, ...]
    item_bytes: int
    chunk_rows: int | None  # So many rows are decompressed together.


class ArrayFile:
    def __init__(self, path: Path) -> None:
        with h5py_errors():
            self._file = h5py.File(path, "r")

    def close(self) -> None:
        with h5py_errors():
            self._file.close()

    def attribute_names(self) -> set[str]:
        with h5py_errors():
            return set(self._file.attrs)

    def attribute(self, name: str) -> object:
        """None if there is no such attribute."""
        with h5py_errors():
            return self._file.attrs.get(name)

    def members(self) -> set[str]:
        """The groups and arrays at the top."""
        with h5py_errors():
            return set(self._file)

    def array_keys(self) -> list[str]:
        """At any depth. Neither soft nor external links are followed."""
        keys: list[str | bytes] = []
        with h5py_errors():
            self._file.visititems(lambda key, item: keys.append(key) if isinstance(item, Dataset) else None)
            return [key if isinstance(key, str) else key.decode() for key in keys]

    def lies_elsewhere(self, key: str) -> bool:
        """Whether an array's values are in other files."""
        with h5py_errors():
            return bool(self._file[key].external or self._file[key].is_virtual)

    def info(self, key: str) -> ArrayInfo | None:
        """None if there is no such array."""
        with h5py_errors():
            if not isinstance(array := self._file.get(key), Dataset):
                return None
            return ArrayInfo(array.shape or (), array.dtype.itemsize, array.chunks and array.chunks[0])

    def read(self, key: str, rows: slice | None = None) -> NDArray[np.generic]:
        """Text comes as Python's strings."""
        with h5py_errors():
            array = self._file[key]
            is_text = h5py.check_string_dtype(array.dtype)
            values = (array.asstr("utf-8") if is_text else array)[rows or ()]
            return np.asarray(values, object if is_text else None)
