"""Write files so that they appear whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from kerasimport.errors import BadFileError, UsageError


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
