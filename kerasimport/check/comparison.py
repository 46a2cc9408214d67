"""Compares two arrays, and says by how much and where they differ."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from kerasimport.check.tolerance import finite
from kerasimport.ir import NDArray
from kerasimport.ir.types import format_shape
from kerasimport.support.frozen import frozen

Pair: TypeAlias = tuple[str, str]  # What computed a result, and what it is compared with.
Element: TypeAlias = float | int | str | None


@frozen
class Comparison:
    """How one output or layer, as `subject` computed it, compares with `reference`."""

    name: str
    subject: str
    reference: str
    passed: bool
    problem: str | None = None  # Why no tolerance would do.
    error: float | None = None  # The largest absolute difference.
    atol: float | None = None  # That of the worst element.
    rtol: float | None = None
    passing_atol: float | None = None  # The smallest atol that passes, with this rtol.
    index: tuple[int, ...] | None = None  # The element that uses most of its tolerance, and its two values.
    got: Element = None
    expected: Element = None
    used: float | None = None  # The share of its tolerance that this element uses.
    blind: str | None = None  # Why passing shows nothing.

    def in_rows(self, rows: Sequence[int]) -> "Comparison":
        """The same for a batch that was these rows of a larger one."""
        if not self.index or self.index[0] >= len(rows):
            return self
        return replace(self, index=(rows[self.index[0]], *self.index[1:]))

    def joined(self, later: "Comparison") -> "Comparison":
        """The comparison of two batches as one."""
        worse = max(self, later, key=lambda each: (not each.passed, bool(each.problem), each.used or 0))
        return replace(
            worse,
            error=_greater(self.error, later.error),
            passing_atol=_greater(self.passing_atol, later.passing_atol),
            blind=later.blind and self.blind,
        )


def misfit(got: NDArray, expected: NDArray) -> str | None:
    """Why the elements of two arrays cannot be compared."""
    if got.shape != expected.shape:
        return f"has the shape {format_shape(got.shape)}, not {format_shape(expected.shape)}"
    if is_text(got) != is_text(expected):
        return "holds text, not numbers" if is_text(got) else "holds numbers, not text"
    return None


def compare(
    name: str, pair: Pair, got: NDArray, expected: NDArray, atol: NDArray | float = 0.0, rtol: float = 0.0
) -> Comparison:
    """Only floats may differ, by `atol + rtol * |expected|`. `atol` may be each element's own."""
    if problem := misfit(got, expected):
        return Comparison(name, *pair, False, problem)
    result = Comparison(name, *pair, True, error=0.0, atol=0.0, rtol=rtol, used=0.0)

    def at(flat: int | np.intp, result: Comparison) -> Comparison:
        index = tuple(map(int, np.unravel_index(flat, got.shape)))
        return replace(result, index=index, got=got.item(index), expected=expected.item(index))

    is_float = got.dtype.kind == "f"
    differs = got != expected
    if is_float:
        differs &= ~(np.isfinite(got) & np.isfinite(expected)) & ~(np.isnan(got) & np.isnan(expected))
    if (wrong := np.flatnonzero(differs)).size:
        problem = f"differs {'by NaN or infinity ' * is_float}in {wrong.size} of {got.size} values"
        return at(wrong[0], Comparison(name, *pair, False, problem))
    if not is_float or not got.size:
        return result
    errors, relative = differences(got, expected), rtol * np.abs(finite(expected)) if rtol else 0.0
    with np.errstate(all="ignore"):
        used = np.where(errors > 0, errors / (atol + relative), 0.0)
    worst = used.argmax() if np.isfinite(used.max()) else np.where(np.isinf(used), errors, 0).argmax()
    result = replace(
        result,
        passed=bool(used.flat[worst] <= 1),
        error=float(errors.max()),
        atol=float(np.broadcast_to(atol, got.shape).flat[worst]),
        passing_atol=max(float((errors - relative).max()), 0.0),
        used=float(used.flat[worst]),
    )
    return at(worst, result)


def differences(got: NDArray, expected: NDArray) -> NDArray:
    return np.asarray(np.abs(finite(got) - finite(expected)))


def has_substance(expected: NDArray) -> bool:
    """Whether an array holds anything to compare with."""
    return bool(np.isfinite(expected).any() if expected.dtype.kind == "f" else expected.size)


def is_text(values: NDArray) -> bool:
    return values.dtype.kind in "OU"


def _greater(a: float | None, b: float | None) -> float | None:
    return None if a is None or b is None else max(a, b)
