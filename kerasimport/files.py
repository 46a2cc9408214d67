"""Write files so that they appear whole or not at all."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from kerasimport.errors import BadFileError, UsageError

# What version control leaves in place of a large file, and how to get the file.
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


@contextmanager
def staged(target: Path, *, sources: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield a scratch path that replaces `target` when the block ends without an error.

    Files written beside the scratch path move too, before it. None may replace one of `sources`.
    """
    sources = list(sources)
    _refuse_to_replace(target, sources)
    try:
        folder = Path(tempfile.mkdtemp(prefix=".kerasimport-", dir=target.parent))
        try:
            yield folder / target.name
            written = sorted(folder.iterdir(), key=lambda file: file.name == target.name)
            for file in written:
                _refuse_to_replace(target.parent / file.name, sources)
            for file in written:
                os.replace(file, target.parent / file.name)
        finally:
            shutil.rmtree(folder, ignore_errors=True)
    except OSError as error:
        raise BadFileError(f"Cannot write {target}: {error.strerror or error}.") from error


def _refuse_to_replace(target: Path, sources: list[Path]) -> None:
    if target.is_dir():
        raise UsageError(f"{target} is a folder. Name a file to write.")
    if target.exists() and any(source.exists() and target.samefile(source) for source in sources):
        raise UsageError(f"{target} is also an input, and would be overwritten. Choose another name.")
