"""Convolution with weights of its own at every position, in Keras's three layouts."""

import math

import numpy as np

from kerasimport import Layer, Tensor, converts, ops
from kerasimport.errors import ShapeError

from .windows import convolution_window, in_channels_last, is_channels_first, shown


@converts("LocallyConnected1D", "LocallyConnected2D", mask="drop")
def locally_connected(layer: Layer, x: Tensor) -> Tensor:
    implementation = layer.choice("implementation", [1, 2, 3], 1)
    connect = {1: _by_patches, 2: _by_full_kernel, 3: _by_sparse_kernel}[implementation]
    y = in_channels_last(layer, x, lambda x: connect(layer, x))
    if layer.get("use_bias", True):
        sizes = y.shape[2:] if is_channels_first(layer) else y.shape[1:-1]
        # For channels_first, Keras reshapes the bias and does not transpose it.
        y = y + ops.reshape(layer.weight("bias", (*sizes, layer.read("filters", int))), y.shape[1:])
    return layer.activate(y)


def _by_patches(layer: Layer, x: Tensor) -> Tensor:
    taps = ops.window_taps(x, convolution_window(layer, x.shape[1:-1]))
    patches = ops.stack(taps, axis=-1 if is_channels_first(layer) else -2)
    positions, cells = ops.size_product(patches.shape[1:-2]), ops.size_product(patches.shape[-2:])
    return _apply(patches, layer.weight("kernel", (positions, cells, layer.read("filters", int))))


def _by_full_kernel(layer: Layer, x: Tensor) -> Tensor:
    """The kernel joins every input to every output, but only the pairs within a window count."""
    window, filters = _centred_window(layer, x), layer.read("filters", int)
    sizes, cells = x.shape[1:-1], window.output_sizes(x.shape[1:-1])
    first, last = (x.shape[-1], *sizes, filters, *cells), (*x.shape[1:], *cells, filters)
    kernel = layer.weight("kernel", first if is_channels_first(layer) else last)
    sources, targets, real = _connections(layer, x, window)
    return _gathered(x, window, kernel, sources * _known(ops.size_product((*cells, filters))) + targets, real)


def _by_sparse_kernel(layer: Layer, x: Tensor) -> Tensor:
    """The kernel lists the pairs within a window, sorted by output and then by input."""
    window = _centred_window(layer, x)
    joined = math.prod(int((cells >= 0).sum()) for cells in _cells_seen(x, window))
    kernel = layer.weight("kernel", (joined * x.shape[-1] * layer.read("filters", int),))
    sources, targets, real = _connections(layer, x, window)
    pairs = targets * _known(ops.size_product(x.shape[1:])) + sources
    order = np.sort(pairs[np.broadcast_to(real, pairs.shape)])
    return _gathered(x, window, kernel, np.searchsorted(order, pairs), real)


def _centred_window(layer: Layer, x: Tensor) -> ops.Window:
    """Here 'same' puts half the kernel in front at any stride."""
    size, strides = layer.ints("kernel_size", x.ndim - 2), layer.ints("strides", x.ndim - 2, 1)
    same = layer.choice("padding", ["valid", "same"], "valid") == "same"
    border = [(n // 2, n - 1 - n // 2) for n in size] if same else "valid"
    return shown(layer, ops.make_window(size, strides, 1, border), x.shape[1:-1])


def _cells_seen(x: Tensor, window: ops.Window) -> list[np.ndarray]:
    """For each axis, the input cell at each (position, tap), or -1 where that is padding."""
    sizes = x.shape[1:-1]
    axes = zip(
        sizes, window.output_sizes(sizes), window.size, window.strides, window.pads(sizes), strict=True
    )
    seen = []
    for size, positions, taps, stride, (front, _) in axes:
        cells = np.arange(_known(positions))[:, None] * stride + np.arange(taps) - _known(front)
        seen.append(np.where((cells >= 0) & (cells < _known(size)), cells, -1))
    return seen


def _connections(layer: Layer, x: Tensor, window: ops.Window) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Flat input and output indices, and whether the input is real, by (position, tap, channel, filter)."""
    cell, real = np.zeros((1, 1), np.int64), np.ones((1, 1), bool)
    for size, seen in zip(x.shape[1:-1], _cells_seen(x, window), strict=True):
        merged = (len(cell) * len(seen), -1)
        cell = (cell[:, None, :, None] * _known(size) + seen[:, None]).reshape(merged)
        real = (real[:, None, :, None] & (seen >= 0)[:, None]).reshape(merged)
    channels, filters = _known(x.shape[-1]), layer.read("filters", int)
    area = _known(ops.size_product(x.shape[1:-1]))
    cell, channel = cell[..., None, None], np.arange(channels)[:, None]
    position, output = np.arange(len(cell))[:, None, None, None], np.arange(filters)
    if is_channels_first(layer):
        return channel * area + cell, output * len(cell) + position, real[..., None, None]
    return cell * channels + channel, position * filters + output, real[..., None, None]


def _gathered(x: Tensor, window: ops.Window, stored: Tensor, places: np.ndarray, real: np.ndarray) -> Tensor:
    # Padding is zero, so any weight will do for it.
    kernel = ops.take(ops.reshape(stored, (-1,)), np.where(real, places, 0))
    patches = ops.stack(ops.window_taps(x, window), axis=-2)
    return _apply(patches, ops.reshape(kernel, (len(places), -1, places.shape[-1])))


def _known(size: ops.Dim) -> int:
    if not isinstance(size, int):
        raise ShapeError("its weights need an input of known size")
    return size


def _apply(patches: Tensor, kernel: Tensor) -> Tensor:
    rows = ops.reshape(patches, (patches.shape[0], *kernel.shape[:2]))
    return ops.reshape(ops.einsum("bpk,pkf->bpf", rows, kernel), (*patches.shape[:-2], kernel.shape[-1]))
