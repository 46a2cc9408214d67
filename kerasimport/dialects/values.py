"""Turns arguments into tensors and dtypes, and bounds the arrays that a file can have made at import."""

import math
import re
from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from kerasimport import ops
from kerasimport.dialects.context import ArgumentError, Context
from kerasimport.dialects.known import as_int
from kerasimport.errors import LimitError, ShapeError, UnsupportedError
from kerasimport.ir import Dim, DType, Operand, Tensor
from kerasimport.ir.arithmetic import as_dtype, holds_symbols
from kerasimport.ir.types import dtype_text, normalize_axis
from kerasimport.support.structures import leaves

T = TypeVar("T")

INT32: DType = np.dtype("int32")
EPSILON = 1e-7  # Keras's default, which a file does not hold.
MOST_ELEMENTS = 2**22
MOST_PARTS = 4096


class DTypeName(str):
    """A dtype as code spells it: `tf.float32`, `np.int64` or `x.dtype`."""

    __slots__ = ()


@contextmanager
def on_constants(what: str) -> Iterator[None]:
    """Around numpy's or Python's own work on a file's values: what it raises is the file's fault."""
    try:
        with np.errstate(all="ignore"):
            yield
    except (ValueError, TypeError, IndexError, ArithmeticError) as error:
        raise ShapeError(f"{what} fails on these constants: {error}") from None


def check_elements(shape: Iterable[int]) -> None:
    count = math.prod(max(size, 1) for size in shape)
    if count > MOST_ELEMENTS:
        raise LimitError(f"it makes a constant of {count} elements; the limit is {MOST_ELEMENTS}")


def check_parts(count: int) -> int:
    """For what becomes one node per part."""
    if count > MOST_PARTS:
        raise LimitError(f"it takes a tensor apart into {count} pieces; the limit is {MOST_PARTS}")
    return count


def check_nested(value: object) -> None:
    """Bound nested lists before numpy copies them, since one list may stand in another many times."""
    pending, count = [value], 0
    while pending:
        item = pending.pop()
        count += len(item) if isinstance(item, list | tuple | range) else getattr(item, "size", 1) - 1
        check_elements([count])
        if isinstance(item, list | tuple):
            pending += [inner for inner in item if not isinstance(inner, int | float)]


def is_symbolic(value: object) -> bool:
    check_nested(value)
    return holds_symbols(value)


def tensor(value: Operand, dtype: DTypeLike | None = None) -> Tensor:
    """As TensorFlow makes one: Python's ints become int32 and its floats float32."""
    if isinstance(value, Tensor) and dtype is None:
        return value
    check_nested(value)
    try:
        made = ops.constant(value, None if dtype is None else dtype_of(dtype))
    except ValueError as error:  # Rows of different lengths, or text where numbers are wanted.
        raise ShapeError(f"no tensor can be made of {value!r:.60}") from error
    typed = dtype is not None or any(leaves(value, kind) for kind in (Tensor, np.ndarray, np.generic))
    if made.dtype != "int64" or typed or any(abs(number) >= 2**31 for number in leaves(value, int)):
        return made
    return ops.constant(value, INT32)


def operands(*values: Operand) -> list[Operand]:
    """Operands of one op. Beside a tensor, plain values stay plain, so that they take its dtype."""
    if any(isinstance(value, Tensor) for value in values):
        return list(values)
    firm = next((value for value in values if isinstance(value, np.ndarray | np.generic)), values[0])
    return [tensor(value) if value is firm else value for value in values]


def unpack(x: object) -> list[Any]:
    """The items along the first axis."""
    if isinstance(x, list | tuple):
        return list(x)
    if not isinstance(x, Tensor | np.ndarray) or not x.ndim:
        raise UnsupportedError("a scalar cannot be iterated over")
    return [x[place] for place in range(check_parts(as_int(x.shape[0], "the length of an unpacked tensor")))]


def size_of(x: Tensor, axis: int) -> Dim:
    return x.shape[normalize_axis(axis, x.ndim)]


def equally_long(what: str, *lists: Sized) -> None:
    if len({len(each) for each in lists}) > 1:
        raise ArgumentError(f"{what} differ in length: {', '.join(str(len(each)) for each in lists)}")


def dtype_of(dtype: object) -> DType:
    name = dtype_spelled(dtype)
    if not re.fullmatch(r"(bool|u?int|b?float|double|complex|string)\d*", name):
        raise UnsupportedError(f"the dtype {dtype!r:.60} is not supported")
    return as_dtype(name)


def dtype_spelled(dtype: object) -> str:
    # TensorFlow and Keras read "float" as float32, where numpy reads float64.
    name = dtype.__name__ if isinstance(dtype, type) else str(dtype)
    return {"float": "float32", "half": "float16", "object": "string"}.get(name, name)


def dtype_name(dtype: DType) -> DTypeName:
    return DTypeName(dtype_text(dtype))


def only(argument: str, value: T, *allowed: object) -> T:
    """Refuse the values of an argument that are not implemented."""
    if leaves(value, np.ndarray) or value not in allowed:
        raise ArgumentError(f"{argument}={value!r:.60} is not supported")
    return value


def floats(x: Tensor) -> Tensor:
    """For a function whose result for other dtypes depends on the backend's or the release's roundings."""
    if x.dtype.kind != "f":
        raise ArgumentError(f"only floats are supported, not {dtype_name(x.dtype)}")
    return x


def widens_tensor(*values: Operand) -> bool:
    """Whether numpy's wide integers meet a tensor of narrow ones."""
    typed = [x for x in values if isinstance(x, Tensor | np.ndarray | np.generic) and x.dtype.kind in "iu"]
    kinds = {(isinstance(x, Tensor), x.dtype.itemsize < 4) for x in typed}
    return kinds == {(True, True), (False, False)}


def fitting(context: Context, *values: Operand) -> list[Operand]:
    """Operands as Keras 3 promotes them: numpy's integers widen a narrow tensor, and Python's must fit it."""
    if widens_tensor(*values):
        return [tensor(x, "int32") if isinstance(x, np.ndarray | np.generic) else x for x in values]
    if not context.follows_numpy and overflows_tensor(*values):
        raise ArgumentError("an integer does not fit the tensor's dtype, and backends treat it differently")
    return list(values)


def overflows_tensor(*values: Operand) -> bool:
    """Whether one of Python's integers lies outside the range of a narrow tensor."""
    dtypes = [x.dtype for x in leaves(values, Tensor)]
    ranges = [np.iinfo(dtype) for dtype in dtypes if dtype.kind in "iu" and dtype.itemsize < 4]
    return any(not each.min <= n <= each.max for each in ranges for n in values if isinstance(n, int))


def counted(x: Tensor) -> Tensor:
    """Booleans as 0 and 1."""
    return ops.cast(x, "int32") if x.dtype.kind == "b" else x


def widened(x: Tensor) -> Tensor:
    """numpy and its followers add and multiply narrow integers in wider ones."""
    narrow = x.dtype.kind in "biu" and x.dtype.itemsize < 4
    return ops.cast(x, "uint32" if x.dtype.kind == "u" else "int32") if narrow else x
