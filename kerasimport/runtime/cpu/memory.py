"""Sets up the process's allocators before the first run."""

import mmap
import sys
from contextlib import suppress
from ctypes import c_void_p
from functools import cache

import numpy as np

from kerasimport.runtime.cpu.threads import blas_libraries

_BLAS_BUFFER = 33 * 2**20  # A little more than numpy's OpenBLAS maps for each product that runs at once.


@cache
def prepare_memory(threads: int | None) -> None:
    # Make glibc reuse buffers, rather than give them back and fault their pages in again at every layer. It
    # keeps freed blocks of up to the largest size that it has seen freed, if that is below 32 MiB.
    with suppress(MemoryError):
        np.empty(31 * 2**20, "uint8")
    if sys.platform == "linux":
        import resource

        if resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY:
            _claim_blas_buffers(threads)


def _claim_blas_buffers(threads: int | None) -> None:
    """OpenBLAS ends the process if it finds no room for a buffer, but keeps those that it has had."""
    for library in blas_libraries():
        if hasattr(blas := library.dynlib, "blas_memory_alloc"):
            count = threads or library.get_num_threads()
            try:
                mmap.mmap(-1, count * _BLAS_BUFFER).close()
            except OSError as error:
                raise MemoryError(f"BLAS needs 32 MB for each thread, of which there are {count}.") from error
            blas.blas_memory_alloc.restype = c_void_p
            for address in [blas.blas_memory_alloc(0) for _ in range(count)]:
                blas.blas_memory_free(c_void_p(address))
