"""Activation functions."""

import math
from collections.abc import Callable, Sequence

from kerasimport.ir import Operand, Tensor
from kerasimport.ir.arguments import as_real
from kerasimport.ir.arithmetic import as_float, constant
from kerasimport.ir.primitives import Activation, Softmax
from kerasimport.ir.types import normalize_axes
from kerasimport.ops import reduction
from kerasimport.ops.discovery import named
from kerasimport.ops.elementwise import exp, log, maximum, minimum, stop_gradient


def _activate(function: str, x: Operand, alpha: float = 0.0, beta: float = 0.0) -> Tensor:
    return Activation(function, as_real(alpha), as_real(beta))(as_float(x))


def _plain(function: str) -> Callable[[Tensor], Tensor]:
    def apply(x: Tensor) -> Tensor:
        return _activate(function, x)

    return named(apply, function, f"The {function} activation.")


sigmoid, tanh, softplus, softsign, silu = map(_plain, ("sigmoid", "tanh", "softplus", "softsign", "silu"))


def relu(x: Tensor) -> Tensor:
    return _activate("relu", x) if x.dtype.kind == "f" else maximum(x, 0)


def leaky_relu(x: Tensor, slope: float) -> Tensor:
    return _activate("leaky_relu", x, slope)


def elu(x: Tensor, alpha: float = 1.0) -> Tensor:
    return _activate("elu", x, alpha)


def selu(x: Tensor) -> Tensor:
    return elu(x, 1.6732632423543772) * 1.0507009873554805


def hard_sigmoid(x: Tensor, slope: float) -> Tensor:
    """`slope * x + 0.5`, held to 0..1. The slope is 0.2 up to Keras 2, and 1/6 in Keras 3."""
    return _activate("hard_sigmoid", x, slope, 0.5)


def gelu(x: Tensor, approximate: bool = False) -> Tensor:
    return _activate("gelu_tanh" if approximate else "gelu", x)


def clip(x: Operand, low: Operand | None = None, high: Operand | None = None) -> Tensor:
    y = constant(x)
    if y.dtype.kind == "f" and isinstance(low, int | float | None) and isinstance(high, int | float | None):
        return _activate("clip", y, -math.inf if low is None else low, math.inf if high is None else high)
    y = y if low is None else maximum(y, low)
    return y if high is None else minimum(y, high)


def softmax(x: Tensor, axis: int | Sequence[int] = -1) -> Tensor:
    """Several axes are normalised jointly."""
    axes = normalize_axes(axis, x.ndim)
    return Softmax(axes[0])(as_float(x)) if len(axes) == 1 else exp(log_softmax(x, axes))


def log_softmax(x: Tensor, axis: int | Sequence[int] = -1) -> Tensor:
    axes = normalize_axes(axis, x.ndim)
    if len(axes) == 1:
        return Softmax(axes[0], log=True)(as_float(x))
    shifted = x - stop_gradient(reduction.max(x, axes, keepdims=True))
    return shifted - log(reduction.sum(exp(shifted), axes, keepdims=True))
