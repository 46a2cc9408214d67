"""Blames a file for what is wrong with it, and for nothing else: our own bugs pass through."""

import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from kerasimport.errors import BadFileError, as_memory_error

# What numpy raises for a damaged .npy or .npz.
NUMPY_FAILURES = (
    ValueError, EOFError, RuntimeError, OverflowError, SyntaxError, TypeError, tokenize.TokenError,
    zipfile.BadZipFile, zlib.error,
)  # fmt: skip


class DamageError(BadFileError):
    """A structure breaks its format's rules. Its message is a clause, for `damage_in` to name the file."""


@contextmanager
def damage_in(label: str, *failures: type[Exception]) -> Iterator[None]:
    """`failures` are what a library raises for bad input. With any, the block holds only that call."""
    expected: tuple[type[Exception], ...] = (DamageError, OSError, *failures)
    try:
        yield
    except expected as error:
        if lack := as_memory_error(error):
            raise lack from error
        if isinstance(error, OSError) and error.filename is not None:
            raise BadFileError(f"Cannot read {error.filename}: {error.strerror}.") from error
        cause = str(error) or type(error).__name__
        raise BadFileError(f"{label} is damaged ({cause:.300}). Download or save it again.") from error


def truncated(label: str, sign: str) -> BadFileError:
    return BadFileError(f"{label} is truncated: {sign}. The download or copy was cut short; fetch it again.")
