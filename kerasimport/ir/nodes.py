"""Ops, the nodes that apply them, and the symbolic tensors that nodes take and give."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from dataclasses import Field, dataclass, field
from typing import Any, ClassVar, NamedTuple, NoReturn, TypeAlias, dataclass_transform

import numpy as np

from kerasimport.errors import UnsupportedError
from kerasimport.ir.sizes import Dim, Shape
from kerasimport.ir.types import DType, NDArray, TensorType

_serials = itertools.count()
_current_layer: ContextVar[str] = ContextVar("layer", default="")


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Op:
    """A primitive. Its fields are its settings; its operands are the inputs of the node that applies it.

    Every subclass is a dataclass that never changes. They share the methods below, since generating those
    for each would take a sixth of a cold start.
    """

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]

    # True for an op that only numpy can run, whichever device runs the rest.
    on_host: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        dataclass(cls, eq=False, repr=False)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash((type(self), *vars(self).values()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{value!r:.80}' for value in vars(self).values())})"

    def infer(self, *inputs: Any, **_: Any) -> TensorType | tuple[TensorType, ...]:
        """The types of the results, from the operands' types. Raises ShapeError if those do not fit."""
        raise NotImplementedError

    def spans(self, *inputs: Any, **_: Any) -> Iterable[Dim]:
        """The sizes of the axes that the op works along, as opposed to treating each position alike."""
        return [size for operand in inputs for size in operand.shape]

    def __call__(self, *inputs: Tensor) -> Tensor:
        """Apply an op that has one result."""
        return Tensor(Node(self, inputs), 0)

    def apply(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return Node(self, inputs).outputs


class Node:
    """One application of an op. It refers only backwards, so dropping a graph frees its constants at once."""

    __slots__ = ("inputs", "layer", "op", "serial", "types")

    def __init__(self, op: Op, inputs: Sequence[Tensor]) -> None:
        types = op.infer(*[tensor.type for tensor in inputs])
        self.op = op
        self.inputs = tuple(inputs)
        self.types = types if isinstance(types, tuple) else (types,)
        self.layer = _current_layer.get()
        self.serial = next(_serials)  # Operands are older than their users, so this sorts any graph.

    @property
    def outputs(self) -> tuple[Tensor, ...]:
        count = len(self.types)
        return (Tensor(self, 0),) if count == 1 else tuple([Tensor(self, index) for index in range(count)])

    def __repr__(self) -> str:
        return f"<{self.op} in {self.layer!r}>"


class in_layer:
    """Record `path` as the origin of the nodes made in this block. A generator would slow every pass."""

    def __init__(self, path: str) -> None:
        self._path = path

    def __enter__(self) -> None:
        self._token = _current_layer.set(self._path)

    def __exit__(self, *_: object) -> None:
        _current_layer.reset(self._token)


class Operators(NamedTuple):
    """What a tensor's operators call. These are written with primitives, so the package puts them in."""

    unary: Callable[[str, Operand], Tensor]
    binary: Callable[[str, Operand, Operand], Tensor]
    subscript: Callable[[Tensor, object], Tensor]


def _operator(function: str) -> tuple[Callable[[Tensor, Operand], Tensor], ...]:
    """The method, and its reflected twin."""
    return (
        lambda x, other: Tensor.operators.binary(function, x, other),
        lambda x, other: Tensor.operators.binary(function, other, x),
    )


class Tensor:
    """One result of one node, with numpy's operators and indexing.

    `==` tells whether two are the same tensor; `ops.equal` compares their elements.
    """

    __slots__ = ("index", "node")
    __array_ufunc__ = None  # Makes `array * tensor` defer to the tensor.
    operators: ClassVar[Operators]

    def __init__(self, node: Node, index: int) -> None:
        self.node = node
        self.index = index

    @property
    def type(self) -> TensorType:
        return self.node.types[self.index]

    @property
    def dtype(self) -> DType:
        return self.node.types[self.index].dtype

    @property
    def shape(self) -> Shape:
        """An int for each known size, and a `Size` for each unknown one."""
        return self.node.types[self.index].shape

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

    def __getitem__(self, key: object) -> Tensor:
        return self.operators.subscript(self, key)

    def __neg__(self) -> Tensor:
        return self.operators.unary("negative", self)

    def __invert__(self) -> Tensor:
        return self.operators.unary("logical_not", self)

    __add__, __radd__ = _operator("add")
    __sub__, __rsub__ = _operator("subtract")
    __mul__, __rmul__ = _operator("multiply")
    __truediv__, __rtruediv__ = _operator("divide")
    __floordiv__, __rfloordiv__ = _operator("floor_divide")
    __mod__, __rmod__ = _operator("mod")
    __pow__, __rpow__ = _operator("power")
    __matmul__, __rmatmul__ = _operator("matmul")
    __and__, __rand__ = _operator("logical_and")
    __or__, __ror__ = _operator("logical_or")
    __lt__, __gt__ = _operator("less")
    __le__, __ge__ = _operator("less_equal")


# A tensor, or what `constant` makes one of.
Operand: TypeAlias = Tensor | Dim | float | str | NDArray | np.generic | Sequence["Operand"]
