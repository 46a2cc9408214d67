"""Every expected failure, each with the exit status that the command line gives it."""

import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePath

from kerasimport.version import VERSION


class KerasImportError(Exception):
    """The base of every failure that kerasimport expects and can explain."""

    exit_status = 3


class CheckError(KerasImportError):
    """Two results that should agree do not."""

    exit_status = 1


class UsageError(KerasImportError):
    """An argument or option is wrong."""

    exit_status = 2


class BadFileError(KerasImportError):
    """A file is missing, damaged, or not what it should be."""


class LimitError(BadFileError):
    """A file asks for more than `Limits` allows."""


class DataError(KerasImportError):
    """The data given to a model does not fit it."""


class ShapeError(KerasImportError):
    """An op's operands do not fit each other."""


class UnsupportedError(KerasImportError):
    """The request is valid, but is not supported or not available here."""

    exit_status = 4


class MissingCodeError(UnsupportedError):
    """The file names code that it does not hold. A converter for `key`, as ("class", NAME), would serve."""

    def __init__(self, message: str, key: tuple[str, str] | None = None) -> None:
        super().__init__(message)
        self.key = key


class TooLittleMemoryError(UnsupportedError, MemoryError):
    """This machine cannot hold what is asked for."""


class IncompleteError(KerasImportError):
    """Some inputs could not be read, and the results of the others are written."""

    exit_status = 6


class InternalError(KerasImportError):
    """A bug in kerasimport. Its `__cause__` is the exception that nothing expected."""

    exit_status = 5


# How HDF5, zlib, protobuf, ONNX Runtime and the system say it. A thread's stack is memory, too.
_NO_MEMORY = re.compile(
    r"memory allocation failed|(fail\w*|unable) to (allocate|map segment)|can(no|')t allocate|bad.alloc"
    r"|arena alloc failed|can't start new thread|pthread_create failed",
    re.IGNORECASE,
)


def as_memory_error(error: BaseException) -> TooLittleMemoryError | None:
    """For a handler that would otherwise blame the file."""
    if isinstance(error, MemoryError) or (
        not isinstance(error, KerasImportError) and _NO_MEMORY.search(str(error))
    ):
        return TooLittleMemoryError(f"This machine has too little memory. {error}".strip())
    return None


@contextmanager
def owning_bugs(doing: str, *expected: type[Exception]) -> Iterator[None]:
    """Around each entry to the library. What the system raises, and a warning made an error, pass."""
    try:
        yield
    except Exception as error:
        if isinstance(error, (KerasImportError, OSError, Warning, *expected)):
            raise
        if lack := as_memory_error(error):
            raise lack from error
        last = traceback.extract_tb(error.__traceback__)[-1]
        raise InternalError(
            f"kerasimport {VERSION} has a bug, which showed while {doing}: {type(error).__name__}: "
            f"{error!s:.300} ({PurePath(last.filename).name}, line {last.lineno}). Please report it, with "
            "this message and, if you can, the model."
        ) from error


class KerasImportWarning(UserWarning):
    """The model loads, but there is something that its user should know."""
