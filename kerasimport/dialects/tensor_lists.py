"""Lists of tensors of one shape, which loops read and write: TensorFlow's tensor lists and TensorArray."""

from dataclasses import dataclass, replace

from kerasimport import ops
from kerasimport.dialects.found import FoundSizes
from kerasimport.dialects.known import known_value
from kerasimport.errors import UnsupportedError
from kerasimport.ir import Dim, DType, Operand, Shape, Size, Tensor, sizes
from kerasimport.ir.primitives import Binary, Gather, Range, Reshape, Where
from kerasimport.ir.types import STRING, check_same_shape


@dataclass(frozen=True)
class TensorList:
    """`items` holds them along its first axis, with zeros where nothing is written.

    It is None until a write tells their shape. A list that `grows` takes writes past its end.
    """

    size: Dim
    dtype: DType
    items: Tensor | None = None
    grows: bool = False
    found: FoundSizes | None = None  # Of a `size` that values decide.

    @classmethod
    def of(cls, items: Tensor) -> "TensorList":
        return cls(items.shape[0], items.dtype, items)

    def shaped(self, item_shape: Shape) -> "TensorList":
        if self.items is not None:
            return self
        blank = ops.full((self.size, *item_shape), "" if self.dtype == STRING else 0, self.dtype)
        return replace(self, items=self.found.keep(blank) if self.found else blank)

    def resized(self, size: Dim) -> "TensorList":
        if self.items is None or size == self.size:
            return replace(self, size=size)
        pads = [(0, sizes.maximum(size - self.size, 0)), *[(0, 0)] * (self.items.ndim - 1)]
        items = ops.reshape(ops.pad(self.items, pads)[:size], (size, *self.items.shape[1:]))
        return replace(self, size=size, items=items)

    def stack(self) -> Tensor:
        if self.items is None:
            raise UnsupportedError("a list of tensors is read before anything tells the shape of its items")
        return self.items

    def read(self, index: Operand) -> Tensor:
        """One item, or one for each of several indices."""
        return ops.take(self.stack(), index, wrap=False)

    def write(self, index: Operand, value: Operand) -> "TensorList":
        item, place = ops.cast(value, self.dtype), known_value(index)
        grows = self.grows and isinstance(place, int | Size)
        into = (self.resized(sizes.maximum(self.size, place + 1)) if grows else self).shaped(item.shape)
        items = into.stack()
        check_same_shape(item.shape, items.shape[1:], "the sizes of a list's items")
        places = ops.arange(into.size)
        chosen = ops.equal(places, ops.take(places, index, wrap=False))  # A bad index is an error.
        chosen = ops.reshape(chosen, (into.size, *[1] * item.ndim))
        return replace(into, items=ops.where(chosen, ops.reshape(item, items.shape[1:]), items))


def last_write(items: Tensor) -> tuple[Tensor, Tensor, Tensor] | None:
    """The earlier items, the index and the value, if `TensorList.write` made `items`."""
    if not isinstance(items.node.op, Where):
        return None
    chosen, value, before = items.node.inputs
    test = (chosen.node.inputs[0] if isinstance(chosen.node.op, Reshape) else chosen).node
    if test.op != Binary("equal") or value.shape != items.shape[1:] or chosen.ndim != items.ndim:
        return None
    places, checked = test.inputs
    is_write = places.node.op == Range(items.shape[0]) and checked.node.inputs[:1] == (places,)
    return (
        (before, checked.node.inputs[1], value) if is_write and checked.node.op == Gather(0, False) else None
    )
