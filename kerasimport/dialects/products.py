"""Matrix products and their kin."""

import math
import string
from collections.abc import Sequence

from kerasimport import ops
from kerasimport.dialects.arguments import AtLeast4D, Axes
from kerasimport.dialects.context import ArgumentError, Context
from kerasimport.dialects.known import Known, as_int, as_ints
from kerasimport.dialects.table import define
from kerasimport.dialects.values import equally_long, floats, only, operands, tensor
from kerasimport.errors import ShapeError
from kerasimport.ir import DType, Operand, Tensor
from kerasimport.ir.arithmetic import promote
from kerasimport.ir.types import normalize_axis


def _factors(*values: Operand) -> list[Tensor]:
    """With 8 bits, each function and backend widens, wraps round or saturates in its own way."""
    if not values:
        raise ArgumentError("there is nothing to multiply")
    factors = promote(*operands(*values))
    if factors[0].dtype.itemsize == 1:
        raise ArgumentError(f"products of {factors[0].dtype} are not supported")
    return factors


@define(
    "{tf,tf.linalg,keras.ops}.matmul tf.raw_ops.{MatMul,BatchMatMul,BatchMatMulV2,BatchMatMulV3}",
    a="x1 x",
    b="x2 y",
    adjoint_a="adj_x",
    adjoint_b="adj_y",
    output_type="Tout",
)
def matmul(
    a: Operand,
    b: Operand,
    transpose_a: bool = False,
    transpose_b: bool = False,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    a_is_sparse: object = False,
    b_is_sparse: object = False,
    output_type: DType | None = None,
) -> Tensor:
    """Sparseness is only a hint for speed."""
    left, right = _factors(a, b)
    only("output_type", str(output_type or left.dtype), left.dtype.name)
    left = ops.moveaxis(left, -1, -2) if transpose_a or adjoint_a else left
    return left @ (ops.moveaxis(right, -1, -2) if transpose_b or adjoint_b else right)


@define("tf.linalg.matvec")
def matvec(
    a: Operand,
    b: Operand,
    transpose_a: bool = False,
    adjoint_a: bool = False,
    a_is_sparse: object = False,
    b_is_sparse: object = False,
) -> Tensor:
    left, right = _factors(a, b)
    return matmul(left, right[..., None], transpose_a or adjoint_a)[..., 0]


@define("{tf,tf.linalg,keras.ops}.einsum", equation="subscripts")
def einsum(equation: str, *inputs: Operand, optimize: object = None) -> Tensor:
    """`optimize` concerns only the order of the products."""
    return ops.einsum(equation, *_factors(*inputs))


@define("{tf,tf.linalg,keras.ops,T}.tensordot", a="x1", b="x2")
def tensordot(a: Operand, b: Operand, axes: Known = 2) -> Tensor:
    x, y = _factors(a, b)
    if isinstance(axes, list):
        equally_long("axes and the operands", axes, (a, b))
        firsts, seconds = map(as_ints, axes)
    else:
        count = only("axes", as_int(axes), *range(x.ndim + 1))
        firsts, seconds = tuple(range(x.ndim - count, x.ndim)), tuple(range(count))
    equally_long("the two lists of axes", firsts, seconds)
    left, right = list(string.ascii_lowercase[: x.ndim]), list(string.ascii_uppercase[: y.ndim])
    for first, second in zip(firsts, seconds, strict=True):
        right[normalize_axis(second, y.ndim)] = left[normalize_axis(first, x.ndim)]
    result = [label for label in left + right if (label in left) != (label in right)]
    return ops.einsum(f"{''.join(left)},{''.join(right)}->{''.join(result)}", x, y)


@define("{K,keras.ops,T}.dot", x="x1 a", y="x2 b")
def dot(x: Operand, y: Operand) -> Tensor:
    left, right = _factors(x, y)
    if not (left.ndim and right.ndim):
        return left * right
    return left @ right if right.ndim <= 2 else tensordot(left, right, [-1, -2])


@define("keras.ops.inner")
def inner(x1: Operand, x2: Operand) -> Tensor:
    return tensordot(x1, x2, [-1, -1] if tensor(x1).ndim and tensor(x2).ndim else 0)


@define("{keras.ops,T}.outer", x1="x", x2="y")
def outer(x1: Operand, x2: Operand) -> Tensor:
    left, right = _factors(x1, x2)
    return ops.reshape(left, [-1, 1]) * ops.reshape(right, [-1])


@define("K.batch_dot")
def batch_dot(context: Context, x: Operand, y: Operand, axes: Axes = None) -> Tensor:
    a, b = _factors(x, y)
    pair = (axes * 2)[:2] if axes else (a.ndim - 1, b.ndim - 2)
    unusual = max(a.ndim, b.ndim) > 3 or (min(pair) <= 0 and max(a.ndim, b.ndim) > 2)
    if unusual and context.writer.dots_by_matmul:
        return _batch_dot_as_matmul(a, b, pair)
    if not axes and b.ndim == 2:
        pair = a.ndim - 1, 1
    return ops.batch_dot(a, b, pair)


def _batch_dot_as_matmul(a: Tensor, b: Tensor, axes: Sequence[int]) -> Tensor:
    """Up to Keras 2.2.4 all leading axes are batch axes, and `axes` only tells what to transpose."""
    rank, extra = max(a.ndim, b.ndim), abs(a.ndim - b.ndim)
    left, right = (ops.reshape(t, t.shape + (1,) * (rank - t.ndim)) for t in (a, b))
    y = matmul(left, right, axes[0] != rank - 1, axes[1] == rank - 1)
    first = a.ndim + b.ndim - 3 if a.ndim > b.ndim else a.ndim - 1
    if y.shape[first : first + extra] != (1,) * extra:
        raise ShapeError(f"batch_dot over the axes {list(axes)} does not fit ranks {a.ndim} and {b.ndim}")
    y = ops.squeeze(y, range(first, first + extra))
    return y[:, None] if y.ndim == 1 else y


@define("keras.ops.dot_product_attention")
def dot_product_attention(
    query: AtLeast4D,
    key: AtLeast4D,
    value: AtLeast4D,
    bias: Operand | None = None,
    mask: None = None,
    scale: Operand | None = None,
    is_causal: bool = False,
    flash_attention: object = None,
    attn_logits_soft_cap: None = None,
) -> Tensor:
    """Keras's backends disagree on a row that a mask hides entirely."""
    q = floats(query)
    if 0 in (*key.shape[2:], *value.shape[2:], *q.shape[2:]):
        raise ShapeError("attention needs heads, and they need a size")
    k, v = (ops.repeat(t, q.shape[2] // t.shape[2], 2) for t in (key, value))
    scale = 1 / math.sqrt(as_int(q.shape[-1], "the size of a head")) if scale is None else scale
    scores = ops.einsum("bthd,bshd->bhts", q, k) * scale
    scores = scores if bias is None else scores + bias
    if is_causal:
        scores = ops.where(ops.arange(k.shape[1]) <= ops.arange(q.shape[1])[:, None], scores, -1e30)
    return ops.einsum("bhts,bshd->bthd", ops.softmax(scores), v)


@define("tf.{,linalg.}cross tf.raw_ops.Cross")
def cross(a: Operand, b: Operand) -> Tensor:
    left, right = _factors(a, b)
    if left.shape[-1:] + right.shape[-1:] != (3, 3):
        raise ShapeError("a cross product needs vectors of size 3")
    following, preceding = [1, 2, 0], [2, 0, 1]
    return left[..., following] * right[..., preceding] - left[..., preceding] * right[..., following]
