"""Functions that rearrange, join, split and pad tensors."""

from itertools import pairwise, product

from kerasimport import ops
from kerasimport.dialects.arguments import Axes, Ints, as_list, as_operand, as_tensor
from kerasimport.dialects.context import ArgumentError, Context
from kerasimport.dialects.known import Known, as_int, as_ints, as_sizes
from kerasimport.dialects.table import define
from kerasimport.dialects.values import (
    check_elements,
    check_parts,
    equally_long,
    only,
    operands,
    size_of,
    tensor,
    unpack,
)
from kerasimport.errors import ShapeError, UnsupportedError
from kerasimport.ir import Dim, Operand, Shape, Size, Tensor
from kerasimport.ir.indexing import slice_axis
from kerasimport.ir.types import normalize_axes, normalize_axis


@define("{tf,K,keras.ops,T}.reshape tf.manip.reshape tf.raw_ops.Reshape", x="tensor", shape="newshape")
def reshape(x: Tensor, shape: Shape) -> Tensor:
    return ops.reshape(x, shape)


@define("K.flatten keras.ops.ravel")
def flatten(x: Tensor) -> Tensor:
    return ops.reshape(x, [-1])


@define("T.flatten Tensor.flatten", ndim="outdim")
def flatten_to_rank(x: Tensor, ndim: int = 1) -> Tensor:
    return ops.reshape(x, [*x.shape[: ndim - 1], -1])


define("K.batch_flatten")(lambda x: flatten_to_rank(x, 2))


@define("{tf,K,keras.ops}.expand_dims tf.raw_ops.ExpandDims", x="input", axis="dim")
def expand_dims(x: Tensor, axis: Ints = (-1,)) -> Tensor:
    for each in normalize_axes(axis, x.ndim + len(axis)):
        x = ops.expand_dims(x, each)
    return x


@define("{tf,K}.squeeze tf.raw_ops.Squeeze", x="input", axis="squeeze_dims")
def squeeze(x: Tensor, axis: Axes = None) -> Tensor:
    """Without an axis, unknown sizes stay: a batch of one row keeps its rank."""
    axes = axis or [place for place, size in enumerate(x.shape) if size == 1]
    for each in normalize_axes(axes, x.ndim):
        if isinstance(x.shape[each], int) and x.shape[each] != 1:
            raise ShapeError(f"cannot squeeze axis {each}, of size {x.shape[each]}")
    return ops.squeeze(x, axes)


@define("T.squeeze")
def squeeze_in_theano(x: Tensor) -> Tensor:
    if 1 in x.shape:
        raise ArgumentError("the result depends on which axes Theano holds for broadcastable")
    return x


@define("keras.ops.squeeze")
def squeeze_in_keras(context: Context, x: Tensor, axis: Axes = None) -> Tensor:
    """No axes at all mean none on JAX, and every one on TensorFlow."""
    return x if axis == () and context.on_jax() else squeeze(x, axis)


@define("{tf,K,keras.ops,T}.transpose K.permute_dimensions tf.raw_ops.Transpose", x="a", axes="perm pattern")
def transpose(x: Tensor, axes: Axes = None, conjugate: object = False) -> Tensor:
    """Conjugation leaves real numbers as they are."""
    return ops.transpose(x, axes)


@define("keras.ops.swapaxes")
def swapaxes(x: Tensor, axis1: int, axis2: int) -> Tensor:
    order = list(range(x.ndim))
    first, second = (normalize_axis(axis, len(order)) for axis in (axis1, axis2))
    order[first], order[second] = second, first
    return ops.transpose(x, order)


@define("tf.matrix_transpose tf.linalg.{matrix_transpose,transpose}")
def matrix_transpose(a: Tensor, conjugate: object = False) -> Tensor:
    return swapaxes(a, -1, -2)


@define("keras.ops.moveaxis")
def moveaxis(x: Tensor, source: Ints, destination: Ints) -> Tensor:
    equally_long("source and destination", source, destination)
    sources, targets = ([normalize_axis(n, x.ndim) for n in axes] for axes in (source, destination))
    order = [axis for axis in range(x.ndim) if axis not in sources]
    for target, axis in sorted(zip(targets, sources, strict=True)):
        order.insert(target, axis)
    return ops.transpose(x, order)


@define("Tensor.dimshuffle")
def dimshuffle(x: Tensor, pattern: object) -> Tensor:
    """Theano's transposition: "x" is a new axis, and an axis that is left out has size 1."""
    items = pattern if isinstance(pattern, list | tuple) else [pattern]
    axes = [None if isinstance(item, str) and item == "x" else as_int(item) for item in items]
    kept = [axis for axis in axes if axis is not None]
    moved = ops.transpose(x, kept + [axis for axis in range(x.ndim) if axis not in kept])
    return ops.reshape(moved, [1 if axis is None else x.shape[axis] for axis in axes])


@define("{tf,keras.ops}.broadcast_to tf.raw_ops.BroadcastTo", x="input")
def broadcast_to(x: Tensor, shape: Shape) -> Tensor:
    return ops.broadcast_to(x, shape)


@define("{keras.ops,T}.concatenate", xs="tensor_list")
def concatenate(xs: list[Operand], axis: int | None = 0) -> Tensor:
    parts = operands(*xs)
    if axis is None:
        return concatenate([flatten(tensor(part)) for part in parts])
    # An empty list has no dtype of its own, as in `tf.concat([shape[:0], [-1]], 0)`.
    return ops.concatenate([part for part in parts if not _is_empty(part)] or parts, axis)


def _is_empty(part: Operand) -> bool:
    return not part if isinstance(part, list | tuple) else getattr(part, "shape", None) == (0,)


@define("tf.concat")
def concat(values: object, axis: object) -> Tensor:
    if isinstance(values, int):  # Before TensorFlow 1.0 the axis came first.
        values, axis = axis, values
    if isinstance(values, Tensor):
        return values
    return concatenate([as_operand(part, "values") for part in as_list(values, "values")], as_int(axis))


@define("{tf,K,keras.ops,T}.stack {tf,K}.pack", x="values tensors")
def stack(x: Tensor | list[Operand], axis: int = 0) -> Tensor:
    if isinstance(x, Tensor):
        return ops.moveaxis(x, 0, axis)
    return ops.stack(operands(*x), axis)


@define("keras.ops.hstack")
def hstack(xs: list[Operand]) -> Tensor:
    return concatenate(xs, int(tensor(xs[0]).ndim > 1))


@define("keras.ops.vstack")
def vstack(context: Context, xs: list[Operand]) -> Tensor:
    if all(tensor(x).ndim == 1 for x in xs) and not context.on_jax():
        return concatenate(xs)
    return concatenate([x if tensor(x).ndim > 1 else ops.reshape(tensor(x), [1, -1]) for x in xs])


@define("keras.ops.append")
def append(x1: Operand, x2: Operand, axis: int | None = None) -> Tensor:
    return concatenate([x1, x2], axis)


@define("{tf,keras.ops}.unstack tf.unpack tf.raw_ops.Unpack", x="value")
def unstack(x: Tensor, num: int | None = None, axis: int = 0) -> list[Tensor]:
    count = as_int(size_of(x, axis) if num is None else num, "the number of parts")
    return [ops.squeeze(part, axis) for part in ops.split(x, [1] * check_parts(count), axis)]


@define("tf.split")
def split(value: object, num_or_size_splits: Known, axis: object = 0, num: object = None) -> list[Tensor]:
    """`num` only repeats the number of sizes."""
    if isinstance(value, int):  # Before TensorFlow 1.0 the axis came first.
        value, axis = axis, value
    x, along = as_tensor(value, "value"), as_int(axis)
    if not isinstance(num_or_size_splits, list):
        if (count := as_int(num_or_size_splits, "the number of parts")) < 1:
            raise ArgumentError(f"there cannot be {count} parts")
        return ops.split(x, check_parts(count), along)
    lengths = as_sizes(num_or_size_splits, "the size of a part")
    rest = size_of(x, along) - sum(size for size in lengths if size != -1)
    return ops.split(x, [rest if size == -1 else size for size in lengths], along)


@define("keras.ops.split")
def split_at(x: Tensor, indices_or_sections: Known, axis: int = 0) -> list[Tensor]:
    if not isinstance(indices_or_sections, list):
        return split(x, indices_or_sections, axis)
    along = normalize_axis(axis, x.ndim)
    cuts: list[Dim | None] = [None, *as_sizes(indices_or_sections), None]
    return [x[*[slice(None)] * along, start:stop] for start, stop in pairwise(cuts)]


@define("{tf,K,keras.ops,T}.tile tf.manip.tile tf.raw_ops.Tile", x="input", repeats="multiples n reps")
def tile(x: Tensor, repeats: Shape) -> Tensor:
    if 0 in repeats:  # ONNX cannot spread an axis to nothing.
        return ops.zeros(ops.tile(x, repeats).shape, x.dtype)
    return ops.tile(x, repeats)


@define("{tf,keras.ops,T}.repeat K.repeat_elements", x="input", repeats="rep")
def repeat(x: Tensor, repeats: Shape, axis: int | None = None) -> Tensor:
    y, along = (flatten(x), 0) if axis is None else (x, axis)
    if len(repeats) == 1:
        return ops.repeat(y, repeats[0], along)
    check_elements([sum(map(abs, as_ints(repeats, "the number of copies")))])
    if size_of(y, along) != len(repeats):
        raise ShapeError(f"{len(repeats)} repeats do not fit an axis of size {y.shape[along]}")
    return ops.take(y, [place for place, count in enumerate(as_ints(repeats)) for _ in range(count)], along)


@define("K.repeat")
def repeat_rows(x: Tensor, n: Dim) -> Tensor:
    return ops.repeat(ops.expand_dims(x, 1), n, 1)


@define("tf.reverse tf.reverse_v2 keras.ops.flip tf.raw_ops.ReverseV2", x="tensor", axis="axes")
def flip(x: Tensor, axis: Axes = None) -> Tensor:
    return ops.flip(x, normalize_axes(axis, x.ndim))


@define("K.reverse")
def backend_reverse(context: Context, x: Tensor, axes: Ints) -> Tensor:
    if min(axes, default=0) < 0 and context.writer.computes_with_theano:
        raise ArgumentError("a negative axis is not supported on Theano, where Keras 2.2.4 ignores it")
    return flip(x, axes)


@define("{tf,tf.manip,keras.ops}.roll tf.raw_ops.Roll", x="input")
def roll(x: Tensor, shift: Shape, axis: Axes = None) -> Tensor:
    if axis is None:
        return ops.reshape(roll(flatten(x), shift, (0,)), x.shape)
    if 1 not in (len(axis), len(shift)):
        equally_long("shift and axis", shift, axis)
    for each, count in zip(axis, shift, strict=True) if len(axis) == len(shift) else product(axis, shift):
        x = ops.take(x, (ops.arange(size_of(x, each)) - count) % x.shape[each], each)
    return x


@define("{tf,keras.ops}.pad tf.raw_ops.MirrorPad", x="tensor input", paddings="pad_width")
def pad(x: Tensor, paddings: Known, mode: str = "constant", constant_values: float | None = None) -> Tensor:
    nested = isinstance(paddings, list) and any(isinstance(each, list) for each in paddings)
    widths = [as_sizes(pair, "paddings") for pair in (unpack(paddings) if nested else [paddings])]
    return _padded(x, widths * x.ndim if len(widths) == 1 else widths, mode.lower(), constant_values or 0)


def _padded(x: Tensor, widths: list[Shape], mode: str = "constant", value: float = 0) -> Tensor:
    """One width for an axis holds for both its ends."""
    if any(len(pair) not in (1, 2) for pair in widths):
        raise ArgumentError(f"the padding {widths!r:.60} has no pair for each axis")
    return ops.pad(x, [(pair[0], pair[-1]) for pair in widths], mode, value)


@define("K.temporal_padding")
def temporal_padding(x: Tensor, padding: Shape = (1,)) -> Tensor:
    return _padded(x, [(0,), padding, (0,)])


def channels_first(data_format: str | None) -> bool:
    """None is Keras's global setting, which a file does not hold and which hardly anybody changes."""
    first = ("channels_first", "th", "NCW", "NCHW", "NCDHW")
    only("data_format", data_format, *first, None, "channels_last", "tf", "NWC", "NHWC", "NDHWC")
    return data_format in first


def backend_format(context: Context, data_format: str | None) -> str | None:
    """In Keras 1's time both orderings were in common use, so neither can be assumed."""
    if data_format in (None, "default") and context.writer.functions_read_global_ordering:
        raise UnsupportedError("it uses Keras 1's global dim_ordering, which is not saved")
    return data_format


@define("K.spatial_{2d,3d}_padding", data_format="dim_ordering")
def spatial_padding(
    context: Context, x: Tensor, padding: list[Shape] | None = None, data_format: str | None = None
) -> Tensor:
    pairs = padding or [(1,)] * (x.ndim - 2)
    first = channels_first(backend_format(context, data_format))
    return _padded(x, [(0,), (0,), *pairs] if first else [(0,), *pairs, (0,)])


@define(
    "{tf,K}.slice tf.raw_ops.Slice keras.ops.slice",
    x="input input_ inputs",
    begin="start start_indices",
    size="shape",
)
def slice_by_sizes(x: Tensor, begin: Shape, size: Shape) -> Tensor:
    equally_long("begin, size and the shape", begin, size, x.shape[: len(begin)])
    for axis, (first, count) in enumerate(zip(begin, size, strict=True)):
        x = slice_axis(x, axis, first, None if count == -1 else first + count)
        if count != -1 and x.shape[axis] != count:
            if not isinstance(x.shape[axis] - count, Size):
                raise ShapeError(f"a slice of {count} from {first} does not fit axis {axis}")
            x = ops.reshape(x, (*x.shape[:axis], count, *x.shape[axis + 1 :]))
    return x


def _blocks(x: Tensor, n: int, data_format: str | None) -> Tensor:
    if x.ndim != 4 or n < 1:
        raise ShapeError(f"blocks of {n} do not fit a tensor of rank {x.ndim}")
    return ops.moveaxis(x, 1, -1) if channels_first(data_format) else x


@define("{tf,tf.nn}.space_to_depth tf.raw_ops.SpaceToDepth", x="input")
def space_to_depth(x: Tensor, block_size: int, data_format: str | None = None) -> Tensor:
    y, n = _blocks(x, block_size, data_format), block_size
    batch, height, width, channels = y.shape
    y = ops.transpose(ops.reshape(y, (batch, height // n, n, width // n, n * channels)), (0, 1, 3, 2, 4))
    y = ops.reshape(y, (batch, height // n, width // n, n * n * channels))
    return ops.moveaxis(y, -1, 1) if channels_first(data_format) else y


@define("{tf,tf.nn}.depth_to_space tf.raw_ops.DepthToSpace", x="input")
def depth_to_space(x: Tensor, block_size: int, data_format: str | None = None) -> Tensor:
    y, n = _blocks(x, block_size, data_format), block_size
    batch, height, width, channels = y.shape
    y = ops.transpose(ops.reshape(y, (batch, height, width, n, channels // n)), (0, 1, 3, 2, 4))
    y = ops.reshape(y, (batch, height * n, width * n, channels // (n * n)))
    return ops.moveaxis(y, -1, 1) if channels_first(data_format) else y


def _regrouped(context: Context, x: Tensor, data_format: str | None, outer: Dim) -> Tensor:
    """With channels first, JAX keeps the cells of a block together, where TensorFlow keeps the channels."""
    if not channels_first(data_format) or outer in (1, x.shape[1]) or not context.on_jax():
        return x
    groups = ops.reshape(x, (x.shape[0], outer, x.shape[1] // outer, *x.shape[2:]))
    return ops.reshape(ops.moveaxis(groups, 1, 2), x.shape)


@define("keras.ops.space_to_depth")
def space_to_depth_in_keras(
    context: Context, x: Tensor, block_size: int, data_format: str | None = None
) -> Tensor:
    return _regrouped(context, space_to_depth(x, block_size, data_format), data_format, block_size**2)


@define("keras.ops.depth_to_space")
def depth_to_space_in_keras(
    context: Context, x: Tensor, block_size: int, data_format: str | None = None
) -> Tensor:
    y, n = _blocks(x, block_size, data_format), block_size
    return depth_to_space(_regrouped(context, x, data_format, y.shape[-1] // n**2), n, data_format)
