"""Non-maximum suppression, in each of TensorFlow's forms."""

import math
from typing import NamedTuple

import numpy as np

from kerasimport import ops
from kerasimport.dialects.context import Context
from kerasimport.dialects.flagged import keep_flagged
from kerasimport.dialects.table import define
from kerasimport.dialects.values import tensor
from kerasimport.errors import ShapeError, UnsupportedError
from kerasimport.ir import Dim, Tensor, sizes
from kerasimport.ir.primitives import Suppress
from kerasimport.ir.types import format_shape, same_size
from kerasimport.ops.recurrence import scan

_LOWEST = float(np.finfo("float32").min)


class Detections(NamedTuple):
    nmsed_boxes: Tensor
    nmsed_scores: Tensor
    nmsed_classes: Tensor
    valid_detections: Tensor


@define("tf.image.non_max_suppression tf.raw_ops.NonMaxSuppression{,V2,V3}", 0)
@define("tf.image.non_max_suppression_with_scores", slice(2))
@define("tf.raw_ops.NonMaxSuppressionV4", slice(0, 3, 2))
@define("tf.raw_ops.NonMaxSuppressionV5", slice(3))
def suppress(
    results: int | slice,
    context: Context,
    boxes: Tensor,
    scores: Tensor,
    max_output_size: Dim,
    iou_threshold: float = 0.5,
    score_threshold: float = -math.inf,
    soft_nms_sigma: float = 0.0,
    pad_to_max_output_size: bool = False,
) -> object:
    """`results` picks from the indices of the boxes that are kept, their scores, and their number."""
    corners, weights = _operands(boxes, scores, rank=2)
    most, sigma = max_output_size, soft_nms_sigma
    count = sizes.minimum(most, corners.shape[0]) if isinstance(corners.shape[0], int) else most
    overlap, floor = _thresholds(iou_threshold, score_threshold)
    if early := context.writer.suppresses_at_threshold:
        overlap = _just_below(overlap)
    if sigma > 0:
        chosen, kept = _soft(corners, weights, count, overlap if early else math.inf, floor, sigma)
    else:
        count = count if overlap >= 0 else sizes.minimum(count, 1)  # Even no overlap is too much.
        chosen = Suppress(count, max(overlap, 0), floor)(corners[None], weights[None, None])[0, 0]
        kept = _picked(weights, chosen, 0)
    found = ops.sum(chosen >= 0)
    if pad_to_max_output_size:
        chosen, kept = (ops.pad(x, [(0, most - count)]) for x in (ops.maximum(chosen, 0), kept))
    else:
        places = keep_flagged(context, ops.arange(count), chosen >= 0)
        chosen, kept = ops.take(chosen, places), ops.take(kept, places)
    return (ops.cast(chosen, "int32"), ops.cast(kept, scores.dtype), found)[results]


@define("tf.image.non_max_suppression_padded")
def padded(
    context: Context,
    boxes: Tensor,
    scores: Tensor,
    max_output_size: Dim,
    iou_threshold: float = 0.5,
    score_threshold: float = -math.inf,
    pad_to_max_output_size: bool = False,
    name: object = None,
    sorted_input: bool = False,
    canonicalized_coordinates: bool = False,
    tile_size: object = 512,
) -> object:
    """From TensorFlow 2.3 on this is an algorithm of its own, which marks a dropped box by zeroing it."""
    if not context.writer.pads_suppression_in_python:
        settings = max_output_size, iou_threshold, score_threshold, 0.0, pad_to_max_output_size
        return suppress(slice(0, 3, 2), context, boxes, scores, *settings)
    corners, weights = _operands(boxes, scores, rank=max(boxes.ndim, 2) if pad_to_max_output_size else 2)
    most, (*leading, total) = max_output_size, weights.shape
    overlap, floor = _thresholds(iou_threshold, score_threshold)
    if not overlap:
        raise UnsupportedError("non_max_suppression_padded with iou_threshold=0 is not supported")
    corners = ops.reshape(corners, (sizes.product(leading), total, 4))
    weights = ops.reshape(weights, corners.shape[:2])
    if floor > -math.inf:
        corners = ops.where((weights > floor)[..., None], corners, 0)
    lows, highs = corners[..., :2], corners[..., 2:]
    if not canonicalized_coordinates:  # The first box of the first row decides for all.
        upright = lows[:1, :1] <= highs[:1, :1]
        lows, highs = ops.where(upright, lows, highs), ops.where(upright, highs, lows)
    order = ops.broadcast_to(-ops.arange(total, "float32"), weights.shape) if sorted_input else weights
    order = ops.where(weights > floor, order, -math.inf) if floor > -math.inf else ops.maximum(order, _LOWEST)
    # A box that is upside down overlaps nothing. One without a positive number suppresses, but is not listed.
    solid = ops.concatenate([lows, ops.maximum(highs, lows)])
    chosen = Suppress(total, _just_below(overlap), -math.inf)(solid, order[:, None])[:, 0]
    listed = _picked(ops.max(corners, -1), chosen, 1) > 0
    keys = ops.where(listed, 0, total) + ops.arange(total)
    _, places = ops.top_k(keys, sizes.minimum(most, total), largest=False)
    chosen = ops.take_along_axis(ops.where(listed, chosen, 0), places, 1)
    chosen = ops.cast(ops.pad(chosen, [(0, 0), (0, most - chosen.shape[1])]), "int32")
    found = ops.reshape(ops.minimum(ops.sum(listed, 1), most), leading)
    chosen = ops.reshape(chosen, (*leading, most))
    chosen = chosen if pad_to_max_output_size else keep_flagged(context, chosen, ops.arange(most) < found)
    return chosen, found


@define("tf.image.combined_non_max_suppression tf.raw_ops.CombinedNonMaxSuppression")
def combined(
    boxes: Tensor,
    scores: Tensor,
    max_output_size_per_class: int,
    max_total_size: int,
    iou_threshold: float = 0.5,
    score_threshold: float = -math.inf,
    pad_per_class: bool = False,
    clip_boxes: bool = True,
) -> Detections:
    corners, weights = _operands(boxes, scores, rank=4)
    rows, total, classes = weights.shape
    each, most = max_output_size_per_class, max_total_size
    most_kept = sizes.minimum(most, each * classes) if pad_per_class else most
    count = min(each, most, total) if isinstance(total, int) else min(each, most)
    choose = Suppress(count, *_thresholds(iou_threshold, score_threshold))
    corners, weights = ops.moveaxis(corners, 1, 2), ops.moveaxis(weights, 1, 2)
    if corners.shape[1] == 1:
        chosen = choose(corners[:, 0], weights)
    else:
        same_size(corners.shape[1], classes, "the classes of the boxes and of the scores")
        apart = ops.reshape(corners, (rows * classes, *corners.shape[2:]))
        chosen = choose(apart, ops.reshape(weights, (rows * classes, 1, total)))
        chosen = ops.reshape(chosen, (rows, classes, count))
    ranking = ops.where(chosen >= 0, _picked(weights, chosen, 2), -math.inf)
    ranking = ops.reshape(ranking, (rows, classes * count))
    best, places = ops.top_k(ranking, sizes.minimum(most_kept, classes * count))
    found = best > -math.inf
    candidates = ops.reshape(_picked(corners, chosen[..., None], 2), (rows, classes * count, 4))
    kept = ops.take_along_axis(candidates, places[..., None], 1)
    spare = (0, most_kept - best.shape[1])
    kept = ops.clip(kept, 0, 1) if clip_boxes else kept
    return Detections(
        ops.pad(ops.where(found[..., None], kept, 0), [(0, 0), spare, (0, 0)]),
        ops.pad(ops.where(found, best, 0), [(0, 0), spare]),
        ops.pad(ops.cast(ops.where(found, places // count, 0), "float32"), [(0, 0), spare]),
        ops.sum(found, 1),
    )


def _operands(boxes: Tensor, scores: Tensor, rank: int) -> tuple[Tensor, Tensor]:
    corners, weights = tensor(boxes, "float32"), tensor(scores, "float32")
    if (corners.ndim, weights.ndim) != (rank, rank - 1):
        raise ShapeError(
            f"boxes {format_shape(corners.shape)} do not fit scores {format_shape(weights.shape)}"
        )
    return corners, weights


def _thresholds(iou_threshold: float, score_threshold: float) -> tuple[float, float]:
    if not 0 <= iou_threshold <= 1:
        raise UnsupportedError(f"iou_threshold must be from 0 to 1, not {iou_threshold}")
    return float(np.float32(iou_threshold)), float(np.float32(score_threshold))


def _just_below(threshold: float) -> float:
    """The threshold that a float32 lies above exactly when it reaches this one."""
    return float(np.nextafter(np.float32(threshold), np.float32(-1)))


def _picked(x: Tensor, chosen: Tensor, axis: int) -> Tensor:
    """`take_along_axis`, with zeros for -1."""
    return ops.take_along_axis(ops.pad(x, [(int(n == axis), 0) for n in range(x.ndim)]), chosen + 1, axis)


def _soft(
    boxes: Tensor, scores: Tensor, count: Dim, overlap: float, floor: float, sigma: float
) -> tuple[Tensor, Tensor]:
    """Soft-NMS: a kept box lowers the scores of those that it overlaps. Gives padded indices and scores."""
    # One more box, which never counts, leaves something to choose even where there are none.
    boxes, given = ops.pad(boxes, [(0, 1), (0, 0)]), ops.pad(scores, [(0, 1)], value=-math.inf)
    lows, highs = ops.minimum(boxes[:, :2], boxes[:, 2:]), ops.maximum(boxes[:, :2], boxes[:, 2:])
    areas = ops.prod(highs - lows, 1)

    def step(carries: list[Tensor], _: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        now, alive = carries
        # Damping raises a score below zero, but TensorFlow still takes that box in its first order.
        best = ops.argmax(ops.where(alive, ops.minimum(now, given), -math.inf))[None]
        sides = ops.minimum(highs, ops.take(highs, best)) - ops.maximum(lows, ops.take(lows, best))
        shared = ops.prod(ops.maximum(sides, 0), 1)
        share = ops.where(shared > 0, shared / (areas + ops.take(areas, best) - shared), 0)
        damped, real = now * ops.exp(share * share * (-0.5 / sigma)), ops.take(alive, best)
        stays = alive & (damped > floor) & (share <= overlap) & ops.not_equal(ops.arange(now.shape[0]), best)
        return [damped, stays], [ops.where(real, best, -1), ops.where(real, ops.take(now, best), 0)]

    _, (chosen, kept) = scan(step, [given, given > floor], [ops.zeros((1, count))])
    return chosen[0], kept[0]
