"""The driver and cuBLAS, as a real shared library, so that the engine's ctypes calls are tested too."""

import ctypes
import traceback
from functools import cache

import numpy as np

from .compiler import HERE, build
from .machine import COUNTS, POOL, current_stream, submit

INVALID_VALUE = 7
# The name of each cublasComputeType_t, and the bits of a float32 that it keeps of each factor.
COMPUTE_TYPES = {68: ("float32", 0xFFFFFFFF), 77: ("tf32", 0xFFFFE000), 74: ("float16", 0xFFFFE000)}


@cache
def library():
    built = build((HERE / "libraries.cpp").read_text())
    ctypes.c_void_p.in_dll(built, "on_gemm").value = ctypes.cast(_on_gemm, ctypes.c_void_p).value
    return built


def set_driver(init_status=0, device_count=2, driver_version=13000):
    for name, value in dict(locals()).items():
        ctypes.c_int.in_dll(library(), name).value = value


@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_longlong))
def _on_gemm(call):
    try:
        _gemm(*call[:7], call[7:11], call[11:15], call[15:19])
    except Exception:  # It cannot cross C.
        traceback.print_exc()
        return INVALID_VALUE
    return 0


def _gemm(stream, workspace, compute, count, m, n, k, *places):
    assert stream == current_stream().ptr, "cuBLAS would run out of order"
    assert workspace, "cuBLAS would allocate inside a graph"
    assert workspace % 256 == 0
    assert min(count, m, n, k) > 0
    name, bits = COMPUTE_TYPES[compute]
    COUNTS[f"gemm {name}"] += 1
    blocks = [POOL.block_at(address) for address, *_ in places]
    a, b, c = map(_matrices, blocks, places, [(count, m, k), (count, k, n), (count, m, n)])
    assert not np.may_share_memory(a, c)
    assert not np.may_share_memory(b, c)

    def rounded(x):
        return (x.view("uint32") & np.uint32(bits)).view("float32")

    submit(lambda: np.copyto(c, rounded(a) @ rounded(b)), blocks)


def _matrices(block, place, shape):
    """Column-major, as cuBLAS reads them. numpy refuses any that reach past the block."""
    address, leading, step, transposed = place
    assert leading >= shape[2 if transposed else 1]
    strides = (4 * step, 4 * leading, 4) if transposed else (4 * step, 4, 4 * leading)
    return np.ndarray(shape, "float32", block.bytes, address - block.ptr, strides)
