"""Compares two arrays, and says by how much and where they differ."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from kerasimport.errors import UsageError
from kerasimport.ir import NDArray
from kerasimport.ir.types import format_shape

# The default tolerances, as shares of the largest expected magnitude, by what the numbers were computed in.
SHARES = {"float32": 1e-4, "int8": 1e-2, "float8": 5e-2, "float16": 2e-2, "bfloat16": 5e-2}
_SMALLEST_SCALE = 1e-6


@dataclass(frozen=True)
class Tolerance:
    """An element passes if it lies within `atol + rtol * |expected|`. None stands for the default."""

    rtol: float | None = None
    atol: float | None = None
    share: float = SHARES["float32"]

    def __post_init__(self) -> None:
        for name, value in (("rtol", self.rtol), ("atol", self.atol)):
            if value is not None and not 0 <= value < math.inf:
                raise UsageError(f"{name} must be a finite number of at least 0, not {value}.")

    @property
    def is_default(self) -> bool:
        return self.rtol is None and self.atol is None

    def at_least(self, share: float) -> "Tolerance":
        return Tolerance(self.rtol, self.atol, max(self.share, share))

    def absolute(self, expected: NDArray) -> float:
        if self.atol is not None:
            return self.atol
        rounding = float(np.finfo(expected.dtype).eps) if expected.dtype.kind == "f" else 0.0
        share = max(self.share, rounding)
        return scale_of(expected) * (share if self.rtol is None else min(share, self.rtol))


@dataclass(frozen=True)
class Comparison:
    """How one output or layer, as `subject` computed it, compares with `reference`."""

    name: str
    subject: str
    reference: str
    passed: bool
    problem: str | None = None  # Why no tolerance would do.
    error: float | None = None  # The largest absolute difference.
    atol: float | None = None
    rtol: float | None = None
    passing_atol: float | None = None  # The smallest atol that passes, with this rtol.
    index: tuple[int, ...] | None = None  # The worst element, and its two values.
    got: Any = None
    expected: Any = None


def scale_of(values: NDArray) -> float:
    magnitudes = np.abs(values, dtype=np.float64)
    return max(float(magnitudes.max(initial=0, where=np.isfinite(magnitudes))), _SMALLEST_SCALE)


def compare(
    name: str, subject: str, reference: str, got: NDArray, expected: NDArray, tolerance: Tolerance
) -> Comparison:
    """Floats are compared within the tolerance, and all else exactly."""
    if got.shape != expected.shape:
        problem = f"has the shape {format_shape(got.shape)}, not {format_shape(expected.shape)}"
        return Comparison(name, subject, reference, False, problem)
    if _is_text(got) != _is_text(expected):
        problem = "holds text, not numbers" if _is_text(got) else "holds numbers, not text"
        return Comparison(name, subject, reference, False, problem)
    facts = _exact(got, expected) if got.dtype.kind != "f" else _close(got, expected, tolerance)
    if (flat := facts.pop("worst", None)) is not None:
        index = tuple(map(int, np.unravel_index(flat, got.shape)))
        facts |= {"index": index, "got": got.item(index), "expected": expected.item(index)}
    return Comparison(name, subject, reference, **facts)


def has_substance(expected: NDArray) -> bool:
    """Whether agreeing with an array shows anything."""
    return bool(np.isfinite(expected).any() if expected.dtype.kind == "f" else expected.size)


def _is_text(values: NDArray) -> bool:
    return values.dtype.kind in "OU"


def _exact(got: NDArray, expected: NDArray) -> dict[str, Any]:
    wrong = np.flatnonzero(got != expected)
    if not wrong.size:
        return {"passed": True, "error": 0.0, "atol": 0.0, "rtol": 0.0}
    return {"passed": False, "problem": f"differs in {wrong.size} of {got.size} values", "worst": wrong[0]}


def _close(got: NDArray, expected: NDArray, tolerance: Tolerance) -> dict[str, Any]:
    atol, rtol = tolerance.absolute(expected), tolerance.rtol or 0.0
    facts: dict[str, Any] = {"atol": atol, "rtol": rtol}
    ours, theirs = (np.asarray(values, np.float64).ravel() for values in (got, expected))
    finite = np.isfinite(ours) & np.isfinite(theirs)
    stray = np.flatnonzero(~(finite | (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))))
    if stray.size:
        problem = f"differs by NaN or infinity in {stray.size} of {got.size} values"
        return facts | {"passed": False, "problem": problem, "worst": stray[0]}
    if not finite.any():
        return facts | {"passed": True, "error": 0.0}
    if not finite.all():
        ours, theirs = np.where(finite, ours, 0), np.where(finite, theirs, 0)
    errors = np.abs(ours - theirs)
    excess = errors - rtol * np.abs(theirs) if rtol else errors
    worst = excess.argmax()
    needed = max(float(excess[worst]), 0.0)
    return facts | {
        "passed": needed <= atol,
        "error": float(errors.max()),
        "passing_atol": needed,
        "worst": worst,
    }
