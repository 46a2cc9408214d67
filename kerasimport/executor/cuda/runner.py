"""Takes a caller's arrays to the GPU, runs a graph there, and hands back arrays of the same kind."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kerasimport.executor.cuda.context import Context
from kerasimport.executor.cuda.device import CudaDevice
from kerasimport.executor.cuda.gpu import open_gpu
from kerasimport.executor.cuda.replay import Replays
from kerasimport.executor.cuda.requirements import check_settings
from kerasimport.executor.program import Program
from kerasimport.ir import Graph
from kerasimport.ir.types import STRING
from kerasimport.kernels.table import Array

_DLPACK_ON_GPU = (2, 13)  # kDLCUDA and kDLCUDAManaged


class CudaRunner:
    """Works on CuPy's current stream. Its results are complete when a call returns."""

    def __init__(self, graph: Graph, device: int | None = None, precision: str | None = None) -> None:
        check_settings(device, precision)
        self._gpu = open_gpu(device)
        with self._gpu.turn():
            context = Context(self._gpu, precision)
        self._faults, self._device = context.faults, CudaDevice(context)
        self._program = Program(graph, self._device)
        self._replays = Replays(self._gpu, self._device)

    def as_array(self, value: Any) -> Array:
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
        else:
            return np.asarray(value)
        if array.device.id != self._gpu.number:
            raise ValueError(
                f"it is on GPU {array.device.id} and the model on GPU {self._gpu.number}; "
                f"move it, or pass device={array.device.id}"
            )
        return array

    def __call__(self, inputs: Sequence[Array], states: int = 0) -> list[Array]:
        """CuPy arrays if any input is one, else numpy arrays.

        The last `states` inputs have no say in that, and as many last results always stay on the GPU.
        """
        on_gpu = any(isinstance(x, self._gpu.cupy.ndarray) for x in inputs[: len(inputs) - states])
        with self._gpu.turn():
            try:
                results = self._run(inputs)
                first_kept = 0 if on_gpu else len(results) - states
                # Always a copy: a result may be an input, a weight, or a recording's memory.
                return [
                    y.copy() if y.dtype == STRING or number >= first_kept else y.get()
                    for number, y in enumerate(results)
                ]
            except MemoryError:
                self._replays.forget()
                raise

    def _run(self, inputs: Sequence[Array]) -> list[Array]:
        plan = None if self._program.stages else self._program.plan(tuple([x.shape for x in inputs]))
        recording = self._replays.recording(plan) if plan else None
        self._faults.clear()
        results = recording(inputs) if recording else self._program([self._place(x) for x in inputs])
        if plan:
            self._replays.has_run(plan)
        self._faults.check()
        return results

    def _place(self, x: Array) -> Array:
        return self._device.upload(x) if isinstance(x, np.ndarray) and x.dtype != STRING else x
