"""numpy's indexing of a symbolic tensor."""

from typing import Any

from kerasimport.errors import ShapeError, UnsupportedError
from kerasimport.ir.arguments import as_dim, as_int
from kerasimport.ir.arithmetic import constant
from kerasimport.ir.nodes import Tensor
from kerasimport.ir.primitives import Gather, Reshape, Slice
from kerasimport.ir.sizes import Dim, Size, least, maximum, minimum


def index(x: Tensor, key: object) -> Tensor:
    """Index with ints, sizes, slices, None, an ellipsis, and at most one array of integers."""
    items = _without_ellipsis(list(key) if isinstance(key, tuple) else [key], x.ndim)
    arrays = [place for place, item in enumerate(items) if _is_array(item)]
    picks = [place for place, item in enumerate(items) if item is not None and not isinstance(item, slice)]
    if len(arrays) > 1 or (arrays and picks[-1] - picks[0] >= len(picks)):
        raise UnsupportedError("indexing with several arrays, or with an array and a distant int")
    shape: list[Dim] = []
    axis = 0
    for item in items:
        if item is None:
            shape.append(1)
        elif isinstance(item, slice):
            x = _slice(x, axis, item)
            shape.append(x.shape[axis])
            axis += 1
        elif _is_array(item) or isinstance(x.shape[axis], Size) or isinstance(item, Size):
            indices = constant(item)
            if indices.dtype.kind not in "iu":
                raise UnsupportedError(f"indexing with {indices.dtype} values")
            x = Gather(axis)(x, indices)
            shape += indices.shape
            axis += indices.ndim
        else:
            x = _pick(x, axis, as_int(item))
            axis += 1
    return x if tuple(shape) == x.shape else Reshape(tuple(shape))(x)


def slice_axis(x: Tensor, axis: int, start: Dim | None, stop: Dim | None, step: int | None = None) -> Tensor:
    start, stop = (n if n is None else as_dim(n) for n in (start, stop))
    step = 1 if step is None else as_int(step)
    if step == 0:
        raise ShapeError("a slice's step cannot be zero")
    if step == 1 and start in (None, 0) and stop in (None, x.shape[axis]):
        return x
    return Slice(axis, start, stop, step)(x)


def _slice(x: Tensor, axis: int, cut: slice) -> Tensor:
    """Unlike `slice_axis`, this takes bounds of unknown sign, which may count from either end."""
    size, step = x.shape[axis], 1 if cut.step is None else as_int(cut.step)
    if step < 0 and (cut.start, cut.stop) != (None, None):
        # Forwards through the reversed axis, since ONNX clamps a backward start unlike Python.
        start, stop = (n if n is None else -as_dim(n) - 1 for n in (cut.start, cut.stop))
        return _slice(slice_axis(x, axis, None, None, -1), axis, slice(start, stop, -step))

    def from_front(bound: Dim | None) -> Dim | None:
        if not isinstance(bound, Size) or least(bound) >= 0 or least(-bound) > 0:
            return bound
        is_negative = minimum(maximum(-bound, 0), 1)
        return maximum(bound + is_negative * size, 0)

    return slice_axis(x, axis, from_front(cut.start), from_front(cut.stop), step)


def _pick(x: Tensor, axis: int, position: int) -> Tensor:
    picked = slice_axis(x, axis, position, position + 1 or None)
    if picked.shape[axis] != 1:
        raise ShapeError(f"index {position} is outside axis {axis}, of size {x.shape[axis]}")
    return picked


def _is_array(item: object) -> bool:
    return isinstance(item, Tensor | list | tuple) or getattr(item, "ndim", 0) > 0


def _without_ellipsis(items: list[Any], ndim: int) -> list[Any]:
    places = [place for place, item in enumerate(items) if item is Ellipsis] or [len(items)]
    unnamed = ndim - sum(item is not None and item is not Ellipsis for item in items)
    if len(places) > 1 or unnamed < 0:
        raise ShapeError(f"too many indices for a tensor of rank {ndim}")
    return items[: places[0]] + [slice(None)] * unnamed + items[places[0] + 1 :]
