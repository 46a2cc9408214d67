"""Changes of dtype."""

from typing import Literal

import numpy as np

from kerasimport import ops
from kerasimport.dialects.context import Context
from kerasimport.dialects.known import known_value
from kerasimport.dialects.table import define
from kerasimport.dialects.values import DTypeName, dtype_of, tensor
from kerasimport.ir import DType, Operand, Tensor
from kerasimport.ops.complex import parts


def saturated(x: Tensor, dtype: DType) -> Tensor:
    """Floats as integers, with the nearest one for those outside the range, and 0 for a NaN."""
    bounds = np.iinfo(dtype)
    too_large = x >= float(bounds.max + 1)  # The largest integer itself may be no float.
    inside = ops.where(too_large | ops.isnan(x), 0, ops.maximum(x, float(bounds.min)))
    return ops.where(too_large, ops.constant(bounds.max, dtype), ops.cast(inside, dtype))


def converted(context: Context, x: Tensor, dtype: DType) -> Tensor:
    """Floats that an integer dtype cannot hold saturate on JAX, and wrap round on TensorFlow."""
    x = parts(x)[0] if x.dtype.kind == "c" and dtype.kind in "fiu" else x
    y = ops.cast(x, dtype)
    if x.dtype.kind != "f" or dtype.kind not in "iu" or context.follows_numpy:
        return y
    if dtype.kind == "u" or dtype.itemsize < 4:
        return saturated(x, dtype) if context.on_jax() else y
    return saturated(x, dtype) if context.surely_on_jax and known_value(y) is None else y


@define("{tf,tf.dtypes,K,keras.ops,T}.cast Tensor.astype")
def cast(context: Context, x: Operand, dtype: DTypeName) -> Operand:
    if isinstance(x, np.ndarray | np.generic) and x.dtype.kind in "biuf" and dtype != "bfloat16":
        return x.astype(dtype_of(dtype))
    y = converted(context, x, dtype_of(dtype)) if isinstance(x, Tensor) else tensor(x, dtype)
    if dtype in ("float16", "bfloat16"):
        message = "Keras computed in 16 bits; this runs in float32, so results agree only loosely"
        return context.with_caveat(y, message)
    return y


@define("tf.convert_to_tensor keras.ops.{convert_to_tensor,array}", value="x", dtype_hint="preferred_dtype")
def convert(
    context: Context,
    value: Operand,
    dtype: DType | None = None,
    dtype_hint: DType | None = None,
    sparse: Literal[None, False] = None,
    ragged: Literal[None, False] = None,
) -> Tensor:
    if isinstance(value, Tensor):
        return value if dtype is None else converted(context, value, dtype)
    # A hint is dropped if it would cut off fractions.
    if dtype is None and dtype_hint and (tensor(value).dtype.kind != "f" or dtype_hint.kind == "f"):
        return tensor(value, dtype_hint)
    return tensor(value, dtype)


@define("tf.to_float", "float32")
@define("tf.to_double", "float64")
@define("tf.to_int32", "int32")
@define("tf.to_int64", "int64")
@define("K.cast_to_floatx", None)
def convert_to(dtype: str | None, context: Context, x: Operand) -> Tensor:
    return tensor(x, dtype or context.dtype)
