"""Functions that combine rows by their ids: segment reductions, and scatters."""

from collections.abc import Callable
from typing import Literal, TypeAlias

from kerasimport.errors import UnsupportedError
from kerasimport.ir import Dim, Operand, Tensor
from kerasimport.ir.arguments import as_dim, as_real
from kerasimport.ir.arithmetic import cast, constant
from kerasimport.ir.primitives import SumRows
from kerasimport.ir.sizes import product
from kerasimport.ir.types import check_same_shape, normalize_axis
from kerasimport.ops.control import while_loop
from kerasimport.ops.elementwise import equal, maximum, minimum, where
from kerasimport.ops.reduction import cumsum, top_k
from kerasimport.ops.shaping import arange, concatenate, full, ones, reshape, take

Combination: TypeAlias = Literal["sum", "prod", "max", "min", "last"]
_PAIRWISE: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "sum": lambda a, b: a + b,
    "prod": lambda a, b: a * b,
    "max": maximum,
    "min": minimum,
    "last": lambda a, b: b,
}


def segment_reduce(x: Tensor, ids: Tensor, count: Dim, how: Combination = "sum", empty: float = 0) -> Tensor:
    """`count` rows, each made of the rows of `x` with its id, or `empty`. Rows with other ids are dropped.

    `ids` has the shape of the first axes of `x`.
    """
    if how not in list(_PAIRWISE):
        raise UnsupportedError(f"rows cannot be combined by {how!r:.60}")
    count, empty = as_dim(count), empty if isinstance(empty, int) else as_real(empty)
    check_same_shape(ids.shape, x.shape[: ids.ndim], "the sizes of the ids and of the data")
    row, length = x.shape[ids.ndim :], product(ids.shape)
    rows, ids = reshape(x, (length, product(row))), reshape(cast(ids, "int64"), (length,))
    ids = where((ids >= 0) & (ids < count), ids, count)  # Into a spare row.
    sizes = SumRows(count + 1)(ones((length, 1), "int64"), ids)[:count]
    if how == "sum":
        wide = rows if x.dtype.itemsize >= 4 or x.dtype.kind == "f" else cast(rows, "int32")
        combined = cast(SumRows(count + 1)(wide, ids)[:count], x.dtype)
    else:
        # Sorted by id, each segment ends with its result. A row in front serves the segments before any.
        _, order = top_k(ids * length + arange(length), length, largest=False)
        runs = take(rows, order) if how == "last" else _running(take(rows, order), take(ids, order), how)
        combined = take(
            concatenate([full((1, product(row)), empty, x.dtype), runs], 0), cumsum(sizes[:, 0], 0)
        )
    if how != "sum" or empty:
        combined = where(sizes > 0, combined, constant(empty, x.dtype))
    return reshape(combined, (count, *row))


def scatter(x: Tensor, ids: Tensor, updates: Operand, how: Combination = "last") -> Tensor:
    """`x`, with each of `updates` combined into the row that its id names. A bad id is an error."""
    count = x.shape[normalize_axis(0, x.ndim)]
    ids = take(arange(count), ids, wrap=False)
    combined = segment_reduce(cast(updates, x.dtype), ids, count, how)
    if how == "sum":
        return x + combined
    touched = segment_reduce(ones(ids.shape, "int32"), ids, count) > 0
    return where(reshape(touched, (count, *[1] * (x.ndim - 1))), _PAIRWISE[how](x, combined), x)


def _running(rows: Tensor, ids: Tensor, how: Combination) -> Tensor:
    """Each row combined with all before it that have its id. Every trip doubles how far it has looked."""
    places = arange(rows.shape[0])

    def trip(values: list[Tensor]) -> list[Tensor]:
        reach, so_far = values
        earlier = maximum(places - reach, 0)
        joins = (places >= reach) & equal(take(ids, earlier), ids)
        return [reach * 2, where(joins[:, None], _PAIRWISE[how](take(so_far, earlier), so_far), so_far)]

    return while_loop(lambda values: values[0] < rows.shape[0], trip, [constant(1, "int64"), rows])[1]
