"""Functions that make tensors and move their elements. Operand size may be an unknown one from `x.shape`."""

from collections.abc import Sequence
from numbers import Integral

from numpy.typing import DTypeLike

from kerasimport.errors import ShapeError, UnsupportedError
from kerasimport.ir import Dim, Operand, Size, Tensor
from kerasimport.ir.arguments import as_dim, as_list, as_pairs, as_real, as_shape
from kerasimport.ir.arithmetic import cast, constant, promote
from kerasimport.ir.indexing import slice_axis
from kerasimport.ir.primitives import Broadcast, Concat, Gather, Pad, Range, Reshape, TakeAlong, Transpose
from kerasimport.ir.sizes import product
from kerasimport.ir.types import STRING, broadcast_shapes, format_shape, normalize_axes, normalize_axis
from kerasimport.ops.elementwise import equal

_MOST_PARTS = 2**16


def full(shape: Sequence[Dim], value: Operand, dtype: DTypeLike | None = None) -> Tensor:
    return broadcast_to(constant(value, dtype), shape)


def zeros(shape: Sequence[Dim], dtype: DTypeLike = "float32") -> Tensor:
    return full(shape, 0, dtype)


def ones(shape: Sequence[Dim], dtype: DTypeLike = "float32") -> Tensor:
    return full(shape, 1, dtype)


def arange(size: Dim, dtype: DTypeLike = "int64") -> Tensor:
    """From 0 up to `size`, without it. For another start or step, write `start + step * arange(count)`."""
    if isinstance(dtype, Integral | Size):
        right = f"ops.arange({dtype})" if size == 0 else f"{size} + ops.arange({dtype} - {size})"
        raise ShapeError(f"arange takes a size and a dtype, not a start and a stop: write {right}")
    return cast(Range(as_dim(size))(), dtype)


def one_hot(indices: Tensor, depth: Dim, dtype: DTypeLike = "float32") -> Tensor:
    """An index outside 0..depth gives a row of zeros."""
    return cast(equal(cast(indices, "int64")[..., None], arange(depth)), dtype)


def reshape(x: Tensor, shape: Sequence[Dim]) -> Tensor:
    """One size may be -1."""
    sizes = as_shape(shape)
    if sizes.count(-1) == 1:
        total, known = product(x.shape), product(size for size in sizes if size != -1)
        if known == 0:
            raise ShapeError(f"cannot reshape {format_shape(x.shape)} to {format_shape(sizes)}")
        sizes = tuple(total // known if size == -1 else size for size in sizes)
    # With the unknown batch set aside, a mismatch shows now rather than at the first run.
    rows_known = sizes[:1] == x.shape[:1] and all(isinstance(size, int) for size in sizes[1:] + x.shape[1:])
    if rows_known and product(sizes[1:]) != product(x.shape[1:]):
        raise ShapeError(f"cannot reshape {format_shape(x.shape)} to {format_shape(shape)}")
    return x if sizes == x.shape else Reshape(sizes)(x)


def expand_dims(x: Tensor, axis: int) -> Tensor:
    axis = normalize_axis(axis, x.ndim + 1)
    return reshape(x, (*x.shape[:axis], 1, *x.shape[axis:]))


def squeeze(x: Tensor, axis: int | Sequence[int]) -> Tensor:
    axes = normalize_axes(axis, x.ndim)
    return reshape(x, [size for place, size in enumerate(x.shape) if place not in axes])


def transpose(x: Tensor, order: Sequence[int] | None = None) -> Tensor:
    unchanged = tuple(range(x.ndim))
    axes = tuple(normalize_axis(n, x.ndim) for n in as_list(unchanged[::-1] if order is None else order))
    return x if axes == unchanged else Transpose(axes)(x)


def moveaxis(x: Tensor, source: int, destination: int) -> Tensor:
    order = list(range(x.ndim))
    order.insert(normalize_axis(destination, x.ndim), order.pop(normalize_axis(source, x.ndim)))
    return transpose(x, order)


def broadcast_to(x: Tensor, shape: Sequence[Dim]) -> Tensor:
    sizes = as_shape(shape)
    return x if sizes == x.shape else Broadcast(sizes)(x)


def concatenate(parts: Sequence[Operand], axis: int = -1) -> Tensor:
    tensors = promote(*parts)
    return tensors[0] if len(tensors) == 1 else Concat(normalize_axis(axis, tensors[0].ndim))(*tensors)


def stack(parts: Sequence[Operand], axis: int = 0) -> Tensor:
    return concatenate([expand_dims(part, axis) for part in promote(*parts)], axis)


def split(x: Tensor, sizes: int | Sequence[Dim], axis: int = -1) -> list[Tensor]:
    """Cut an axis into a number of equal parts, or into parts of the given sizes."""
    axis = normalize_axis(axis, x.ndim)
    total = x.shape[axis]
    if isinstance(sizes, int) and not 0 < sizes <= _MOST_PARTS:
        raise ShapeError(f"an axis cannot be split into {sizes} parts")
    lengths = [total // sizes] * sizes if isinstance(sizes, int) else as_shape(sizes)
    left_over = total - sum(lengths)
    if (isinstance(left_over, int) and left_over) or any(isinstance(n, int) and n < 0 for n in lengths):
        raise ShapeError(f"an axis of size {total} cannot be split into {sizes}")
    parts: list[Tensor] = []
    start: Dim = 0
    for length in lengths:
        parts.append(slice_axis(x, axis, start, start + length))
        start += length
    return parts


def flip(x: Tensor, axis: int | Sequence[int]) -> Tensor:
    for flipped in normalize_axes(axis, x.ndim):
        x = slice_axis(x, flipped, None, None, -1)
    return x


def repeat(x: Tensor, count: Dim, axis: int) -> Tensor:
    """Repeat each element along `axis` in place."""
    axis = normalize_axis(axis, x.ndim)
    return _copies(x, axis, as_dim(count), axis + 1)


def tile(x: Tensor, counts: Sequence[Dim]) -> Tensor:
    counts = as_shape(counts)
    x = reshape(x, (1,) * (len(counts) - x.ndim) + x.shape)
    for axis, count in enumerate(counts, x.ndim - len(counts)):
        x = _copies(x, axis, count, axis)
    return x


def _copies(x: Tensor, axis: int, count: Dim, new_axis: int) -> Tensor:
    if count == 1:
        return x
    shape = (*x.shape[:axis], x.shape[axis] * count, *x.shape[axis + 1 :])
    if x.shape[axis] == 1:
        return broadcast_to(x, shape)
    spread = broadcast_to(expand_dims(x, new_axis), (*x.shape[:new_axis], count, *x.shape[new_axis:]))
    return reshape(spread, shape)


def pad(x: Tensor, pads: Sequence[Sequence[Dim]], mode: str = "constant", value: float = 0) -> Tensor:
    """Pad each axis by (front, behind), in numpy's mode constant, reflect, symmetric, edge or wrap."""
    pairs = as_pairs(pads, as_dim)
    padded = Pad(pairs, value if x.dtype == STRING or isinstance(value, Integral) else as_real(value))(x)
    if mode == "constant":
        return padded if any(map(any, pairs)) else x
    for axis, (front, behind) in enumerate(pairs):
        parts = [_border(x, axis, front, mode)] if front else []
        after = [flip(_border(flip(x, axis), axis, behind, mode), axis)] if behind else []
        x = concatenate([*parts, x, *after], axis)
    return x


def _border(x: Tensor, axis: int, count: Dim, mode: str) -> Tensor:
    """The cells that `mode` puts in front of an axis."""
    if mode == "edge":
        return repeat(slice_axis(x, axis, 0, 1), count, axis)
    if mode not in ("reflect", "symmetric", "wrap"):
        raise UnsupportedError(f"the padding mode {mode!r} is not supported")
    skip = int(mode == "reflect")
    cells = slice_axis(x, axis, -count, None) if mode == "wrap" else slice_axis(x, axis, skip, count + skip)
    if isinstance(cells.shape[axis], int) and isinstance(count, int) and cells.shape[axis] != count:
        raise UnsupportedError(f"{mode} padding of {count} on an axis of size {x.shape[axis]}")
    cells = Reshape((*x.shape[:axis], count, *x.shape[axis + 1 :]))(cells)  # Fails if the axis is too short.
    return cells if mode == "wrap" else flip(cells, axis)


def take(x: Tensor, indices: Operand, axis: int = 0, wrap: bool = True) -> Tensor:
    """Negative indices count from the end if `wrap`, and are an error otherwise."""
    return Gather(normalize_axis(axis, x.ndim), wrap)(x, _as_indices(indices))


def take_along_axis(x: Tensor, indices: Operand, axis: int) -> Tensor:
    axis, picks = normalize_axis(axis, x.ndim), _as_indices(indices)
    if picks.ndim != x.ndim:
        raise ShapeError(f"indices {format_shape(picks.shape)} do not fit {format_shape(x.shape)}")
    others = broadcast_shapes(*(t.shape[:axis] + t.shape[axis + 1 :] for t in (x, picks)))
    operands = [broadcast_to(t, (*others[:axis], t.shape[axis], *others[axis:])) for t in (x, picks)]
    return TakeAlong(axis)(*operands)


def _as_indices(indices: Operand) -> Tensor:
    tensor = constant(indices)
    return tensor if tensor.dtype.name in ("int32", "int64") else cast(tensor, "int64")
