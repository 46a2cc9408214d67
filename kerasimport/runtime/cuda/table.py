"""The table of tuned kernels."""

from collections.abc import Callable

from kerasimport.ir import Node, Shape
from kerasimport.ir.primitives import Conv, ConvTranspose, Pool, Recurrent
from kerasimport.ir.sizes import product
from kerasimport.ir.types import BOOL, FLOAT32
from kerasimport.kernels.table import Kernel
from kerasimport.runtime.cuda.context import KernelContext
from kerasimport.support.registry import Registry

_FOR_FLOAT32, _FOR_ANY_DTYPE = (Registry[Callable[..., Kernel | None]]() for _ in range(2))
# They register `make(context, op, node)`, which gives the function that runs a node, or None to decline it.
# That function never waits for the GPU and never copies from the host, so a CUDA graph can record it.
tuned, tuned_for_any_dtype = _FOR_FLOAT32.register, _FOR_ANY_DTYPE.register


def tuned_kernel(context: KernelContext, node: Node) -> Kernel | None:
    make = _FOR_ANY_DTYPE.get(type(node.op)) or (is_float32(node) and _FOR_FLOAT32.get(type(node.op)))
    return make(context, node.op, node) if make and fits_kernels(node) else None


def is_float32(node: Node) -> bool:
    """Of the results, and of all operands but an RNN's mask."""
    expected = [FLOAT32] * len(node.inputs + node.outputs)
    if isinstance(node.op, Recurrent) and node.op.masked:
        expected[1] = BOOL
    return [x.dtype for x in node.inputs + node.outputs] == expected


def fits_kernels(node: Node) -> bool:
    """The kernels count elements in ints, know three spatial axes, and cannot be launched on nothing."""
    if isinstance(node.op, Conv | ConvTranspose | Pool) and len(node.op.window.size) > 3:
        return False
    counts = [product(x.shape) for x in node.inputs + node.outputs]  # A text's length may yet be unknown.
    return all(isinstance(n, int) and 0 < n < 2**31 - 2**10 for n in counts)


def count(shape: Shape) -> int:
    """The elements of a shape whose sizes are all known."""
    elements = product(shape)
    assert isinstance(elements, int)
    return elements
