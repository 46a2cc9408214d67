"""Softmax and layer normalisation."""

from kerasimport.ir import Node
from kerasimport.ir.primitives import LayerNorm, Softmax
from kerasimport.kernels.table import GpuArray, Kernel
from kerasimport.runtime.cuda.context import KernelContext
from kerasimport.runtime.cuda.table import tuned

WARP = 32


@tuned(Softmax)
def softmax(context: KernelContext, op: Softmax, node: Node) -> Kernel | None:
    def run(x: GpuArray, out: GpuArray | None = None) -> GpuArray:
        return _by_row(context, "softmax", x, out, x.shape[-1], op.log)

    return run if op.axis == node.types[0].ndim - 1 else None


@tuned(LayerNorm)
def layer_norm(context: KernelContext, op: LayerNorm, node: Node) -> Kernel | None:
    def run(x: GpuArray, scale: GpuArray, offset: GpuArray, out: GpuArray | None = None) -> GpuArray:
        factors = context.dense(scale), context.dense(offset)
        return _by_row(context, "layer_norm", x, out, *factors, x.shape[-1], float(op.epsilon))

    return run if all(factor.shape == node.types[0].shape[-1:] for factor in node.inputs[1:]) else None


def _by_row(context: KernelContext, name: str, x: GpuArray, out: GpuArray, *settings: object) -> GpuArray:
    y, length = context.result(x.shape, out), x.shape[-1]
    warps = min(-(-length // (4 * WARP)), 16)  # About four elements for each thread.
    context.launch_blocks(name, x.size // length, warps * WARP, y, context.dense(x), *settings)
    return y
