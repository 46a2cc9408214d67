"""Decides which plans are replayed as CUDA graphs: small ones, from the second time that they run."""

import warnings
from collections.abc import Sequence
from weakref import WeakKeyDictionary

from kerasimport.errors import KerasImportError, KerasImportWarning
from kerasimport.ir import Tensor
from kerasimport.runtime.cuda.device import CudaDevice
from kerasimport.runtime.cuda.gpu import Gpu
from kerasimport.runtime.cuda.recording import Recording
from kerasimport.runtime.cuda.table import count
from kerasimport.runtime.plan import Plan

# A recording copies its inputs to fixed addresses, and keeps its working memory. Past these sizes that
# costs more than it saves, since the kernels then run for longer than it takes to launch them.
INPUT_BYTES = 4 << 20
RESULT_BYTES = 64 << 20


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
