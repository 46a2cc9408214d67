"""Kernels that treat each element alike."""

import math

import numpy as np

from kerasimport.ir import NDArray
from kerasimport.ir.primitives import Activation, Binary, Cast, Identity, StopGradient, Unary, Where
from kerasimport.kernels.error_function import erf, gelu
from kerasimport.kernels.table import Namespace, kernel


@kernel(Identity, StopGradient)
def identity(xp: Namespace, op: Identity | StopGradient, x: NDArray) -> NDArray:
    return x


@kernel(Cast)
def cast(xp: Namespace, op: Cast, x: NDArray) -> NDArray:
    return x.astype(op.dtype)


@kernel(Unary)
def unary(xp: Namespace, op: Unary, x: NDArray, out: NDArray | None = None) -> NDArray:
    return erf(xp, x) if op.function == "erf" else getattr(xp, op.function)(x, out=out)


@kernel(Binary)
def binary(xp: Namespace, op: Binary, a: NDArray, b: NDArray, out: NDArray | None = None) -> NDArray:
    if op.function == "power" and a.dtype.kind == "i":  # numpy refuses negative integer exponents.
        return xp.where((b < 0) & (xp.absolute(a) != 1), 0, xp.power(a, xp.absolute(b))).astype(a.dtype)
    return a + b * 1j if op.function == "complex" else getattr(xp, op.function)(a, b, out=out)


@kernel(Where)
def where(xp: Namespace, op: Where, condition: NDArray, a: NDArray, b: NDArray) -> NDArray:
    return xp.where(condition, a, b)


@kernel(Activation)
def activation(xp: Namespace, op: Activation, x: NDArray, out: NDArray | None = None) -> NDArray:
    if x.ndim == 0:  # numpy turns such results into scalars, which cannot be written to.
        return activation(xp, op, x.reshape(1)).reshape(())
    match op.function:
        case "linear":
            return xp.positive(x, out=out)
        case "relu":
            return xp.maximum(x, 0, out=out)
        case "leaky_relu":
            return (xp.maximum if op.alpha <= 1 else xp.minimum)(x, x * op.alpha, out=out)
        case "elu":
            below = xp.expm1(xp.minimum(x, 0))
            below *= op.alpha
            return xp.add(xp.maximum(x, 0, out=out), below, out=below if out is None else out)
        case "clip":
            return xp.clip(x, op.alpha, op.beta, out=out)
        case "sigmoid":
            y = _one_plus_exp_of_minus(xp, x, out)
            return xp.divide(1, y, out=y)
        case "hard_sigmoid":
            y = xp.multiply(x, op.alpha, out=out)
            y += op.beta
            return xp.clip(y, 0, 1, out=y)
        case "tanh":
            return xp.tanh(x, out=out)
        case "softplus":
            return xp.add(xp.log1p(xp.exp(-xp.absolute(x))), xp.maximum(x, 0), out=out)
        case "softsign":
            return xp.divide(x, xp.absolute(x) + 1, out=out)
        case "silu":
            return xp.divide(x, _one_plus_exp_of_minus(xp, x), out=out)
        case "gelu":
            return gelu(xp, x, out)
        case "gelu_tanh":
            inner = (x * x * 0.044715 + 1) * x * (2 * math.sqrt(2 / np.pi))
            return xp.divide(x, _one_plus_exp_of_minus(xp, inner, inner), out=out)
    raise ValueError(f"unknown activation {op.function!r}")


def _one_plus_exp_of_minus(xp: Namespace, x: NDArray, out: NDArray | None = None) -> NDArray:
    y = xp.negative(x, out=out)
    xp.exp(y, out=y)
    y += 1
    return y
