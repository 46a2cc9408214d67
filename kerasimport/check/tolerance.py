"""How far a result may lie from its reference: what the user allows, or what the number format does."""

import math
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np

from kerasimport.check.heads import head_of
from kerasimport.errors import UsageError
from kerasimport.importer.lowered import LoweredModel
from kerasimport.importer.policies import policy_name
from kerasimport.ir import NDArray, Tensor
from kerasimport.ir.sizes import BATCH


@dataclass(frozen=True, order=True)
class Precision:
    """A number format. The coarser of two is the greater."""

    unit: float  # The largest relative error of one rounding.
    widest: float  # The share of a result's largest magnitude beyond which rounding excuses nothing.
    share: float  # The share of its own scale by which any element may be off.
    margin: float  # How many roundings one step may be off by.
    smallest: float  # Below this, numbers lose digits or become zero.
    rounds_doubles: bool = True  # Whether what the model computes in float64 has this format too.

    @property
    def is_short(self) -> bool:
        """Whether it has 16 bits."""
        return self.unit > 2**-16

    @property
    def step(self) -> float:
        return self.unit * self.margin

    @property
    def near_zero(self) -> float:
        """The error of a function that is computed as a difference from 1, as many a sigmoid is."""
        return self.unit * min(self.margin, 6)


FLOAT32 = Precision(2.0**-24, widest=1e-2, share=1e-4, margin=16, smallest=1e-36, rounds_doubles=False)
FLOAT16 = Precision(2.0**-11, widest=0.25, share=2e-2, margin=3, smallest=2.0**-22)
BFLOAT16 = Precision(2.0**-8, widest=0.25, share=5e-2, margin=3, smallest=1e-36)
# Quantised layers compute in float32, but one rounding can send a value to the next level.
_QUANTISED = replace(FLOAT32, widest=0.1)
NARROWED = replace(FLOAT32, rounds_doubles=True)
_FORMATS = {"float16": FLOAT16, "bfloat16": BFLOAT16}
_ROWS_FOR_A_RANGE = 4


@dataclass(frozen=True)
class Tolerance:
    """An element passes if it lies within `atol + rtol * |expected|`. None stands for the default."""

    rtol: float | None = None
    atol: float | None = None
    precision: Precision = FLOAT32

    def __post_init__(self) -> None:
        for name, value in (("rtol", self.rtol), ("atol", self.atol)):
            if value is not None and not (isinstance(value, Real) and 0 <= value < math.inf):
                raise UsageError(f"{name} must be a finite number of at least 0, not {value!r:.60}.")

    @property
    def is_default(self) -> bool:
        return self.rtol is None and self.atol is None

    def at_least(self, precision: Precision) -> "Tolerance":
        return replace(self, precision=max(self.precision, precision))


def precision_of(model: LoweredModel, *, against_keras: bool) -> Precision:
    """The coarsest numbers that are involved."""
    found = [_FORMATS.get(y.dtype.name, FLOAT32) for y in model.outputs.values()]
    for layer in model.layers:
        quantised, _, floats = (policy_name(layer.config.get("dtype")) or "").rpartition("_from_")
        found += [_QUANTISED] * bool(quantised or "quantization" in layer.settings)
        if against_keras:  # Keras's 16-bit layers run in float32 here, on every engine.
            found.append(_FORMATS.get(floats.removeprefix("mixed_"), FLOAT32))
    return max(found)


def finite(values: NDArray) -> NDArray:
    """As float64, with zeros in place of NaN and infinity."""
    wide = np.asarray(values, np.float64)
    return np.where(np.isfinite(wide), wide, 0.0)


def largest(values: NDArray) -> float:
    return float(np.abs(finite(values)).max(initial=0))


def has_rows(tensor: Tensor) -> bool:
    return tensor.shape[:1] == (BATCH,)


def own_allowance(tensor: Tensor, expected: NDArray, term_size: NDArray, precision: Precision) -> NDArray:
    """What each element may be off by, as far as that is known without running the model again."""
    values = finite(expected)
    scale = np.abs(values)
    # An offset that all rows share, as in 1e4 + signal, must not hide the signal.
    if has_rows(tensor) and len(values) >= _ROWS_FOR_A_RANGE:
        scale = np.clip(np.ptp(values, axis=0), scale / 10, scale)
    scale = np.maximum(scale, np.abs(finite(term_size)) / 10)
    return np.asarray(precision.share * scale + last_rounding(tensor, expected, precision))


def last_rounding(tensor: Tensor, expected: NDArray, precision: Precision) -> NDArray:
    """What the last step alone can do to each element."""
    stored_unit = float(np.finfo(expected.dtype).eps) if expected.dtype.kind == "f" else 0.0
    is_sigmoid = (head := head_of(tensor)) is not None and head.function == "sigmoid"
    least = precision.near_zero if is_sigmoid else precision.smallest
    return np.asarray(max(precision.step, stored_unit) * np.abs(finite(expected)) + least)
