"""Refusals of a function that Python itself would have stopped with an exception."""

from collections.abc import Callable
from typing import TypeVar

from kerasimport.errors import UnsupportedError

T = TypeVar("T")


def failure(reason: str) -> UnsupportedError:
    return UnsupportedError(f"its function fails at import ({reason:.200})")


def natively(operation: Callable[..., T], *operands: object) -> T:
    """Apply one of Python's own operations, never our code: what it raises is the function's fault."""
    try:
        return operation(*operands)
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        raise failure(f"{type(error).__name__}: {error}") from None
