"""Convolution and pooling of (batch, spatial..., channels) arrays. Loops run over taps, never pixels."""

import itertools
import math
from collections.abc import Iterator
from types import EllipsisType

import numpy as np

from kerasimport.ir import NDArray, Window
from kerasimport.ir.primitives import Conv, ConvTranspose, Pool, Repeat
from kerasimport.kernels.reduction import as_rows
from kerasimport.kernels.shaping import padded
from kerasimport.kernels.table import Namespace, kernel


def patches(xp: Namespace, x: NDArray, window: Window, fill: float = 0) -> NDArray:
    """A view of shape (batch, outputs..., window..., channels)."""
    sizes = x.shape[1:-1]
    x = padded(xp, x, [(0, 0), *window.pads(sizes), (0, 0)], fill)
    batch, *steps, channel = x.strides
    between = [step * stride for step, stride in zip(steps, window.strides, strict=True)]
    within = [step * rate for step, rate in zip(steps, window.dilation, strict=True)]
    shape = (x.shape[0], *window.output_sizes(sizes), *window.size, x.shape[-1])
    return xp.lib.stride_tricks.as_strided(x, shape, (batch, *between, *within, channel))


def taps(view: NDArray, window: Window) -> Iterator[NDArray]:
    """What each cell of the window sees, from the view that `patches` gives."""
    for offsets in itertools.product(*map(range, window.size)):
        cell: tuple[EllipsisType | int | slice, ...] = (..., *offsets, slice(None))
        yield view[cell]


@kernel(Conv)
def conv(xp: Namespace, op: Conv, x: NDArray, weights: NDArray, bias: NDArray | None = None) -> NDArray:
    view = patches(xp, x, op.window)
    positions, cells = view.shape[: x.ndim - 1], math.prod(op.window.size)
    rows, (width, filters) = math.prod(positions), weights.shape[-2:]
    if op.groups == 1:
        y = view.reshape(rows, cells * width) @ as_rows(weights)
    elif width == 1:
        pairs = zip(taps(view, op.window), weights.reshape(cells, op.groups, -1), strict=True)
        y = xp.zeros((*positions, op.groups, filters // op.groups), x.dtype)
        for seen, factors in pairs:
            y += seen[..., None] * factors
    else:
        grouped = xp.moveaxis(view.reshape(*view.shape[:-1], op.groups, width), -2, 0)
        kernels = as_rows(weights).reshape(cells * width, op.groups, -1).transpose(1, 0, 2)
        y = xp.matmul(grouped.reshape(op.groups, rows, cells * width), kernels).transpose(1, 0, 2)
    y = y.reshape(*positions, filters)
    if bias is not None:
        y += bias
    return y


@kernel(ConvTranspose)
def conv_transpose(
    xp: Namespace, op: ConvTranspose, x: NDArray, weights: NDArray, bias: NDArray | None = None
) -> NDArray:
    window, sizes = op.window, x.shape[1:-1]
    spans = [(size - 1) * stride + 1 for size, stride in zip(sizes, window.strides, strict=True)]
    full = [span + reach - 1 for span, reach in zip(spans, window.reach, strict=True)]
    y = xp.zeros((len(x), *full, weights.shape[-2]), x.dtype)
    rows = as_rows(x)
    for offsets in itertools.product(*map(range, window.size)):
        axes = zip(offsets, window.dilation, spans, window.strides, strict=True)
        cells = [slice(at * rate, at * rate + span, stride) for at, rate, span, stride in axes]
        y[:, *cells] += (rows @ weights[offsets].T).reshape(*x.shape[:-1], weights.shape[-2])
    y = padded(xp, y, [(0, 0), *((max(-front, 0), max(-behind, 0)) for front, behind in op.crop), (0, 0)])
    y = y[:, *(slice(max(front, 0), -behind if behind > 0 else None) for front, behind in op.crop)]
    return xp.ascontiguousarray(y) if bias is None else y + bias


@kernel(Pool)
def pool(xp: Namespace, op: Pool, x: NDArray) -> NDArray:
    if op.function == "max":
        return _combine(xp, xp.maximum, x, op.window, -math.inf)
    y = _combine(xp, xp.add, x, op.window, 0)
    if any(map(any, op.window.pads(x.shape[1:-1]))):
        y /= _combine(xp, xp.add, xp.ones((1, *x.shape[1:-1], 1), x.dtype), op.window, 0)
    else:
        y /= math.prod(op.window.size)
    return y


def _combine(xp: Namespace, function: np.ufunc, x: NDArray, window: Window, fill: float) -> NDArray:
    first, *others = taps(patches(xp, x, window, fill), window)
    y = function(first, others.pop()) if others else first.copy()
    for seen in others:
        function(y, seen, out=y)
    return y


@kernel(Repeat)
def repeat(xp: Namespace, op: Repeat, x: NDArray) -> NDArray:
    pairs = list(zip(x.shape[1:-1], op.factors, strict=True))
    y = xp.empty((len(x), *itertools.chain(*pairs), x.shape[-1]), x.dtype)
    y[...] = x[:, *[slice(None), None] * len(pairs)]
    return y.reshape(len(x), *(size * factor for size, factor in pairs), x.shape[-1])
