"""The CUDA engine. Importing it needs neither CuPy nor a GPU."""

from kerasimport.executor.cuda.runner import CudaRunner

__all__ = ["CudaRunner"]
