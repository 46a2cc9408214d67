"""The numpy engine: the shared kernels, tuned ones where numpy needs care, and threads."""

from kerasimport.runtime.cpu.runner import CpuRunner

__all__ = ["CpuRunner"]
