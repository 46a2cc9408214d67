"""What a tuned kernel works with: a GPU, one model's precision, and a place to report bad indices."""

from kerasimport.errors import DataError
from kerasimport.kernels.table import GpuArray
from kerasimport.runtime.cuda.gpu import Gpu


class KernelContext:
    def __init__(self, gpu: Gpu, precision: str | None) -> None:
        self.xp, self.launch, self.launch_blocks = gpu.cupy, gpu.launch, gpu.launch_blocks
        self.faults = IndexFaults(gpu)
        self._blas, self._precision = gpu.blas, precision

    def multiply(self, a: GpuArray, b: GpuArray, out: GpuArray) -> None:
        self._blas.multiply(a, b, out, self._precision)

    def dense(self, x: GpuArray) -> GpuArray:
        """x in C order, as the kernels read it. None stays None."""
        return None if x is None else self.xp.ascontiguousarray(x)

    def result(self, shape: tuple[object, ...], out: GpuArray | None = None) -> GpuArray:
        """Memory in C order for a float32 result: that of a dead operand, if it will do."""
        return out if out is not None and out.flags.c_contiguous else self.xp.empty(shape, "float32")


class IndexFaults:
    """CuPy wraps an index that is out of range. Our kernel reports it here, to be read after the run."""

    def __init__(self, gpu: Gpu) -> None:
        self.record = gpu.cupy.zeros(2, "int64")  # The first site that met a bad index, or 0, and that index.
        self._sites: dict[tuple[str, int], int] = {}

    def site(self, layer: str, size: int) -> int:
        return self._sites.setdefault((layer, size), len(self._sites) + 1)

    def clear(self) -> None:
        if self._sites:
            self.record.fill(0)

    def check(self) -> None:
        site, index = self.record.get().tolist() if self._sites else (0, 0)
        if site:
            layer, size = list(self._sites)[site - 1]
            raise DataError(
                f"The data does not fit layer {layer!r}: the index {index} is outside 0 to {size - 1}."
            )
