"""Ops that choose places by their values. They run on the host, and give int64 indices."""

from kerasimport.errors import ShapeError
from kerasimport.ir.nodes import Op
from kerasimport.ir.sizes import Dim, Shape, symbol
from kerasimport.ir.types import INT64, TensorType, format_shape, same_size


class Nonzero(Op):
    """The places at which a vector of flags is true. Their number becomes the size called `count`."""

    count: str
    on_host = True

    def infer(self, flags: TensorType) -> TensorType:
        return TensorType(INT64, (symbol(self.count, least=0),))


class RangeTo(Op):
    """The numbers from 0 up to an int64 scalar. How many they are becomes the size called `count`."""

    count: str
    on_host = True

    def infer(self, stop: TensorType) -> TensorType:
        return TensorType(INT64, (symbol(self.count, least=0),))


class Suppress(Op):
    """Non-maximum suppression of float32 boxes (batch, boxes, 4) with scores (batch, classes, boxes).

    Gives (batch, classes, count) indices, best first and padded with -1. A box needs a score above
    `score_threshold`, and no intersection over union above `overlap` with a box before it. Ties go to the
    lower index. A box is any two opposite corners; one without area overlaps nothing.
    """

    count: Dim
    overlap: float
    score_threshold: float
    on_host = True

    def infer(self, boxes: TensorType, scores: TensorType) -> TensorType:
        if boxes.ndim != 3 or scores.ndim != 3:
            raise ShapeError(
                f"boxes {format_shape(boxes.shape)} do not fit scores {format_shape(scores.shape)}"
            )
        same_size(boxes.shape[2], 4, "the numbers in a box and the four of two corners")
        same_size(boxes.shape[0], scores.shape[0], "the rows of the boxes and of the scores")
        same_size(boxes.shape[1], scores.shape[2], "the numbers of boxes and of scores")
        return TensorType(INT64, (*scores.shape[:2], self.count))

    def spans(self, boxes: TensorType, scores: TensorType) -> Shape:
        return (*boxes.shape[1:], self.count)
