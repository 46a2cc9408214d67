"""The ops of TensorFlow's graphs that count, search, partition and mirror, and have no function here."""

from typing import Literal

import numpy as np

from kerasimport import ops
from kerasimport.dialects import selection
from kerasimport.dialects.arguments import AtLeast1D, AtLeast2D, Ints, as_list, as_tensor
from kerasimport.dialects.context import ArgumentError, Context
from kerasimport.dialects.flagged import keep_flagged, places_of
from kerasimport.dialects.found import FoundSizes
from kerasimport.dialects.known import Known, as_ints, known_value
from kerasimport.dialects.segments import reduce_segments, slice_update
from kerasimport.dialects.table import define
from kerasimport.dialects.values import INT32, check_parts, equally_long, floats, tensor
from kerasimport.ir import DType, Operand, Shape, Tensor, sizes
from kerasimport.ir.types import broadcast_shapes


@define("tf.raw_ops.{Snapshot,PreventGradient,CheckNumerics,PlaceholderWithDefault}", x="input tensor")
def unchanged(x: Tensor, message: object = None, *, dtype: object = None, shape: object = None) -> Tensor:
    return x


@define("tf.raw_ops.ShapeN")
def shapes(*operands: Tensor, input: object = (), out_type: DType = INT32) -> list[Tensor]:
    given = [as_tensor(x, "an operand") for x in as_list(operands or input, "its operands")]
    return [tensor(list(x.shape), out_type) for x in given]


@define("tf.raw_ops.BroadcastArgs tf.broadcast_dynamic_shape", s0="shape_x", s1="shape_y")
def broadcast_shape(s0: Shape, s1: Shape) -> Tensor:
    return tensor(list(broadcast_shapes(s0, s1)), INT32)


@define("tf.raw_ops.ClipByValue")
def clip(t: Tensor, clip_value_min: Operand, clip_value_max: Operand) -> Tensor:
    return ops.maximum(ops.minimum(t, clip_value_max), clip_value_min)


@define("tf.raw_ops.{Mod,TruncateMod}")
def truncated_remainder(x: Tensor, y: Tensor) -> Tensor:
    return ops.sign(x) * (ops.abs(x) % ops.abs(y))


@define("tf.raw_ops.Xdivy tf.math.xdivy")
def xdivy(x: Tensor, y: Operand) -> Tensor:
    return ops.where(ops.equal(x, 0), 0, floats(x) / y)


@define("tf.raw_ops.Xlog1py tf.math.xlog1py")
def xlog1py(x: Tensor, y: Operand) -> Tensor:
    return ops.where(ops.equal(x, 0), 0, floats(x) * ops.log1p(y))


@define("tf.raw_ops.Gather")
def gather(params: AtLeast1D, indices: Tensor, validate_indices: object = True) -> Tensor:
    return selection.gather(params, indices)


@define("tf.raw_ops.InvertPermutation tf.math.invert_permutation")
def invert_permutation(x: AtLeast1D) -> Tensor:
    if (known := known_value(x)) is not None:  # So that it can be the order of a transposition.
        return tensor(np.argsort(as_ints(known, "a permutation")), x.dtype)
    return ops.cast(ops.top_k(x, x.shape[0], largest=False)[1], x.dtype)


@define("tf.raw_ops.ListDiff")
def list_difference(x: Ints, y: Ints, out_idx: DType = INT32) -> list[Tensor]:
    kept = [place for place, item in enumerate(x) if item not in y]
    return [tensor([x[place] for place in kept], INT32), tensor(kept, out_idx)]


@define("tf.raw_ops.MatrixDiagV{2,3}")
def diagonal_matrix(
    diagonal: AtLeast1D, k: int, num_rows: int, num_cols: int, padding_value: Tensor, align: object = None
) -> Tensor:
    if k or {num_rows, num_cols} - {-1, diagonal.shape[-1]}:
        raise ArgumentError("only the main diagonal of a square is supported")
    return set_diagonal(ops.broadcast_to(padding_value, (*diagonal.shape, diagonal.shape[-1])), diagonal, 0)


@define("tf.raw_ops.MatrixDiagPartV{2,3}")
def diagonal_part(input: AtLeast2D, k: int, padding_value: object, align: object = None) -> Tensor:
    return selection.diagonal(input, k, -2, -1)


@define("tf.raw_ops.MatrixSetDiag{,V2,V3}")
def set_diagonal(input: AtLeast2D, diagonal: AtLeast1D, k: int = 0, align: object = None) -> Tensor:
    rows, columns = ops.arange(input.shape[-2])[:, None], ops.arange(input.shape[-1])
    places = ops.minimum(ops.maximum(rows + min(k, 0), 0), diagonal.shape[-1] - 1)
    return ops.where(ops.equal(columns - rows, k), ops.take(diagonal, places, -1), input)


@define("tf.linalg.set_diag")
def set_main_diagonal(
    input: AtLeast2D, diagonal: AtLeast1D, k: Literal[0] = 0, align: object = None
) -> Tensor:
    """TensorFlow 1 ignores any other `k`."""
    return set_diagonal(input, diagonal)


@define("tf.raw_ops.UpperBound", True)
@define("tf.raw_ops.LowerBound", False)
def search_sorted(
    upper: bool, sorted_inputs: AtLeast2D, values: AtLeast2D, out_type: DType = INT32
) -> Tensor:
    bounds, x = sorted_inputs[:, None, :], values[..., None]
    return ops.cast(ops.sum(bounds <= x if upper else bounds < x, -1), out_type)


@define("tf.raw_ops.Bucketize")
def bucketize(input: Tensor, boundaries: Known) -> Tensor:
    return ops.sum(~(input[..., None] < tensor(boundaries, "float32")), -1)


@define("tf.raw_ops.{Dense,}Bincount", input="arr")
def bincount(
    context: Context, input: Tensor, size: Operand, weights: Tensor, binary_output: bool = False
) -> Tensor:
    """Of a matrix, for each row. Empty weights stand for ones."""
    found = FoundSizes(context)
    count, rows = found.size(size), input.shape[:1] if input.ndim == 2 else ()
    amounts = ops.ones(input.shape, weights.dtype) if 0 in weights.shape else weights
    cells = ops.where(input < count, input + ops.arange(rows[0])[:, None] * count, -1) if rows else input
    y = ops.reshape(ops.segment_reduce(amounts, cells, sizes.product(rows) * count), (*rows, count))
    return found.keep(ops.cast(y > 0, y.dtype) if binary_output else y)


@define("tf.raw_ops.RaggedBincount")
def ragged_bincount(
    context: Context,
    splits: AtLeast1D,
    values: AtLeast1D,
    size: Operand,
    weights: Tensor,
    binary_output: bool = False,
) -> Tensor:
    found = FoundSizes(context)
    count, length, width = splits.shape[0] - 1, values.shape[0], found.size(size)
    rows = ops.cumsum(ops.segment_reduce(ops.ones([count], "int64"), splits[1:], length), 0)
    amounts = ops.ones(values.shape, weights.dtype) if 0 in weights.shape else weights
    y = ops.segment_reduce(amounts, ops.where(values < width, rows * width + values, -1), count * width)
    return found.keep(ops.reshape(ops.cast(y > 0, y.dtype) if binary_output else y, (count, width)))


@define("tf.raw_ops.Unique tf.unique")
def unique(context: Context, x: AtLeast1D, out_idx: DType = INT32) -> list[Tensor]:
    """In the order of their first appearance."""
    firsts = ops.argmax(ops.equal(x[:, None], x))
    is_first = ops.equal(firsts, ops.arange(x.shape[0]))
    return [
        ops.take(x, places_of(context, is_first)),
        ops.cast(ops.take(ops.cumsum(is_first, 0) - 1, firsts), out_idx),
    ]


@define("tf.raw_ops.DynamicPartition tf.dynamic_partition")
def partition(context: Context, data: Tensor, partitions: AtLeast1D, num_partitions: int) -> list[Tensor]:
    return [keep_flagged(context, data, ops.equal(partitions, n)) for n in range(check_parts(num_partitions))]


@define("tf.raw_ops.{,Parallel}DynamicStitch")
def stitch(context: Context, *operands: Tensor, indices: object = (), data: object = ()) -> Tensor:
    listed = operands or [*as_list(indices, "indices"), *as_list(data, "data")]
    given, count = [as_tensor(x, "an operand") for x in listed], len(listed) // 2
    if len(given) % 2:
        raise ArgumentError("indices and data differ in number")
    row = given[count].shape[given[0].ndim :]
    places = ops.concatenate([ops.reshape(x, [sizes.product(x.shape)]) for x in given[:count]])
    rows = [
        ops.reshape(x, (sizes.product(i.shape), *row)) for i, x in zip(given, given[count:], strict=False)
    ]
    found = FoundSizes(context)
    return found.keep(
        ops.segment_reduce(ops.concatenate(rows, 0), places, found.size(ops.max(places) + 1), "last")
    )


def sparse_segments(
    how: str,
    context: Context,
    data: AtLeast1D,
    indices: AtLeast1D,
    segment_ids: AtLeast1D,
    num_segments: Operand | None = None,
    *,
    sparse_gradient: object = None,
) -> Tensor:
    found = FoundSizes(context)
    count = found.size(ops.max(ops.pad(segment_ids + 1, [(1, 0)])) if num_segments is None else num_segments)
    return found.keep(reduce_segments(how, ops.take(data, indices, wrap=False), segment_ids, count, 0))


for _how, _op in {"sum": "Sum", "mean": "Mean", "sqrt_n": "SqrtN"}.items():
    define(f"tf.raw_ops.SparseSegment{_op}{{,WithNumSegments}}", _how)(sparse_segments)


@define("tf.raw_ops.SparseTensorDenseMatMul")
def sparse_product(
    a_indices: AtLeast2D,
    a_values: AtLeast1D,
    a_shape: Shape,
    b: AtLeast2D,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
) -> Tensor:
    equally_long("a sparse matrix's axes", a_shape, range(2))
    rows = ops.take(ops.transpose(b) if adjoint_b else b, a_indices[:, 1 - adjoint_a], wrap=False)
    return ops.segment_reduce(rows * a_values[:, None], a_indices[:, int(adjoint_a)], a_shape[adjoint_a])


@define("tf.raw_ops.XlaDynamicUpdateSlice")
def update_slice(input: AtLeast1D, update: Tensor, indices: list[Tensor]) -> Tensor:
    return slice_update(input, indices, update)
