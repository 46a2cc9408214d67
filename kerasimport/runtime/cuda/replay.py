"""From its second run, a small plan is a CUDA graph, which replays all its launches at the cost of one."""

import warnings
from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np

from kerasimport.errors import KerasImportError, KerasImportWarning
from kerasimport.ir import Tensor
from kerasimport.kernels.table import GpuArray, Namespace
from kerasimport.runtime.cuda.device import CudaDevice
from kerasimport.runtime.cuda.gpu import Gpu
from kerasimport.runtime.cuda.table import count
from kerasimport.runtime.plan import Plan

# A recording copies its inputs to fixed addresses, and keeps its working memory. Past these sizes that
# costs more than it saves, since the kernels then run for longer than it takes to launch them.
INPUT_BYTES = 4 << 20
RESULT_BYTES = 64 << 20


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


class Replays:
    def __init__(self, gpu: Gpu, device: CudaDevice) -> None:
        self._gpu, self._device = gpu, device
        self._runs: WeakKeyDictionary[Plan, int] = WeakKeyDictionary()
        self._recordings: WeakKeyDictionary[Plan, Recording] = WeakKeyDictionary()

    def recording(self, plan: Plan) -> Recording | None:
        """The recording to run in place of this plan, if there is to be one."""
        if self._runs.get(plan) == 1 and _is_small(plan) and self._device.can_record(plan.graph):
            try:
                self._recordings[plan] = Recording(self._gpu, plan)
            except (RuntimeError, MemoryError, KerasImportError) as error:
                message = f"The model runs launch by launch, since no CUDA graph could be recorded: {error}"
                warnings.warn(message, KerasImportWarning, stacklevel=2)
        return self._recordings.get(plan)

    def has_run(self, plan: Plan) -> None:
        """A first run compiles and loads what the plan needs, which a recording should not have to."""
        self._runs[plan] = self._runs.get(plan, 0) + 1

    def forget(self) -> None:
        self._runs.clear()
        self._recordings.clear()


def _is_small(plan: Plan) -> bool:
    largest = max((_bytes(step.node.outputs) for step in plan.steps), default=0)
    return _bytes(plan.graph.inputs) <= INPUT_BYTES and 0 < largest <= RESULT_BYTES


def _bytes(tensors: Sequence[Tensor]) -> int:
    return sum(count(x.shape) * x.dtype.itemsize for x in tensors)
