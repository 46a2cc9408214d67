"""Ops without operands."""

from kerasimport.ir.nodes import Op, Tensor
from kerasimport.ir.sizes import Dim, Shape
from kerasimport.ir.types import INT64, NDArray, TensorType


class Input(Op):
    name: str
    type: TensorType

    def infer(self) -> TensorType:
        return self.type


class Parameter(Op):
    """A weight, by its path. It becomes a Constant when the stored values are bound."""

    path: str
    type: TensorType

    def infer(self) -> TensorType:
        return self.type


class Constant(Op):
    value: NDArray

    def infer(self) -> TensorType:
        return TensorType(self.value.dtype, self.value.shape)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constant) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def _identity(self) -> object:
        """Small constants are equal by content, large ones only if they are the same array."""
        value = self.value
        return (value.dtype, value.shape, value.tobytes()) if value.size <= 16 else id(value)


class SizeValue(Op):
    """A size as an int64 scalar."""

    size: Dim

    def infer(self) -> TensorType:
        return TensorType(INT64, ())

    def spans(self) -> Shape:
        return (self.size,)


class Range(Op):
    """The int64 numbers from 0 up to `size`."""

    size: Dim

    def infer(self) -> TensorType:
        return TensorType(INT64, (self.size,))

    def spans(self) -> Shape:
        return (self.size,)


def constant_value(tensor: Tensor) -> NDArray | None:
    op = tensor.node.op
    return op.value if isinstance(op, Constant) else None
