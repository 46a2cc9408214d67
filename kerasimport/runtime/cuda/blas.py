"""Matrix products through cuBLAS.

CuPy's own binding refuses every call while a CUDA graph is being captured, and takes its TF32 switch from
the whole process. So the few functions that are needed are called directly, in the library that CuPy loads.
"""

import ctypes
from collections.abc import Sequence
from ctypes import POINTER, byref, c_float, c_int, c_longlong, c_size_t, c_void_p
from typing import NamedTuple

from kerasimport.errors import UnsupportedError
from kerasimport.kernels.table import GpuArray, Namespace
from kerasimport.runtime.cuda.requirements import GpuFullError

# CUBLAS_COMPUTE_32F, and its _FAST_TF32 and _FAST_16F. All three read, sum and write float32.
COMPUTE_TYPES = {None: 68, "float32": 68, "tf32": 77, "float16": 74}

_FLOAT32 = 0  # CUDA_R_32F
_ANY_ALGORITHM = -1  # CUBLAS_GEMM_DEFAULT
_ALLOC_FAILED = 3  # CUBLAS_STATUS_ALLOC_FAILED
_WORKSPACE_BYTES = 32 << 20  # Without a workspace, cuBLAS would allocate inside a captured graph.
_MOST_BATCHES = 2**16 - 1  # Some of cuBLAS's kernels put the batch on a grid axis that ends here.

_SIZES = [c_void_p, c_int, c_int, c_int, c_int, c_int]  # The handle, two transpositions, m, n and k.
_FACTOR, _MATRIX = POINTER(c_float), [c_void_p, c_int, c_int]
_STACK = [*_MATRIX, c_longlong]
PROTOTYPES: dict[str, Sequence[type]] = {
    "cublasCreate_v2": [POINTER(c_void_p)],
    "cublasSetStream_v2": [c_void_p, c_void_p],
    "cublasSetWorkspace_v2": [c_void_p, c_void_p, c_size_t],
    "cublasGemmEx": [*_SIZES, _FACTOR, *_MATRIX, *_MATRIX, _FACTOR, *_MATRIX, c_int, c_int],
    "cublasGemmStridedBatchedEx": [*_SIZES, _FACTOR, *_STACK, *_STACK, _FACTOR, *_STACK, c_int, c_int, c_int],
}


class MatrixPlace(NamedTuple):
    """Where a stack of matrices lies. Distances count elements."""

    address: int
    transposed: bool  # Whether the columns are contiguous, instead of the rows.
    pitch: int  # From one row, or column, to the next.
    step: int  # From one matrix to the next.


def layout(x: GpuArray) -> MatrixPlace | None:
    """Of a float32 array of rank 2 or 3, or None if cuBLAS cannot read it where it is."""
    (rows, columns), (down, across) = x.shape[-2:], [stride // 4 for stride in x.strides[-2:]]
    step = x.strides[0] // 4 if x.ndim == 3 and x.shape[0] > 1 else 0
    ways = (False, rows, down, columns, across), (True, columns, across, rows, down)
    for transposed, lines, pitch, length, inner in ways:
        pitch = pitch if lines > 1 else length
        if (inner == 1 or length == 1) and length <= pitch < 2**31 and step >= 0:
            return MatrixPlace(x.data.ptr, transposed, pitch, step)
    return None


class Blas:
    """A handle on the current GPU, for the life of the process. It works on CuPy's current stream."""

    def __init__(self, cupy: Namespace) -> None:
        from cuda.pathfinder import load_nvidia_dynamic_lib

        self._cupy = cupy
        self._library = ctypes.CDLL(load_nvidia_dynamic_lib("cublas").abs_path)
        for name, arguments in PROTOTYPES.items():
            getattr(self._library, name).argtypes = arguments
        self._workspace = cupy.empty(_WORKSPACE_BYTES, "uint8")
        self._handle, self._stream = c_void_p(), None
        self._call("cublasCreate_v2", byref(self._handle))

    def multiply(self, a: GpuArray, b: GpuArray, out: GpuArray, precision: str | None) -> None:
        """`out[...] = a @ b`, for three float32 matrices or three stacks of as many. `out` has whole rows."""
        if out.ndim == 3 and len(out) > _MOST_BATCHES:
            for start in range(0, len(out), _MOST_BATCHES):
                part = slice(start, start + _MOST_BATCHES)
                self.multiply(a[part], b[part], out[part], precision)
            return
        a, b = (x if layout(x) else self._cupy.ascontiguousarray(x) for x in (a, b))
        left, right, result = layout(a), layout(b), layout(out)
        assert left and right and result and not result.transposed
        self._follow_current_stream()
        stacked = out.ndim == 3 and len(out) > 1

        def operand(place: MatrixPlace) -> tuple[int, ...]:
            return place.address, _FLOAT32, place.pitch, *[place.step] * stacked

        # cuBLAS reads rows as columns, so it is asked for the transposed product: b' a'.
        self._call(
            "cublasGemmStridedBatchedEx" if stacked else "cublasGemmEx",
            *(self._handle, right.transposed, left.transposed, out.shape[-1], out.shape[-2], a.shape[-1]),
            *(byref(c_float(1)), *operand(right), *operand(left), byref(c_float(0)), *operand(result)),
            *([len(out)] * stacked),
            COMPUTE_TYPES[precision],
            _ANY_ALGORITHM,
        )

    def _follow_current_stream(self) -> None:
        stream = self._cupy.cuda.get_current_stream().ptr
        if stream != self._stream:
            self._call("cublasSetStream_v2", self._handle, stream)  # This also resets the workspace.
            self._call("cublasSetWorkspace_v2", self._handle, self._workspace.data.ptr, _WORKSPACE_BYTES)
            self._stream = stream

    def _call(self, name: str, *arguments: object) -> None:
        if status := getattr(self._library, name)(*arguments):
            if status == _ALLOC_FAILED:
                raise GpuFullError.of(self._cupy.cuda.runtime.getDevice(), f"cuBLAS found none in {name}")
            raise UnsupportedError(f"cuBLAS failed in {name}: status {status}.")
