"""Matrix products. A Dense is a Gemm or a Conv, since onnx2torch can train no MatMul's weights."""

from kerasimport.export.onnx.builder import OnnxBuilder, rule
from kerasimport.export.onnx.dense import BiasedProduct, is_kernel
from kerasimport.export.onnx.layout import (
    Value,
    channels_first,
    completed,
    is_permuted,
    memory_order,
    plain,
    stored_shape,
)
from kerasimport.ir import Tensor
from kerasimport.ir import primitives as p
from kerasimport.ir.sizes import product
from kerasimport.ir.types import FLOAT32


@rule(p.MatMul, BiasedProduct)
def matmul(g: OnnxBuilder, op: p.MatMul | BiasedProduct, a: Tensor, b: Tensor, *bias: Tensor) -> Value | str:
    if b.ndim > 2:
        return g.emit("MatMul", g.read(a), g.read(b))
    layout, biases = g.layout(a), list(map(g.read, bias))
    if a.ndim == 2 or layout[-1:] != (a.ndim - 1,):
        spatial = memory_order(a.shape, layout) == memory_order(a.shape, channels_first(a.ndim))
        if spatial and is_permuted(a.shape, layout) and a.dtype == FLOAT32 and is_kernel(b):
            # Between convolutions, a Dense is a convolution of size 1.
            layout = layout if layout[:2] == (0, a.ndim - 1) and len(layout) > 2 else channels_first(a.ndim)
            operands = g.read(a, layout), g.read(b, (1, 0, *[None] * (len(layout) - 2)))
            return Value(g.emit("Conv", *operands, *biases, kernel_shape=[1] * (len(layout) - 2)), layout)
        layout = plain(a.ndim)
    if not is_kernel(b):
        return Value(g.emit("MatMul", g.read(a, layout), g.read(b)), layout)
    *outer, width = stored_shape(a.shape, layout)
    rows, units = product(outer), b.shape[1]
    operands = _flattened(g, a, b) or (
        g.reshape(g.read(a, layout), (*outer, width), (rows, width)),
        g.read(b),
    )
    return Value(g.reshape(g.emit("Gemm", *operands, *biases), (rows, units), (*outer, units)), layout)


def _flattened(g: OnnxBuilder, a: Tensor, b: Tensor) -> tuple[str, str] | None:
    """A Dense after a Flatten takes its input as it lies: its kernel's rows are reordered instead."""
    kernel = p.constant_value(b)
    is_flattened = a.ndim == 2 and isinstance(a.node.op, p.Reshape) and a.node.inputs[0] in g.values
    if kernel is None or not is_flattened:
        return None
    (x,) = a.node.inputs
    layout, cells = completed(g.layout(x), x.ndim), [size for size in x.shape[1:] if isinstance(size, int)]
    if x.shape[:1] != a.shape[:1] or len(cells) != x.ndim - 1 or layout[:1] != (0,):
        return None
    order = [axis - 1 for axis in layout[1:] if axis is not None]
    rows = kernel.reshape(*cells, kernel.shape[1]).transpose(*order, len(cells)).reshape(kernel.shape)
    return g.reshape(g.read(x, layout), stored_shape(x.shape, layout), a.shape), g.constant(rows)
