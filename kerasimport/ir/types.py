"""What is known of a tensor before it has a value: its dtype and its shape."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, TypeAlias

import numpy as np

from kerasimport.errors import ShapeError
from kerasimport.ir.sizes import Dim, Shape, Size, maximum

DType: TypeAlias = np.dtype[Any]
NDArray: TypeAlias = np.ndarray[Any, Any]

BOOL: DType = np.dtype("bool")
INT64: DType = np.dtype("int64")
FLOAT32: DType = np.dtype("float32")
STRING: DType = np.dtype(object)


@dataclass(frozen=True, slots=True)
class TensorType:
    dtype: DType
    shape: Shape

    def __post_init__(self) -> None:
        for size in self.shape:
            if not isinstance(size, Size) and (type(size) is not int or size < 0):
                raise ShapeError(f"{format_shape(self.shape)} is not a possible shape")

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def with_shape(self, shape: Iterable[Dim]) -> "TensorType":
        return TensorType(self.dtype, tuple(shape))

    def __str__(self) -> str:
        return f"{dtype_text(self.dtype)} {format_shape(self.shape)}"


def dtype_text(dtype: DType) -> str:
    return "string" if dtype == STRING else str(dtype)


def format_shape(shape: Iterable[object]) -> str:
    return f"({', '.join(map(str, shape))})"


def same_size(a: Dim, b: Dim, what: str) -> Dim:
    """The size of two axes that must be equal. Unknown ones are compared once they are known."""
    if isinstance(a, int) and isinstance(b, int) and a != b:
        raise ShapeError(f"{what} differ: {a} and {b}")
    return b if isinstance(b, int) else a


def check_same_shape(a: Shape, b: Shape, what: str) -> None:
    if len(a) != len(b):
        raise ShapeError(f"{what} differ: {format_shape(a)} and {format_shape(b)}")
    for sizes in zip(a, b, strict=True):
        same_size(*sizes, what)


def broadcast_shapes(*shapes: Shape) -> Shape:
    longest = max(shapes, key=len)
    if all(shape == longest[len(longest) - len(shape) :] for shape in shapes):
        return longest
    result: list[Dim] = []
    for sizes in zip_longest(*(shape[::-1] for shape in shapes), fillvalue=1):
        known = {size for size in sizes if isinstance(size, int)} - {1}
        if len(known) > 1:
            raise ShapeError(f"shapes {' and '.join(map(format_shape, shapes))} do not broadcast")
        unknown = [size for size in sizes if isinstance(size, Size)]
        result.append(known.pop() if known else maximum(*unknown) if unknown else 1)
    return tuple(result[::-1])


def normalize_axis(axis: object, ndim: int) -> int:
    if not isinstance(axis, int | np.integer) or not -ndim <= int(axis) < ndim:
        raise ShapeError(f"a tensor of rank {ndim} has no axis {axis!r}")
    return int(axis) % ndim


def normalize_axes(axes: int | Iterable[int] | None, ndim: int) -> tuple[int, ...]:
    """Sorted axes without negative numbers. None stands for all."""
    if axes is None:
        return tuple(range(ndim))
    return tuple(sorted({normalize_axis(a, ndim) for a in (axes if np.iterable(axes) else [axes])}))
