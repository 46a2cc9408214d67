"""Opens a path, bytes or a file object, with the weights that are given beside it."""

import io
import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import IO, Any, TypeAlias

from kerasimport.binding.store import SavedModel
from kerasimport.errors import BadFileError, UsageError
from kerasimport.formats.blobs import Blob, DiskFolder, Reading, blaming, disk_blob, window
from kerasimport.formats.choices import Choices
from kerasimport.formats.digests import Digests
from kerasimport.formats.recognise import read_blob, read_folder
from kerasimport.limits import Limits

Source: TypeAlias = str | os.PathLike[str] | bytes | IO[bytes]


@contextmanager
def open_model(
    source: Source,
    weights: Source | None,
    limits: Limits,
    choices: Choices | None = None,
    hashed: bool = False,
) -> Iterator[SavedModel]:
    """The contents of `source`, with the store of `weights` if given. Read tensors inside the block."""
    with ExitStack() as stack:
        digests = stack.enter_context(closing(Digests())) if hashed else None
        reading = Reading(limits, stack, choices or Choices(), digests)
        saved = _open(source, label_of(source), reading)
        if weights is not None:
            label = label_of(weights, "<weights in memory>")
            other = _open(weights, label, reading)
            if other.store is None:
                raise BadFileError(
                    f"{label} was given as the weights, but holds only an architecture. The architecture "
                    "comes first, and the weights after --weights."
                )
            saved.store = other.store.beside_architecture(reading.choices.match_weights)
            saved.keras_version = saved.keras_version or other.keras_version
            saved.backend = other.backend or saved.backend
        saved.files, saved.stored_bytes = reading.files, reading.stored_bytes
        reading.warnings += saved.warnings
        saved.warnings = reading.warnings  # Reading a vocabulary may add to them.
        yield saved
        with blaming(label_of(source)):
            saved.sha256 = digests.results() if digests else ()


def label_of(source: Source, default: str = "<model in memory>") -> str:
    """What messages call a source."""
    name = source if isinstance(source, str | os.PathLike) else getattr(source, "name", None)
    return os.fspath(name) if isinstance(name, str | os.PathLike) else default


def _open(source: Source, label: str, reading: Reading) -> SavedModel:
    with blaming(label):
        if isinstance(source, str | os.PathLike):
            return _open_path(Path(source), reading)
        return read_blob(_in_memory(source, label, reading))


def _open_path(path: Path, reading: Reading) -> SavedModel:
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
    if not stat.S_ISREG(path.stat().st_mode):
        raise BadFileError(f"{path} is a pipe or a device, not a file. Save the model to a file first.")
    return read_blob(disk_blob(path, reading))


def _in_memory(source: Any, label: str, reading: Reading) -> Blob:
    """Bytes, or the whole of a file object, which stays open."""
    if isinstance(source, bytes | bytearray | memoryview):
        source = io.BytesIO(source)
    if isinstance(source, io.TextIOBase) or not hasattr(source, "read") or getattr(source, "closed", False):
        raise UsageError(
            "A model must be a path, bytes or an open binary file (mode 'rb'), not this "
            f"{type(source).__name__}."
        )
    plain = isinstance(source, io.BytesIO | io.BufferedReader | io.BufferedRandom) and source.seekable()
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
