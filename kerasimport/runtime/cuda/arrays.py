"""The type of CuPy's arrays, for modules that must import without CuPy."""

from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    import cupy

    GpuArray: TypeAlias = cupy.ndarray
else:
    GpuArray = object
