"""The tuned kernels: each runs one kind of op through the kernels in sources/ and cuBLAS."""

from kerasimport.runtime.cuda.tuned import arithmetic, dense, moving, recurrent, rows, spatial

__all__ = ["arithmetic", "dense", "moving", "recurrent", "rows", "spatial"]
