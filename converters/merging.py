"""Layers that join several inputs, and what becomes of their masks."""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import TypeVar

from kerasimport import Layer, Tensor, converts, ops
from kerasimport.errors import BadFileError

T = TypeVar("T")
_Masked = tuple[Tensor, Tensor | None]
_FEW_SHAPES = 8
_ELEMENTWISE: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "Add": operator.add,
    "Average": operator.add,
    "Subtract": operator.sub,
    "Multiply": operator.mul,
    "Maximum": ops.maximum,
    "Minimum": ops.minimum,
}


@converts(*_ELEMENTWISE, mask="own")
def elementwise(layer: Layer, *inputs: ops.Operand) -> Tensor:
    return merge(layer, layer.class_name, _operands(layer, inputs))


def _operands(layer: Layer, arguments: Sequence[ops.Operand]) -> list[Tensor]:
    """Keras 3's HDF5 files may spread the list over several arguments. tf.keras allows constants."""
    given = arguments[0] if len(arguments) == 1 and isinstance(arguments[0], list | tuple) else arguments
    if not given:
        raise BadFileError("it is called without inputs")
    return [x if isinstance(x, Tensor) else ops.constant(x, layer.dtype) for x in given]


def merge(layer: Layer, kind: str, inputs: list[Tensor]) -> Tensor:
    masks = [layer.mask_of(x) for x in inputs]
    rank = max(x.ndim for x in inputs)
    operands = [x[:, *[None] * (rank - x.ndim)] if x.ndim else x for x in inputs]
    skips = kind in ("Multiply", "Maximum", "Minimum") and ops.tensors_in(masks)
    if skips and layer.writer.merges_skip_masked_values:
        # An operand that Keras has to give more axes loses its mask on the way.
        kept = [m if x.ndim == rank else None for x, m in zip(inputs, masks, strict=True)]
        y = _skipping_masked(kind, operands, kept)
    else:
        y = _fold(_ELEMENTWISE[kind], operands)
    return layer.masked(y / len(inputs) if kind == "Average" else y, _merged_mask(layer, masks))


def _fold(combine: Callable[[T, T], T], items: list[T]) -> T:
    """From the left, as Keras does. Many operands of different unknown sizes go by halves instead, since
    each step from the left would carry a formula of all the sizes before it.
    """
    if len({ops.tensors_in(item)[0].shape for item in items}) <= _FEW_SHAPES:
        return reduce(combine, items)
    half = len(items) // 2
    return combine(_fold(combine, items[:half]), _fold(combine, items[half:]))


def _merged_mask(layer: Layer, masks: list[Tensor | None]) -> Tensor | None:
    present = list(dict.fromkeys(mask for mask in masks if mask is not None))
    if not present or layer.writer.loses_masks_of_lists:
        return None
    if len(set(masks)) == 1:
        return masks[0]
    if layer.writer.merges_masks_with_or:
        return None if None in masks else _fold(operator.or_, present)
    return _fold(operator.and_, present)


def _skipping_masked(kind: str, operands: list[Tensor], masks: list[Tensor | None]) -> Tensor:
    kept = [None if mask is None else mask[..., None] for mask in masks]
    if kind == "Multiply":
        factors = [x if m is None else ops.where(m, x, 1) for x, m in zip(operands, kept, strict=True)]
        y = _fold(operator.mul, factors)
        return y if None in kept else ops.where(_fold(operator.or_, ops.tensors_in(kept)), y, 0)

    def combine(left: _Masked, right: _Masked) -> _Masked:
        (y, seen), (operand, mask) = left, right
        x = operand if mask is None else ops.where(mask, operand, y)
        y = _ELEMENTWISE[kind](y if seen is None else ops.where(seen, y, x), x)
        return y, None if mask is None or seen is None else seen | mask

    return _fold(combine, list(zip(operands, kept, strict=True)))[0]


@converts("Concatenate", mask="own")
def concatenate(layer: Layer, *inputs: ops.Operand) -> Tensor:
    return join(layer, _operands(layer, inputs), layer.read("axis", int, -1))


def join(layer: Layer, inputs: list[Tensor], axis: int) -> Tensor:
    y, masks = ops.concatenate(inputs, axis), [layer.mask_of(x) for x in inputs]
    if not ops.tensors_in(masks) or layer.writer.loses_masks_of_lists:
        return layer.masked(y, None)
    if axis % y.ndim == y.ndim - 1 and len(set(masks)) == 1 and ops.tensors_in(masks)[0].ndim < y.ndim:
        return layer.masked(y, masks[0])
    cells = [
        ops.ones(x.shape, bool)
        if m is None
        else ops.broadcast_to(m if m.ndim == x.ndim else m[..., None], x.shape)
        for x, m in zip(inputs, masks, strict=True)
    ]
    combine = ops.any if layer.writer.merges_masks_with_or else ops.all
    if axis % y.ndim == y.ndim - 1:
        cells = [combine(part, -1, keepdims=True) for part in cells]
    return layer.masked(y, combine(ops.concatenate(cells, axis), -1))


@converts("Dot", mask="drop")
def dot(layer: Layer, *inputs: ops.Operand) -> Tensor:
    operands, axes = _operands(layer, inputs), layer.ints("axes", 2)
    if len(operands) != 2:
        raise BadFileError(f"it needs 2 inputs, but gets {len(operands)}")
    if layer.get("normalize", False):
        writer = layer.writer.undoubted  # The floor matters only for vectors that are all but zero.
        floor = 1e-14 if writer.floors_norm_at_epsilon else 1e-12
        floor = 1e-7 if writer.floors_squared_norm_at_epsilon else floor
        operands = [ops.l2_normalize(x, axis, floor) for x, axis in zip(operands, axes, strict=True)]
    return batch_dot(layer, operands[0], operands[1], axes)


def batch_dot(layer: Layer, a: Tensor, b: Tensor, axes: Sequence[int]) -> Tensor:
    """The writer's own `K.batch_dot`, which differs between releases."""
    pair = [axis % max(x.ndim, 1) for axis, x in zip(axes, (a, b), strict=True)]
    y: Tensor = layer.backend.call("K.batch_dot", a, b, pair)
    return y
