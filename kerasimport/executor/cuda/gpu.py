"""One GPU, with what all the models on it share: the compiled kernels, cuBLAS and a lock."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from kerasimport.errors import UnsupportedError
from kerasimport.executor.cuda.blas import Blas
from kerasimport.executor.cuda.requirements import INSTALL, check_machine
from kerasimport.kernels.table import Namespace

_THREADS = 256
_SCALARS: dict[type, Any] = {bool: np.int32, int: np.int32, float: np.float32}
_opening = threading.Lock()


def kernel_source() -> str:
    """All sources as one text. CuPy caches binaries by that text, and would miss a change in an #include."""
    folder = files(__package__) / "sources"
    names = sorted(file.name for file in folder.iterdir() if file.name.endswith(".cu"))
    return "\n".join((folder / name).read_text("utf-8") for name in ("common.cuh", *names))


class Gpu:
    def __init__(self, cupy: Namespace, number: int) -> None:
        self.cupy, self.number = cupy, number
        self._lock = threading.Lock()
        with self.turn():
            module = cupy.RawModule(code=kernel_source(), options=("--std=c++17",))
            try:
                module.compile()
                self.blas = Blas(cupy)
            except (ImportError, OSError, RuntimeError, cupy.cuda.compiler.CompileException) as error:
                raise UnsupportedError(
                    f"CuPy could not set up GPU {number}: {error}\n"
                    f"It needs CUDA's NVRTC, cuBLAS and headers, which `{INSTALL}` brings."
                ) from error
            self._kernel = cache(module.get_function)
            self.capture_stream = cupy.cuda.Stream(non_blocking=True)

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Make this GPU current, for one thread at a time. Its work is done when the block ends."""
        cuda = self.cupy.cuda
        try:
            with self._lock, cuda.Device(self.number):
                try:
                    yield
                finally:
                    cuda.get_current_stream().synchronize()
        except cuda.memory.OutOfMemoryError as error:
            raise UnsupportedError(
                f"GPU {self.number} ran out of memory: {error} Pass fewer rows at a time "
                "(--batch-size), or free the memory that other programs hold."
            ) from error.with_traceback(None)  # Its frames would keep the run's arrays alive.
        except (cuda.runtime.CUDARuntimeError, cuda.driver.CUDADriverError) as error:
            raise UnsupportedError(f"GPU {self.number} failed: {error}") from error

    def launch_blocks(self, name: str, blocks: int, threads: int, *arguments: Any) -> None:
        """Python's numbers become C's int and float, and None a null pointer."""
        typed = tuple(
            [_SCALARS[type(value)](value) if type(value) in _SCALARS else value for value in arguments]
        )
        self._kernel(name)((blocks,), (threads,), typed)

    def launch(self, name: str, threads: int, *arguments: Any) -> None:
        """Launch at least this many threads."""
        self.launch_blocks(name, -(-threads // _THREADS), _THREADS, *arguments)


def open_gpu(device: int | None) -> Gpu:
    """By default, the GPU that is current in CuPy."""
    try:
        import cupy
    except ImportError as error:
        raise UnsupportedError(
            f"The cuda engine needs CuPy ({str(error).strip()}). Run `{INSTALL}`."
        ) from error
    check_machine(device, cupy.cuda.runtime.runtimeGetVersion() // 1000)
    with _opening:
        return _shared_gpu(cupy, cupy.cuda.runtime.getDevice() if device is None else device)


_shared_gpu = cache(Gpu)
