"""Functions that pick elements: by position, by index or by a condition."""

import operator
from collections.abc import Callable
from typing import Literal

import numpy as np

from kerasimport import ops
from kerasimport.dialects.arguments import AtLeast1D, AtLeast2D, as_list, as_operand, as_tensor
from kerasimport.dialects.context import ArgumentError, Context
from kerasimport.dialects.flagged import coordinates, keep_flagged
from kerasimport.dialects.known import as_int, known, known_value
from kerasimport.dialects.operators import subscript
from kerasimport.dialects.shaping import moveaxis
from kerasimport.dialects.table import define
from kerasimport.dialects.values import equally_long, is_symbolic, operands, size_of, tensor, widened
from kerasimport.errors import ShapeError, UnsupportedError
from kerasimport.ir import NDArray, Operand, Shape, Size, Tensor, sizes
from kerasimport.ir.types import normalize_axis
from kerasimport.support.structures import leaves

_SLICE = ("start", "stop", "step")  # As Keras 2 saves one.


@define("tf.__operators__.getitem keras.ops.get_item", x="tensor", key="slice_spec")
def get_item(x: Tensor, key: object = None, var: None = None) -> object:
    """Here a list is one entry per axis, as a tuple is."""
    items = [
        slice(*map(item.get, _SLICE)) if isinstance(item, dict) and item.keys() >= {*_SLICE} else item
        for item in (key if isinstance(key, list | tuple) else [key])
    ]
    return subscript(x, tuple(items))


@define("tf.strided_slice tf.raw_ops.StridedSlice", input_="input")
def strided_slice(
    input_: Tensor,
    begin: Shape,
    end: Shape,
    strides: Shape | None = None,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    var: None = None,
) -> object:
    steps = (1,) * len(begin) if strides is None else strides
    equally_long("begin, end and strides", begin, end, steps)
    key: list[object] = []
    for place, (start, stop, step) in enumerate(zip(begin, end, steps, strict=True)):
        bit = 1 << place
        if bit & (ellipsis_mask | new_axis_mask):
            key.append(... if bit & ellipsis_mask else None)
        elif bit & shrink_axis_mask:
            key.append(start)
        else:
            key.append(slice(None if bit & begin_mask else start, None if bit & end_mask else stop, step))
    return get_item(input_, key, var)


@define("tf.gather")
def gather(
    params: Tensor,
    indices: Tensor,
    validate_indices: object = None,
    axis: int | None = None,
    batch_dims: int = 0,
) -> Tensor:
    """TensorFlow does not use `validate_indices` either."""
    x, picks, shared = params, indices, batch_dims + indices.ndim * (batch_dims < 0)
    along = normalize_axis(shared if axis is None else axis, x.ndim)
    if not shared:
        return ops.take(x, picks, along, wrap=False)
    spread = [*picks.shape[:shared], *[1] * (along - shared), -1, *[1] * (x.ndim - along - 1)]
    shape = (*x.shape[:along], *picks.shape[shared:], *x.shape[along + 1 :])
    return ops.reshape(ops.take_along_axis(x, ops.reshape(picks, spread), along), shape)


define("K.gather")(lambda reference, indices: ops.take(reference, indices))


@define("tf.nn.embedding_lookup")
def embedding_lookup(
    params: Operand,
    ids: Tensor,
    max_norm: None = None,
    *,
    partition_strategy: object = None,
    validate_indices: object = None,
) -> Tensor:
    if isinstance(params, list | tuple) and any(isinstance(part, Tensor) for part in params):
        raise UnsupportedError("embedding_lookup in a partitioned table is not supported")
    return gather(tensor(params), ids)


@define("tf.{,manip.}gather_nd tf.raw_ops.GatherNd")
def gather_nd(params: Tensor, indices: AtLeast1D, batch_dims: int = 0) -> Tensor:
    x, picks, shared = params, ops.cast(indices, "int64"), batch_dims
    end = shared + as_int(picks.shape[-1], "the length of an index")
    extents = list(x.shape[shared:end])
    strides = [sizes.product(extents[place + 1 :]) for place in range(len(extents))]
    inside = ops.all((picks >= 0) & (picks < extents), -1)
    # An index that is out of range on one axis must not land on another element.
    flat = ops.where(inside, ops.sum(picks * strides, -1), sizes.product(extents))
    merged = ops.reshape(x, (*x.shape[:shared], sizes.product(extents), *x.shape[end:]))
    return gather(merged, flat, batch_dims=shared)


@define("{keras.ops,T}.take")
def take(x: Tensor, indices: Tensor, axis: int | None = None) -> Tensor:
    if axis is None:
        return ops.take(ops.reshape(x, [-1]), indices)
    return ops.take(x, indices, axis)


@define("keras.ops.take_along_axis")
def take_along_axis(x: Tensor, indices: Tensor, axis: int | None = None) -> Tensor:
    return take(x, indices) if axis is None else ops.take_along_axis(x, indices, axis)


def true_places(condition: Operand) -> NDArray:
    """A row of indices for each element that is not zero."""
    flags = known(condition, "the number of places that where() or nonzero() finds with one argument")
    if leaves(flags, Size):
        raise UnsupportedError("where() and nonzero() are not supported on unknown sizes")
    return np.argwhere(np.array(flags, ndmin=1))


@define("tf.where_v2 T.switch tf.raw_ops.SelectV2", x="t ift", y="e iff", condition="cond")
def where(context: Context, condition: Operand, x: Operand | None = None, y: Operand | None = None) -> Tensor:
    if x is not None and y is not None:
        return ops.where(tensor(condition), *operands(x, y))
    if x is not None or y is not None:
        raise ArgumentError("x and y must both be given, or neither")
    if (flags := known_value(condition)) is None or is_symbolic(flags):
        return coordinates(context, as_tensor(condition, "the only argument", rank=1))
    return tensor(true_places(flags))


@define("{keras.ops,T}.where", x="x1 ift", y="x2 iff", condition="cond")
def where_in_keras(
    context: Context, condition: Operand, x: Operand | None = None, y: Operand | None = None
) -> object:
    if x is None and y is None:
        return tuple(tensor(places, "int32") for places in true_places(condition).T)
    return where(context, condition, x, y)


@define("tf1.where tf.select tf.raw_ops.Select", x="t", y="e")
def where_by_rows(
    context: Context, condition: Tensor, x: Operand | None = None, y: Operand | None = None
) -> Tensor:
    """A condition of lower rank lines up with the first axes, not with the last."""
    missing = 0 if x is None else tensor(x).ndim - condition.ndim
    return where(context, ops.reshape(condition, condition.shape + (1,) * missing), x, y)


@define("tf.where")
def where_by_version(
    context: Context, condition: Tensor, x: Operand | None = None, y: Operand | None = None
) -> Tensor:
    differs = x is not None and condition.ndim == 1 < tensor(x).ndim
    by_rows = differs and context.on_tensorflow_1("tf.where")
    return (where_by_rows if by_rows else where)(context, condition, x, y)


def value_of(branch: object) -> object:
    return branch() if callable(branch) else branch


@define(
    "K.switch {tf,keras.ops}.cond",
    condition="pred",
    then_expression="true_fn fn1",
    else_expression="false_fn fn2",
)
def switch(context: Context, condition: Operand, then_expression: object, else_expression: object) -> object:
    decided, test = known_value(condition), tensor(condition)
    if isinstance(decided, int | float):
        return value_of(then_expression if decided else else_expression)
    first, second = value_of(then_expression), value_of(else_expression)
    if isinstance(first, list | tuple) and leaves(first, Tensor) and test.ndim == 0:
        equally_long("the results of the two branches", first, others := as_list(second, "a branch"))
        return [switch(context, condition, a, b) for a, b in zip(first, others, strict=True)]
    x, y = as_operand(first, "a branch"), as_operand(second, "a branch")
    shape = tensor(x).shape
    if test.ndim == 0 and shape != tensor(y).shape and not context.writer.switch_takes_unlike_branches:
        raise ShapeError("the two branches have different shapes, and the choice depends on a tensor's value")
    broadcasts = context.writer.switch_is_elementwise
    if test.ndim == 1 < len(shape) and not broadcasts:
        broadcasts = context.writer.switch_broadcasts or (
            shape[0] != test.shape[0] == shape[-1] and not context.writer.runs_tensorflow_1
        )
    return (where if broadcasts else where_by_rows)(context, test, x, y)


@define("tf.{map_fn,vectorized_map} {K.map_fn,keras.ops.map}", fn="f", elems="xs")
def map_over_rows(
    fn: object, elems: object, dtype: object = None, *, fn_output_signature: object = None
) -> Tensor:
    """The dtypes only announce what `fn` gives."""
    if not callable(fn) or isinstance(fn, type) or not isinstance(elems, Tensor):
        raise UnsupportedError("a map is supported only of a function over one tensor")

    def step(row: Tensor, _: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        if not isinstance(y := fn(row[0]), Tensor):
            raise UnsupportedError("a map is supported only of a function that gives one tensor")
        return y[None], []

    return ops.rnn(step, elems[None], [])[0][0]


@define("tf.boolean_mask", x="tensor")
def boolean_mask(context: Context, x: Tensor, mask: Operand, axis: int | None = None) -> Tensor:
    along, flags = axis or 0, known_value(mask)
    if not isinstance(flags, list) or is_symbolic(flags) or np.shape(flags) != (size_of(x, along),):
        return keep_flagged(context, x, tensor(mask), along)
    return ops.take(x, tensor(np.flatnonzero(flags)), along)


def _diagonal_offsets(x: Tensor) -> Tensor:
    """For each cell of a matrix, its column minus its row."""
    return ops.arange(x.shape[-1]) - ops.arange(x.shape[-2])[:, None]


def _kept(x: Tensor, keep: Tensor) -> Tensor:
    return x & keep if x.dtype.kind == "b" else ops.where(keep, x, 0)


@define("keras.ops.tril", operator.le)
@define("keras.ops.triu", operator.ge)
def triangle(compare: Callable[..., Tensor], x: AtLeast2D, k: Operand = 0) -> Tensor:
    return _kept(x, compare(_diagonal_offsets(x), k))


@define("tf.{matrix_band_part,linalg.band_part} tf.raw_ops.MatrixBandPart")
def band_part(input: AtLeast2D, num_lower: Tensor, num_upper: Tensor) -> Tensor:
    offsets, below, above = _diagonal_offsets(input), num_lower, num_upper
    return _kept(input, ((below < 0) | (-offsets <= below)) & ((above < 0) | (offsets <= above)))


@define("tf.{matrix_diag,linalg.diag} tf.raw_ops.MatrixDiag")
def diagonal_matrix(diagonal: AtLeast1D) -> Tensor:
    square = ops.broadcast_to(diagonal[..., None], (*diagonal.shape, diagonal.shape[-1]))
    return _kept(square, ops.equal(_diagonal_offsets(square), 0))


@define("keras.ops.diagonal")
def diagonal(x: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    y = moveaxis(x, (axis1, axis2), (-2, -1))[..., max(-offset, 0) :, max(offset, 0) :]
    places = ops.arange(sizes.minimum(*y.shape[-2:])) * (y.shape[-1] + 1)
    return ops.take(ops.reshape(y, (*y.shape[:-2], y.shape[-2] * y.shape[-1])), places, -1)


define("tf.{matrix_diag_part,linalg.diag_part} tf.raw_ops.MatrixDiagPart")(
    lambda input: diagonal(input, 0, -2, -1)
)
define("tf.{,linalg.}trace")(lambda x: ops.sum(diagonal(x, 0, -2, -1), -1))


@define("keras.ops.trace")
def trace(x: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    return ops.sum(widened(diagonal(x, offset, axis1, axis2)), -1)


@define("tf.reverse_sequence tf.raw_ops.ReverseSequence", seq_axis="seq_dim", batch_axis="batch_dim")
def reverse_sequence(
    input: Tensor, seq_lengths: Tensor, seq_axis: int, batch_axis: Literal[None, 0] = None
) -> Tensor:
    lengths = ops.cast(seq_lengths, "int64")[:, None]
    steps = ops.arange(size_of(input, seq_axis))
    return gather(input, ops.where(steps < lengths, lengths - 1 - steps, steps), axis=seq_axis, batch_dims=1)


@define(
    "tf.signal.frame keras.ops.extract_sequences",
    signal="x",
    frame_length="sequence_length",
    frame_step="sequence_stride",
)
def frame(
    signal: Tensor,
    frame_length: int,
    frame_step: int,
    pad_end: bool = False,
    pad_value: float = 0,
    axis: int = -1,
) -> Tensor:
    if frame_step < 1:
        raise ArgumentError(f"frames cannot be {frame_step} apart")
    length = size_of(signal, axis)
    count = sizes.maximum((length - frame_length) // frame_step + 1, 0)
    if pad_end:
        count, along = sizes.ceil_divide(length, frame_step), normalize_axis(axis, signal.ndim)
        pads = [(0, frame_length * (place == along)) for place in range(signal.ndim)]
        signal = ops.pad(signal, pads, value=pad_value)
    return ops.take(signal, ops.arange(count)[:, None] * frame_step + ops.arange(frame_length), axis)
