"""The symbolic tensor that converters compute with."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

from kerasimport.errors import UnsupportedError
from kerasimport.ir.sizes import Shape
from kerasimport.ir.types import DType, TensorType

if TYPE_CHECKING:
    from kerasimport.ir.graph import Node


def _operator(function: str, *, reflected: bool = False) -> Callable[[Tensor, Any], Tensor]:
    def method(self: Tensor, other: Any) -> Tensor:
        from kerasimport.ir import arithmetic

        operands = (other, self) if reflected else (self, other)
        return (
            arithmetic.matmul(*operands) if function == "matmul" else arithmetic.binary(function, *operands)
        )

    return method


class Tensor:
    """One result of one node, with numpy's operators and indexing.

    `==` tells whether two are the same tensor; `ops.equal` compares their elements.
    """

    __slots__ = ("index", "node")
    __array_ufunc__ = None  # Makes `array * tensor` defer to the tensor.

    def __init__(self, node: Node, index: int) -> None:
        self.node = node
        self.index = index

    @property
    def type(self) -> TensorType:
        return self.node.types[self.index]

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def shape(self) -> Shape:
        """An int for each known size, and a `Size` for each unknown one."""
        return self.type.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tensor) and self.node is other.node and self.index == other.index

    def __hash__(self) -> int:
        return self.node.serial * 8 + self.index

    def __repr__(self) -> str:
        return f"<Tensor {self.type}>"

    def __bool__(self) -> NoReturn:
        raise UnsupportedError("a branch depends on a tensor's value, which is unknown at import")

    def __iter__(self) -> NoReturn:
        raise TypeError("a tensor cannot be iterated over")

    def __getitem__(self, key: Any) -> Tensor:
        from kerasimport.ir import indexing

        return indexing.index(self, key)

    def __neg__(self) -> Tensor:
        from kerasimport.ir import arithmetic

        return arithmetic.unary("negative", self)

    def __invert__(self) -> Tensor:
        from kerasimport.ir import arithmetic

        return arithmetic.unary("logical_not", self)

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", reflected=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", reflected=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", reflected=True)
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _operator("floor_divide", reflected=True)
    __mod__, __rmod__ = _operator("mod"), _operator("mod", reflected=True)
    __pow__, __rpow__ = _operator("power"), _operator("power", reflected=True)
    __matmul__, __rmatmul__ = _operator("matmul"), _operator("matmul", reflected=True)
    __and__, __rand__ = _operator("logical_and"), _operator("logical_and", reflected=True)
    __or__, __ror__ = _operator("logical_or"), _operator("logical_or", reflected=True)
    __lt__, __gt__ = _operator("less"), _operator("less", reflected=True)
    __le__, __ge__ = _operator("less_equal"), _operator("less_equal", reflected=True)
