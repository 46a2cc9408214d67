"""Reads .npy, .npz and HDF5 files. Nothing in them is unpickled."""

import math
import zipfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from kerasimport.data.rows import Rows, reading, rows_per_block
from kerasimport.errors import DataError
from kerasimport.formats.damage import NUMPY_FAILURES
from kerasimport.formats.hdf5.arrays import ArrayFile
from kerasimport.ir import NDArray

HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf", ".he5")
ARCHIVE_SUFFIXES = (".npz", *HDF5_SUFFIXES)
_LARGEST_CHUNK_ROW = 2**28  # Bytes.
_SHORTEST_READ = 128  # Elements.


def read_npy(path: Path) -> Rows:
    # The mapping only reads and checks the header. Pages read through it would pile up in memory.
    with reading(path, *NUMPY_FAILURES):
        mapped = np.lib.format.open_memmap(path, mode="r")  # type: ignore[no-untyped-call,unused-ignore]
    shape, dtype, offset, by_column = mapped.shape, mapped.dtype, mapped.offset, np.isfortran(mapped)
    width = math.prod(shape[1:])
    # In Fortran order, as arrays from pandas often are, each column of a block takes a read of its own.
    runs, run_width = (width, 1) if by_column else (1, width)
    step = max(rows_per_block([width]), _SHORTEST_READ * by_column)

    def blocks() -> Iterator[NDArray]:
        with reading(path, ValueError), path.open("rb") as file:
            for start in range(0, shape[0], step):
                count = min(step, shape[0] - start)
                block = np.empty((runs, count * run_width), dtype)
                for run in range(runs):
                    file.seek(offset + (run * shape[0] + start) * run_width * dtype.itemsize)
                    block[run] = np.frombuffer(file.read(block[run].nbytes), dtype, count * run_width)
                yield block.ravel().reshape((count, *shape[1:]), order="F" if by_column else "C")

    return Rows(str(path), shape, blocks)


def archive_keys(path: Path) -> list[str]:
    """The names of the arrays in an .npz or HDF5 file."""
    if path.suffix.lower() == ".npz":
        with reading(path, *NUMPY_FAILURES), zipfile.ZipFile(path) as archive:
            return [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
    with reading(path), closing(ArrayFile(path)) as file:
        return file.array_keys()


def read_member(path: Path, key: str) -> Rows:
    """One array of an .npz or HDF5 file."""
    if path.suffix.lower() != ".npz":
        return _read_dataset(path, key)
    if key not in archive_keys(path):
        raise _no_such_array(path, key)
    with reading(path, *NUMPY_FAILURES), zipfile.ZipFile(path) as packed, packed.open(f"{key}.npy") as file:
        array = np.lib.format.read_array(file, allow_pickle=False)
    return Rows(f"{path}:{key}", array.shape, lambda: [array])


def listed(names: list[str]) -> str:
    more = f" and {len(names) - 12} more" if len(names) > 12 else ""
    return ", ".join(map(repr, names[:12])) + more or "none"


def _read_dataset(path: Path, key: str) -> Rows:
    with reading(path), closing(ArrayFile(path)) as file:
        info = file.info(key)
    if info is None:
        raise _no_such_array(path, key)
    shape, step = info.shape, rows_per_block(info.shape[1:])
    # Whole chunks, so that none is decompressed twice.
    if info.chunk_rows and math.prod(shape[1:]) * info.item_bytes * info.chunk_rows <= _LARGEST_CHUNK_ROW:
        step = max(step // info.chunk_rows, 1) * info.chunk_rows

    def blocks() -> Iterator[NDArray]:
        with reading(path), closing(ArrayFile(path)) as file:
            for start in range(0, shape[0], step):
                yield file.read(key, slice(start, start + step))

    return Rows(f"{path}:{key}", shape, blocks)


def _no_such_array(path: Path, key: str) -> DataError:
    return DataError(f"{path} has no array {key!r}. Its arrays are {listed(archive_keys(path))}.")
