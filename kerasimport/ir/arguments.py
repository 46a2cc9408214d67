"""Checks the settings that ops are given. One that comes from a damaged config may be anything."""

import operator
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from kerasimport.errors import ShapeError
from kerasimport.ir.sizes import Dim, Shape, Size

T = TypeVar("T")


def as_int(value: Any) -> int:
    if isinstance(value, Size):
        raise ShapeError(f"the size {value} must be known at import")
    try:
        return operator.index(value)
    except TypeError:
        raise ShapeError(f"{value!r:.60} is no whole number") from None


def as_real(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        raise ShapeError(f"{value!r:.60} is no number") from None


def as_dim(value: object) -> Dim:
    return value if isinstance(value, Size) else as_int(value)


def as_list(values: object, count: int | None = None) -> list[object]:
    if not np.iterable(values):
        raise ShapeError(f"{values!r:.60} is no list")
    if len(items := list(values)) != count and count is not None:
        raise ShapeError(f"{values!r:.60} must hold {count} values")
    return items


def as_shape(sizes: object, count: int | None = None) -> Shape:
    return tuple(map(as_dim, as_list(sizes, count)))


def as_ints(values: object, count: int) -> tuple[int, ...]:
    """One number stands for all."""
    return tuple(map(as_int, [values] * count if isinstance(values, int) else as_list(values, count)))


def as_pairs(pairs: object, read: Callable[[object], T]) -> tuple[tuple[T, T], ...]:
    checked = [as_list(pair, 2) for pair in as_list(pairs)]
    return tuple((read(front), read(behind)) for front, behind in checked)
