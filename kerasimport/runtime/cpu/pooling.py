"""Max pooling, one axis at a time: fewer comparisons, and the first of them in long runs."""

import math

import numpy as np

from kerasimport.ir import NDArray, Tensor, Window
from kerasimport.kernels.shaping import padded


class MaxPool:
    def __init__(self, x: Tensor, window: Window) -> None:
        self._pads = [(0, 0), *window.pads(x.shape[1:-1]), (0, 0)]
        axes = zip(
            window.output_sizes(x.shape[1:-1]), window.strides, window.reach, window.dilation, strict=True
        )
        self._taps = [
            [
                (*[slice(None)] * axis, slice(start, start + (count - 1) * stride + 1, stride))
                for start in range(0, reach, rate)
            ]
            for axis, (count, stride, reach, rate) in enumerate(axes, 1)
        ]

    def __call__(self, x: NDArray) -> NDArray:
        x = padded(np, x, self._pads, -math.inf)
        for first, *others in self._taps:
            y = np.maximum(x[first], x[others.pop()]) if others else x[first].copy()
            for cells in others:
                np.maximum(y, x[cells], out=y)
            x = y
        return x
