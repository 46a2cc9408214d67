"""What stands behind a tensor's operators: making tensors of plain values, and agreeing on a dtype."""

import numpy as np
from numpy.typing import DTypeLike

from kerasimport.errors import ShapeError, UnsupportedError
from kerasimport.ir.nodes import Operand, Tensor
from kerasimport.ir.primitives import Binary, Cast, Concat, Constant, MatMul, Reshape, SizeValue, Unary
from kerasimport.ir.primitives.elementwise import ARITHMETIC, CONNECTIVES, FLOAT_FUNCTIONS, ROUNDINGS
from kerasimport.ir.sizes import Size
from kerasimport.ir.types import BOOL, FLOAT32, STRING, DType
from kerasimport.support.structures import leaves

_SINGLE = {"f": FLOAT32, "c": np.dtype("complex64")}


def holds_symbols(value: object) -> bool:
    """Whether there is a tensor or an unknown size in it."""
    return bool(leaves(value, Tensor) or leaves(value, Size))


def as_dtype(dtype: DTypeLike) -> DType:
    """The dtype that values of `dtype` are computed in. Keras's 16-bit floats are computed in float32."""
    if isinstance(dtype, str) and dtype in ("string", "float16", "bfloat16", "half"):
        return STRING if dtype == "string" else FLOAT32
    try:
        result = np.dtype(dtype)
    except (TypeError, ValueError, SyntaxError):
        raise UnsupportedError(f"the dtype {dtype!r} is not supported") from None
    if result.kind not in "biufcOUS":
        raise UnsupportedError(f"the dtype {result} is not supported")
    return STRING if result.kind in "US" else result


def constant(value: Operand, dtype: DTypeLike | None = None) -> Tensor:
    """A tensor of a number, an array, a size or nested lists of those. Python's floats become float32."""
    if isinstance(value, Size):
        value = SizeValue(value)()
    elif isinstance(value, list | tuple) and holds_symbols(value):
        rows = [Reshape((1, *row.shape))(row) for row in promote(*value)]
        value = Concat(0)(*rows)
    if isinstance(value, Tensor):
        return value if dtype is None else cast(value, dtype)
    try:
        array = np.asarray(value)
        if array.dtype == STRING and not all(isinstance(item, str) for item in array.flat):
            raise ShapeError(f"{value!r:.60} is not a tensor or a number")
        if dtype is None:
            is_plain = not isinstance(value, np.ndarray | np.generic)
            dtype = _SINGLE.get(array.dtype.kind, array.dtype) if is_plain else array.dtype
        if array.dtype.kind == "c" and as_dtype(dtype).kind != "c":
            raise ShapeError(f"{value!r:.60} is complex, where real numbers are needed")
        with np.errstate(over="ignore"):
            array = array.astype(as_dtype(dtype), copy=False)
    except (ValueError, OverflowError) as error:  # Rows of unequal length, or text for a number.
        raise ShapeError(f"{value!r:.60} makes no tensor: {error!s:.100}") from None
    return Constant(array)()


def cast(x: Operand, dtype: DTypeLike) -> Tensor:
    if not isinstance(x, Tensor):
        return constant(x, dtype)
    dtype = as_dtype(dtype)
    if x.dtype != dtype and STRING in (x.dtype, dtype):
        raise UnsupportedError("strings and numbers cannot be cast to each other")
    if x.dtype.kind == "c" != dtype.kind:
        raise UnsupportedError("a complex tensor stands where real numbers are needed")
    return x if x.dtype == dtype else Cast(dtype)(x)


def as_float(x: Operand) -> Tensor:
    tensor = constant(x)
    return tensor if tensor.dtype.kind in "fc" else cast(tensor, FLOAT32)


def promote(*operands: Operand) -> list[Tensor]:
    """Tensors of one dtype. Plain values adapt to the tensors, and integers never widen a float."""
    if not (tensors := [constant(operand) for operand in operands]):
        raise ShapeError("at least one tensor is needed")
    dtypes = {tensor.dtype for tensor in tensors}
    if len(dtypes) == 1:
        return tensors
    kinds = next(kinds for kinds in ("O", "c", "f", "iu") if any(dtype.kind in kinds for dtype in dtypes))
    widest = [dtype for dtype in dtypes if dtype.kind in kinds]
    firm = [x.dtype for x in operands if isinstance(x, Tensor) and x.dtype.kind in kinds]
    dtype = np.result_type(*(firm or ([_SINGLE[kinds]] if kinds in _SINGLE else widest)))
    return [cast(operand, dtype) for operand in operands]


def unary(function: str, x: Operand) -> Tensor:
    tensor = cast(x, BOOL) if function == "logical_not" else constant(x)
    if function in ROUNDINGS and tensor.dtype.kind != "f":
        return tensor
    return Unary(function)(as_float(tensor) if function in FLOAT_FUNCTIONS | {"isnan", "isinf"} else tensor)


def binary(function: str, a: Operand, b: Operand) -> Tensor:
    if function == "matmul":
        return matmul(a, b)
    if function in CONNECTIVES:
        return Binary(function)(cast(a, BOOL), cast(b, BOOL))
    a, b = promote(a, b)
    if a.dtype == STRING and function != "equal":
        raise UnsupportedError(f"{function} of strings is not supported")
    if function == "divide":
        a, b = as_float(a), as_float(b)
    elif a.dtype == BOOL and function != "equal":
        result = Binary(function)(cast(a, "int32"), cast(b, "int32"))
        return cast(result, BOOL) if function in ARITHMETIC else result
    return Binary(function)(a, b)


def matmul(a: Operand, b: Operand) -> Tensor:
    """numpy's `matmul`."""
    left, right = promote(a, b)
    if not (left.ndim and right.ndim):
        raise ShapeError("a scalar has no matrix product")
    if right.ndim == 1:
        return matmul(left, right[:, None])[..., 0]
    if left.ndim == 1:
        return matmul(left[None], right)[..., 0, :]
    return MatMul()(left, right)
