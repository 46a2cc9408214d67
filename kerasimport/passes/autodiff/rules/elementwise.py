"""Gradients of elementwise ops. At a kink they take the side that TensorFlow takes."""

import math
from collections.abc import Callable
from typing import TypeAlias

from kerasimport import ops
from kerasimport.ir import Tensor
from kerasimport.ir import primitives as p
from kerasimport.passes.autodiff.reverse import RULES, Backward, rule

Gradients: TypeAlias = list[Tensor | None]

# The slope at x, where the function's value is y. Those that are missing are flat.
_SLOPES: dict[str, Callable[[Tensor, Tensor], Tensor | float]] = {
    "negative": lambda x, y: -1.0,
    "absolute": lambda x, y: ops.sign(x),
    "exp": lambda x, y: y,
    "expm1": lambda x, y: y + 1,
    "log": lambda x, y: 1 / x,
    "log1p": lambda x, y: 1 / (x + 1),
    "sqrt": lambda x, y: 0.5 / y,
    "erf": lambda x, y: ops.exp(-x * x) * (2 / math.sqrt(math.pi)),
    "sin": lambda x, y: ops.cos(x),
    "cos": lambda x, y: -ops.sin(x),
    "tan": lambda x, y: 1 + y * y,
    "sinh": lambda x, y: ops.cosh(x),
    "cosh": lambda x, y: ops.sinh(x),
    "arcsin": lambda x, y: 1 / ops.sqrt(1 - x * x),
    "arccos": lambda x, y: -1 / ops.sqrt(1 - x * x),
    "arctan": lambda x, y: 1 / (1 + x * x),
    "arcsinh": lambda x, y: 1 / ops.sqrt(x * x + 1),
    "arccosh": lambda x, y: 1 / ops.sqrt(x * x - 1),
    "arctanh": lambda x, y: 1 / (1 - x * x),
}
_FLAT = frozenset({"sign", "floor", "ceil", "rint"})

RULES[p.Identity] = RULES[p.Cast] = RULES[p.Broadcast] = lambda back, op, x: [back.g]
RULES[p.StopGradient] = lambda back, op, x: [None]
RULES[p.Where] = lambda back, op, condition, a, b: [None, *_chosen(condition, back.g)]


@rule(p.Unary)
def unary(back: Backward, op: p.Unary, x: Tensor) -> Gradients:
    return [None if op.function in _FLAT else back.g * _SLOPES[op.function](x, back.y)]


@rule(p.Activation)
def activation(back: Backward, op: p.Activation, x: Tensor) -> Gradients:
    g, y = back.g, back.y
    formulas: dict[str, Callable[[], Tensor]] = {
        "linear": lambda: g,
        "relu": lambda: ops.where(x > 0, g, 0),
        "leaky_relu": lambda: ops.where(x > 0, g, g * op.alpha),
        "elu": lambda: ops.where(x < 0, g * (y + op.alpha), g),
        "clip": lambda: ops.where((x > op.alpha) & (x < op.beta), g, 0),
        "sigmoid": lambda: g * y * (1 - y),
        "hard_sigmoid": lambda: ops.where((y > 0) & (y < 1), g * op.alpha, 0),
        "tanh": lambda: g * (1 - y * y),
        "softplus": lambda: g * ops.sigmoid(x),
        "softsign": lambda: g / ops.square(1 + ops.abs(x)),
        "silu": lambda: g * (y + ops.sigmoid(x) * (1 - y)),
        "gelu": lambda: (
            g * ((ops.erf(x / math.sqrt(2)) + 1) / 2 + x * ops.exp(x * x / -2) / math.sqrt(2 * math.pi))
        ),
        "gelu_tanh": lambda: g * _gelu_tanh_slope(x),
    }
    return [formulas[op.function]()]


def _gelu_tanh_slope(x: Tensor) -> Tensor:
    scale, cubic = math.sqrt(2 / math.pi), 0.044715
    t = ops.tanh((x + x * x * x * cubic) * scale)
    return (1 + t + x * (1 - t * t) * (1 + x * x * (3 * cubic)) * scale) / 2


@rule(p.Binary)
def binary(back: Backward, op: p.Binary, a: Tensor, b: Tensor) -> Gradients:
    g, y = back.g, back.y
    formulas: dict[str, Callable[[], Gradients]] = {
        "add": lambda: [g, g],
        "subtract": lambda: [g, -g],
        "multiply": lambda: [g * b, g * a],
        "divide": lambda: [g / b, -g * y / b],
        "floor_divide": lambda: [None, None],
        "mod": lambda: [g, -g * (a // b)],
        "power": lambda: [
            g * b * a ** ops.where(ops.equal(b, 0), 1, b - 1),
            g * y * ops.log(ops.where(a > 0, a, 1)),
        ],
        "maximum": lambda: _chosen(a >= b, g),
        "minimum": lambda: _chosen(a <= b, g),
    }
    return formulas[op.function]()


def _chosen(condition: Tensor, g: Tensor) -> Gradients:
    return [ops.where(condition, g, 0), ops.where(condition, 0, g)]
