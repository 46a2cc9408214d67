"""Division, which each namespace rounds and types in its own way."""

from collections.abc import Callable

import numpy as np

from kerasimport import ops
from kerasimport.dialects.context import Context
from kerasimport.dialects.known import known_value
from kerasimport.dialects.table import define
from kerasimport.dialects.values import counted, fitting, operands, tensor
from kerasimport.ir import Operand, Tensor
from kerasimport.ir.arithmetic import as_float, binary, promote


def truncate(x: Tensor) -> Tensor:
    return ops.where(x < 0, ops.ceil(x), ops.floor(x)) if x.dtype.kind == "f" else x


@define("tf.{,math.}{divide,truediv}")
def true_divide(x: Operand, y: Operand) -> Tensor:
    """TensorFlow divides its wider integers in float64."""
    x, y = operands(x, y)
    a, b = tensor(x), tensor(y)
    if a.dtype.kind in "iu" and b.dtype.kind in "iu" and (a if a is x else b).dtype.itemsize > 2:
        return ops.cast(x, "float64") / ops.cast(y, "float64")
    return binary("divide", x, y)


def floor_divide(
    context: Context, x: Operand, y: Operand, exact: Callable[[], bool] = lambda: False
) -> Tensor:
    """TensorFlow rounds the quotient of floats before its floor, so 1 // 0.1 is 10. If `exact`, it is 9."""
    a, b = map(counted, promote(*operands(x, y)))
    if a.dtype.kind == "f":
        if _is_power_of_two(b) or not exact():
            return ops.floor(a / b)
        return ops.where(ops.equal(b, 0), a / b, a // b)
    if not _may_divide_by_zero(context, b):
        return a // b
    all_ones = ops.constant(np.invert(np.zeros((), a.dtype)))
    by_zero = ops.where(ops.equal(a, 0), all_ones, all_ones - 1) if a.dtype.kind == "i" else all_ones
    return ops.where(ops.equal(b, 0), by_zero, a // ops.where(ops.equal(b, 0), 1, b))


@define("tf.{,math.}{mod,floormod} tf.raw_ops.FloorMod")
def remainder(context: Context, x: Operand, y: Operand) -> Tensor:
    a, b = map(counted, promote(*operands(x, y)))
    return a % (ops.where(ops.equal(b, 0), 1, b) if _may_divide_by_zero(context, b) else b)


def _is_power_of_two(divisor: Tensor) -> bool:
    value = known_value(divisor)
    return isinstance(value, float) and abs(np.frexp(value)[0]) == 0.5


def _may_divide_by_zero(context: Context, divisor: Tensor) -> bool:
    """Of integers, where TensorFlow stops with an error and JAX goes on."""
    return divisor.dtype.kind != "f" and known_value(divisor) in (None, 0) and context.surely_on_jax


@define("tf.realdiv tf.raw_ops.{RealDiv,Div}")
def divide_like_c(x: Operand, y: Operand) -> Tensor:
    """TensorFlow's Div op rounds integers towards zero."""
    a, b = promote(*operands(x, y))
    if a.dtype.kind in "fc":
        return a / b
    return a // b + ops.cast(ops.not_equal(a % b, 0) & (a // b < 0), a.dtype)


@define("tf.div")
def divide_like_python_2(context: Context, x: Operand, y: Operand) -> Tensor:
    whole = "f" not in (tensor(x).dtype.kind, tensor(y).dtype.kind)
    return floor_divide(context, x, y) if whole else true_divide(x, y)


@define("keras.ops.{divide,true_divide}")
def divide_as_floats(x1: Operand, x2: Operand) -> Tensor:
    a, b = (as_float(each) if isinstance(each, Tensor) else each for each in operands(x1, x2))
    return binary("divide", a, b)


@define("{tf.math,keras.ops}.divide_no_nan tf.div_no_nan tf.raw_ops.DivNoNan", x="x1", y="x2")
def divide_no_nan(context: Context, x: Operand, y: Operand) -> Tensor:
    x, y = fitting(context, x, y)
    return ops.where(ops.equal(y, 0), 0, divide_as_floats(x, y))


@define("keras.ops.floor_divide")
def floor_divide_in_keras(context: Context, x1: Operand, x2: Operand) -> Tensor:
    return floor_divide(context, x1, x2, lambda: context.writer.floors_exact_quotients)


@define("tf.truncatediv tf.raw_ops.TruncateDiv")
def truncating_divide(context: Context, x: Operand, y: Operand) -> Tensor:
    q = divide_like_c(x, y)
    return truncate(q) if q.dtype.kind == "f" and context.writer.truncates_float_quotients else q


@define("keras.ops.mod")
def remainder_in_keras(context: Context, x1: Operand, x2: Operand) -> Tensor:
    """On TensorFlow a Python integer counts as int32."""
    dtype = promote(*operands(x1, x2))[0].dtype
    if dtype.itemsize < 4 and (isinstance(x1, int) or isinstance(x2, int)) and not context.on_jax():
        x1, x2 = tensor(x1, "int32"), tensor(x2, "int32")
    return remainder(context, x1, x2)


@define("tf.{floordiv,floor_div,math.floordiv} tf.raw_ops.FloorDiv")
def floor_divide_in_tensorflow(context: Context, x: Operand, y: Operand) -> Tensor:
    return floor_divide(context, x, y)
