"""Convolution and pooling."""

from collections.abc import Sequence

from kerasimport.ir import Dim, NDArray, Node, Window
from kerasimport.ir.primitives import Conv, ConvTranspose, Pool
from kerasimport.kernels.reduction import as_rows
from kerasimport.kernels.table import GpuArray, Kernel
from kerasimport.runtime.cuda.arguments import by_value, pack_width
from kerasimport.runtime.cuda.context import KernelContext
from kerasimport.runtime.cuda.fusion import DepthwiseConv
from kerasimport.runtime.cuda.table import count, tuned

# A convolution gathers and multiplies at most this many floats of patches at a time.
PATCH_FLOATS = 2**26


@tuned(Conv)
def conv(context: KernelContext, op: Conv, node: Node) -> Kernel:
    """`fuse` has taken the bias out."""
    shape, window, groups = node.types[0].shape, op.window, op.groups
    geometry = _sliding(window, node)
    is_pointwise = count(window.size + window.strides) == 1 and shape[:-1] == node.inputs[0].shape[:-1]

    def by_group(matrix: GpuArray) -> GpuArray:
        return matrix if groups == 1 else matrix.reshape(len(matrix), groups, -1).transpose(1, 0, 2)

    def run(x: GpuArray, weights: GpuArray) -> GpuArray:
        y = context.result(shape)
        factors, rows = by_group(as_rows(weights)), as_rows(y)
        if is_pointwise:
            context.multiply(by_group(as_rows(x)), factors, by_group(rows))
            return y
        x, channels, group_size = context.dense(x), x.shape[-1], weights.shape[-2]
        columns = count(window.size) * channels
        space = context.result((min(len(rows), max(PATCH_FLOATS // columns, 1)), columns))
        width = pack_width(group_size, x)
        for first in range(0, len(rows), len(space)):
            patches = space[: len(rows) - first]
            floats = len(patches) * channels
            settings = width, floats, first, channels, group_size, geometry
            context.launch("gather_patches", floats // width, patches, x, *settings)
            context.multiply(by_group(patches), factors, by_group(rows[first : first + len(patches)]))
        return y

    return run


@tuned(ConvTranspose)
def conv_transpose(context: KernelContext, op: ConvTranspose, node: Node) -> Kernel:
    """`fuse` has taken the bias out."""
    shape = node.types[0].shape
    geometry = _geometry(op.window, node, [front for front, _ in op.crop])

    def run(x: GpuArray, weights: GpuArray) -> GpuArray:
        rows, factors, filters = as_rows(x), as_rows(weights).T, weights.shape[-2]
        patches, y = context.result((len(rows), factors.shape[1])), context.result(shape)
        context.multiply(rows, factors, patches)
        width = pack_width(filters)
        context.launch("overlap_patches", y.size // width, y, patches, width, y.size, filters, geometry)
        return y

    return run


@tuned(DepthwiseConv)
def depthwise(context: KernelContext, op: DepthwiseConv, node: Node) -> Kernel:
    shape, settings = node.types[0].shape, (_sliding(op.window, node), by_value(op.activation))

    def run(x: GpuArray, weights: GpuArray, bias: GpuArray | None = None) -> GpuArray:
        y, operands = context.result(shape), [context.dense(each) for each in (x, weights, bias)]
        filters, multiplier = y.shape[-1], y.shape[-1] // op.groups
        width = pack_width(filters, *operands) if multiplier == 1 else 1
        sizes = width, y.size, filters, multiplier
        context.launch("depthwise", y.size // width, y, *operands, *sizes, *settings)
        return y

    return run


@tuned(Pool)
def pool(context: KernelContext, op: Pool, node: Node) -> Kernel:
    shape, settings = node.types[0].shape, (op.function == "average", _sliding(op.window, node))

    def run(x: GpuArray) -> GpuArray:
        x, y = context.dense(x), context.result(shape)
        width = pack_width(x.shape[-1], x)
        context.launch("pool", y.size // width, y, x, width, y.size, x.shape[-1], *settings)
        return y

    return run


def _sliding(window: Window, node: Node) -> NDArray:
    return _geometry(window, node, [front for front, _ in window.pads(node.inputs[0].shape[1:-1])])


def _geometry(window: Window, node: Node, fronts: Sequence[Dim]) -> NDArray:
    """`Window` of spatial.cu."""
    absent = 3 - len(window.size)
    before, after = (x.shape[1:-1] for x in (node.inputs[0], node.outputs[0]))
    sizes = before, after, window.size, window.strides, window.dilation
    members = [n for values in sizes for n in (*[1] * absent, *values)]
    return by_value(*(count((n,)) for n in (*members, *[0] * absent, *fronts)))
