"""Elementwise functions, with numpy's names and broadcasting."""

from collections.abc import Callable

from kerasimport.ir import Operand, Tensor
from kerasimport.ir.arithmetic import binary, cast, promote, unary
from kerasimport.ir.primitives import StopGradient, Where
from kerasimport.ops.discovery import named


def _unary(function: str, name: str = "") -> Callable[[Operand], Tensor]:
    def apply(x: Operand) -> Tensor:
        return unary(function, x)

    return named(apply, name or function, f"The elementwise {function}.")


def _binary(function: str) -> Callable[[Operand, Operand], Tensor]:
    def apply(a: Operand, b: Operand) -> Tensor:
        return binary(function, a, b)

    return named(apply, function, f"numpy's {function}, with its broadcasting.")


abs = _unary("absolute", "abs")
sign = _unary("sign")
exp, expm1 = _unary("exp"), _unary("expm1")
log, log1p = _unary("log"), _unary("log1p")
sqrt = _unary("sqrt")
erf = _unary("erf")
sin, cos, tan = _unary("sin"), _unary("cos"), _unary("tan")
sinh, cosh = _unary("sinh"), _unary("cosh")
arcsin, arccos, arctan = _unary("arcsin"), _unary("arccos"), _unary("arctan")
arcsinh, arccosh, arctanh = _unary("arcsinh"), _unary("arccosh"), _unary("arctanh")
floor, ceil, round = _unary("floor"), _unary("ceil"), _unary("rint", "round")
isnan, isinf = _unary("isnan"), _unary("isinf")
maximum, minimum = _binary("maximum"), _binary("minimum")
equal = _binary("equal")
logical_xor = _binary("logical_xor")


def not_equal(a: Operand, b: Operand) -> Tensor:
    return ~equal(a, b)


def square(x: Tensor) -> Tensor:
    return x * x


def where(condition: Operand, a: Operand, b: Operand) -> Tensor:
    return Where()(cast(condition, bool), *promote(a, b))


def stop_gradient(x: Tensor) -> Tensor:
    return StopGradient()(x)
