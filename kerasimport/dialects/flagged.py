"""Functions whose result has one entry for each true flag, so that the data decides its size."""

from typing import NamedTuple

from kerasimport import ops
from kerasimport.dialects.arguments import AtLeast1D, as_tensor
from kerasimport.dialects.context import Context
from kerasimport.dialects.known import as_sizes
from kerasimport.dialects.table import define
from kerasimport.dialects.values import tensor
from kerasimport.errors import ShapeError, UnsupportedError
from kerasimport.ir import Operand, Shape, Tensor
from kerasimport.ir.primitives import Nonzero, SumRows
from kerasimport.ir.sizes import product
from kerasimport.ir.types import same_size


class Sparse(NamedTuple):
    """A `tf.SparseTensor`."""

    indices: Tensor
    values: Tensor
    dense_shape: Tensor
    seal: Tensor  # No function reads it, so it reaches an output only with the whole, which is refused.


def places_of(context: Context, flags: Tensor) -> Tensor:
    """The places of the true flags, counted through all axes."""
    return Nonzero(f"selected_{next(context.size_numbers)}")(ops.reshape(ops.cast(flags, "bool"), [-1]))


def keep_flagged(context: Context, x: Tensor, flags: Tensor, axis: int = 0) -> Tensor:
    end = axis + flags.ndim
    if not 0 <= axis < end <= x.ndim:
        raise ShapeError(
            f"a mask of rank {flags.ndim} does not fit a tensor of rank {x.ndim} from axis {axis}"
        )
    for size, wanted in zip(flags.shape, x.shape[axis:end], strict=True):
        same_size(size, wanted, "the sizes of a tensor and of its mask")
    flags = ops.reshape(flags, x.shape[axis:end])  # Compares unknown sizes once they are known.
    merged = ops.reshape(x, (*x.shape[:axis], product(flags.shape), *x.shape[end:]))
    return ops.take(merged, places_of(context, flags), axis)


@define("tf.raw_ops.Where", condition="input")
def coordinates(context: Context, condition: AtLeast1D) -> Tensor:
    return _unravelled(places_of(context, condition), condition.shape)


def _unravelled(places: Tensor, shape: Shape) -> Tensor:
    columns = []
    for size in shape[:0:-1]:
        divisor = ops.maximum(ops.constant(size), 1)  # ONNX Runtime refuses 0 even with nothing to divide.
        columns.append(places % divisor)
        places = places // divisor
    return ops.stack([places, *reversed(columns)], 1)


def sparse_of(context: Context, x: Tensor, flags: Tensor) -> Sparse:
    """The flagged entries of a matrix."""
    places = places_of(context, flags)
    indices = _unravelled(places, x.shape)
    return sparse_tensor(context, indices, ops.take(ops.reshape(x, [-1]), places), x.shape)


@define("tf.{,sparse.}SparseTensor")
def sparse_tensor(context: Context, indices: Operand, values: Tensor, dense_shape: Shape) -> Sparse:
    message = "a sparse tensor as a layer's output is not supported. Make it dense in the same Lambda"
    seal = context.with_caveat(ops.constant(0), message, fatal=True)
    return Sparse(tensor(indices, "int64"), values, tensor(list(dense_shape), "int64"), seal)


@define("tf.sparse.to_dense tf.sparse_tensor_to_dense")
def to_dense(
    sp_input: object, default_value: Operand | None = None, validate_indices: object = True
) -> Tensor:
    if not isinstance(sp_input, tuple) or len(sp_input) != len(Sparse._fields):
        raise UnsupportedError("to_dense is supported only for a sparse tensor made in the same function")
    indices, values, shape, _ = (as_tensor(part, "a part of sp_input") for part in sp_input)
    return sparse_to_dense(indices, as_sizes(shape), values, 0 if default_value is None else default_value)


@define("tf.sparse_to_dense tf.raw_ops.SparseToDense")
def sparse_to_dense(
    sparse_indices: Tensor,
    output_shape: Shape,
    sparse_values: Tensor,
    default_value: Operand = 0,
    validate_indices: object = True,
) -> Tensor:
    indices = ops.cast(sparse_indices, "int64")
    indices = indices if indices.ndim == 2 else ops.reshape(indices, [-1, 1])
    same_size(indices.shape[1], len(output_shape), "the length of an index and the rank")
    cells = ops.constant(0)
    for axis, size in enumerate(output_shape):  # The lookup refuses an index that lies outside.
        cells = cells * size + ops.take(ops.arange(size), indices[:, axis], wrap=False)
    numbers = ops.arange(indices.shape[0], "int32")[:, None] + 1
    default = ops.reshape(tensor(default_value, sparse_values.dtype), [1])
    table = ops.concatenate([default, ops.broadcast_to(sparse_values, indices.shape[:1])])
    owners = SumRows(product(output_shape))(numbers, cells)
    return ops.take(table, ops.reshape(owners, output_shape))
