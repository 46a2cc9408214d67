"""Hashes a model's files while the model is being loaded from them."""

import hashlib
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import IO

from kerasimport.errors import BadFileError

_CHUNK = 4 * 2**20  # Large, since the thread waits for the interpreter after each one.


class Digests:
    """The SHA-256 of each source, in the order in which they were opened."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1)
        self._digests: dict[object, Future[str]] = {}
        self._versions: dict[Path, tuple[int, ...]] = {}
        self._closed = False

    def add_path(self, path: Path) -> None:
        if path not in self._digests:
            self._versions[path] = _version(path)
            self._digests[path] = self._thread.submit(self._of_path, path)

    def add_open(self, file: IO[bytes], path: Path | None) -> None:
        """It waits for the result, since the reader moves the same position in the file."""
        file.seek(0)
        digest = self._digests[path or object()] = self._thread.submit(self._of_file, file)
        digest.result()

    def results(self) -> tuple[str, ...]:
        try:
            digests = tuple(digest.result() for digest in self._digests.values())
            versions = {path: _version(path) for path in self._versions}
        except OSError as error:
            raise BadFileError(f"Cannot read {error.filename or 'the model'}: {error.strerror}.") from error
        for path, version in self._versions.items():
            if versions[path] != version:
                raise BadFileError(f"{path} changed while it was being read. Load it once it is written.")
        return digests

    def close(self) -> None:
        self._closed = True
        self._thread.shutdown(cancel_futures=True)

    def _of_path(self, path: Path) -> str:
        with path.open("rb") as file:
            return self._of_file(file)

    def _of_file(self, file: IO[bytes]) -> str:
        digest = hashlib.sha256()
        while not self._closed and (chunk := file.read(_CHUNK)):
            digest.update(chunk)
        return digest.hexdigest()


def _version(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns
