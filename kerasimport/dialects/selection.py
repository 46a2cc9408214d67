"""Functions that pick elements: by position, by index or by a condition."""

from typing import Any

import numpy as np

from kerasimport import ops
from kerasimport.dialects.context import ArgumentError, Context
from kerasimport.dialects.flagged import coordinates, keep_flagged
from kerasimport.dialects.known import as_int, as_sizes, known, known_value
from kerasimport.dialects.operators import subscript
from kerasimport.dialects.table import define
from kerasimport.dialects.values import check_nested, is_symbolic, only, operands, tensor, widened
from kerasimport.errors import ShapeError, UnsupportedError
from kerasimport.ir import NDArray, Size, Tensor, sizes
from kerasimport.ir.types import normalize_axis
from kerasimport.support.structures import leaves


@define("tf.__operators__.getitem keras.ops.get_item", x="tensor", key="slice_spec")
def get_item(x: Any, key: Any = None, var: Any = None) -> Any:
    """Here a list is one entry per axis, as a tuple is."""
    only("var", var, None)
    items = [
        slice(item["start"], item["stop"], item["step"]) if isinstance(item, dict) else item
        for item in (key if isinstance(key, list | tuple) else [key])
    ]
    return subscript(tensor(x), tuple(items))


@define("tf.strided_slice tf.raw_ops.StridedSlice", input_="input")
def strided_slice(
    input_: Any,
    begin: Any,
    end: Any,
    strides: Any = None,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    var: Any = None,
) -> Any:
    starts, stops = as_sizes(begin, "a slice's bound"), as_sizes(end, "a slice's bound")
    steps = [1] * len(starts) if strides is None else as_sizes(strides, "a slice's step")
    key: list[Any] = []
    for place, (start, stop, step) in enumerate(zip(starts, stops, steps, strict=True)):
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
    params: Any, indices: Any, validate_indices: Any = None, axis: Any = None, batch_dims: Any = 0
) -> Tensor:
    """TensorFlow does not use `validate_indices` either."""
    x, picks, shared = tensor(params), tensor(indices), as_int(batch_dims, "batch_dims")
    shared += picks.ndim * (shared < 0)
    along = normalize_axis(shared if axis is None else as_int(axis), x.ndim)
    if not shared:
        return ops.take(x, picks, along, wrap=False)
    flat = ops.reshape(
        picks, [*picks.shape[:shared], *[1] * (along - shared), -1, *[1] * (x.ndim - along - 1)]
    )
    shape = (*x.shape[:along], *picks.shape[shared:], *x.shape[along + 1 :])
    return ops.reshape(ops.take_along_axis(x, flat, along), shape)


define("K.gather")(lambda reference, indices: ops.take(tensor(reference), tensor(indices)))


@define("tf.nn.embedding_lookup")
def embedding_lookup(
    params: Any,
    ids: Any,
    max_norm: Any = None,
    *,
    partition_strategy: Any = None,
    validate_indices: Any = None,
) -> Tensor:
    only("max_norm", max_norm, None)
    if isinstance(params, list | tuple) and any(isinstance(part, Tensor) for part in params):
        raise UnsupportedError("embedding_lookup in a partitioned table is not supported")
    return gather(params, ids)


@define("tf.{,manip.}gather_nd tf.raw_ops.GatherNd")
def gather_nd(params: Any, indices: Any, batch_dims: Any = 0) -> Tensor:
    x, picks, shared = tensor(params), ops.cast(tensor(indices), "int64"), as_int(batch_dims, "batch_dims")
    end = shared + as_int(picks.shape[-1], "the length of an index")
    extents = list(x.shape[shared:end])
    strides = [sizes.product(extents[place + 1 :]) for place in range(len(extents))]
    inside = ops.all((picks >= 0) & (picks < extents), -1)
    # An index that is out of range on one axis must not land on another element.
    flat = ops.where(inside, ops.sum(picks * strides, -1), sizes.product(extents))
    return gather(
        ops.reshape(x, (*x.shape[:shared], sizes.product(extents), *x.shape[end:])), flat, batch_dims=shared
    )


@define("{keras.ops,T}.take")
def take(x: Any, indices: Any, axis: Any = None) -> Tensor:
    if axis is None:
        return ops.take(ops.reshape(tensor(x), [-1]), tensor(indices))
    return ops.take(tensor(x), tensor(indices), as_int(axis))


@define("keras.ops.take_along_axis")
def take_along_axis(x: Any, indices: Any, axis: Any = None) -> Tensor:
    return take(x, indices) if axis is None else ops.take_along_axis(tensor(x), tensor(indices), as_int(axis))


def true_places(condition: Any) -> NDArray:
    """A row of indices for each element that is not zero."""
    check_nested(condition)
    flags = known(condition, "the number of places that where() or nonzero() finds with one argument")
    if leaves(flags, Size):
        raise UnsupportedError("where() and nonzero() are not supported on unknown sizes")
    return np.argwhere(np.atleast_1d(flags))


@define("tf.where_v2 T.switch tf.raw_ops.SelectV2", x="t ift", y="e iff", condition="cond")
def where(context: Context, condition: Any, x: Any = None, y: Any = None) -> Tensor:
    if x is not None or y is not None:
        return ops.where(tensor(condition), *operands(x, y))
    flags = known_value(condition)
    return (
        coordinates(context, condition) if flags is None or is_symbolic(flags) else tensor(true_places(flags))
    )


@define("{keras.ops,T}.where", x="x1 ift", y="x2 iff", condition="cond")
def where_in_keras(context: Context, condition: Any, x: Any = None, y: Any = None) -> Any:
    if x is None and y is None:
        return tuple(tensor(places, "int32") for places in true_places(condition).T)
    return where(context, condition, x, y)


@define("tf1.where tf.select tf.raw_ops.Select", x="t", y="e")
def where_by_rows(context: Context, condition: Any, x: Any = None, y: Any = None) -> Tensor:
    """A condition of lower rank lines up with the first axes, not with the last."""
    test = tensor(condition)
    missing = 0 if x is None else tensor(x).ndim - test.ndim
    return where(context, ops.reshape(test, test.shape + (1,) * missing), x, y)


@define("tf.where")
def where_by_version(context: Context, condition: Any, x: Any = None, y: Any = None) -> Tensor:
    differs = x is not None and tensor(condition).ndim == 1 < tensor(x).ndim
    by_rows = differs and context.on_tensorflow_1("tf.where")
    return (where_by_rows if by_rows else where)(context, condition, x, y)


def value_of(branch: Any) -> Any:
    return branch() if callable(branch) else branch


@define(
    "K.switch {tf,keras.ops}.cond",
    condition="pred",
    then_expression="true_fn fn1",
    else_expression="false_fn fn2",
)
def switch(context: Context, condition: Any, then_expression: Any, else_expression: Any) -> Any:
    decided = known_value(condition)
    if isinstance(decided, int | float):
        return value_of(then_expression if decided else else_expression)
    x, y = value_of(then_expression), value_of(else_expression)
    if isinstance(x, list | tuple) and leaves(x, Tensor) and tensor(condition).ndim == 0:
        return [switch(context, condition, a, b) for a, b in zip(x, y, strict=True)]
    if (
        tensor(condition).ndim == 0
        and tensor(x).shape != tensor(y).shape
        and not context.writer.computes_with_theano
    ):
        raise ShapeError("the two branches have different shapes, and the choice depends on a tensor's value")
    broadcasts = context.writer.has_keras1_backend and context.writer.computes_with_theano
    if tensor(condition).ndim == 1 < tensor(x).ndim and not broadcasts:
        (length,), shape = tensor(condition).shape, tensor(x).shape
        broadcasts = context.writer.switch_broadcasts or (
            shape[0] != length == shape[-1] and not context.writer.runs_tensorflow_1
        )
    return (where if broadcasts else where_by_rows)(context, condition, x, y)


@define("tf.{map_fn,vectorized_map} {K.map_fn,keras.ops.map}", fn="f", elems="xs")
def map_over_rows(fn: Any, elems: Any, dtype: Any = None, *, fn_output_signature: Any = None) -> Tensor:
    """The dtypes only announce what `fn` gives."""
    if not (callable(fn) and isinstance(elems, Tensor)):
        raise UnsupportedError("a map is supported only of a function over one tensor")

    def step(row: Tensor, _: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        if not isinstance(y := fn(row[0]), Tensor):
            raise UnsupportedError("a map is supported only of a function that gives one tensor")
        return y[None], []

    return ops.rnn(step, elems[None], [])[0][0]


@define("tf.boolean_mask", x="tensor")
def boolean_mask(context: Context, x: Any, mask: Any, axis: Any = None) -> Tensor:
    x, along, flags = tensor(x), 0 if axis is None else as_int(axis), known_value(mask)
    if not isinstance(flags, list) or is_symbolic(flags) or np.shape(flags) != (x.shape[along],):
        return keep_flagged(context, x, tensor(mask), along)
    return ops.take(x, tensor(np.flatnonzero(flags)), along)


def _diagonal_offsets(x: Tensor) -> Tensor:
    """For each cell of a matrix, its column minus its row."""
    if x.ndim < 2:
        raise ArgumentError(f"a tensor of rank {x.ndim} is no matrix")
    return ops.arange(x.shape[-1]) - ops.arange(x.shape[-2])[:, None]


def _kept(x: Tensor, keep: Tensor) -> Tensor:
    return x & keep if x.dtype.kind == "b" else ops.where(keep, x, 0)


define("keras.ops.tril")(lambda x, k=0: _kept(tensor(x), _diagonal_offsets(tensor(x)) <= k))
define("keras.ops.triu")(lambda x, k=0: _kept(tensor(x), _diagonal_offsets(tensor(x)) >= k))


@define("tf.{matrix_band_part,linalg.band_part} tf.raw_ops.MatrixBandPart")
def band_part(input: Any, num_lower: Any, num_upper: Any) -> Tensor:
    offsets, below, above = _diagonal_offsets(tensor(input)), tensor(num_lower), tensor(num_upper)
    return _kept(tensor(input), ((below < 0) | (-offsets <= below)) & ((above < 0) | (offsets <= above)))


@define("tf.{matrix_diag,linalg.diag} tf.raw_ops.MatrixDiag")
def diagonal_matrix(diagonal: Any) -> Tensor:
    x = tensor(diagonal)
    square = ops.broadcast_to(x[..., None], (*x.shape, x.shape[-1]))
    return _kept(square, ops.equal(_diagonal_offsets(square), 0))


@define("keras.ops.diagonal")
def diagonal(x: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Tensor:
    y, shift = tensor(x), as_int(offset, "offset")
    axes = [normalize_axis(as_int(axis), y.ndim) for axis in (axis1, axis2)]
    y = ops.transpose(y, [axis for axis in range(y.ndim) if axis not in axes] + axes)
    y = y[..., max(-shift, 0) :, max(shift, 0) :]
    places = ops.arange(sizes.minimum(*y.shape[-2:])) * (y.shape[-1] + 1)
    return ops.take(ops.reshape(y, (*y.shape[:-2], y.shape[-2] * y.shape[-1])), places, -1)


define("tf.{matrix_diag_part,linalg.diag_part} tf.raw_ops.MatrixDiagPart")(
    lambda input: diagonal(input, 0, -2, -1)
)
define("tf.{,linalg.}trace")(lambda x: ops.sum(diagonal(x, 0, -2, -1), -1))
define("keras.ops.trace")(
    lambda x, offset=0, axis1=0, axis2=1: ops.sum(widened(diagonal(x, offset, axis1, axis2)), -1)
)


@define("tf.reverse_sequence tf.raw_ops.ReverseSequence", seq_axis="seq_dim", batch_axis="batch_dim")
def reverse_sequence(input: Any, seq_lengths: Any, seq_axis: Any = None, batch_axis: Any = None) -> Tensor:
    only("batch_axis", batch_axis, None, 0)
    x, lengths = tensor(input), ops.cast(tensor(seq_lengths), "int64")[:, None]
    steps = ops.arange(x.shape[as_int(seq_axis)])
    return gather(x, ops.where(steps < lengths, lengths - 1 - steps, steps), axis=seq_axis, batch_dims=1)


@define("tf.signal.frame")
def frame(
    signal: Any, frame_length: Any, frame_step: Any, pad_end: Any = False, pad_value: Any = 0, axis: Any = -1
) -> Tensor:
    only("pad_end", pad_end, False)
    x, length, step = tensor(signal), as_int(frame_length, "frame_length"), as_int(frame_step, "frame_step")
    count = sizes.maximum((x.shape[as_int(axis)] - length) // step + 1, 0)
    return ops.take(x, ops.arange(count)[:, None] * step + ops.arange(length), as_int(axis))


define("keras.ops.extract_sequences")(
    lambda x, sequence_length, sequence_stride: frame(x, sequence_length, sequence_stride)
)
