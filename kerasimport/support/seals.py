"""A checksum inside a file, which tells that we wrote it and that nobody has changed it since."""

import hashlib
import mmap
import re
from pathlib import Path

_LABEL = "kerasimport-sha256:"
# A writer puts this where its format keeps plain text, such as a comment. `seal` fills it in.
BLANK_SEAL = _LABEL + "0" * 64

_SEAL = re.compile(_LABEL.encode() + rb"([0-9a-f]{64})")


def seal(path: Path, at_end: bool = False) -> None:
    """Fill in the blank that comes first in the file or, with `at_end`, the one that ends it."""
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as data:
        start = len(_LABEL) + (len(data) - len(BLANK_SEAL) if at_end else data.find(BLANK_SEAL.encode()))
        assert data[start - len(_LABEL) : start + 64] == BLANK_SEAL.encode()
        data[start : start + 64] = _digest(data, start)


def is_sealed(path: Path, at_end: bool = False) -> bool:
    """For a file that is not empty."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        found = _SEAL.search(data, max(len(data) - len(BLANK_SEAL), 0) if at_end else 0)
        return found is not None and found[1] == _digest(data, found.start(1))


def _digest(data: mmap.mmap, start: int) -> bytes:
    """Of all but the checksum's own place."""
    with memoryview(data) as view:
        digest = hashlib.sha256(view[:start])
        digest.update(view[start + 64 :])
    return digest.hexdigest().encode()
