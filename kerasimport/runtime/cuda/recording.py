"""A plan recorded as a CUDA graph, which replays all its launches at the cost of one."""

from collections.abc import Sequence

import numpy as np

from kerasimport.kernels.table import GpuArray, Namespace
from kerasimport.runtime.cuda.gpu import Gpu
from kerasimport.runtime.plan import Plan


class Arena:
    """Memory whose addresses a recording holds, so that nothing else may have it while that lives.

    A `cupy.cuda.MemoryPool` will not do: when memory is short, it frees the blocks that look idle.
    """

    def __init__(self, cupy: Namespace) -> None:
        self._pool = cupy.get_default_memory_pool()
        self._blocks: dict[int, tuple[int, object]] = {}
        self._idle: set[int] = set()

    def take(self, size: int, device: int) -> int:
        """The address of the smallest idle block that is large enough, or of a new one."""
        if fitting := [address for address in self._idle if self._blocks[address][0] >= size]:
            address = min(fitting, key=lambda address: self._blocks[address][0])
            self._idle.remove(address)
            return address
        block = self._pool.malloc(size)
        self._blocks[block.ptr] = size, block
        return int(block.ptr)

    def give_back(self, address: int, device: int) -> None:
        self._idle.add(address)


class Recording:
    """It reads the plan's constants, and must not outlive it."""

    def __init__(self, gpu: Gpu, plan: Plan) -> None:
        cupy, stream = gpu.cupy, gpu.capture_stream
        self._arena = Arena(cupy)
        allocator = cupy.cuda.PythonFunctionAllocator(self._arena.take, self._arena.give_back)
        with stream, cupy.cuda.using_allocator(allocator.malloc):
            self._inputs = [cupy.empty(x.shape, x.dtype) for x in plan.graph.inputs]
            stream.begin_capture()
            try:
                self._outputs = plan(self._inputs)
            finally:
                self._graph = stream.end_capture()

    def __call__(self, inputs: Sequence[GpuArray]) -> list[GpuArray]:
        """The results are the recording's own memory: the next call overwrites them."""
        for place, value in zip(self._inputs, inputs, strict=True):
            if isinstance(value, np.ndarray):
                place.set(value)
            else:
                place[...] = value
        self._graph.launch()
        return self._outputs
