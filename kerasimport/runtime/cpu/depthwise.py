"""Depthwise convolution, as one einsum over the taps."""

import math

import numpy as np

from kerasimport.ir import NDArray, Tensor, Window
from kerasimport.ir.sizes import known
from kerasimport.runtime.cpu.blocks import Finisher, cuts
from kerasimport.runtime.cpu.threads import for_each
from kerasimport.runtime.cpu.windows import Windows

_EINSUM_COST = 16  # How many of BLAS's multiply-adds take as long as one of einsum's.
_LONGEST_RUN = 2800  # Of einsum's inner loop. Longer ones leave the nearest cache.


class Depthwise:
    """At stride 1, neighbouring columns and their channels merge into one long inner loop."""

    def __init__(self, x: Tensor, window: Window, kernel: NDArray, finish: Finisher) -> None:
        self._windows, self._finish = Windows(x, window), finish
        (*outer, width), (*between, step) = self._windows.positions, self._windows.between
        channels = known(x.shape)[-1]
        most = max(_LONGEST_RUN // channels, 1) if window.strides[-1] == 1 else 1
        merged = max(count for count in range(1, most + 1) if width % count == 0)
        if merged * merged < most < width:  # The width has no good divisor.
            merged = width
        self._factors = np.tile(kernel[..., 0, :], merged)
        self._result, self._sums = (*outer, width, channels), (*outer, width // merged, merged * channels)
        self._shape = (*outer, *window.size, *self._sums[-2:])
        self._strides = (*between, *self._windows.within, step * merged, x.dtype.itemsize)
        rows, taps = "nhd"[: len(outer)], "ijk"[: len(outer)]
        self._formula = f"{rows}{taps}wc,{taps}c->{rows}wc"
        self._axis = int(outer[0] == 1 and len(outer) > 1)
        self._work = math.prod(self._shape) * _EINSUM_COST

    def __call__(self, x: NDArray, addend: NDArray | None = None) -> NDArray:
        view = self._windows.view(x, self._shape, self._strides, x.dtype)
        y = np.empty(self._result, x.dtype)
        sums = y.reshape(self._sums)

        def compute(part: slice) -> None:
            cells = (slice(None),) * self._axis + (part,)
            np.einsum(self._formula, view[cells], self._factors, out=sums[cells])
            block = y[cells]
            if addend is not None:
                block += addend[cells]
            self._finish(block)

        for_each(compute, cuts(y.shape[self._axis], y.size, self._work))
        return y
