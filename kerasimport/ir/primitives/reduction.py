"""Ops that combine the elements along some axes."""

from typing import Literal

from kerasimport.errors import ShapeError
from kerasimport.ir.nodes import Op
from kerasimport.ir.sizes import Dim, Shape
from kerasimport.ir.types import INT64, TensorType, broadcast_shapes, same_size


class MatMul(Op):
    """numpy's `matmul`, for operands of rank 2 or more."""

    def infer(self, a: TensorType, b: TensorType) -> TensorType:
        same_size(a.shape[-1], b.shape[-2], "the inner sizes of a matrix product")
        return a.with_shape((*broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1]))

    def spans(self, a: TensorType, b: TensorType) -> Shape:
        return (a.shape[-1], b.shape[-2])


class Reduce(Op):
    function: Literal["sum", "mean", "max", "min", "prod"]
    axes: tuple[int, ...]
    keepdims: bool

    def infer(self, x: TensorType) -> TensorType:
        if self.function in ("max", "min") and 0 in self.spans(x):
            raise ShapeError(f"an empty axis has no {self.function}imum")
        if self.keepdims:
            return x.with_shape(1 if axis in self.axes else size for axis, size in enumerate(x.shape))
        return x.with_shape(size for axis, size in enumerate(x.shape) if axis not in self.axes)

    def spans(self, x: TensorType) -> Shape:
        return tuple(x.shape[axis] for axis in self.axes)


class AlongAxis(Op):
    axis: int

    def infer(self, x: TensorType) -> TensorType | tuple[TensorType, ...]:
        return x

    def spans(self, x: TensorType) -> Shape:
        return (x.shape[self.axis],)


class ArgReduce(AlongAxis):
    """The first index of the extreme value. The axis is removed."""

    function: Literal["argmax", "argmin"]

    def infer(self, x: TensorType) -> TensorType:
        return TensorType(INT64, Reduce("max", (self.axis,), keepdims=False).infer(x).shape)


class CumSum(AlongAxis):
    pass


class Softmax(AlongAxis):
    log: bool = False


class TopK(AlongAxis):
    """The `count` largest or smallest values in order, and their indices. Ties go to the lower index."""

    count: Dim
    largest: bool = True

    def infer(self, x: TensorType) -> tuple[TensorType, ...]:
        size = x.shape[self.axis]
        if isinstance(size, int) and isinstance(self.count, int) and self.count > size:
            raise ShapeError(f"cannot take the top {self.count} of {size}")
        shape = (*x.shape[: self.axis], self.count, *x.shape[self.axis + 1 :])
        return x.with_shape(shape), TensorType(INT64, shape)


class SumRows(Op):
    """Adds each row of a matrix into the one of `count` rows that its target names: Gather, run backwards."""

    count: Dim

    def infer(self, rows: TensorType, targets: TensorType) -> TensorType:
        return rows.with_shape((self.count, rows.shape[1]))


class LayerNorm(Op):
    """Normalises over the last axis. Operands: x, then a scale and an offset of that axis's size."""

    epsilon: float

    def infer(self, x: TensorType, scale: TensorType, offset: TensorType) -> TensorType:
        return x

    def spans(self, x: TensorType, scale: TensorType, offset: TensorType) -> Shape:
        return x.shape[-1:]
