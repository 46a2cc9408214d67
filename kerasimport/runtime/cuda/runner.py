"""Takes a caller's arrays to the GPU, runs a graph there, and hands back arrays of the same kind."""

import math
from collections.abc import Sequence

import numpy as np

from kerasimport.ir import Graph
from kerasimport.ir.rows import rows_interact
from kerasimport.ir.types import STRING
from kerasimport.kernels.table import GpuArray
from kerasimport.runtime.cuda.context import KernelContext
from kerasimport.runtime.cuda.device import CudaDevice
from kerasimport.runtime.cuda.gpu import open_gpu
from kerasimport.runtime.cuda.replay import Replays
from kerasimport.runtime.cuda.requirements import GpuFullError, check_environment
from kerasimport.runtime.program import Executable

_DLPACK_ON_GPU = (2, 13)  # kDLCUDA and kDLCUDAManaged


class CudaRunner:
    """Works on CuPy's current stream. Its results are complete when a call returns."""

    def __init__(self, graph: Graph, device: int | None = None, precision: str | None = None) -> None:
        check_environment(precision)
        self._gpu = open_gpu(device)
        with self._gpu.turn():
            context = KernelContext(self._gpu, precision)
        self._faults, self._device = context.faults, CudaDevice(context)
        self._program = Executable(graph, self._device)
        self._replays = Replays(self._gpu, self._device)
        self._divisible = bool(graph.inputs) and not rows_interact(graph)

    def as_array(self, value: object) -> GpuArray:
        """A CuPy array over the same memory for a value on the GPU, and a numpy array for any other."""
        cupy = self._gpu.cupy
        if isinstance(value, np.ndarray):
            return np.asarray(value)
        if isinstance(value, cupy.ndarray):
            array = value
        elif hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] in _DLPACK_ON_GPU:
            try:
                array = cupy.from_dlpack(value)
            except (BufferError, RuntimeError) as error:  # As for a tensor that tracks its gradient.
                raise ValueError(f"its owner does not lend it through DLPack: {error}") from error
        elif hasattr(value, "__cuda_array_interface__"):
            array = cupy.asarray(value)
        else:
            return np.asarray(value)
        if array.device.id != self._gpu.number:
            raise ValueError(
                f"it is on GPU {array.device.id} and the model on GPU {self._gpu.number}; "
                f"move it, or pass device={array.device.id}"
            )
        return array

    def __call__(self, inputs: Sequence[GpuArray], states: int = 0) -> list[GpuArray]:
        """CuPy arrays if any input is one, else numpy arrays.

        The last `states` inputs have no say in that, and as many last results always stay on the GPU.
        A batch that does not fit is halved until it does, if its rows do not interact.
        """
        on_gpu = any(isinstance(x, self._gpu.cupy.ndarray) for x in inputs[: len(inputs) - states])
        first_kept = 0 if on_gpu else len(self._program.graph.outputs) - states
        rows = size = len(inputs[0]) if self._divisible else 1
        while True:
            try:
                with self._gpu.turn():
                    if size == rows:
                        return self._hand_over(self._run(inputs), first_kept)
                    return self._run_in_parts(inputs, size, first_kept)
            except GpuFullError:
                self._replays.forget()
                if size <= 1:
                    raise
            size = math.ceil(size / 2)

    def _run_in_parts(self, inputs: Sequence[GpuArray], size: int, first_kept: int) -> list[GpuArray]:
        rows, wholes = len(inputs[0]), list[GpuArray]()
        for start in range(0, rows, size):
            cut = slice(start, start + size)
            parts = self._hand_over(self._run([x[cut] for x in inputs], may_record=False), first_kept)
            wholes = wholes or [
                (np if isinstance(y, np.ndarray) else self._gpu.cupy).empty((rows, *y.shape[1:]), y.dtype)
                for y in parts
            ]
            for whole in wholes:
                whole[cut] = parts.pop(0)
        return wholes

    def _hand_over(self, results: Sequence[GpuArray], first_kept: int) -> list[GpuArray]:
        """Always a copy: a result may be an input, a weight, or a recording's memory."""
        return [y.copy() if y.dtype == STRING or n >= first_kept else y.get() for n, y in enumerate(results)]

    def _run(self, inputs: Sequence[GpuArray], may_record: bool = True) -> list[GpuArray]:
        shapes = tuple([x.shape for x in inputs])
        plan = self._program.plan(shapes) if may_record and not self._program.stages else None
        recording = self._replays.recording(plan) if plan else None
        self._faults.clear()
        results = recording(inputs) if recording else self._program([self._place(x) for x in inputs])
        if plan:
            self._replays.has_run(plan)
        self._faults.check()
        return results

    def _place(self, x: GpuArray) -> GpuArray:
        return self._device.upload(x) if isinstance(x, np.ndarray) and x.dtype != STRING else x
