"""The true cause of a failure in ONNX Runtime, whose error classes do not tell it."""

import re

from kerasimport.errors import KerasImportError, UnsupportedError, as_memory_error
from kerasimport.runtime.cuda.requirements import INSTALL, GpuFullError, means_full_gpu

_TOO_NEW = re.compile(r"Unsupported model IR version|support for domain \S+ is till opset")
_NO_CUDNN = re.compile(r"cuDNN is (not |un)available|(lib)?cudnn\w*\.(so|dll)|SUBLIBRARY_LOADING_FAILED")
_FULL_ARENA = re.compile(r"Failed to allocate memory for requested buffer|Available memory of \d+ is smaller")
_GPU_FAILURE = re.compile(r"\b(CUDA|CUDNN|CUDNN_FE|CUBLAS|CUFFT|CURAND) (failure|error)")


def fault_of_machine(error: Exception, version: str, gpu: int | None = None) -> KerasImportError | None:
    """What to raise where neither the model nor the data is to blame."""
    text = str(error).strip()
    if _TOO_NEW.search(text):
        return UnsupportedError(
            f"The model's opset is too new for ONNX Runtime {version}. Update that, or convert with a lower "
            f"--opset. It says: {text}"
        )
    if gpu is not None:
        if means_full_gpu(text) or _FULL_ARENA.search(text):
            return GpuFullError.of(gpu, text)
        if _NO_CUDNN.search(text):
            return UnsupportedError(
                f"ONNX Runtime needs cuDNN for this model, and cannot load it. Run `{INSTALL}`, or choose "
                f"the cuda engine. It says: {text}"
            )
        if _GPU_FAILURE.search(text):
            return UnsupportedError(f"GPU {gpu} failed: {text}")
    return as_memory_error(error)
