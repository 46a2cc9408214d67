"""Recognises what version control leaves in place of a large file."""

import re
from contextlib import suppress
from pathlib import Path

from kerasimport.errors import BadFileError

POINTERS = (
    (
        rb"(\xef\xbb\xbf)?version https?://(git-lfs|hawser)",
        "a Git LFS pointer, not the file itself. Run `git lfs pull` in the repository, or use the file's "
        "download link.",
    ),
    (
        rb"(\.\./)*(\.git)?/annex/objects/",
        "a git-annex pointer, not the file itself. Fetch it with `git annex get`.",
    ),
)
_LONGEST_POINTER = 1024


def refuse_pointer(path: Path) -> None:
    """A file that cannot be read is left to its reader."""
    with suppress(OSError):
        head = path.read_bytes() if path.is_file() and path.stat().st_size <= _LONGEST_POINTER else b""
        for pattern, kind in POINTERS:
            if re.match(pattern, head):
                raise BadFileError(f"{path} is {kind}")
