"""Spells out composite ops in simpler ones, for an interpreter that has no form of its own for them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from kerasimport import ops
from kerasimport.ir import Dim, Graph, Node, Op, Tensor
from kerasimport.ir.primitives import Activation, Interpolate, LayerNorm, Loop, Recurrent, Repeat, Softmax
from kerasimport.ops.recurrence import cell_step


def decompose(graph: Graph, wanted: Callable[[Node], bool]) -> Graph:
    """Spell out the nodes that `wanted` picks, and those among their parts that it picks too."""

    def rule(node: Node, inputs: tuple[Tensor, ...]) -> Sequence[Tensor] | None:
        if isinstance(node.op, Loop):
            return replace(node.op, body=decompose(node.op.body, wanted)).apply(*inputs)
        if type(node.op) not in DECOMPOSITIONS or not wanted(node):
            return None
        parts = DECOMPOSITIONS[type(node.op)](node.op, *inputs)
        return decompose(Graph(dict.fromkeys(inputs), parts), wanted).outputs

    return graph.rewrite(rule)


def _activation(op: Activation, x: Tensor) -> list[Tensor]:
    formulas: dict[str, Callable[[], Tensor]] = {
        "linear": lambda: x,
        "relu": lambda: ops.maximum(x, 0),
        "leaky_relu": lambda: ops.where(x > 0, x, x * op.alpha),
        "elu": lambda: ops.where(x > 0, x, ops.expm1(ops.minimum(x, 0)) * op.alpha),
        "clip": lambda: ops.minimum(ops.maximum(x, op.alpha), op.beta),
        "sigmoid": lambda: 1 / (1 + ops.exp(-x)),
        "hard_sigmoid": lambda: ops.clip(x * op.alpha + op.beta, 0, 1),
        "tanh": lambda: 2 / (1 + ops.exp(x * -2)) - 1,
        "softplus": lambda: ops.maximum(x, 0) + ops.log1p(ops.exp(-ops.abs(x))),
        "softsign": lambda: x / (1 + ops.abs(x)),
        "silu": lambda: x * ops.sigmoid(x),
        # In the order that ONNX Runtime recognises and fuses.
        "gelu": lambda: x * (ops.erf(x / math.sqrt(2)) + 1) * 0.5,
        # (1 + tanh(u)) / 2 as sigmoid(2u). The usual formula crashes OpenCV.
        "gelu_tanh": lambda: x * ops.sigmoid(x * (x * x * 0.044715 + 1) * math.sqrt(8 / math.pi)),
    }
    return [formulas[op.function]()]


def _softmax(op: Softmax, x: Tensor) -> list[Tensor]:
    shifted = x - ops.stop_gradient(ops.max(x, op.axis, keepdims=True))
    powers = ops.exp(shifted)
    total = ops.sum(powers, op.axis, keepdims=True)
    return [shifted - ops.log(total) if op.log else powers / total]


def _layer_norm(op: LayerNorm, x: Tensor, scale: Tensor, offset: Tensor) -> list[Tensor]:
    centred = x - ops.mean(x, -1, keepdims=True)
    return [centred / ops.sqrt(ops.mean(centred * centred, -1, keepdims=True) + op.epsilon) * scale + offset]


def _repeat(op: Repeat, x: Tensor) -> list[Tensor]:
    for axis, factor in enumerate(op.factors, 1):
        x = ops.repeat(x, factor, axis)
    return [x]


def _interpolate(op: Interpolate, x: Tensor) -> list[Tensor]:
    for axis, size in enumerate(op.sizes, 1):
        last = x.shape[axis] - 1
        source = _source_positions(op, x.shape[axis], size)
        taps = [ops.floor(source) + offset for offset in ((0, 1) if op.method == "linear" else (-1, 0, 1, 2))]
        distances = [ops.abs(source - tap) for tap in taps]
        if op.method == "linear":
            weights = [1 - distance for distance in distances]
        else:
            weights = [
                ops.where((t >= 0) & (t <= last), _cubic(d), 0) for t, d in zip(taps, distances, strict=True)
            ]
            total = sum(weights[1:], weights[0])
            weights = [weight / total for weight in weights]
        terms = [
            ops.take(x, ops.clip(ops.cast(tap, "int64"), 0, last), axis)
            * ops.reshape(ops.cast(weight, x.dtype), (size, *[1] * (x.ndim - axis - 1)))
            for tap, weight in zip(taps, weights, strict=True)
        ]
        x = sum(terms[1:], terms[0])
    return [x]


def _source_positions(op: Interpolate, before: Dim, after: Dim) -> Tensor:
    cells = ops.arange(after, "float64")
    old, new = ops.constant(before, "float64"), ops.constant(after, "float64")
    if op.coordinates == "align_corners":
        return cells * (old - 1) / ops.maximum(new - 1, 1)
    return (cells + 0.5) * old / new - 0.5 if op.coordinates == "half_pixel" else cells * old / new


def _cubic(d: Tensor) -> Tensor:
    """Keys's kernel with coefficient -0.5, at distances up to 2."""
    return ops.where(d <= 1, (d * 1.5 - 2.5) * d * d + 1, ((d * -0.5 + 2.5) * d - 4) * d + 2)


def _recurrent(op: Recurrent, *inputs: Tensor) -> list[Tensor]:
    x, mask, directions = op.unpack(inputs)
    cell, results = op.cell, []
    for reverse, kernel, recurrent_kernel, bias, states in directions:
        bias, recurrent_bias = (bias[0], bias[1]) if cell.reset_after else (bias, None)
        step = cell_step(cell.kind, recurrent_kernel, recurrent_bias, cell.activation, cell.gate_activation)
        outputs, last = ops.rnn(step, x @ kernel + bias, states, mask, reverse, op.hold)
        results += [outputs] * op.sequences + last
    return results


DECOMPOSITIONS: dict[type[Op], Callable[..., list[Tensor]]] = {
    Activation: _activation,
    Interpolate: _interpolate,
    LayerNorm: _layer_norm,
    Recurrent: _recurrent,
    Repeat: _repeat,
    Softmax: _softmax,
}
