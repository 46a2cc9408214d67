"""Sizes that a file's code computes from values, such as `reduce_max(lengths)`."""

from kerasimport import ops
from kerasimport.dialects.context import Context
from kerasimport.dialects.known import as_size, known_value
from kerasimport.ir import Dim, Tensor
from kerasimport.ir.primitives import RangeTo


class FoundSizes:
    """Reads sizes that may be known only at run time. What is made with them must pass through `keep`."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._ranges: list[Tensor] = []

    def __bool__(self) -> bool:
        return bool(self._ranges)

    def size(self, value: object) -> Dim:
        if not isinstance(value, Tensor) or known_value(value) is not None:
            return as_size(value)
        finder = RangeTo(f"counted_{next(self._context.size_numbers)}")
        count = ops.reshape(ops.cast(value, "int64"), ())
        check = ops.take(ops.arange(1), ops.minimum(count, 0), wrap=False)  # A negative size is an error.
        self._ranges.append(finder(count + check))
        return self._ranges[-1].shape[0]

    def keep(self, y: Tensor) -> Tensor:
        """`y`, as a tensor that needs the ops that find the sizes, so that no pass drops those."""
        for numbers in self._ranges:
            y = ops.take(y[None], ops.sum(ops.pad(numbers, [(1, 0)])[:1]))
        return y
