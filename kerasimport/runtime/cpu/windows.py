"""Sliding windows over arrays of one known shape, with all of their arithmetic done beforehand."""

import math

import numpy as np

from kerasimport.ir import DType, NDArray, Tensor, Window
from kerasimport.ir.sizes import known
from kerasimport.kernels.shaping import padded

Sizes = tuple[int, ...]


class Windows:
    """The windows of a (batch, spatial..., channels) tensor, as views of its padded copy."""

    def __init__(self, x: Tensor, window: Window) -> None:
        batch, *sizes, channels = known(x.shape)
        pads = [known(pair) for pair in window.pads(tuple(sizes))]
        self._pads = [(0, 0), *window.pads(tuple(sizes)), (0, 0)] if any(map(any, pads)) else None
        whole = [size + sum(pair) for size, pair in zip(sizes, pads, strict=True)]
        row, *steps = (math.prod(whole[n:]) * channels * x.dtype.itemsize for n in range(len(whole) + 1))
        self.positions: Sizes = (batch, *known(window.output_sizes(tuple(sizes))))
        # In bytes, from one position to the next, and from one tap to the next.
        self.between = (row, *(step * stride for step, stride in zip(steps, window.strides, strict=True)))
        self.within = tuple(step * rate for step, rate in zip(steps, window.dilation, strict=True))

    def view(self, x: NDArray, shape: Sizes, strides: Sizes, dtype: DType) -> NDArray:
        whole = padded(np, x, self._pads) if self._pads else np.ascontiguousarray(x)
        return np.ndarray(shape, dtype, whole, 0, strides)


class Patches:
    """Copies windows into the rows of a matrix. With `ones`, a last column of those meets the bias."""

    def __init__(self, x: Tensor, window: Window, ones: bool) -> None:
        self._windows = windows = Windows(x, window)
        self._dtype, self._ones, item = x.dtype, ones, x.dtype.itemsize
        self._depth = math.prod(window.size) * known(x.shape)[-1]
        taps, within, run = window.size, windows.within, known(x.shape)[-1] * item
        # numpy pays for every run of its inner loop. With one channel, a tap's cells are the longest run.
        self._by_tap = run == item and windows.positions[-1] > taps[-1]
        if not self._by_tap and window.dilation[-1] == 1:
            taps, within, run = taps[:-1], within[:-1], run * taps[-1]
        self._run = x.dtype if self._by_tap else np.dtype((np.void, run))  # Copied as one element.
        positions, between = windows.positions, windows.between
        if positions[0] == 1:  # One image is cut along its height.
            positions, between = positions[1:], between[1:]
        self._shape, self._strides, self._rank = (*positions, *taps), (*between, *within), len(positions)
        self._taps_first = (*range(self._rank, len(self._shape)), *range(self._rank))

    def view(self, x: NDArray) -> NDArray:
        return self._windows.view(x, self._shape, self._strides, self._run)

    def matrix(self, part: NDArray) -> NDArray:
        """Of a part of the view."""
        rows, depth = math.prod(part.shape[: self._rank]), self._depth
        if self._by_tap:
            matrix, part = (
                np.empty((depth + self._ones, rows), self._dtype).T,
                part.transpose(self._taps_first),
            )
            matrix.T[:depth].reshape(part.shape)[...] = part
        else:
            matrix = np.empty((rows, depth + self._ones), self._dtype)
            matrix[:, :depth].view(self._run).reshape(part.shape)[...] = part
        if self._ones:
            matrix[:, depth] = 1
        return matrix
