"""Normalisations."""

from kerasimport.ir import Tensor
from kerasimport.ir.arithmetic import as_float, cast
from kerasimport.ir.primitives import LayerNorm
from kerasimport.ops.elementwise import sqrt
from kerasimport.ops.shaping import broadcast_to, ones, zeros


def batch_norm(
    x: Tensor, mean: Tensor, variance: Tensor, scale: Tensor | None, offset: Tensor | None, epsilon: float
) -> Tensor:
    """Normalise by given statistics. All operands broadcast against x."""
    factor = (1.0 if scale is None else scale) / sqrt(variance + epsilon)
    return x * factor + ((0.0 if offset is None else offset) - mean * factor)


def layer_norm(x: Tensor, scale: Tensor | None, offset: Tensor | None, epsilon: float) -> Tensor:
    """Normalise over the last axis."""
    x, width = as_float(x), x.shape[-1:]
    scale = ones(width, x.dtype) if scale is None else broadcast_to(cast(scale, x.dtype), width)
    offset = zeros(width, x.dtype) if offset is None else broadcast_to(cast(offset, x.dtype), width)
    return LayerNorm(float(epsilon))(x, scale, offset)
