"""Normalisations."""

from kerasimport.errors import ShapeError
from kerasimport.ir import Tensor
from kerasimport.ir.arguments import as_int, as_real
from kerasimport.ir.arithmetic import as_float, cast
from kerasimport.ir.primitives import Binary, Identity, LayerNorm, Unary
from kerasimport.ir.training import Statistics
from kerasimport.ir.types import normalize_axis
from kerasimport.ops.elementwise import sqrt, square
from kerasimport.ops.shaping import broadcast_to, moveaxis, ones, reshape, zeros
from kerasimport.ops.spatial import window_sums


def batch_norm(
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    scale: Tensor | None,
    offset: Tensor | None,
    epsilon: float,
    momentum: float | None = None,
) -> Tensor:
    """Normalise by given statistics. All operands broadcast against x.

    With Keras's `momentum`, written code that is being trained uses the batch's statistics and updates these.
    """
    factor = (1.0 if scale is None else scale) / sqrt(variance + epsilon)
    y = x * factor + ((0.0 if offset is None else offset) - mean * factor)
    return Identity(Statistics(epsilon, momentum))(y) if isinstance(epsilon, int | float) else y


def batch_norm_operands(y: Tensor) -> list[Tensor] | None:
    """The x, mean, variance, scale and offset in the sum that `batch_norm` made of one dtype."""

    def operands(result: Tensor) -> tuple[Tensor, ...]:
        return result.node.inputs if isinstance(result.node.op, Binary) else (result, result)

    scaled, shift = operands(y)
    (x, factor), (offset, moved) = operands(scaled), operands(shift)
    (mean, same), (scale, root) = operands(moved), operands(factor)
    if same != factor or root.node.op != Unary("sqrt") or factor.node.op != Binary("divide"):
        return None
    return [x, mean, operands(root.node.inputs[0])[0], scale, offset]


def layer_norm(x: Tensor, scale: Tensor | None, offset: Tensor | None, epsilon: float) -> Tensor:
    """Normalise over the last axis."""
    x, width = as_float(x), [x.shape[normalize_axis(-1, x.ndim)]]
    scale = ones(width, x.dtype) if scale is None else broadcast_to(cast(scale, x.dtype), width)
    offset = zeros(width, x.dtype) if offset is None else broadcast_to(cast(offset, x.dtype), width)
    return LayerNorm(as_real(epsilon))(x, scale, offset)


def local_response_norm(
    x: Tensor, size: int = 5, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0, axis: int = -1
) -> Tensor:
    """`x / (bias + alpha * s) ** beta`, where s sums the squares of `size` neighbouring channels.

    An even window has its extra channel behind. For Caffe's or ONNX's alpha, pass `alpha / size`.
    """
    if as_int(size) < 1:
        raise ShapeError(f"a window of {size} channels is not possible")
    squares = moveaxis(square(as_float(x)), axis, -1)
    lines = reshape(squares, (-1, squares.shape[-1], 1))
    sums = reshape(window_sums(lines, size, 1, "same"), squares.shape)
    return x / (moveaxis(sums, -1, axis) * alpha + bias) ** beta
