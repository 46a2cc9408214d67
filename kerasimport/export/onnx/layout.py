"""How a tensor's axes are arranged in the ONNX graph.

A layout lists, for each axis of the ONNX value, the IR axis that it holds. None is an added axis of size 1,
and an IR axis of size 1 may be left out. A value keeps its layout until some op needs another, so that
Transposes stand only at real borders.
"""

from typing import NamedTuple, TypeAlias

from kerasimport.ir import Dim, Shape

Layout: TypeAlias = tuple[int | None, ...]


class Value(NamedTuple):
    name: str
    layout: Layout


def plain(ndim: int) -> Layout:
    return tuple(range(ndim))


def channels_first(ndim: int) -> Layout:
    """A sequence becomes an image of one row, since ONNX Runtime's fast convolutions take only images."""
    return (0, 2, None, 1) if ndim == 3 else (0, ndim - 1, *range(1, ndim - 1))


def time_major(ndim: int) -> Layout:
    return (1, 0, *range(2, ndim))


def stored_shape(shape: Shape, layout: Layout) -> Shape:
    return tuple(1 if axis is None else shape[axis] for axis in layout)


def canonical(shape: Shape, layout: Layout) -> Layout:
    """`layout` with None for every axis of size 1, so that equal arrangements compare equal."""
    return tuple(None if axis is None or shape[axis] == 1 else axis for axis in layout)


def memory_order(shape: Shape, layout: Layout) -> list[int]:
    return [axis for axis in canonical(shape, layout) if axis is not None]


def is_permuted(shape: Shape, layout: Layout) -> bool:
    order = memory_order(shape, layout)
    return order != sorted(order)


def completed(layout: Layout, ndim: int) -> Layout:
    """`layout` with a place for every axis. Those that it left out take the added axes, or go last."""
    missing = [axis for axis in range(ndim) if axis not in layout]
    filled = [missing.pop(0) if axis is None and missing else axis for axis in layout]
    return (*filled, *missing)


def without(layout: Layout, axes: tuple[int, ...], *, keep_places: bool = False) -> Layout:
    """The layout after `axes` are removed. With `keep_places`, they stay behind as added axes."""
    kept = [None if axis in axes else axis for axis in layout if keep_places or axis not in axes]
    return tuple(axis if axis is None else axis - sum(gone < axis for gone in axes) for axis in kept)


def after_reshape(before: Shape, layout: Layout, after: Shape) -> Layout | None:
    """A layout for the reshaped tensor that needs no Transpose, if each merged run of axes lies together."""
    groups = _matching_runs(before, after)
    if groups is None:
        return None
    order = memory_order(before, layout)
    for old, _ in groups:
        if order[order.index(old[0]) :][: len(old)] != old:
            return None
    replacement = {old[0]: new for old, new in groups}
    runs = ([None] if axis is None else replacement.get(axis, []) for axis in canonical(before, layout))
    return tuple(new for run in runs for new in run)


def _matching_runs(before: Shape, after: Shape) -> list[tuple[list[int], list[int]]] | None:
    """The shortest runs of axes that hold the same cells in both shapes. Axes of size 1 are left out."""
    ends = _running_products(after)
    groups, old, done = [], [], -1
    for total, axis in _running_products(before).items():
        old.append(axis)
        if total in ends:
            groups.append((old, [new for new in ends.values() if done < new <= ends[total]]))
            old, done = [], ends[total]
    return None if old or 0 in before or done != max(ends.values(), default=-1) else groups


def _running_products(shape: Shape) -> dict[Dim, int]:
    products: dict[Dim, int] = {}
    total: Dim = 1
    for axis, size in enumerate(shape):
        if size != 1:
            products[total := total * size] = axis
    return products
