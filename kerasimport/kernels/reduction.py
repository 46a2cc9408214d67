"""Kernels that combine the elements along some axes."""

import math

from kerasimport.ir import NDArray
from kerasimport.ir.primitives import ArgReduce, CumSum, LayerNorm, MatMul, Reduce, Softmax, SumRows, TopK
from kerasimport.kernels.table import KERNELS, Namespace, kernel

# numpy sums pairwise only along the last axis. Across others, float32 loses digits past this many terms.
_LONG_SUM = 4096

KERNELS[ArgReduce] = lambda xp, op, x: getattr(x, op.function)(axis=op.axis).astype("int64", copy=False)
KERNELS[CumSum] = lambda xp, op, x: xp.cumsum(x, axis=op.axis, dtype=x.dtype)


@kernel(MatMul)
def matmul(xp: Namespace, op: MatMul, a: NDArray, b: NDArray) -> NDArray:
    if b.ndim == 2 and a.ndim > 2:  # One large product instead of many small ones.
        return (as_rows(a) @ b).reshape(*a.shape[:-1], b.shape[-1])
    return xp.matmul(a, b)


def as_rows(x: NDArray) -> NDArray:
    """A matrix with a row for each position of the leading axes."""
    return x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


@kernel(Reduce)
def reduce(xp: Namespace, op: Reduce, x: NDArray) -> NDArray:
    if op.function in ("max", "min"):
        return getattr(x, op.function)(axis=op.axes, keepdims=op.keepdims)
    count = math.prod(x.shape[axis] for axis in op.axes)
    wide = "float64" if x.dtype.kind == "f" and (count > _LONG_SUM or x.dtype.itemsize < 4) else x.dtype
    y = (x.prod if op.function == "prod" else x.sum)(axis=op.axes, dtype=wide, keepdims=op.keepdims)
    return (y / count if op.function == "mean" else y).astype(x.dtype, copy=False)


@kernel(SumRows)
def sum_rows(xp: Namespace, op: SumRows, rows: NDArray, targets: NDArray) -> NDArray:
    total = xp.zeros((op.count, rows.shape[1]), rows.dtype)
    xp.add.at(total, targets, rows)
    return total


@kernel(TopK)
def top_k(xp: Namespace, op: TopK, x: NDArray) -> tuple[NDArray, NDArray]:
    keys = x if not op.largest else -x if x.dtype.kind == "f" else ~x
    order = xp.argsort(keys, axis=op.axis, kind="stable")[(slice(None),) * op.axis + (slice(op.count),)]
    return xp.take_along_axis(x, order, op.axis), order.astype("int64", copy=False)


@kernel(Softmax)
def softmax(xp: Namespace, op: Softmax, x: NDArray, out: NDArray | None = None) -> NDArray:
    if not x.size:
        return x.copy()
    y = xp.subtract(x, x.max(axis=op.axis, keepdims=True), out=out)
    if op.log:
        y -= xp.log(xp.exp(y).sum(axis=op.axis, keepdims=True))
    else:
        xp.exp(y, out=y)
        y /= y.sum(axis=op.axis, keepdims=True)
    return y


@kernel(LayerNorm)
def layer_norm(
    xp: Namespace, op: LayerNorm, x: NDArray, scale: NDArray, offset: NDArray, out: NDArray | None = None
) -> NDArray:
    y = xp.subtract(x, x.mean(axis=-1, keepdims=True), out=out)
    y *= 1 / xp.sqrt((y * y).mean(axis=-1, keepdims=True) + op.epsilon)
    y *= scale
    y += offset
    return y
