"""Ops that move elements, for which CuPy's own functions would stop a CUDA graph from being recorded."""

from kerasimport.ir import Node
from kerasimport.ir.primitives import Concat, Gather, TakeAlong
from kerasimport.kernels.table import GpuArray, Kernel
from kerasimport.runtime.cuda.arguments import by_value
from kerasimport.runtime.cuda.context import KernelContext
from kerasimport.runtime.cuda.table import count, tuned_for_any_dtype


@tuned_for_any_dtype(Concat)
def concat(context: KernelContext, op: Concat, node: Node) -> Kernel:
    """For more than eight parts, `cupy.concatenate` uploads a table of their addresses."""
    result = node.types[0]

    def run(*parts: GpuArray) -> GpuArray:
        y, start = context.xp.empty(result.shape, result.dtype), 0
        for part in parts:
            y[(*[slice(None)] * op.axis, slice(start, start + part.shape[op.axis]))] = part
            start += part.shape[op.axis]
        return y

    return run


@tuned_for_any_dtype(Gather, TakeAlong)
def look_up(context: KernelContext, op: Gather | TakeAlong, node: Node) -> Kernel | None:
    """The shared kernels wait for the GPU, to check the indices."""
    (source, places), result = node.inputs, node.types[0]
    index_each = isinstance(op, TakeAlong)
    others = [(*x.shape[: op.axis], *x.shape[op.axis + 1 :]) for x in (source, places)]
    if (index_each and others[0] != others[1]) or result.dtype.itemsize > 8:
        return None
    index_type = "int32" if places.dtype == "int32" else "int64"
    size = count(source.shape[op.axis : op.axis + 1])
    taken = count(places.shape[op.axis : op.axis + 1] if index_each else places.shape)
    lowest = -size if isinstance(op, TakeAlong) or op.wrap else 0
    lookup = by_value(
        *(size, taken, count(source.shape[op.axis + 1 :]), index_each, lowest),
        *(result.dtype.itemsize, 4 if index_type == "int32" else 8, context.faults.site(node.layer, size)),
    )

    def run(x: GpuArray, indices: GpuArray) -> GpuArray:
        y, indices = context.xp.empty(result.shape, result.dtype), indices.astype(index_type, copy=False)
        operands = context.dense(x), context.dense(indices)
        context.launch("look_up", y.size, y, *operands, context.faults.record, y.size, lookup)
        return y

    return run
