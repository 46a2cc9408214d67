"""Reads one of a model's results as the scores of classes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from kerasimport.data.arrays import listed
from kerasimport.errors import DataError, UsageError
from kerasimport.ir import NDArray, Tensor
from kerasimport.ir.primitives import Activation, Cast, Identity, Reduce, Reshape, Slice, Softmax, Transpose
from kerasimport.ir.types import STRING, format_shape
from kerasimport.support.printing import counted

NO_CLASS = -1  # For a row whose scores are NaN, or whose true class is not given.


@dataclass(frozen=True)
class ClassScores:
    result: str
    units: int
    labels: Sequence[str] | None
    is_probability: bool

    @classmethod
    def among(cls, results: Mapping[str, Tensor], labels: Sequence[str] | None) -> "ClassScores":
        """Those of the one result that has a number for each class, and that fits the labels."""
        widths = {name: width for name, y in results.items() if (width := _units(y))}
        fitting = [name for name, n in widths.items() if labels is None or len(labels) in (n, max(n, 2))]
        if len(fitting) == 1:
            return cls(fitting[0], widths[fitting[0]], labels, _is_probability(results[fitting[0]]))
        if fitting:
            raise UsageError(f"Each of {listed(fitting)} may hold the classes. Choose one with --layer.")
        shapes = ", ".join(f"{name!r} has the shape {format_shape(y.shape)}" for name, y in results.items())
        if not widths or labels is None:
            raise UsageError(f"Classes need one row of scores for each input, but {shapes}.")
        raise DataError(
            f"--labels gives {counted(len(labels), 'name')} ({listed(list(labels))}), but {shapes}. Write "
            "one name a line for each class, and no title."
        )

    @property
    def count(self) -> int:
        """A single unit is the score of the second of two classes."""
        return max(self.units, 2)

    @property
    def names(self) -> list[str]:
        if self.labels is None:
            return list(map(str, range(self.count)))
        return [f"not {self.labels[0]}", *self.labels] if len(self.labels) == 1 else list(self.labels)

    def require_choice(self) -> None:
        if self.units == 1 and not self.is_probability:
            raise UsageError(
                f"{self.result!r} is one number that comes from no sigmoid, so it tells no class. It may be "
                "a quantity, or a logit: run without --top and --truth."
            )

    def best(self, y: NDArray, count: int) -> tuple[NDArray, NDArray]:
        """For each row, the numbers of the best classes and their scores. Of equals, the first wins."""
        scores = y.reshape(len(y), self.units)
        scores = np.concatenate([1 - scores, scores], 1) if self.units == 1 else scores
        order = np.argsort(-scores, axis=1, kind="stable")[:, :count]
        is_undefined = np.isnan(scores).any(axis=1, keepdims=True)
        best = np.take_along_axis(scores, order, 1)
        return np.where(is_undefined, NO_CLASS, order), np.where(is_undefined, np.nan, best).astype(y.dtype)

    def spelled(self, numbers: NDArray) -> NDArray:
        return numbers if self.labels is None else np.array([*self.names, ""], STRING)[numbers]


def _units(y: Tensor) -> int | None:
    sizes = [size for size in y.shape[1:] if size != 1] or [1]
    is_row = y.ndim and y.dtype.kind == "f" and len(sizes) == 1
    return sizes[0] if is_row and isinstance(sizes[0], int) else None


def _is_probability(y: Tensor) -> bool:
    while True:
        match y.node.op:
            case Activation("sigmoid" | "hard_sigmoid") | Softmax(log=False):
                return True
            case Identity() | Reshape() | Slice() | Cast() | Transpose() | Reduce("mean" | "max" | "min"):
                y = y.node.inputs[0]
            case _:
                return False
