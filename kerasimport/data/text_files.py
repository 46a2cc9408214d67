"""Opens a file of text, whichever Unicode form it was saved in, and compressed or not."""

import bz2
import gzip
import io
import lzma
import re
import shutil
import tempfile
import weakref
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO, Any

from kerasimport.data.rows import reading
from kerasimport.errors import DataError
from kerasimport.formats.blobs import window

_OPENERS: dict[str, Callable[[Path, str], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_DAMAGE = (EOFError, zlib.error, lzma.LZMAError)
# A guess among the code pages would change letters without a word, so only the user can name one.
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
_HEAD = 2**16
_UNDECODED = re.compile("[\udc80-\udcff]")


def inner_suffix(path: Path) -> str:
    """`.csv` for `data.CSV.gz`."""
    return (path.with_suffix("") if path.suffix.lower() in _OPENERS else path).suffix.lower()


@dataclass(frozen=True)
class TextFile:
    path: Path
    encoding: str
    copy: "Spool | None" = None  # Of what can be read only once. `path` then only names it.

    @classmethod
    def of(cls, path: Path, encoding: str | None, copy: "Spool | None" = None) -> "TextFile":
        if encoding:
            return cls(path, encoding, copy)
        import chardet  # Most inputs are no text.

        with reading(path, *_DAMAGE), _open(path, copy) as file:
            found = chardet.detect(file.read(_HEAD), include_encodings=_UNICODE, no_match_encoding="utf-8")
        return cls(path, found["encoding"] or "utf-8", copy)

    @property
    def is_csv(self) -> bool:
        return bool(self.copy) or inner_suffix(self.path) == ".csv"

    def numbered(self, skipped: int = 0) -> Iterator[tuple[int, str]]:
        """With their endings. Bytes that mean nothing stay in, since they harm only a text that is read."""
        with reading(self.path, *_DAMAGE), _open(self.path, self.copy) as file:
            lines = io.TextIOWrapper(file, self.encoding, errors="surrogateescape", newline="")
            yield from islice(enumerate(lines, 1), skipped, None)

    def check(self, text: str, line: int) -> str:
        """`text`, which must have been decoded in full."""
        if "\0" in text:
            raise DataError(
                f"{self.path}, line {line}, holds a NUL character. Take it out or, if the file is not "
                f"{self.encoding}, name its encoding, as in --encoding utf-16-le."
            )
        if _UNDECODED.search(text):
            raise DataError(
                f"{self.path}, line {line}, is not text in {self.encoding}, and its bytes are other letters "
                "in each code page. Save it as UTF-8, or name its encoding, as in --encoding cp1252 for "
                "western Windows, or --encoding mac-roman."
            )
        return text


class Spool:
    """A stream's bytes in a file that has no name, so that nothing is left behind."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        shutil.copyfileobj(stream, self._file)
        self._size = self._file.tell()

    def open(self) -> IO[bytes]:
        return window(self._file, 0, self._size)


def _open(path: Path, copy: Spool | None) -> Any:
    return copy.open() if copy else _OPENERS.get(path.suffix.lower(), open)(path, "rb")
