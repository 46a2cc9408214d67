"""Arithmetic and comparisons."""

import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from kerasimport import ops
from kerasimport.dialects.context import Context
from kerasimport.dialects.division import truncate
from kerasimport.dialects.known import known_value
from kerasimport.dialects.operators import absolute, as_in_tensorflow, on_tensors
from kerasimport.dialects.positions import expand
from kerasimport.dialects.table import define, define_unary
from kerasimport.dialects.values import counted, fitting, floats, operands, tensor
from kerasimport.ir import Operand, Tensor
from kerasimport.ir.arithmetic import as_float, binary, promote


def _isfinite(x: Tensor) -> Tensor:
    return ~(ops.isnan(x) | ops.isinf(x))


def _in_floats(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda *values: function(*promote(*map(as_float, values)))


def _hypot(x: Tensor, y: Tensor) -> Tensor:
    """Scaled, so that no square overflows."""
    large, small = ops.maximum(ops.abs(x), ops.abs(y)), ops.minimum(ops.abs(x), ops.abs(y))
    length = ops.where(ops.equal(large, 0), 0, large * ops.sqrt(ops.square(small / large) + 1))
    return ops.where(ops.isinf(x) | ops.isinf(y), math.inf, length)


def _logaddexp(x: Tensor, y: Tensor) -> Tensor:
    return ops.maximum(x, y) + ops.softplus(-ops.abs(ops.where(ops.equal(x, y), 0, x - y)))


_UNARY: dict[str, Callable[[Tensor], Tensor]] = {
    "tf.{,math.}abs K.abs T.abs_ keras.ops.{abs,absolute} tf.raw_ops.Abs": absolute,
    "keras.ops.fabs": _in_floats(ops.abs),
    "tf.{,math.}negative keras.ops.negative tf.raw_ops.Neg": operator.neg,
    "{tf,tf.math,K,keras.ops}.sign T.sgn tf.raw_ops.Sign": ops.sign,
    "{tf,tf.math,K,keras.ops}.square T.{sqr,square} tf.raw_ops.Square": lambda x: ops.square(counted(x)),
    "{tf,tf.math,keras.ops,T}.sqrt tf.raw_ops.Sqrt": ops.sqrt,
    "K.sqrt": lambda x: ops.sqrt(ops.relu(x)),
    "{tf,tf.math,keras.ops}.rsqrt tf.raw_ops.Rsqrt": lambda x: 1 / ops.sqrt(x),
    "{tf,tf.math,keras.ops}.reciprocal tf.raw_ops.{Reciprocal,Inv}": lambda x: 1 / x,
    "{tf,tf.math,K,keras.ops,T}.exp tf.raw_ops.Exp": ops.exp,
    "{tf,tf.math,keras.ops,T}.expm1 tf.raw_ops.Expm1": ops.expm1,
    "keras.ops.exp2": lambda x: 2.0**x,
    "{tf,tf.math,K,keras.ops,T}.log tf.raw_ops.Log": ops.log,
    "{tf,tf.math,keras.ops,T}.log1p tf.raw_ops.Log1p": ops.log1p,
    "keras.ops.log2": lambda x: ops.log(x) / math.log(2),
    "keras.ops.log10": lambda x: ops.log(x) / math.log(10),
    "{tf,tf.math,keras.ops,T}.erf tf.raw_ops.Erf": ops.erf,
    "{tf,tf.math,keras.ops}.erfc tf.raw_ops.Erfc": lambda x: 1 - ops.erf(x),
    "{tf,tf.math,K,keras.ops,T}.sin tf.raw_ops.Sin": ops.sin,
    "{tf,tf.math,K,keras.ops,T}.cos tf.raw_ops.Cos": ops.cos,
    "{tf,tf.math,keras.ops,T}.tan tf.raw_ops.Tan": ops.tan,
    "{tf,tf.math,keras.ops,T}.sinh tf.raw_ops.Sinh": ops.sinh,
    "{tf,tf.math,keras.ops,T}.cosh tf.raw_ops.Cosh": ops.cosh,
    "tf.{,math.}asin keras.ops.arcsin tf.raw_ops.Asin": ops.arcsin,
    "tf.{,math.}acos keras.ops.arccos tf.raw_ops.Acos": ops.arccos,
    "tf.{,math.}atan keras.ops.arctan tf.raw_ops.Atan": ops.arctan,
    "tf.{,math.}asinh keras.ops.arcsinh tf.raw_ops.Asinh": ops.arcsinh,
    "tf.{,math.}acosh keras.ops.arccosh tf.raw_ops.Acosh": ops.arccosh,
    "tf.{,math.}atanh keras.ops.arctanh tf.raw_ops.Atanh": ops.arctanh,
    "keras.ops.deg2rad": lambda x: x * (math.pi / 180),
    "keras.ops.rad2deg": lambda x: x * (180 / math.pi),
    "{tf,tf.math,T}.floor tf.raw_ops.Floor": ops.floor,
    "{tf,tf.math,T}.ceil tf.raw_ops.Ceil": ops.ceil,
    "keras.ops.floor": _in_floats(ops.floor),
    "keras.ops.ceil": _in_floats(ops.ceil),
    "tf.{,math.}{round,rint} K.round tf.raw_ops.{Round,Rint}": ops.round,
    "keras.ops.trunc": truncate,
    "tf.{,math.,debugging.}is_nan {keras.ops,T}.isnan tf.raw_ops.IsNan": ops.isnan,
    "tf.{,math.,debugging.}is_inf {keras.ops,T}.isinf tf.raw_ops.IsInf": ops.isinf,
    "tf.{,math.,debugging.}is_finite keras.ops.isfinite tf.raw_ops.IsFinite": _isfinite,
    "{tf,tf.math,keras.ops}.logical_not tf.raw_ops.LogicalNot": operator.invert,
    "{tf,K,keras.ops}.stop_gradient tf.raw_ops.StopGradient": ops.stop_gradient,
    "{tf,K}.identity keras.ops.copy tf.raw_ops.Identity Tensor.copy": lambda x: x,
}
_Binary = Callable[[Any, Any], Tensor]
_BINARY: dict[str, _Binary] = {
    "{tf,tf.math,tf.__operators__,keras.ops}.add tf.raw_ops.{Add,AddV2}": operator.add,
    "{tf,tf.math,keras.ops}.subtract tf.sub tf.raw_ops.Sub": operator.sub,
    "{tf,tf.math,keras.ops}.multiply tf.mul tf.raw_ops.Mul": operator.mul,
    "{tf,tf.math,K,T}.pow keras.ops.power tf.raw_ops.Pow": lambda x, y: operator.pow(
        *map(counted, promote(x, y))
    ),
    "{tf,tf.math,K,keras.ops,T}.maximum tf.raw_ops.Maximum": ops.maximum,
    "{tf,tf.math,K,keras.ops,T}.minimum tf.raw_ops.Minimum": ops.minimum,
    "tf.{,math.}squared_difference tf.raw_ops.SquaredDifference": lambda x, y: ops.square(x - y),
    "tf.math.multiply_no_nan tf.raw_ops.MulNoNan": lambda x, y: ops.where(ops.equal(y, 0), 0, x * y),
    "tf.math.xlogy tf.raw_ops.Xlogy": lambda x, y: ops.where(ops.equal(x, 0), 0, x * ops.log(y)),
    "keras.ops.hypot": _in_floats(_hypot),
    "keras.ops.logaddexp": _in_floats(_logaddexp),
    "{tf,tf.math,K,keras.ops}.greater T.gt tf.raw_ops.Greater": operator.gt,
    "{tf,tf.math,K,keras.ops}.greater_equal T.ge tf.raw_ops.GreaterEqual": operator.ge,
    "{tf,tf.math,K,keras.ops}.less K.lesser T.lt tf.raw_ops.Less": operator.lt,
    "{tf,tf.math,K,keras.ops}.less_equal K.lesser_equal T.le tf.raw_ops.LessEqual": operator.le,
    "{tf,tf.math,keras.ops}.logical_and tf.raw_ops.LogicalAnd": operator.and_,
    "{tf,tf.math,keras.ops}.logical_or tf.raw_ops.LogicalOr": operator.or_,
    "{tf,tf.math,keras.ops}.logical_xor": ops.logical_xor,
    "{tf,tf.math,K,keras.ops}.equal T.eq tf.raw_ops.Equal": ops.equal,
    "{tf,tf.math,K,keras.ops}.not_equal T.neq tf.raw_ops.NotEqual": ops.not_equal,
}


def _in_tensorflow(function: _Binary, context: Context, x: Operand, y: Operand) -> Tensor:
    return function(*operands(*as_in_tensorflow(context, x, y)))


def _in_keras(function: _Binary, context: Context, x1: Operand, x2: Operand) -> Tensor:
    return function(*fitting(context, *operands(x1, x2)))


define_unary(_UNARY)
for _names, _function in _BINARY.items():
    _of_keras = {name for name in expand(_names) if name.startswith("keras.")}
    define(" ".join(_of_keras), _function, y="a")(_in_keras)
    define(" ".join({*expand(_names)} - _of_keras), _function, y="a")(_in_tensorflow)


@define("tf.{,math.}atan2 keras.ops.arctan2 tf.raw_ops.Atan2", y="x1", x="x2")
def arctan2(y: Operand, x: Operand) -> Tensor:
    rise, run = map(as_float, operands(y, x))
    half_turn = ops.where(rise < 0, ops.constant(-math.pi, rise.dtype), math.pi)
    angle = ops.where(run < 0, ops.arctan(rise / run) + half_turn, ops.arctan(rise / run))
    return ops.where(ops.equal(run, 0), ops.sign(rise) * (math.pi / 2), angle)


@define("tf.__operators__.eq", "==")
@define("tf.__operators__.ne", "!=")
@define("tf.{,math.}scalar_mul", "*", self="scalar", other="x")
def as_operator(symbol: str, self: Operand, other: Operand) -> Tensor:
    return on_tensors(symbol, self, other)


@define("tf.{,math.}{add_n,accumulate_n}")
def add_n(inputs: list[Operand]) -> Tensor:
    return tensor(reduce(partial(binary, "add"), operands(*inputs)))


@define("keras.ops.round")
def round_to(x: Tensor, decimals: int = 0) -> Tensor:
    scale = 10.0 ** min(decimals, 300)
    return ops.round(x) if scale == 1 else ops.cast(ops.round(x * scale) / scale, x.dtype)


@define("keras.ops.nan_to_num")
def nan_to_num(
    x: Tensor, nan: Operand = 0.0, posinf: Operand | None = None, neginf: Operand | None = None
) -> Tensor:
    if x.dtype.kind != "f":
        return x
    largest = np.finfo(x.dtype).max
    bound = ops.where(x > 0, largest if posinf is None else posinf, -largest if neginf is None else neginf)
    return ops.where(ops.isnan(x), nan, ops.where(ops.isinf(x), ops.cast(bound, x.dtype), x))


@define("keras.ops.isclose")
def isclose(
    x1: Operand, x2: Operand, rtol: Operand = 1e-5, atol: Operand = 1e-8, equal_nan: bool = False
) -> Tensor:
    a, b = map(floats, promote(*operands(x1, x2)))
    margin = ops.abs(b) * rtol + atol
    close = ops.equal(a, b) | ((ops.abs(a - b) <= margin) & _isfinite(b))
    return close | (ops.isnan(a) & ops.isnan(b)) if equal_nan else close


def _bounds(x: Tensor, *bounds: Operand | None) -> list[Operand | None]:
    """A whole number takes the dtype of integers, and wraps round in it, before the bounds are compared."""
    plain = [bound.item() if isinstance(bound, np.generic) else bound for bound in bounds]
    if x.dtype.kind == "f":
        return plain
    return [np.array(n).astype(x.dtype).item() if isinstance(n, int) else n for n in plain]


def _may_cross(low: Operand, high: Operand) -> bool:
    return known_value(ops.any(tensor(low) > high)) is not False


@define("T.clip", min="a_min", max="a_max")
def clip_in_theano(x: Tensor, min: Operand | None, max: Operand | None) -> Tensor:
    if min is not None and max is not None and _may_cross(min, max):
        return ops.where(x < min, min, ops.minimum(x, max))
    return ops.clip(x, min, max)


@define("keras.ops.clip", x="a", x_min="a_min min", x_max="a_max max")
def clip(context: Context, x: Tensor, x_min: Operand | None = None, x_max: Operand | None = None) -> Tensor:
    """Where the bounds cross, the upper one wins on JAX."""
    x = x if context.follows_numpy and isinstance(x_min, Tensor) else counted(x)
    low, high = _bounds(x, x_min, x_max)
    if low is not None and high is not None and _may_cross(low, high) and context.on_jax():
        return ops.minimum(ops.maximum(x, low), high)
    return clip_by_value(x, low, high)


@define("tf.clip_by_value K.clip", t="x", clip_value_min="min_value", clip_value_max="max_value")
def clip_by_value(
    t: Tensor, clip_value_min: Operand | None = None, clip_value_max: Operand | None = None
) -> Tensor:
    """Where the bounds cross, the lower one wins."""
    low, high = _bounds(t, clip_value_min, clip_value_max)
    if low is not None and high is not None and _may_cross(low, high):
        return ops.clip(ops.clip(t, None, high), low)
    return ops.clip(t, low, high)


@define("tf.debugging.check_numerics tf.check_numerics K.print_tensor", x="tensor")
def unchecked(x: Tensor, message: object = "", summarize: object = None) -> Tensor:
    return x
