"""Gradients of convolution and pooling."""

import itertools
import math
from dataclasses import replace

from kerasimport import ops
from kerasimport.ir import ConvolutionMode, Tensor, Window
from kerasimport.ir.primitives import Conv, ConvTranspose, Pool
from kerasimport.ir.sizes import product
from kerasimport.ops.spatial import window_taps
from kerasimport.passes.autodiff.reverse import Backward, rule
from kerasimport.passes.autodiff.rules.elementwise import Gradients
from kerasimport.passes.autodiff.rules.shaping import scatter


@rule(Conv)
def conv(back: Backward, op: Conv, x: Tensor, kernel: Tensor, *bias: Tensor) -> Gradients:
    window, g, rank = op.window, back.g, len(op.window.size)
    # Each output goes back to its window's last cell, and a convolution with the mirrored kernel spreads it.
    spread = g
    axes = zip(x.shape[1:-1], window.pads(x.shape[1:-1]), window.reach, window.strides, strict=True)
    for axis, (size, pads, reach, stride) in enumerate(axes, 1):
        spread = scatter(spread, axis, reach - 1, stride, size + sum(pads) + reach - 1)
    grouped = ops.reshape(ops.flip(kernel, range(rank)), (*kernel.shape[:-1], op.groups, -1))
    swapped = ops.transpose(grouped, [*range(rank), -1, -2, -3])
    mirrored = ops.reshape(swapped, (*window.size, -1, x.shape[-1]))
    dx = _unpadded(ops.conv(spread, mirrored, dilation=window.dilation, groups=op.groups), x, window)
    return [dx, _kernel_gradient(x, g, window, op.groups), *[g] * len(bias)]


@rule(ConvTranspose)
def conv_transpose(back: Backward, op: ConvTranspose, x: Tensor, kernel: Tensor, *bias: Tensor) -> Gradients:
    window = replace(op.window, mode=ConvolutionMode.TRUNCATE, padding=None)
    reached = back.g[:, *(slice(max(-front, 0), min(behind, 0) or None) for front, behind in op.crop)]
    full = ops.pad(reached, [(0, 0), *((max(front, 0), max(behind, 0)) for front, behind in op.crop), (0, 0)])
    return [Conv(window)(full, kernel), _kernel_gradient(full, x, window, 1), *[back.g] * len(bias)]


def _kernel_gradient(x: Tensor, g: Tensor, window: Window, groups: int) -> Tensor:
    rows = product(g.shape[:-1])
    grouped = ops.reshape(g, (rows, groups, g.shape[-1] // groups))
    taps = [ops.reshape(tap, (rows, groups, x.shape[-1] // groups)) for tap in window_taps(x, window)]
    cells = [ops.einsum("ngi,ngo->igo", tap, grouped) for tap in taps]
    return ops.reshape(ops.stack(cells), (*window.size, x.shape[-1] // groups, g.shape[-1]))


@rule(Pool)
def pool(back: Backward, op: Pool, x: Tensor) -> Gradients:
    window, shares = op.window, []
    if op.function == "average":
        real = window_taps(ops.ones((1, *x.shape[1:-1], 1), x.dtype), window)
        shares = [back.g / sum(real[1:], real[0])] * len(real)
    else:  # The first cell that holds the maximum takes it all.
        left = back.g
        for tap in window_taps(x, window, -math.inf):
            wins = ops.equal(tap, back.y)
            shares.append(ops.where(wins, left, 0))
            left = ops.where(wins, 0, left)
    padded = [size + sum(pads) for size, pads in zip(x.shape[1:-1], window.pads(x.shape[1:-1]), strict=True)]
    parts = []
    for offsets, share in zip(itertools.product(*map(range, window.size)), shares, strict=True):
        for axis, geometry in enumerate(zip(offsets, window.strides, padded, strict=True), 1):
            share = scatter(share, axis, *geometry)
        parts.append(share)
    return [_unpadded(sum(parts[1:], parts[0]), x, window)]


def _unpadded(g: Tensor, x: Tensor, window: Window) -> Tensor:
    axes = zip(window.pads(x.shape[1:-1]), x.shape[1:-1], strict=True)
    return g[:, *(slice(front, front + size) for (front, _), size in axes)]
