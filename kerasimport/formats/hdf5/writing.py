"""Writes HDF5 safely. The library crashes after a failed write, and h5py's finalisers swallow Ctrl-C."""

import io
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import h5py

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
def new_hdf5(path: Path) -> Iterator[Callable[[], AbstractContextManager[h5py.File]]]:
    """Yield a function that lends the file for one step of writing, between which a signal may stop it."""

    @contextmanager
    def step() -> Iterator[h5py.File]:
        with held():
            try:
                yield file
            finally:
                if sink.failure:
                    raise sink.failure

    with _Sink(path, "w+") as sink:
        file = None
        try:
            with held():
                file = h5py.File(sink, "w", track_order=True)
            yield step
        finally:
            with step():
                if file is not None:
                    file.close()
