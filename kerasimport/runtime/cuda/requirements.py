"""What both CUDA engines need of their settings and of the machine, each with the words for its absence."""

import ctypes
import os
import re
import sys

from kerasimport.errors import UnsupportedError, UsageError

INSTALL = "pip install 'kerasimport[gpu]'"
DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"

_NO_DEVICE = 100  # CUDA_ERROR_NO_DEVICE
_TF32_SWITCHES = ("NVIDIA_TF32_OVERRIDE", "CUPY_TF32")
# In the words of CuPy's pool, CUDA's runtime and driver, cuBLAS and cuDNN.
means_full_gpu = re.compile(r"out.of.memory|ALLOC_FAILED|DEVICE_ALLOCATION_FAILED", re.IGNORECASE).search


class GpuFullError(UnsupportedError):
    """The GPU cannot hold what is asked for."""

    @classmethod
    def of(cls, number: int, cause: object) -> "GpuFullError":
        return cls(
            f"GPU {number} ran out of memory: {str(cause).rstrip('.')}. Free the memory that other programs "
            "hold, choose another GPU, or pass shorter inputs or fewer rows at a time (--batch-size)."
        )


def check_environment(precision: str | None) -> None:
    for name in _TF32_SWITCHES:
        if precision in (None, "float32") and os.environ.get(name, "0") not in ("", "0"):
            raise UsageError(
                f"The environment variable {name} is set, which may put TF32 in place of float32. "
                "Unset it, or ask for the precision tf32."
            )


def check_machine(device: int | None, cuda_major: int) -> None:
    """Ask the driver itself: the packages above it give one error for several causes."""
    try:
        driver = ctypes.CDLL(DRIVER)
    except OSError as error:
        raise UnsupportedError(
            f"No NVIDIA driver was found ({error}). Install one, pass the GPU to the container, "
            "or choose the numpy or onnxruntime engine."
        ) from error
    version, count = ctypes.c_int(), ctypes.c_int()
    status = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
    if status not in (0, _NO_DEVICE):
        raise UnsupportedError(
            f"The NVIDIA driver does not start (CUDA error {status}). See whether nvidia-smi works. "
            "A process that was forked after CUDA was used cannot use it: start it with 'spawn'."
        )
    if not count.value:
        raise UnsupportedError("The NVIDIA driver sees no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES.")
    driver.cuDriverGetVersion(ctypes.byref(version))
    if version.value // 1000 < cuda_major:
        raise UnsupportedError(
            f"The NVIDIA driver supports CUDA {version.value // 1000}, but the installed packages "
            f"are built for CUDA {cuda_major}. Update the driver."
        )
    if device is not None and device >= count.value:
        raise UnsupportedError(
            f"There is no GPU {device}: this machine shows {count.value}, numbered from 0."
        )
