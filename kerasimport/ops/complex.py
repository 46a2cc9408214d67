"""Complex tensors as pairs of real ones, so that no back end needs to know them.

Ops are applied to a complex tensor as to any other. Asking for its parts then spells those ops out.
"""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from kerasimport.errors import UnsupportedError
from kerasimport.ir import Node, Operand, Tensor
from kerasimport.ir import primitives as p
from kerasimport.ir.arithmetic import as_float, cast, constant, promote
from kerasimport.ir.primitives.shaping import is_zero
from kerasimport.ops.elementwise import cos, exp, sin, sqrt, where
from kerasimport.ops.shaping import broadcast_to, zeros

Parts: TypeAlias = tuple[Tensor, Tensor]
# Each part of their result comes from that part of their complex operands alone.
_LINEAR = (p.Identity, p.StopGradient, p.Reshape, p.Transpose, p.Broadcast, p.Concat, p.Slice, p.Where)


def from_parts(real: Operand, imaginary: Operand) -> Tensor:
    if any(part.dtype.kind == "c" for part in promote(real, imaginary)):
        raise UnsupportedError("the parts of a complex number must be real")
    return p.Binary("complex")(*map(as_float, promote(real, imaginary)))


def parts(z: Tensor) -> Parts:
    """The real and the imaginary part. That of a real tensor is zero."""
    if z.dtype.kind != "c":
        return z, zeros(z.shape, z.dtype)
    nodes, pending = set(), [z]
    while pending:
        if (x := pending.pop()).dtype.kind == "c" and x.node not in nodes:
            nodes.add(x.node)
            pending += x.node.inputs
    found: dict[Tensor, Parts] = {}
    for node in sorted(nodes, key=lambda node: node.serial):
        y = node.outputs[0]
        real, imaginary = _spelled_out(node, [found.get(x, (x, x)) for x in node.inputs])
        found[y] = broadcast_to(real, y.shape), broadcast_to(imaginary, y.shape)
    return found[z]


def magnitude(z: Tensor) -> Tensor:
    """As in TensorFlow, its gradient at 0 is 0."""
    real, imaginary = parts(z)
    power = real * real + imaginary * imaginary
    return sqrt(where(power <= 0, 0, power))


def _spelled_out(node: Node, operands: Sequence[Parts]) -> Parts:
    op, dtype = node.op, np.finfo(node.types[0].dtype).dtype
    match op, operands:
        case p.Constant(value), _:
            return constant(value.real.copy()), constant(value.imag.copy())
        case p.Binary("complex"), [(real, _), (imaginary, _)]:
            return real, imaginary
        case p.Cast(), [(real, imaginary)]:
            is_real = node.inputs[0].dtype.kind != "c"
            return cast(real, dtype), constant(0, dtype) if is_real else cast(imaginary, dtype)
        case p.Binary("multiply") | p.MatMul(), [left, right]:
            return _product(op, left, right)
        case p.Binary("divide"), [(a, b), (c, d)]:
            if is_zero(d):
                return a / c, b / c
            real, imaginary = _product(p.Binary("multiply"), (a, b), (c, -d))
            return real / (c * c + d * d), imaginary / (c * c + d * d)
        case p.Unary("exp"), [(a, b)]:
            return exp(a) * cos(b), exp(a) * sin(b)
    is_sum = isinstance(op, p.CumSum) or (isinstance(op, p.Reduce) and op.function in ("sum", "mean"))
    moves = isinstance(op, (*_LINEAR, p.Gather, p.TakeAlong)) or (isinstance(op, p.Pad) and not op.value)
    if not (is_sum or moves or op in (p.Binary("add"), p.Binary("subtract"), p.Unary("negative"))):
        raise UnsupportedError(
            f"{getattr(op, 'function', type(op).__name__)} of complex numbers is not supported"
        )
    return op(*(real for real, _ in operands)), op(*(imaginary for _, imaginary in operands))


def _product(multiply: p.Elementwise | p.MatMul, left: Parts, right: Parts) -> Parts:
    (a, b), (c, d) = left, right
    if is_zero(b):
        return multiply(a, c), multiply(a, d)
    if is_zero(d):
        return multiply(a, c), multiply(b, c)
    return multiply(a, c) - multiply(b, d), multiply(a, d) + multiply(b, c)
