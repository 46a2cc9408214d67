"""Looks into zip, tar and compressed files. Nothing is ever extracted to a disk."""

import bz2
import gzip
import io
import lzma
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import IO, Any

from kerasimport.errors import BadFileError, UnsupportedError
from kerasimport.formats.blobs import Blob, FileWindow, Folder, check_expansion, window
from kerasimport.formats.damage import DamageError, damage_in, truncated

# Beside their own errors, these modules let those of odd names, offsets and versions through.
_ZIP_FAILURES = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, OverflowError, ValueError)
_TAR_FAILURES = (tarfile.TarError, IndexError, OverflowError, RecursionError, ValueError)
_LOCAL_HEADER = struct.Struct("<26xHH")  # It ends with the lengths of the name and the extra field.


class ArchiveFolder(Folder):
    def __init__(self, label: str, entries: dict[str, Callable[[str], Blob]]) -> None:
        self.label = label
        self._entries = {name.replace("\\", "/").removeprefix("./"): entry for name, entry in entries.items()}

    def subfolder(self, name: str) -> Folder | None:
        prefix = f"{name}/"
        inside = {key[len(prefix) :]: entry for key, entry in self._entries.items() if key.startswith(prefix)}
        return ArchiveFolder(f"{self.label}/{name}", inside) if inside else None

    def _find(self, name: str) -> Blob | None:
        if name not in self._entries:
            return None
        parent, _, last = name.rpartition("/")
        blob = self._entries[name](f"{self.label}/{name}")
        return replace(blob, folder=None if parent else self, name=last)

    def _names(self) -> list[str]:
        return list({name.partition("/")[0] for name in self._entries})


def open_zip(blob: Blob) -> Folder:
    file = blob.seekable()
    with damage_in(blob.label, *_ZIP_FAILURES):
        try:
            archive = blob.reading.stack.enter_context(zipfile.ZipFile(file))
        except zipfile.BadZipFile as error:
            raise truncated(blob.label, "it starts as a zip archive, but has no table of contents") from error

    def entry(info: zipfile.ZipInfo, label: str) -> Blob:
        # zipfile puts no bound on what the other methods give for one read.
        if info.flag_bits & 1 or info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise UnsupportedError(
                f"{label} is encrypted, or packed by a method other than deflate. Unzip it, and pass the "
                "folder."
            )
        opener = partial(archive.open, info)
        found = Blob(label, info.file_size, blob.reading, opener, compressed=True, failures=_ZIP_FAILURES)
        if info.compress_type == zipfile.ZIP_STORED:
            # zipfile seeks by reading from the start, which would make HDF5's many seeks quadratic.
            if not 0 <= info.header_offset <= blob.size - _LOCAL_HEADER.size - info.file_size:
                raise DamageError(f"{info.filename!r:.200} lies outside it")
            file.seek(info.header_offset)
            start = sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))) + file.tell()
            found.compressed, found.open_unchecked = False, partial(window, file, start, info.file_size)
        return found

    files = (info for info in archive.infolist() if not info.filename.endswith(("/", "\\")))
    return ArchiveFolder(blob.label, {info.filename: partial(entry, info) for info in files})


def open_tar(blob: Blob) -> Folder:
    blob.verify()
    file = blob.seekable()

    def entry(member: tarfile.TarInfo, label: str) -> Blob:
        return Blob(label, member.size, blob.reading, partial(window, file, member.offset_data, member.size))

    files = []
    whole: Any = FileWindow(file, 0, blob.size)
    with damage_in(blob.label, *_TAR_FAILURES), tarfile.open(fileobj=whole, mode="r:") as archive:
        for member in archive:
            if member.size < 0 or archive.offset < member.offset_data:  # tarfile would go round in circles.
                raise DamageError("a file in it has a negative size")
            files += [member] if member.isfile() and not member.issparse() else []
    return ArchiveFolder(blob.label, {member.name: partial(entry, member) for member in files})


def decompress(blob: Blob, head: bytes) -> Blob:
    """Such a file does not state its true size, so a first pass measures it and keeps nothing."""
    kind, opener = _STREAMS[head[0]]
    whole = partial(window, blob.seekable(), 0, blob.size)
    part, limits, size = whole(), blob.reading.limits, 0
    try:
        with opener(part) as file:
            while chunk := file.read(2**20):
                size += len(chunk)
                check_expansion(limits, size, min(part.tell(), blob.reading.stored_bytes), blob.label)
                limits.check("weight_bytes", size, f"The unpacked size of {blob.label} in bytes")
    except EOFError as error:
        raise truncated(blob.label, f"its {kind} stream breaks off") from error
    except (OSError, lzma.LZMAError, zlib.error) as error:
        raise BadFileError(f"{blob.label} is a damaged {kind} file ({error}). Download it again.") from error

    return replace(blob, size=size, open=lambda: opener(whole()), open_unchecked=None, compressed=True)


class _ZlibStream(io.RawIOBase):
    """What `joblib.dump(compress=True)` writes. The standard library has no file class for it."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._inflater = file, zlib.decompressobj()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        view, data = memoryview(buffer), b""
        while not data and not self._inflater.eof:
            packed = self._inflater.unconsumed_tail or self._file.read(2**16)
            data = self._inflater.decompress(packed, len(view))
            if not (data or packed):
                raise EOFError
        view[: len(data)] = data
        return len(data)


# By their first byte.
_STREAMS: dict[int, tuple[str, Callable[[IO[bytes]], Any]]] = {
    0x1F: ("gzip", lambda file: gzip.GzipFile(fileobj=file)),
    0x42: ("bzip2", bz2.BZ2File),
    0x5D: ("lzma", lzma.LZMAFile),
    0x78: ("zlib", lambda file: io.BufferedReader(_ZlibStream(file))),
    0xFD: ("xz", lzma.LZMAFile),
}
