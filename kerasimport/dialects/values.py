"""Turns arguments into tensors and dtypes, and bounds the arrays that a file can have made at import."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from kerasimport import ops
from kerasimport.dialects.context import ArgumentError, Context
from kerasimport.dialects.names import DTypeName
from kerasimport.errors import LimitError, UnsupportedError
from kerasimport.ir import DType, Size, Tensor
from kerasimport.ir.arithmetic import as_dtype
from kerasimport.ir.types import STRING
from kerasimport.support.structures import leaves

EPSILON = 1e-7  # Keras's default, which a file does not hold.
MOST_ELEMENTS = 2**22
MOST_PARTS = 4096


def check_elements(shape: Iterable[int]) -> None:
    count = math.prod(max(size, 1) for size in shape)
    if count > MOST_ELEMENTS:
        raise LimitError(f"it makes a constant of {count} elements; the limit is {MOST_ELEMENTS}")


def check_parts(count: int) -> int:
    """For what becomes one node per part."""
    if count > MOST_PARTS:
        raise LimitError(f"it takes a tensor apart into {count} pieces; the limit is {MOST_PARTS}")
    return count


def check_nested(value: Any) -> None:
    """Bound nested lists before numpy copies them, since one list may stand in another many times."""
    pending, count = [value], 0
    while pending:
        item = pending.pop()
        count += len(item) if isinstance(item, list | tuple | range) else getattr(item, "size", 1) - 1
        check_elements([count])
        if isinstance(item, list | tuple):
            pending += [inner for inner in item if not isinstance(inner, int | float)]


def is_symbolic(value: Any) -> bool:
    check_nested(value)
    return bool(leaves(value, Tensor) or leaves(value, Size))


def tensor(value: Any, dtype: Any = None) -> Tensor:
    """As TensorFlow makes one: Python's ints become int32 and its floats float32."""
    if isinstance(value, Tensor) and dtype is None:
        return value
    check_nested(value)
    value = list(value) if isinstance(value, range) else value
    if dtype is not None:
        return ops.constant(value, dtype_of(dtype))
    made = ops.constant(value)
    if made.dtype != "int64" or any(leaves(value, kind) for kind in (Tensor, np.ndarray, np.generic)):
        return made
    fits = all(abs(number) < 2**31 for number in leaves(value, int))
    return ops.constant(value, "int32") if fits else made


def operands(*values: Any) -> list[Any]:
    """Operands of one op. Beside a tensor, plain values stay plain, so that they take its dtype."""
    for value in values:
        check_nested(value)
    if any(isinstance(value, Tensor) for value in values):
        return [list(value) if isinstance(value, range) else value for value in values]
    firm = next((value for value in values if isinstance(value, np.ndarray | np.generic)), values[0])
    return [tensor(value) if value is firm else value for value in values]


def dtype_of(dtype: Any) -> DType:
    name = dtype_spelled(dtype)
    if name.rstrip("0123456789") not in (
        "bool",
        "int",
        "uint",
        "float",
        "bfloat",
        "half",
        "double",
        "string",
    ):
        raise UnsupportedError(f"the dtype {dtype!r:.60} is not supported")
    return as_dtype(name)


def dtype_spelled(dtype: Any) -> str:
    # TensorFlow and Keras read "float" as float32, where numpy reads float64.
    name = dtype.__name__ if isinstance(dtype, type) else str(dtype)
    return {"float": "float32", "half": "float16", "object": "string"}.get(name, name)


def dtype_name(dtype: DType) -> DTypeName:
    return DTypeName("string" if dtype == STRING else dtype.name)


def floatx(context: Context, dtype: Any = None) -> DType:
    """`dtype`, or Keras's default float. The file does not hold that, so the layer's stands in."""
    return context.dtype if dtype is None else dtype_of(dtype)


def only(argument: str, value: Any, *allowed: Any) -> None:
    """Refuse the values of an argument that are not implemented."""
    if isinstance(value, Tensor | np.ndarray) or value not in allowed:
        raise ArgumentError(f"{argument}={value!r:.60} is not supported")


def floats(value: Any) -> Tensor:
    """For a function whose result for other dtypes depends on the backend's or the release's roundings."""
    x = tensor(value)
    if x.dtype.kind != "f":
        raise ArgumentError(f"only floats are supported, not {dtype_name(x.dtype)}")
    return x


def widens_tensor(*values: Any) -> bool:
    """Whether numpy's wide integers meet a tensor of narrow ones."""
    typed = [
        each
        for each in values
        if isinstance(each, Tensor | np.ndarray | np.generic) and each.dtype.kind in "iu"
    ]
    return {(isinstance(each, Tensor), each.dtype.itemsize < 4) for each in typed} == {
        (True, True),
        (False, False),
    }


def fitting(context: Context, *values: Any) -> list[Any]:
    """Operands as Keras 3 promotes them: numpy's integers widen a narrow tensor, and Python's must fit it."""
    if widens_tensor(*values):
        return [
            tensor(each, "int32") if isinstance(each, np.ndarray | np.generic) else each for each in values
        ]
    if not context.follows_numpy and overflows_tensor(*values):
        raise ArgumentError("an integer does not fit the tensor's dtype, and backends treat it differently")
    return list(values)


def overflows_tensor(*values: Any) -> bool:
    """Whether one of Python's integers lies outside the range of a narrow tensor."""
    ranges = [
        np.iinfo(x.dtype) for x in leaves(values, Tensor) if x.dtype.kind in "iu" and x.dtype.itemsize < 4
    ]
    return any(not each.min <= n <= each.max for each in ranges for n in values if isinstance(n, int))


def counted(x: Tensor) -> Tensor:
    """Booleans as 0 and 1."""
    return ops.cast(x, "int32") if x.dtype.kind == "b" else x


def widened(x: Tensor) -> Tensor:
    """numpy and its followers add and multiply narrow integers in wider ones."""
    narrow = x.dtype.kind in "biu" and x.dtype.itemsize < 4
    return ops.cast(x, "uint32" if x.dtype.kind == "u" else "int32") if narrow else x
