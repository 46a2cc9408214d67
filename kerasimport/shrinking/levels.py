"""Rounds a weight to few levels. `axes` are those that have a scale for each place: its channels."""

import numpy as np

from kerasimport.ir import NDArray

TOP = 127

_ON_A_LEVEL = 2e-3


def even_steps(value: NDArray, axes: tuple[int, ...], top: int = TOP) -> NDArray:
    """With these, each channel's largest magnitude is the level `top`."""
    largest = np.abs(value).max(_others(value, axes), keepdims=True)
    return np.where(largest > 1e-30, largest, np.float32(1)) / np.float32(top)


def balanced(levels: NDArray, axes: tuple[int, ...]) -> NDArray:
    """Whole numbers that keep each channel's sum: the closest calls go the other way, as many as that takes.

    Activations are mostly positive, so an error in that sum would shift all of a channel's results alike.
    """
    moved = levels.transpose(order := (*axes, *_others(levels, axes)))
    exact = moved.reshape(np.prod(moved.shape[: len(axes)], dtype=int), -1)
    whole = np.rint(exact)
    excess = np.rint((whole - exact).sum(1, keepdims=True))
    closest = np.argsort((exact - whole) * np.sign(excess), 1, stable=True)[:, : int(np.abs(excess).max())]
    moves = np.sign(excess) * (np.arange(closest.shape[1]) < np.abs(excess))
    np.put_along_axis(whole, closest, np.take_along_axis(whole, closest, 1) - moves, 1)
    return np.asarray(whole.reshape(moved.shape).transpose(np.argsort(order)))


def own_steps(value: NDArray, axes: tuple[int, ...]) -> NDArray | None:
    """The steps that training rounded to, for the whole tensor or for each channel.

    They are read from the values, since folding a BatchNormalization in has scaled each channel.
    """
    distinct, largest = np.unique(np.append(value, np.float32(0))), even_steps(value, (), 1)
    for top in range(1, 256) if distinct.size <= 256 else ():
        levels = distinct * (top / largest.item())
        if _off(levels).max() < _ON_A_LEVEL and np.ptp(levels) < 255.5:
            return largest / np.float32(top)
    largest = even_steps(value, axes, 1)
    steps = np.zeros_like(largest)
    for top in range(TOP, 0, -1):
        fits = _off(value * (top / largest)).max(_others(value, axes), keepdims=True) < _ON_A_LEVEL
        if (steps := np.where(fits & (steps == 0), largest / np.float32(top), steps)).all():
            return steps
    return None


def _off(levels: NDArray) -> NDArray:
    return np.asarray(np.abs(levels - np.rint(levels)))


def _others(value: NDArray, axes: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(axis for axis in range(value.ndim) if axis not in axes)
