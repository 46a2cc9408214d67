"""One GPU, with what all the models on it share: the compiled kernels, cuBLAS and a lock."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from importlib.resources import files

import numpy as np

from kerasimport.errors import UnsupportedError
from kerasimport.kernels.table import Namespace
from kerasimport.runtime.cuda.blas import Blas
from kerasimport.runtime.cuda.requirements import INSTALL, GpuFullError, check_machine, means_full_gpu
from kerasimport.support.forks import ProcessLock

_THREADS = 256
_SCALARS: dict[type, type] = {bool: np.int32, int: np.int32, float: np.float32}
_UNWRITABLE = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOSPC, errno.EDQUOT, errno.ENOTDIR)
_opening = ProcessLock()


def kernel_source() -> str:
    """All sources as one text. CuPy caches binaries by that text, and would miss a change in an #include."""
    folder = files(__package__) / "sources"
    names = sorted(file.name for file in folder.iterdir() if file.name.endswith(".cu"))
    return "\n".join((folder / name).read_text("utf-8") for name in ("common.cuh", *names))


class Gpu:
    def __init__(self, cupy: Namespace, number: int) -> None:
        self.cupy, self.number = cupy, number
        self._lock = ProcessLock()
        with self.turn():
            module = cupy.RawModule(code=kernel_source(), options=("--std=c++17",))
            try:
                module.compile()
                self.blas = Blas(cupy)
            except (ImportError, OSError, RuntimeError, cupy.cuda.compiler.CompileException) as error:
                if means_full_gpu(str(error)):
                    raise GpuFullError.of(number, error) from error
                _blame_the_cache(error)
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
        failures = cuda.memory.OutOfMemoryError, cuda.runtime.CUDARuntimeError, cuda.driver.CUDADriverError

        try:
            with self._lock, cuda.Device(self.number):
                try:
                    yield
                finally:
                    cuda.get_current_stream().synchronize()
        except failures as error:
            if means_full_gpu(str(error)):
                # Its frames would keep the run's arrays alive.
                raise GpuFullError.of(self.number, error) from error.with_traceback(None)
            raise UnsupportedError(f"GPU {self.number} failed: {error}") from error
        except OSError as error:  # CuPy compiles its own kernels as they are first used.
            _blame_the_cache(error)
            raise

    def launch_blocks(self, name: str, blocks: int, threads: int, *arguments: object) -> None:
        """Python's numbers become C's int and float, and None a null pointer."""
        typed = [_SCALARS[type(value)](value) if type(value) in _SCALARS else value for value in arguments]
        self._kernel(name)((blocks,), (threads,), tuple(typed))

    def launch(self, name: str, threads: int, *arguments: object) -> None:
        """Launch at least this many threads."""
        self.launch_blocks(name, -(-threads // _THREADS), _THREADS, *arguments)


def open_gpu(device: int | None) -> Gpu:
    """By default, the GPU that is current in CuPy."""
    cupy = _import_cupy()
    check_machine(device, cupy.cuda.runtime.runtimeGetVersion() // 1000)
    number = current_gpu() if device is None else device
    with _opening:
        return _shared_gpu(cupy, number)


def current_gpu() -> int:
    """The number of this thread's GPU in CuPy."""
    cupy = _import_cupy()
    try:
        return int(cupy.cuda.runtime.getDevice())
    except cupy.cuda.runtime.CUDARuntimeError as error:
        check_machine(None, cupy.cuda.runtime.runtimeGetVersion() // 1000)
        raise UnsupportedError(f"CUDA does not start: {error}") from error


def _import_cupy() -> Namespace:
    try:
        return import_module("cupy")
    except ImportError as error:
        raise UnsupportedError(
            f"The cuda engine needs CuPy ({str(error).strip()}). Run `{INSTALL}`."
        ) from error
    except OSError as error:  # It makes its cache's folder as it is imported.
        raise _unwritable_cache(error) from error


def _blame_the_cache(error: Exception) -> None:
    if isinstance(error, OSError) and error.errno in _UNWRITABLE:
        raise _unwritable_cache(error) from error


def _unwritable_cache(error: OSError) -> UnsupportedError:
    return UnsupportedError(
        f"CuPy cannot write its compiled kernels, which it keeps in the home folder by default: {error}. "
        "Set CUPY_CACHE_DIR to a folder that you can write."
    )


_shared_gpu = cache(Gpu)
