"""The CUDA engine. Importing it needs neither CuPy nor a GPU."""

from kerasimport.runtime.cuda.runner import CudaRunner

__all__ = ["CudaRunner"]
