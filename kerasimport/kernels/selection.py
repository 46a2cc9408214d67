"""Kernels that choose places by their values."""

import numpy as np

from kerasimport.ir import NDArray
from kerasimport.ir.primitives import Nonzero, RangeTo, Suppress
from kerasimport.kernels.table import Namespace, kernel


@kernel(Nonzero)
def nonzero(xp: Namespace, op: Nonzero, flags: NDArray) -> NDArray:
    return np.flatnonzero(flags).astype("int64", copy=False)


@kernel(RangeTo)
def range_to(xp: Namespace, op: RangeTo, stop: NDArray) -> NDArray:
    return np.arange(int(stop), dtype="int64")


@kernel(Suppress)
def suppress(xp: Namespace, op: Suppress, boxes: NDArray, scores: NDArray) -> NDArray:
    assert isinstance(op.count, int)
    chosen = np.full((*scores.shape[:2], op.count), -1, "int64")
    lows, highs = np.minimum(boxes[..., :2], boxes[..., 2:]), np.maximum(boxes[..., :2], boxes[..., 2:])
    table = np.concatenate([lows, highs, (highs - lows).prod(-1, keepdims=True)], -1).swapaxes(1, 2)
    for row, kind in np.ndindex(scores.shape[:2]):
        left = np.flatnonzero(scores[row, kind] > op.score_threshold)
        left = left[np.argsort(-scores[row, kind, left], kind="stable")]
        for place in range(op.count):
            if not left.size:
                break
            chosen[row, kind, place], left = left[0], left[1:]
            best = table[row, :, chosen[row, kind, place], None]
            left = left[~(_overlaps(best, table[row].take(left, 1)) > op.overlap)]
    return chosen


def _overlaps(box: NDArray, others: NDArray) -> NDArray:
    """Intersection over union. Each column is a lower corner, an upper corner and an area."""
    sides = np.maximum(np.minimum(box[2:4], others[2:4]) - np.maximum(box[:2], others[:2]), 0)
    shared = sides[0] * sides[1]
    return np.where(shared > 0, shared / (box[4] + others[4] - shared), 0)
