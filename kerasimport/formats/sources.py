"""Reads a path, bytes or a file object."""

import io
import os
from pathlib import Path
from typing import IO, Any, TypeAlias

from kerasimport.errors import BadFileError, UsageError
from kerasimport.formats.blobs import Blob, DiskFolder, ReadingState, disk_blob, window
from kerasimport.formats.contents import Contents
from kerasimport.formats.damage import damage_in
from kerasimport.formats.recognise import read_blob, read_folder

Source: TypeAlias = str | os.PathLike[str] | bytes | IO[bytes]


def label_of(source: Source, default: str = "<model in memory>") -> str:
    """What messages call a source."""
    name = source if isinstance(source, str | os.PathLike) else getattr(source, "name", None)
    return os.fspath(name) if isinstance(name, str | os.PathLike) else default


def read_source(source: Source, label: str, reading: ReadingState) -> Contents:
    with damage_in(label):
        if isinstance(source, str | os.PathLike):
            return _open_path(Path(source), reading)
        return read_blob(_in_memory(source, label, reading))


def _open_path(path: Path, reading: ReadingState) -> Contents:
    if str(path).lstrip().startswith("{") and not os.path.exists(path):
        raise UsageError("A str is taken as a path. Pass JSON text as bytes: load(text.encode()).")
    if not os.path.exists(path) and os.path.isfile(f"{path}.index"):
        path = Path(f"{path}.index")  # TensorFlow names a checkpoint by the prefix of its files.
    if not os.path.exists(path):
        remote = str(path).startswith(("http:", "https:", "gs:", "s3:", "hf:"))
        step = "Only local files are opened: download it first." if remote else "Check the path."
        raise BadFileError(f"{path} does not exist: no such file or folder. {step}")
    if path.is_dir():
        return read_folder(DiskFolder(path, reading))
    if not path.is_file():
        raise BadFileError(f"{path} is a pipe or a device, not a file. Save the model to a file first.")
    return read_blob(disk_blob(path, reading))


def _in_memory(source: Any, label: str, reading: ReadingState) -> Blob:
    """Bytes, or the whole of a file object, which stays open."""
    if isinstance(source, bytes | bytearray | memoryview):
        source = io.BytesIO(source)
    if isinstance(source, io.TextIOBase) or not hasattr(source, "read") or getattr(source, "closed", False):
        raise UsageError(
            "A model must be a path, bytes or an open binary file (mode 'rb'), not this "
            f"{type(source).__name__}."
        )
    plain = isinstance(source, io.BytesIO | io.BufferedReader | io.BufferedRandom) and source.seekable()
    with damage_in(label, Exception):  # The caller's own class, such as GzipFile, has errors of its own.
        if not plain and hasattr(source, "seekable") and source.seekable():
            source.seek(0)
        file = source if plain else io.BytesIO(source.read())
    size = file.seek(0, os.SEEK_END)
    blob = Blob(label, size, reading, lambda: window(file, 0, size))
    path = Path(name) if plain and os.path.isfile(name := label_of(source, "")) else None
    if reading.digests:
        reading.digests.add_open(file, path)
    if path:
        named = disk_blob(path, reading)
        blob.folder, blob.name = named.folder, named.name
    else:
        reading.bytes_in_memory += size
    return blob
