"""Gradients of products and reductions."""

from kerasimport import ops
from kerasimport.ir import Tensor
from kerasimport.ir.primitives import CumSum, MatMul, Reduce, Softmax
from kerasimport.ir.sizes import product
from kerasimport.passes.autodiff.reverse import RULES, Backward, rule
from kerasimport.passes.autodiff.rules.elementwise import Gradients

RULES[CumSum] = lambda back, op, x: [ops.flip(ops.cumsum(ops.flip(back.g, op.axis), op.axis), op.axis)]


@rule(MatMul)
def matmul(back: Backward, op: MatMul, a: Tensor, b: Tensor) -> Gradients:
    left, g = a, back.g
    if b.ndim == 2:  # One product over all rows, rather than a sum of many.
        left, g = (ops.reshape(t, (product(t.shape[:-1]), t.shape[-1])) for t in (a, g))
    return [back.g @ ops.moveaxis(b, -1, -2), ops.moveaxis(left, -1, -2) @ g]


@rule(Reduce)
def reduce(back: Backward, op: Reduce, x: Tensor) -> Gradients:
    kept = [1 if axis in op.axes else size for axis, size in enumerate(x.shape)]
    g, y = ops.reshape(back.g, kept), ops.reshape(back.y, kept)
    if op.function in ("max", "min"):  # Ties share it.
        winners = ops.cast(ops.equal(x, y), x.dtype)
        return [winners * (g / ops.sum(winners, op.axes, keepdims=True))]
    if op.function == "prod":  # The product of the others, without dividing by a zero.
        zero = ops.cast(ops.equal(x, 0), x.dtype)
        others = ops.prod(x + zero, op.axes, keepdims=True) / (x + zero)
        return [ops.where(ops.sum(zero, op.axes, keepdims=True) > zero, 0, g * others)]
    return [ops.broadcast_to(g / product(op.spans(x.type)) if op.function == "mean" else g, x.shape)]


@rule(Softmax)
def softmax(back: Backward, op: Softmax, x: Tensor) -> Gradients:
    g, y = back.g, back.y
    if op.log:
        return [g - ops.exp(y) * ops.sum(g, op.axis, keepdims=True)]
    return [y * (g - ops.sum(g * y, op.axis, keepdims=True))]
