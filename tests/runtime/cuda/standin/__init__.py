"""A strict stand-in for CuPy 14, cuBLAS and the driver, on which the CUDA engine runs without a GPU.

It has only what the engine may use, with CuPy's signatures and refusals. Host and device arrays never mix,
fresh memory holds NaN, a captured stream records work instead of doing it, and the engine's CUDA sources
really run, compiled for the host.
"""

import sys
from types import SimpleNamespace

from kerasimport.runtime.cuda import requirements

from . import arrays, functions, kernels, libraries, machine


def make_cupy():
    """A new module each time, since the engine keeps its GPUs by module."""
    cupy = type(sys)("cupy")
    vars(cupy).update(functions.NAMESPACE, ndarray=arrays.DeviceArray, RawModule=kernels.RawModule)
    cupy.get_default_memory_pool = lambda: machine.POOL
    cupy.cuda = SimpleNamespace(
        Device=machine.Device,
        Stream=machine.Stream,
        PythonFunctionAllocator=machine.PythonFunctionAllocator,
        get_current_stream=machine.current_stream,
        using_allocator=machine.using_allocator,
        compiler=SimpleNamespace(CompileException=kernels.CompileException),
        driver=SimpleNamespace(CUDADriverError=machine.CudaError),
        memory=SimpleNamespace(OutOfMemoryError=machine.OutOfMemoryError),
        runtime=SimpleNamespace(
            CUDARuntimeError=machine.CudaError,
            getDevice=lambda: machine.THREAD.device,
            runtimeGetVersion=lambda: 13000,
        ),
    )
    return cupy


def install(monkeypatch, cupy):
    path = libraries.library()._name
    finder = SimpleNamespace(load_nvidia_dynamic_lib={"cublas": SimpleNamespace(abs_path=path)}.__getitem__)
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setitem(sys.modules, "cuda.pathfinder", finder)
    monkeypatch.setattr(requirements, "DRIVER", path)
    libraries.set_driver()
    machine.COUNTS.clear()
