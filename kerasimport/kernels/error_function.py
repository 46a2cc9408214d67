"""The error function, which numpy lacks."""

import math
from functools import cache

import numpy as np

from kerasimport.ir import NDArray
from kerasimport.kernels.table import Namespace

# Past these arguments, erf is 1 to within the dtype's precision.
_SINGLE_RANGE, _DOUBLE_RANGE = 4.0, 6.0


def erf(xp: Namespace, x: NDArray) -> NDArray:
    if x.dtype == np.float64:
        return _double_erf(xp, x)
    y = _odd_polynomial(xp, x.reshape(x.shape or 1), _single_coefficients(1.0), _SINGLE_RANGE)
    return xp.tanh(y, out=y).reshape(x.shape)


def gelu(xp: Namespace, x: NDArray, out: NDArray | None = None) -> NDArray:
    """`x * (1 + erf(x / sqrt(2))) / 2`."""
    if x.dtype == np.float64:
        return xp.multiply(x, (_double_erf(xp, x / math.sqrt(2)) + 1) / 2, out=out)
    # (1 + tanh(p)) / 2 is 1 / (1 + exp(-2p)), and exp is the cheaper of the two.
    coefficients = [-2 * c for c in _single_coefficients(math.sqrt(0.5))]
    y = _odd_polynomial(xp, x, coefficients, _SINGLE_RANGE * math.sqrt(2))
    xp.exp(y, out=y)
    y += 1
    return xp.divide(x, y, out=y if out is None else out)


def _odd_polynomial(xp: Namespace, x: NDArray, coefficients: list[float], bound: float) -> NDArray:
    """`x * p(x**2)`, where p stops growing past `bound`."""
    square = x * x
    xp.clip(square, 0, bound * bound, out=square)  # `minimum` with a scalar misses numpy's SIMD loop.
    y = square * coefficients[-1]
    for coefficient in coefficients[-2:0:-1]:
        y += coefficient
        y *= square
    y += coefficients[0]
    y *= x
    return y


@cache
def _single_coefficients(scale: float) -> list[float]:
    """A weighted least-squares fit of `erf(scale*x) = tanh(x * p(x**2))`, good to float32's precision."""
    x = np.linspace(1e-3, _SINGLE_RANGE, 400)
    target = np.array([math.erf(value) for value in x])
    weight = (1 - target**2) * x / target + 1e-7
    fit = np.polynomial.polynomial.polyfit(x * x, np.arctanh(target) / x, 6, w=weight)
    return [float(c) * scale ** (2 * power + 1) for power, c in enumerate(fit)]


def _double_erf(xp: Namespace, x: NDArray) -> NDArray:
    """The series `2/sqrt(pi) * exp(-x**2) * sum(2**n * x**(2n+1) / (2n+1)!!)`, whose terms never cancel."""
    x = xp.clip(x, -_DOUBLE_RANGE, _DOUBLE_RANGE)
    twice_square, total = 2 * x * x, xp.ones_like(x)
    for n in range(110, 0, -1):
        total = 1 + total * twice_square / (2 * n + 1)
    return total * x * xp.exp(-x * x) * (2 / math.sqrt(math.pi))
