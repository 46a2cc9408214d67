"""A GPU as the place where a plan runs."""

import weakref

import numpy as np

from kerasimport.ir import Graph, NDArray, Node
from kerasimport.ir import primitives as p
from kerasimport.ir.types import STRING
from kerasimport.kernels.table import GpuArray, Kernel
from kerasimport.runtime.cuda import tuned  # noqa: F401  Fills the table.
from kerasimport.runtime.cuda.context import KernelContext
from kerasimport.runtime.cuda.fusion import fuse
from kerasimport.runtime.cuda.table import tuned_kernel
from kerasimport.runtime.device import Device
from kerasimport.runtime.liveness import VIEWS

# The shared kernels of these ops only launch CuPy's own kernels. Others sort, wait, or use CuPy's cuBLAS.
_ONLY_LAUNCH = (
    *(p.Constant, p.Elementwise, p.Range, p.SizeValue, p.Pad, p.Repeat, p.Pool, *VIEWS),
    *(p.Reduce, p.ArgReduce, p.CumSum, p.Softmax, p.LayerNorm),
)


class CudaDevice(Device):
    scores_at_once = 2**27

    def __init__(self, context: KernelContext) -> None:
        self.xp, self._context = context.xp, context
        self._constants: dict[int, tuple[weakref.ref[NDArray], GpuArray]] = {}

    def prepare(self, graph: Graph) -> Graph:
        return fuse(graph)

    def kernel(self, node: Node) -> Kernel:
        if all(0 in y.shape for y in node.types):  # CuPy refuses some work on nothing that numpy does.
            return lambda *_: tuple(self.xp.empty(y.shape, y.dtype) for y in node.types)
        return tuned_kernel(self._context, node) or super().kernel(node)

    def constant(self, value: NDArray) -> GpuArray:
        """One copy serves every plan. It goes with its original, as a constant made for one size does."""
        constants, key = self._constants, id(value)
        if key not in constants:
            constants[key] = weakref.ref(value, lambda _: constants.pop(key)), self.upload(value)
        return constants[key][1]

    def upload(self, value: GpuArray) -> GpuArray:
        """`cupy.asarray` would copy through pinned memory, which CuPy rounds up and then keeps."""
        host = np.asarray(value)
        array = self.xp.empty(host.shape, host.dtype)
        array.set(host)
        return array

    def download(self, value: GpuArray) -> GpuArray:
        return value.get()

    def can_record(self, graph: Graph) -> bool:
        """Whether a CUDA graph can hold all that a prepared graph does."""
        tensors = (*graph.inputs, *(y for node in graph.nodes for y in node.outputs))
        if any(x.dtype == STRING or 0 in x.shape for x in tensors):
            return False
        return all(map(self._only_launches, graph.nodes))

    def _only_launches(self, node: Node) -> bool:
        if isinstance(node.op, p.Scan):
            return self.can_record(self.prepare(node.op.body))
        is_known = isinstance(node.op, _ONLY_LAUNCH)
        return not node.op.on_host and (is_known or tuned_kernel(self._context, node) is not None)
