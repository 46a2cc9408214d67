"""Files and folders, wherever they lie: on a disk, in memory or in an archive."""

from __future__ import annotations

import io
import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import IO, Any

from kerasimport.errors import BadFileError
from kerasimport.formats.damage import DamageError, damage_in
from kerasimport.formats.digests import Digests
from kerasimport.limits import Limits

FREE_BYTES = 64 * 2**20  # Any file may expand to this, whatever its size.


def check_expansion(limits: Limits, expanded: int, stored: int, label: str) -> None:
    if expanded > FREE_BYTES:
        factor = -((FREE_BYTES - expanded) // max(stored, 1))
        limits.check("decompression", factor, f"The factor by which {label} expands")


@dataclass
class ReadingState:
    """What the opening of one model keeps track of."""

    limits: Limits
    stack: ExitStack
    digests: Digests | None = None
    files: dict[Path, int] = field(default_factory=dict)  # With their sizes.
    bytes_in_memory: int = 0
    inflated: int = 0

    @property
    def stored_bytes(self) -> int:
        return self.bytes_in_memory + sum(self.files.values())

    def inflate(self, size: int, label: str) -> None:
        """Account for bytes that are about to be decompressed."""
        self.inflated += size
        self.limits.check("weight_bytes", size, f"The unpacked size of {label} in bytes")
        check_expansion(self.limits, self.inflated, self.stored_bytes, label)


class FileWindow(io.RawIOBase):
    """A part of a file, with a position of its own. Closing it leaves the file open."""

    def __init__(self, file: IO[bytes], start: int, size: int) -> None:
        self._file, self._start, self._size, self._position = file, start, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError("an offset lies before the start of the file")
        self._position = position
        return position

    def read(self, size: int = -1) -> bytes:
        """It makes room only for what is there, whatever size a damaged header asks for."""
        return super().read(min(size, max(self._size - self._position, 0)) if size >= 0 else -1) or b""

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")[: max(self._size - self._position, 0)]
        if not view:
            return 0
        self._file.seek(self._start + self._position)
        count: int = self._file.readinto(view)  # type: ignore[attr-defined]
        self._position += count
        return count


def window(file: IO[bytes], start: int, size: int) -> IO[bytes]:
    return io.BufferedReader(FileWindow(file, start, size))


@dataclass
class Blob:
    """A file. Nothing is read until it is asked for."""

    label: str
    size: int
    reading: ReadingState
    open: Callable[[], IO[bytes]]  # From the start. A checksum, if there is one, is checked at the end.
    open_unchecked: Callable[[], IO[bytes]] | None = None  # For cheap seeking, where `open` has a checksum.
    compressed: bool = False
    folder: Folder | None = None
    name: str = ""
    failures: tuple[type[Exception], ...] = ()  # What the library behind `open` raises for damage.
    _verified: bool = False
    _unpacked: IO[bytes] | None = None

    def head(self, count: int = 4096) -> bytes:
        with self._opened() as file:
            return file.read(count)

    def read_config(self) -> bytes:
        """All of a file that describes a model, as opposed to one that holds its weights."""
        self.reading.limits.check("config_bytes", self.size, f"The size of {self.label} in bytes")
        self._account()
        return self.head(self.size + 1)

    def seekable(self) -> IO[bytes]:
        """The file, open until the model is closed. Call `verify` before trusting its numbers."""
        if not self.compressed:
            return self.reading.stack.enter_context((self.open_unchecked or self.open)())
        self._account()
        memory = self.reading.stack.enter_context(io.BytesIO())
        with self._opened() as file:
            shutil.copyfileobj(file, memory)
        memory.seek(0)
        return memory

    def read_into(self, buffer: memoryview, offset: int) -> None:
        """It keeps no file open, since a model may have more shards than a process may have files."""
        if self.compressed:
            self._unpacked = self._unpacked or self.seekable()
        opener = self.open_unchecked or self.open
        with damage_in(self.label), nullcontext(self._unpacked) if self._unpacked else opener() as file:
            if FileWindow(file, offset, len(buffer)).readinto(buffer) != len(buffer):
                raise DamageError("it ends early")

    def verify(self) -> None:
        if self.open_unchecked and not self._verified:
            with self._opened() as file:
                while file.read(2**20):
                    pass
            self._verified = True

    def beside(self, name: object, role: str) -> Blob:
        """The file that this one names."""
        if self.folder is None:
            raise BadFileError(
                f"{self.label} needs its {role} {name!r:.200}, but was given without its folder. Pass its "
                "path."
            )
        return self.folder.require(name, role)

    def all_beside(self, names: Iterable[object]) -> dict[object, Blob]:
        """The shards that this file names, each opened once."""
        shards: dict[object, Blob] = {}
        for name in names:
            if not (isinstance(name, str) and name in shards):
                shards[name] = self.beside(name, "shard")
        return shards

    @contextmanager
    def _opened(self) -> Iterator[IO[bytes]]:
        with damage_in(self.label, *self.failures), self.open() as file:
            yield file

    def _account(self) -> None:
        if self.compressed:
            self.reading.inflate(self.size, self.label)


class Folder(ABC):
    """The only way from one file to another, and it leads nowhere outside."""

    label: str

    def find(self, name: object) -> Blob | None:
        if not isinstance(name, str) or "\0" in name:
            raise BadFileError(f"The model in {self.label} names the impossible file {name!r:.200}.")
        path = PureWindowsPath(name)  # It knows both separators, and drives.
        if path.anchor or ".." in path.parts or "://" in name:
            raise self.escape(name)
        with damage_in(self.label):
            return self._find(path.as_posix())

    def require(self, name: object, role: str) -> Blob:
        blob = self.find(name)
        if blob is None:
            raise BadFileError(
                f"The {role} {name!r:.200} is missing from {self.label}. Copy or download all of the model's "
                "files, and keep their names."
            )
        return blob

    def escape(self, name: object) -> BadFileError:
        return BadFileError(
            f"The model refers to {name!r:.200}, which leads outside its folder {self.label}. No such name "
            "or link is followed: if you trust it, copy that file into the folder."
        )

    def names(self) -> list[str]:
        """What lies directly in the folder, without the litter of file managers."""
        litter = ("__MACOSX", "Thumbs.db", "desktop.ini")
        return sorted(name for name in self._names() if not name.startswith(".") and name not in litter)

    @abstractmethod
    def subfolder(self, name: str) -> Folder | None: ...

    @abstractmethod
    def _find(self, name: str) -> Blob | None: ...

    @abstractmethod
    def _names(self) -> list[str]: ...


class DiskFolder(Folder):
    def __init__(self, path: Path, reading: ReadingState) -> None:
        self.path, self.label, self._reading = path, str(path), reading

    def subfolder(self, name: str) -> Folder | None:
        path = self.path / name
        return DiskFolder(path, self._reading) if path.is_dir() and not path.is_symlink() else None

    def _find(self, name: str) -> Blob | None:
        path = self.path / name
        if not path.is_file():
            return None
        target, home = path.resolve(), self.path.resolve()
        # In Hugging Face's cache, each file in `snapshots` is a link into `blobs` beside it.
        cached = target.parent.name == "blobs" and home.is_relative_to(target.parent.with_name("snapshots"))
        if not (target.is_relative_to(home) or cached):
            raise self.escape(name)
        return disk_blob(path, self._reading)

    def _names(self) -> list[str]:
        return os.listdir(self.path)


def memory_blob(label: str, content: bytes, reading: ReadingState) -> Blob:
    return Blob(label, len(content), reading, lambda: io.BytesIO(content))


def disk_blob(path: Path, reading: ReadingState) -> Blob:
    size = reading.files[path] = path.stat().st_size
    if reading.digests:
        reading.digests.add_path(path)
    folder = DiskFolder(path.parent, reading)
    return Blob(str(path), size, reading, lambda: path.open("rb"), folder=folder, name=path.name)
