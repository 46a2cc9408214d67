"""`np.*` and `math.*`, which Lambda code uses on constants and on shapes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from kerasimport import ops
from kerasimport.dialects.arguments import as_operand, as_tensor
from kerasimport.dialects.context import Context
from kerasimport.dialects.known import as_ints, known, known_value
from kerasimport.dialects.like_numpy import call_like_numpy
from kerasimport.dialects.selection import true_places
from kerasimport.dialects.table import define
from kerasimport.dialects.values import check_elements, dtype_of, is_symbolic, on_constants, tensor
from kerasimport.errors import UnsupportedError
from kerasimport.ir import DType, NDArray, Operand, Tensor
from kerasimport.support.structures import leaves

# Each has a namesake in `keras.ops`, which tells the size of the result before numpy makes it.
_LIKE_KERAS = """
    abs absolute add all amax amin any append arange arccos arcsin arctan arctan2 argmax argmin argsort
    broadcast_to ceil clip concatenate cos cosh cumprod cumsum deg2rad diff divide dot exp expand_dims expm1
    flip floor full hstack isinf isnan log log10 log1p log2 matmul max maximum mean median meshgrid min
    minimum mod moveaxis multiply negative outer pad power prod rad2deg ravel repeat reshape roll round sign
    sin sinh sort sqrt square squeeze stack std subtract sum swapaxes take tan tanh tile transpose tril triu
    var vstack where ones zeros ones_like zeros_like eye identity linspace ndim size shape
"""
_MATH = {
    "sqrt": "sqrt", "exp": "exp", "log": "log", "log2": "log2", "log10": "log10", "log1p": "log1p",
    "sin": "sin", "cos": "cos", "tan": "tan", "tanh": "tanh", "asin": "arcsin", "acos": "arccos",
    "atan": "arctan", "atan2": "arctan2", "pow": "power", "fabs": "abs", "floor": "floor", "ceil": "ceil",
    "erf": "erf", "radians": "deg2rad", "degrees": "rad2deg", "prod": "prod",
}  # fmt: skip


def _numpy_dtype(dtype: object) -> DType | None:
    if isinstance(dtype, type | str) and dtype in (float, "float", int, "int"):
        return np.dtype(dtype)
    return None if dtype is None else dtype_of(dtype)


def _as_tensors(context: Context, name: str, args: Sequence[object], kwargs: Mapping[str, object]) -> object:
    return call_like_numpy(replace(context, follows_numpy=True), name, args, kwargs)


def _on_sizes(context: Context, name: str, args: Sequence[object], kwargs: Mapping[str, object]) -> object:
    """The result for unknown sizes: a size again where that can be told, or else a tensor."""
    result = _as_tensors(context, name, args, kwargs)
    value = known_value(result) if isinstance(result, Tensor) and result.dtype.kind in "iub" else None
    return result if value is None else value


def _in_numpy(name: str, context: Context, *args: object, **kwargs: object) -> object:
    if name == "where" and len(args) == 1 and not kwargs:
        return nonzero(as_operand(args[0], "the condition"))
    if is_symbolic([args, list(kwargs.values())]):
        return _on_sizes(context, name, args, kwargs)
    for result in leaves(_as_tensors(context, name, args, kwargs), Tensor):
        check_elements(as_ints(result.shape))
    if "dtype" in kwargs:
        kwargs["dtype"] = _numpy_dtype(kwargs["dtype"])
    with on_constants(f"np.{name}"):
        return getattr(np, name)(*args, **kwargs)


def _in_math(name: str, context: Context, *args: object) -> object:
    if is_symbolic(args):
        along_rows = {"axis": 0, "dtype": getattr(args[0], "dtype", None)} if name == "prod" else {}
        y = _on_sizes(context, _MATH[name], args, along_rows)
        return known(ops.cast(as_tensor(y, "a size"), "int64"), "a size") if name in ("floor", "ceil") else y
    function = getattr(np if name == "prod" else math, name)
    with on_constants(f"math.{name}"):
        return function(*args, axis=0).tolist() if name == "prod" else function(*args)


@define("np.nonzero")
def nonzero(a: Operand) -> tuple[NDArray, ...]:
    return tuple(true_places(a).T)


@define("np.flatnonzero")
def flatnonzero(a: Operand) -> NDArray:
    return true_places(ops.reshape(tensor(a), [-1]) if is_symbolic(a) else np.asarray(a).ravel())[:, 0]


@define("np.{array,asarray}", x="object a")
def array(x: Operand, dtype: object = None) -> object:
    wanted = _numpy_dtype(dtype)
    if is_symbolic(x):
        return tensor(x, wanted)
    with on_constants("np.array"):
        made = np.array(x, wanted)
    if made.dtype.kind not in "biuf":
        raise UnsupportedError(f"np.array of {x!r:.60} is not supported: it must hold numbers")
    return made[()]


def _scalar(dtype: str, x: Operand) -> object:
    return array(x, dtype)


define("np.argwhere", condition="a")(true_places)
for _name in _LIKE_KERAS.split():
    define(f"np.{_name}", _name)(_in_numpy)
for _name in _MATH:
    define(f"math.{_name}", _name)(_in_math)
for _name in ("bool", "float32", "float64", "int8", "int16", "int32", "int64", "uint8", "uint16"):
    define(f"np.{_name}", _name)(_scalar)
