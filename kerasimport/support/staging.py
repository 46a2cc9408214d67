"""Writes files so that they appear whole or not at all, and harm nothing that was there."""

import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from kerasimport.errors import BadFileError, UsageError
from kerasimport.support.signals import held

# On Windows, 0o700 gives an owner-only ACL, which the files would keep when they move out.
_FOLDER_MODE = 0o777 if os.name == "nt" else 0o700


@dataclass(frozen=True)
class Destination:
    path: Path
    sources: Sequence[Path] = ()  # Never replaced, not even by force.
    force: bool = False
    is_default: bool = False  # Whether we chose the name, rather than the user.

    def sparing(self, *sources: Path) -> "Destination":
        return replace(self, sources=[*self.sources, *sources])


@dataclass(frozen=True)
class Kind:
    """What a command writes. Without force, it replaces no file of another kind."""

    name: str
    recognises: Callable[[Path], bool]
    # The files that belong to an existing one, and that are useless once it is replaced.
    companions: Callable[[Path], Sequence[Path]] = lambda path: ()


@contextmanager
def staged(destination: Destination, kind: Kind) -> Iterator[Path]:
    """Yield a scratch path that takes the destination's place when the block ends without an error.

    Files written beside the scratch path move too, before it.
    """
    target = destination.path
    with _blaming(target):
        _refuse_to_replace(target, destination, kind)
        home = Path(tempfile.gettempdir()) if _is_stream(target) else _behind_links(target).parent
        with _scratch_in(home) as folder:
            yield folder / target.name
            _deliver(folder, destination, kind)


@contextmanager
def staged_folder(destination: Destination, kind: Kind, names: Sequence[str]) -> Iterator[Path]:
    """As `staged`, for the files `names` in a folder, where others stay. A new folder appears whole.

    Further files that are written go with the first of `names`, and may be replaced if that may.
    """
    target = destination.path

    def refuse_to_replace() -> None:
        if target.exists() and not target.is_dir():
            raise UsageError(f"{target} is no folder. Name a folder to write into.")
        for name in names:
            _refuse_to_replace(target / name, destination, kind)

    with _blaming(target):
        refuse_to_replace()
        home = _behind_links(target)
        with _scratch_in(next(path for path in (home, *home.parents) if path.exists())) as scratch:
            (folder := scratch / "new").mkdir()
            yield folder
            refuse_to_replace()
            files, had_first = sorted(folder.iterdir()), (target / names[0]).exists()
            part = Kind(f"a part of {target}", lambda path: had_first or path.name in names)
            for file in files:
                _refuse_to_replace(target / file.name, destination, part)
            with held():
                if not home.exists():
                    home.parent.mkdir(parents=True, exist_ok=True)
                    folder.rename(home)
                    return
                for file in files:
                    _put(file, _behind_links(target / file.name))


@contextmanager
def _scratch_in(home: Path) -> Iterator[Path]:
    folder = home / f".kerasimport-{os.urandom(6).hex()}"
    try:
        folder.mkdir(_FOLDER_MODE)
        yield folder
    finally:
        with held():
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _blaming(target: Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise BadFileError(f"Cannot write {target}: {error.strerror or error}.") from error


def _deliver(folder: Path, destination: Destination, kind: Kind) -> None:
    target, main = destination.path, folder / destination.path.name
    further = {target.parent / file.name: file for file in folder.iterdir() if file != main}
    if _is_stream(target):
        if further:
            raise UsageError(f"{target} is a pipe or a device, but there are several files. Name a file.")
        with main.open("rb") as source, target.open("ab") as sink:
            shutil.copyfileobj(source, sink)
        return
    _refuse_to_replace(target, destination, kind)
    had_target = target.exists()
    for place in further:
        _refuse_to_replace(place, destination, Kind(f"a part of {target}", lambda _: had_target))
    old = kind.companions(target) if had_target else ()
    with held():
        for place, file in (further | {target: main}).items():
            _put(file, _behind_links(place))
        for file in old:
            if file not in further and not _is_source(file, destination):
                file.unlink(missing_ok=True)


def _behind_links(path: Path) -> Path:
    with suppress(FileNotFoundError):
        return Path(os.path.realpath(path, strict=True))  # Which raises for a loop.
    return Path(os.path.realpath(path))


def _put(file: Path, place: Path) -> None:
    if place.exists():
        old = place.stat()
        if hasattr(os, "chown"):
            with suppress(PermissionError):
                os.chown(file, old.st_uid, old.st_gid)
        file.chmod(stat.S_IMODE(old.st_mode))
    os.replace(file, place)


def _is_stream(path: Path) -> bool:
    """A pipe or a device; or the name of a descriptor, whose file others have open."""
    is_descriptor = path.is_symlink() and os.path.abspath(path).startswith(("/dev/std", "/dev/fd/", "/proc/"))
    return is_descriptor or (path.exists() and not (path.is_file() or path.is_dir()))


def _is_source(path: Path, destination: Destination) -> bool:
    return path.exists() and any(source.exists() and path.samefile(source) for source in destination.sources)


def refuse_source(path: Path, destination: Destination) -> None:
    if _is_source(path, destination):
        raise UsageError(f"{path} is also an input, and would be overwritten. Choose another name.")


def _refuse_to_replace(path: Path, destination: Destination, kind: Kind) -> None:
    if path.is_dir():
        raise UsageError(f"{path} is a folder. Name a file to write.")
    refuse_source(path, destination)
    if path.is_block_device() or (_is_stream(path) and path != destination.path):
        raise UsageError(f"{path} is a device or a pipe. Name a file to write.")
    holds_something = path.is_file() and not _is_stream(path) and path.stat().st_size
    if holds_something and not destination.force and not kind.recognises(path):
        raise UsageError(
            f"{path} exists, and is not {kind.name}. Choose another name, or replace it with --force."
        )


def head_of(path: Path, size: int) -> bytes:
    with path.open("rb") as file:
        return file.read(size)
