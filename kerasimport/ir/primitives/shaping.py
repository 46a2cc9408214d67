"""Ops that move elements without computing with them."""

from kerasimport.errors import ShapeError
from kerasimport.ir import sizes as dims
from kerasimport.ir.convolution import Padding
from kerasimport.ir.nodes import Op, Tensor
from kerasimport.ir.primitives.leaves import constant_value
from kerasimport.ir.sizes import Dim, Shape, product
from kerasimport.ir.types import (
    NDArray,
    TensorType,
    broadcast_shapes,
    check_same_shape,
    format_shape,
    same_size,
)


class Reshape(Op):
    shape: Shape

    def infer(self, x: TensorType) -> TensorType:
        before, after = product(x.shape), product(self.shape)
        if isinstance(before, int) and isinstance(after, int) and before != after:
            raise ShapeError(f"cannot reshape {format_shape(x.shape)} to {format_shape(self.shape)}")
        return x.with_shape(self.shape)

    def spans(self, x: TensorType) -> Shape:
        # An unknown axis keeps its positions apart if as many cells lie outside it as before.
        return tuple(dims.symbol(name) for name, _ in _unknowns(x.shape) - _unknowns(self.shape))


class Transpose(Op):
    order: tuple[int, ...]

    def infer(self, x: TensorType) -> TensorType:
        if sorted(self.order) != list(range(x.ndim)):
            raise ShapeError(f"{self.order} is no order for the axes of {format_shape(x.shape)}")
        return x.with_shape(x.shape[axis] for axis in self.order)

    def spans(self, x: TensorType) -> Shape:
        return ()


class Broadcast(Op):
    shape: Shape

    def infer(self, x: TensorType) -> TensorType:
        check_same_shape(broadcast_shapes(x.shape, self.shape), self.shape, "the sizes to broadcast")
        return x.with_shape(self.shape)

    def spans(self, x: TensorType) -> Shape:
        return ()


class Concat(Op):
    axis: int

    def infer(self, *parts: TensorType) -> TensorType:
        shape = list(parts[0].shape)
        for part in parts[1:]:
            if part.ndim != len(shape):
                raise ShapeError(f"cannot join {format_shape(parts[0].shape)} and {format_shape(part.shape)}")
            for axis, size in enumerate(part.shape):
                if axis != self.axis:
                    what = f"the sizes of axis {axis} of the joined parts"
                    shape[axis] = same_size(shape[axis], size, what)
        shape[self.axis] = dims.joined_size(self.spans(*parts))
        return parts[0].with_shape(shape)

    def spans(self, *parts: TensorType) -> Shape:
        return tuple(part.shape[self.axis] for part in parts)


class Slice(Op):
    """Python's `start:stop:step` on one axis."""

    axis: int
    start: Dim | None
    stop: Dim | None
    step: int = 1

    def extent(self, size: Dim) -> tuple[Dim, Dim]:
        """The first index taken from an axis of this size, and how many are taken."""
        low, high = (0, size) if self.step > 0 else (-1, size - 1)

        def position(bound: Dim | None, default: Dim) -> Dim:
            if bound is None:
                return default
            return dims.maximum(bound + size, low) if dims.least(-bound) > 0 else dims.minimum(bound, high)

        if self.step > 0:
            first, end = position(self.start, low), position(self.stop, high)
            return first, dims.ceil_divide(dims.maximum(end - first, 0), self.step)
        first, end = position(self.start, high), position(self.stop, low)
        return first, dims.ceil_divide(dims.maximum(first - end, 0), -self.step)

    def infer(self, x: TensorType) -> TensorType:
        size = x.shape[self.axis]
        count = size if self == Slice(self.axis, None, None, -1) else self.extent(size)[1]
        return x.with_shape((*x.shape[: self.axis], count, *x.shape[self.axis + 1 :]))

    def spans(self, x: TensorType) -> Shape:
        return (x.shape[self.axis], self.start or 0, self.stop or 0)


class Pad(Op):
    pads: Padding
    value: float = 0.0

    def infer(self, x: TensorType) -> TensorType:
        if len(self.pads) != x.ndim or any(isinstance(n, int) and n < 0 for pair in self.pads for n in pair):
            raise ShapeError(f"cannot pad {format_shape(x.shape)} by {self.pads}")
        return x.with_shape(size + sum(pair) for size, pair in zip(x.shape, self.pads, strict=True))

    def spans(self, x: TensorType) -> Shape:
        return tuple(size + sum(pair) for size, pair in zip(x.shape, self.pads, strict=True) if any(pair))


class Gather(Op):
    """numpy's `take`. Negative indices count from the end if `wrap`, and are an error otherwise."""

    axis: int
    wrap: bool = True

    def infer(self, x: TensorType, indices: TensorType) -> TensorType:
        return x.with_shape((*x.shape[: self.axis], *indices.shape, *x.shape[self.axis + 1 :]))

    def spans(self, x: TensorType, indices: TensorType) -> Shape:
        return (x.shape[self.axis],)


class TakeAlong(Op):
    """numpy's `take_along_axis`, for operands whose other axes are equal."""

    axis: int

    def infer(self, x: TensorType, indices: TensorType) -> TensorType:
        return x.with_shape(indices.shape)

    def spans(self, x: TensorType, indices: TensorType) -> Shape:
        return (x.shape[self.axis], indices.shape[self.axis])


def broadcast_constant(x: Tensor) -> NDArray | None:
    """The constant that `x` is, or that it is a broadcast of."""
    return constant_value(x.node.inputs[0] if isinstance(x.node.op, Broadcast) else x)


def is_zero(x: Tensor) -> bool:
    value = broadcast_constant(x)
    return value is not None and not value.any()


def _unknowns(shape: Shape) -> set[tuple[str, Dim]]:
    """Each symbol in `shape`, with the product of the sizes in front of it."""
    return {
        (name, product(shape[:axis])) for axis, size in enumerate(shape) for name in dims.symbols_in(size)
    }
