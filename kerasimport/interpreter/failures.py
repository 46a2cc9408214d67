"""Refusals of a function that Python itself would have stopped with an exception."""

from collections.abc import Callable
from typing import TypeVar

from kerasimport.errors import UnsupportedError

T = TypeVar("T")


class FailureError(UnsupportedError):
    """`kind` names Python's own exception, where that is sure. Source may catch it."""

    kind = ""


def failure(reason: str, kind: str = "") -> FailureError:
    error = FailureError(f"its function fails at import ({f'{kind}: ' * bool(kind)}{reason:.200})")
    error.kind = kind
    return error


def natively(operation: Callable[..., T], *operands: object) -> T:
    """Apply one of Python's own operations, never our code: what it raises is the function's fault."""
    try:
        return operation(*operands)
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        raise failure(str(error), type(error).__name__) from None
