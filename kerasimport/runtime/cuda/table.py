"""The table of tuned kernels."""

from collections.abc import Callable
from typing import TypeVar

from kerasimport.ir import Node, Op, Shape
from kerasimport.ir.primitives import Conv, ConvTranspose, Pool, Recurrent
from kerasimport.ir.sizes import product
from kerasimport.ir.types import BOOL, FLOAT32
from kerasimport.kernels.table import Kernel
from kerasimport.runtime.cuda.context import KernelContext

Maker = TypeVar("Maker", bound=Callable[..., Kernel | None])

_MAKERS: dict[type[Op], tuple[Callable[..., Kernel | None], bool]] = {}


def tuned(*op_types: type[Op], any_dtype: bool = False) -> Callable[[Maker], Maker]:
    """Register `make(context, op, node)`, which gives the function that runs a node, or None to decline it.

    That function never waits for the GPU and never copies from the host, so a CUDA graph can record it.
    """

    def register(make: Maker) -> Maker:
        _MAKERS.update(dict.fromkeys(op_types, (make, any_dtype)))
        return make

    return register


def tuned_kernel(context: KernelContext, node: Node) -> Kernel | None:
    make, any_dtype = _MAKERS.get(type(node.op), (None, False))
    if make and fits_kernels(node) and (any_dtype or is_float32(node)):
        return make(context, node.op, node)
    return None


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
