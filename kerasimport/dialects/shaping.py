"""Functions that rearrange, join, split and pad tensors."""

from itertools import pairwise, product
from typing import Any

from kerasimport import ops
from kerasimport.dialects.context import ArgumentError, Context
from kerasimport.dialects.known import as_axes, as_int, as_ints, as_number, as_sizes, known
from kerasimport.dialects.operators import unpack
from kerasimport.dialects.table import define
from kerasimport.dialects.values import check_elements, check_parts, only, operands, tensor
from kerasimport.errors import ShapeError, UnsupportedError
from kerasimport.ir import Dim, Size, Tensor
from kerasimport.ir.indexing import slice_axis
from kerasimport.ir.types import normalize_axes, normalize_axis


@define("{tf,K,keras.ops,T}.reshape tf.manip.reshape tf.raw_ops.Reshape", x="tensor", shape="newshape")
def reshape(x: Any, shape: Any) -> Tensor:
    return ops.reshape(tensor(x), as_sizes(shape))


@define("K.flatten keras.ops.ravel")
def flatten(x: Any) -> Tensor:
    return reshape(x, [-1])


@define("T.flatten Tensor.flatten", ndim="outdim")
def flatten_to_rank(x: Any, ndim: Any = 1) -> Tensor:
    return reshape(x, [*tensor(x).shape[: as_int(ndim, "ndim") - 1], -1])


define("K.batch_flatten")(lambda x: flatten_to_rank(x, 2))


@define("{tf,K,keras.ops}.expand_dims tf.raw_ops.ExpandDims", x="input", axis="dim")
def expand_dims(x: Any, axis: Any = -1) -> Tensor:
    y, axes = tensor(x), as_ints(axis)
    for each in normalize_axes(axes, y.ndim + len(axes)):
        y = ops.expand_dims(y, each)
    return y


@define("{tf,K}.squeeze tf.raw_ops.Squeeze", x="input", axis="squeeze_dims")
def squeeze(x: Any, axis: Any = None) -> Tensor:
    """Without an axis, unknown sizes stay: a batch of one row keeps its rank."""
    y = tensor(x)
    axes = as_axes(axis) or [place for place, size in enumerate(y.shape) if size == 1]
    for each in normalize_axes(axes, y.ndim):
        if isinstance(y.shape[each], int) and y.shape[each] != 1:
            raise ShapeError(f"cannot squeeze axis {each}, of size {y.shape[each]}")
    return ops.squeeze(y, axes)


@define("T.squeeze")
def squeeze_in_theano(x: Any) -> Tensor:
    if 1 in tensor(x).shape:
        raise ArgumentError("the result depends on which axes Theano holds for broadcastable")
    return tensor(x)


@define("keras.ops.squeeze")
def squeeze_in_keras(context: Context, x: Any, axis: Any = None) -> Tensor:
    """No axes at all mean none on JAX, and every one on TensorFlow."""
    return tensor(x) if as_axes(axis) == () and context.on_jax() else squeeze(x, axis)


@define("{tf,K,keras.ops,T}.transpose K.permute_dimensions tf.raw_ops.Transpose", x="a", axes="perm pattern")
def transpose(x: Any, axes: Any = None, conjugate: Any = False) -> Tensor:
    """Conjugation leaves real numbers as they are."""
    return ops.transpose(tensor(x), as_axes(axes))


@define("keras.ops.swapaxes")
def swapaxes(x: Any, axis1: Any, axis2: Any) -> Tensor:
    order = list(range(tensor(x).ndim))
    first, second = (normalize_axis(as_int(axis), len(order)) for axis in (axis1, axis2))
    order[first], order[second] = second, first
    return transpose(x, order)


define("tf.matrix_transpose tf.linalg.{matrix_transpose,transpose}")(
    lambda a, conjugate=False: swapaxes(a, -1, -2)
)


@define("keras.ops.moveaxis")
def moveaxis(x: Any, source: Any, destination: Any) -> Tensor:
    rank = tensor(x).ndim
    sources, targets = ([normalize_axis(n, rank) for n in as_ints(axes)] for axes in (source, destination))
    order = [axis for axis in range(rank) if axis not in sources]
    for target, axis in sorted(zip(targets, sources, strict=True)):
        order.insert(target, axis)
    return transpose(x, order)


@define("Tensor.dimshuffle")
def dimshuffle(x: Any, pattern: Any) -> Tensor:
    """Theano's transposition: "x" is a new axis, and an axis that is left out has size 1."""
    y, pattern = tensor(x), pattern if isinstance(pattern, list | tuple) else [pattern]
    kept = [axis for axis in pattern if axis != "x"]
    moved = transpose(y, kept + [axis for axis in range(y.ndim) if axis not in kept])
    return reshape(moved, [1 if axis == "x" else y.shape[axis] for axis in pattern])


@define("{tf,keras.ops}.broadcast_to tf.raw_ops.BroadcastTo", x="input")
def broadcast_to(x: Any, shape: Any) -> Tensor:
    return ops.broadcast_to(tensor(x), as_sizes(shape))


@define("{keras.ops,T}.concatenate", xs="tensor_list")
def concatenate(xs: Any, axis: Any = 0) -> Tensor:
    parts = operands(*unpack(xs))
    if axis is None:
        return concatenate([flatten(part) for part in parts])
    # An empty list has no dtype of its own, as in `tf.concat([shape[:0], [-1]], 0)`.
    return ops.concatenate([part for part in parts if not _is_empty(part)] or parts, as_int(axis))


def _is_empty(part: Any) -> bool:
    return not part if isinstance(part, list | tuple) else getattr(part, "shape", None) == (0,)


define("K.concatenate")(lambda tensors, axis=-1: concatenate(tensors, axis))


@define("tf.concat")
def concat(values: Any, axis: Any) -> Tensor:
    if isinstance(values, int):  # Before TensorFlow 1.0 the axis came first.
        values, axis = axis, values
    return values if isinstance(values, Tensor) else concatenate(values, axis)


@define("{tf,K,keras.ops,T}.stack {tf,K}.pack", x="values tensors")
def stack(x: Any, axis: Any = 0) -> Tensor:
    if isinstance(x, Tensor):
        return ops.moveaxis(x, 0, as_int(axis))
    return ops.stack(operands(*x), as_int(axis))


define("keras.ops.hstack")(lambda xs: concatenate(xs, int(tensor(xs[0]).ndim > 1)))


@define("keras.ops.vstack")
def vstack(context: Context, xs: Any) -> Tensor:
    parts = unpack(xs)
    if all(tensor(x).ndim == 1 for x in parts) and not context.on_jax():
        return concatenate(parts)
    return concatenate([x if tensor(x).ndim > 1 else reshape(x, [1, -1]) for x in parts])


@define("keras.ops.append")
def append(x1: Any, x2: Any, axis: Any = None) -> Tensor:
    return concatenate([flatten(x1), flatten(x2)]) if axis is None else concatenate([x1, x2], axis)


@define("{tf,keras.ops}.unstack tf.unpack tf.raw_ops.Unpack", x="value")
def unstack(x: Any, num: Any = None, axis: Any = 0) -> list[Tensor]:
    y = tensor(x)
    count = as_int(y.shape[as_int(axis)] if num is None else num, "the number of parts")
    return [ops.squeeze(part, as_int(axis)) for part in ops.split(y, [1] * check_parts(count), as_int(axis))]


@define("tf.split")
def split(value: Any, num_or_size_splits: Any, axis: Any = 0, num: Any = None) -> list[Tensor]:
    """`num` only repeats the number of sizes."""
    if isinstance(value, int):  # Before TensorFlow 1.0 the axis came first.
        value, axis = axis, value
    x, along, how = tensor(value), as_int(axis), known(num_or_size_splits, "the sizes of the parts")
    if not isinstance(how, list):
        return ops.split(x, check_parts(as_int(how, "the number of parts")), along)
    rest = x.shape[along] - sum(size for size in as_sizes(how) if size != -1)
    return ops.split(x, [rest if size == -1 else size for size in as_sizes(how)], along)


@define("keras.ops.split")
def split_at(x: Any, indices_or_sections: Any, axis: Any = 0) -> list[Tensor]:
    how = known(indices_or_sections, "the places of the cuts")
    if not isinstance(how, list):
        return split(tensor(x), how, axis)
    along = normalize_axis(as_int(axis), tensor(x).ndim)
    cuts: list[Dim | None] = [None, *as_sizes(how), None]
    return [tensor(x)[*[slice(None)] * along, start:stop] for start, stop in pairwise(cuts)]


@define("{tf,K,keras.ops,T}.tile tf.manip.tile tf.raw_ops.Tile", x="input", repeats="multiples n reps")
def tile(x: Any, repeats: Any) -> Tensor:
    y, counts = tensor(x), as_sizes(repeats, "the number of copies")
    if 0 in counts:  # ONNX cannot spread an axis to nothing.
        return ops.zeros(ops.tile(y, counts).shape, y.dtype)
    return ops.tile(y, counts)


@define("{tf,keras.ops,T}.repeat K.repeat_elements", x="input", repeats="rep")
def repeat(x: Any, repeats: Any, axis: Any = None) -> Tensor:
    y, along = (flatten(x), 0) if axis is None else (tensor(x), as_int(axis))
    counts = as_sizes(repeats, "the number of copies")
    if len(counts) == 1:
        return ops.repeat(y, counts[0], along)
    check_elements([sum(map(abs, as_ints(counts, "the number of copies")))])
    if y.shape[along] != len(counts):
        raise ShapeError(f"{len(counts)} counts do not fit an axis of size {y.shape[along]}")
    return ops.take(y, [place for place, count in enumerate(as_ints(counts)) for _ in range(count)], along)


define("K.repeat")(lambda x, n: repeat(expand_dims(x, 1), n, 1))


@define("tf.reverse tf.reverse_v2 keras.ops.flip tf.raw_ops.ReverseV2", x="tensor", axis="axes")
def flip(x: Any, axis: Any = None) -> Tensor:
    return ops.flip(tensor(x), normalize_axes(as_axes(axis), tensor(x).ndim))


@define("K.reverse")
def backend_reverse(context: Context, x: Any, axes: Any) -> Tensor:
    if min(as_ints(axes), default=0) < 0 and context.writer.computes_with_theano:
        raise ArgumentError("a negative axis is not supported on Theano, where Keras 2.2.4 ignores it")
    return flip(x, axes)


@define("{tf,tf.manip,keras.ops}.roll tf.raw_ops.Roll", x="input")
def roll(x: Any, shift: Any, axis: Any = None) -> Tensor:
    y = tensor(x)
    if axis is None:
        return reshape(roll(flatten(y), shift, 0), y.shape)
    axes, shifts = as_ints(axis), as_sizes(shift, "the shift")
    if 1 not in (len(axes), len(shifts)) and len(axes) != len(shifts):
        raise ShapeError(f"{len(shifts)} shifts do not fit {len(axes)} axes")
    for each, count in (
        product(axes, shifts) if 1 in (len(axes), len(shifts)) else zip(axes, shifts, strict=True)
    ):
        y = ops.take(y, (ops.arange(y.shape[each]) - count) % y.shape[each], each)
    return y


@define("{tf,keras.ops}.pad tf.raw_ops.MirrorPad", x="tensor input", paddings="pad_width")
def pad(x: Any, paddings: Any, mode: str = "constant", constant_values: Any = None) -> Tensor:
    y, widths = tensor(x), known(paddings, "the padding")
    widths = widths if isinstance(widths, list) else [widths]
    pairs = [as_sizes(pair) for pair in (widths if isinstance(widths[0], list) else [widths])]
    pairs = [pair * 2 if len(pair) == 1 else pair for pair in (pairs * y.ndim if len(pairs) == 1 else pairs)]
    value = 0 if constant_values is None else as_number(constant_values, "constant_values")
    return ops.pad(y, pairs, mode.lower(), value)


@define("K.temporal_padding")
def temporal_padding(x: Any, padding: Any = 1) -> Tensor:
    return pad(x, [[0], as_sizes(padding), [0]])


def channels_first(data_format: Any) -> bool:
    """None is Keras's global setting, which a file does not hold and which hardly anybody changes."""
    first = ("channels_first", "th", "NCW", "NCHW", "NCDHW")
    only("data_format", data_format, *first, None, "channels_last", "tf", "NWC", "NHWC", "NDHWC")
    return data_format in first


def backend_format(context: Context, data_format: Any) -> Any:
    """In Keras 1's time both orderings were in common use, so neither can be assumed."""
    if data_format in (None, "default") and context.writer.has_keras1_backend:
        raise UnsupportedError("it uses Keras 1's global dim_ordering, which is not saved")
    return data_format


@define("K.spatial_{2d,3d}_padding", data_format="dim_ordering")
def spatial_padding(context: Context, x: Any, padding: Any = None, data_format: Any = None) -> Tensor:
    pairs = [as_sizes(pair) for pair in ([1] * (tensor(x).ndim - 2) if padding is None else padding)]
    first = channels_first(backend_format(context, data_format))
    return pad(x, [[0], [0], *pairs] if first else [[0], *pairs, [0]])


@define(
    "{tf,K}.slice tf.raw_ops.Slice keras.ops.slice",
    x="input input_ inputs",
    begin="start start_indices",
    size="shape",
)
def slice_by_sizes(x: Any, begin: Any, size: Any) -> Tensor:
    y = tensor(x)
    for axis, (first, count) in enumerate(zip(as_sizes(begin), as_sizes(size), strict=True)):
        y = slice_axis(y, axis, first, None if count == -1 else first + count)
        if count != -1 and y.shape[axis] != count:
            if not isinstance(y.shape[axis] - count, Size):
                raise ShapeError(f"a slice of {count} from {first} does not fit axis {axis}")
            y = ops.reshape(y, (*y.shape[:axis], count, *y.shape[axis + 1 :]))
    return y


def _blocks(x: Any, block_size: Any, data_format: Any) -> tuple[Tensor, int]:
    y = ops.moveaxis(tensor(x), 1, -1) if channels_first(data_format) else tensor(x)
    if y.ndim != 4 or as_int(block_size, "block_size") < 1:
        raise ShapeError(f"blocks of {block_size} do not fit a tensor of rank {y.ndim}")
    return y, as_int(block_size)


@define("{tf,tf.nn}.space_to_depth tf.raw_ops.SpaceToDepth", x="input")
def space_to_depth(x: Any, block_size: Any, data_format: Any = None) -> Tensor:
    y, n = _blocks(x, block_size, data_format)
    batch, height, width, channels = y.shape
    y = ops.transpose(ops.reshape(y, (batch, height // n, n, width // n, n * channels)), (0, 1, 3, 2, 4))
    y = ops.reshape(y, (batch, height // n, width // n, n * n * channels))
    return ops.moveaxis(y, -1, 1) if channels_first(data_format) else y


@define("{tf,tf.nn}.depth_to_space tf.raw_ops.DepthToSpace", x="input")
def depth_to_space(x: Any, block_size: Any, data_format: Any = None) -> Tensor:
    y, n = _blocks(x, block_size, data_format)
    batch, height, width, channels = y.shape
    y = ops.transpose(ops.reshape(y, (batch, height, width, n, channels // n)), (0, 1, 3, 2, 4))
    y = ops.reshape(y, (batch, height * n, width * n, channels // (n * n)))
    return ops.moveaxis(y, -1, 1) if channels_first(data_format) else y


def _regrouped(context: Context, x: Tensor, data_format: Any, outer: Dim) -> Tensor:
    """With channels first, JAX keeps the cells of a block together, where TensorFlow keeps the channels."""
    if not channels_first(data_format) or outer in (1, x.shape[1]) or not context.on_jax():
        return x
    groups = ops.reshape(x, (x.shape[0], outer, x.shape[1] // outer, *x.shape[2:]))
    return ops.reshape(ops.moveaxis(groups, 1, 2), x.shape)


@define("keras.ops.space_to_depth")
def space_to_depth_in_keras(context: Context, x: Any, block_size: Any, data_format: Any = None) -> Tensor:
    return _regrouped(
        context, space_to_depth(x, block_size, data_format), data_format, as_int(block_size) ** 2
    )


@define("keras.ops.depth_to_space")
def depth_to_space_in_keras(context: Context, x: Any, block_size: Any, data_format: Any = None) -> Tensor:
    y, n = _blocks(x, block_size, data_format)
    return depth_to_space(_regrouped(context, tensor(x), data_format, y.shape[-1] // n**2), n, data_format)
