"""Writes HDF5 safely. The library crashes after a failed write, and h5py's finalisers swallow Ctrl-C."""

import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from kerasimport.support.signals import held


class _Sink(io.FileIO):
    """Tells HDF5 that every write worked, and keeps the first error for later."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        rest = whole = memoryview(data).cast("B")
        try:
            while rest and not self.failure:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.failure = error
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = self.failure or error
            return size or 0

    @contextmanager
    def step(self) -> Iterator[None]:
        """One step of writing. A signal may stop the program only between two."""
        with held():
            try:
                yield
            finally:
                if self.failure:
                    raise self.failure


class Hdf5Writer:
    def __init__(self, sink: _Sink) -> None:
        self._sink, self.file = sink, h5py.File(sink, "w", track_order=True)

    def set_attributes(self, attributes: Mapping[str, object]) -> None:
        with self._sink.step():
            self.file.attrs.update(attributes)

    def add(self, key: str, numbers: NDArray[np.generic] | None) -> None:
        """A whole array at once or, for None, a group."""
        with self._sink.step():
            if numbers is None:
                self.file.create_group(key)
            else:
                self.file.create_dataset(key, data=numbers)

    def write(
        self, key: str, block: NDArray[np.generic], shape: tuple[int, ...] | None = None, start: int = 0
    ) -> None:
        """A whole array, or the rows from `start` of one with that `shape`. Objects are texts."""
        with self._sink.step():
            if key not in self.file:
                dtype = h5py.string_dtype() if block.dtype.kind == "O" else block.dtype
                self.file.create_dataset(key, shape or block.shape, dtype)
            self.file[key][slice(start, start + len(block)) if shape else ...] = block


@contextmanager
def new_hdf5(path: Path) -> Iterator[Hdf5Writer]:
    with _Sink(path, "w+") as sink:
        writer = None
        try:
            with held():
                writer = Hdf5Writer(sink)
            yield writer
        finally:
            with sink.step():
                if writer:
                    writer.file.close()
