"""Matrix products, and the bias, residual and activation that follow them."""

import math

from kerasimport.ir import NDArray, Node
from kerasimport.ir.primitives import MatMul
from kerasimport.kernels.reduction import as_rows
from kerasimport.kernels.table import GpuArray, Kernel
from kerasimport.runtime.cuda.arguments import LINEAR, by_value, pack_width
from kerasimport.runtime.cuda.blas import layout
from kerasimport.runtime.cuda.context import KernelContext
from kerasimport.runtime.cuda.fusion import Finish
from kerasimport.runtime.cuda.table import count, tuned

_LINEAR = by_value(LINEAR)


@tuned(MatMul)
def matmul(context: KernelContext, op: MatMul, node: Node) -> Kernel:
    shape = node.types[0].shape

    def as_stack(x: GpuArray) -> GpuArray:
        return context.xp.broadcast_to(x, (*shape[:-2], *x.shape[-2:])).reshape(-1, *x.shape[-2:])

    def run(a: GpuArray, b: GpuArray) -> GpuArray:
        y = context.result(shape)
        if count(b.shape[:-2]) == 1:  # One large product instead of many small ones.
            context.multiply(as_rows(a), as_rows(b), as_rows(y))
        else:
            context.multiply(as_stack(a), as_stack(b), as_stack(y))
        return y

    return run


@tuned(Finish)
def finish(context: KernelContext, op: Finish, node: Node) -> Kernel:
    activation = by_value(op.activation)

    def run(x: GpuArray, *terms: GpuArray, out: GpuArray | None = None) -> GpuArray:
        y = context.result(x.shape, out)
        _finish(context, y, x, terms[0] if op.bias else None, terms[-1] if op.residual else None, activation)
        return y

    return run


def add_bias(context: KernelContext, y: GpuArray, bias: GpuArray) -> None:
    """In place, for a y in C order."""
    _finish(context, y, y, bias, None, _LINEAR)


def _finish(
    context: KernelContext, y: GpuArray, x: GpuArray, bias: GpuArray, residual: GpuArray, activation: NDArray
) -> None:
    x, bias, residual = as_rows(x), context.dense(bias), context.dense(residual)
    place, channels = layout(x), x.shape[1]
    if place and not place.transposed:  # A slice of the channels is read where it is.
        pitch = place.pitch
    else:
        x, pitch = context.dense(x), channels
    width = pack_width(math.gcd(channels, pitch), y, x, bias, residual)
    settings = width, y.size, channels, pitch, activation
    context.launch("finish", y.size // width, y, x, bias, residual, *settings)
