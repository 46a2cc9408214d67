"""The arithmetic of quantised values: unpacking, scaling by groups, and rounding."""

import math
from collections.abc import Sequence

import numpy as np

from kerasimport import Layer, Tensor, ops
from kerasimport.errors import BadFileError, UnsupportedError

from .modes import quantization_settings

_DEFAULT_QUANTIZER = {"class_name": "AbsMaxQuantizer", "config": {}}
_LARGEST_FLOAT8 = 448.0


def packed_size(size: int, per_byte: int) -> int:
    return -(-size // per_byte)


def unpack_bits(packed: Tensor, bits: int, size: int, axis: int = -1) -> Tensor:
    """The first `size` codes along `axis`, the lowest bits first. Those in int8 are signed."""
    codes = unpack_digits(packed, 2**bits, 8 // bits, size, axis)
    half = 2 ** (bits - 1)
    return (codes + half) % 2**bits - half if packed.dtype.kind == "i" else codes


def unpack_digits(packed: Tensor, base: int, per_byte: int, size: int, axis: int = -1) -> Tensor:
    unsigned = ops.cast(ops.moveaxis(packed, axis, -1), "int32") % 256
    digits = unsigned[..., None] // np.array([base**place for place in range(per_byte)], "int32") % base
    codes = ops.reshape(digits, (*unsigned.shape[:-1], unsigned.shape[-1] * per_byte))
    return ops.moveaxis(codes[..., :size], -1, axis)


def scale_groups(codes: Tensor, scale: Tensor, zero: Tensor, groups: Tensor, axis: int) -> Tensor:
    """`groups` gives, for each position along `axis`, the index of its scale and zero point."""
    zero = ops.cast(zero, scale.dtype)
    scales, zeros = (ops.take(each, groups, axis, wrap=False) for each in (scale, zero))
    return (ops.cast(codes, scale.dtype) - zeros) * scales


def round_inputs(
    layer: Layer, x: Tensor, axes: Sequence[int], by_default: bool
) -> tuple[Tensor, Tensor | None]:
    """The input as whole numbers, and the factor that it was multiplied by; or as it is, and None."""
    default = _DEFAULT_QUANTIZER if by_default else None
    match quantization_settings(layer).get("activation_quantizer", default):
        case None:
            return x, None
        case {"class_name": "AbsMaxQuantizer", "config": dict(settings)}:
            bounds, epsilon = settings.get("value_range", (-127, 127)), settings.get("epsilon", 1e-7)
        case other:
            raise UnsupportedError(f"its inputs pass through the custom quantiser {other!r:.80}")
    if not (isinstance(bounds, list | tuple) and len(bounds) == 2):
        raise BadFileError("its quantiser's value_range must be two numbers")
    low, high = bounds
    factor = high / (ops.max(ops.abs(x), axes, keepdims=True) + epsilon)
    return ops.clip(ops.round(x * factor), low, high), factor


def round_to_float8(x: Tensor, scale: Tensor) -> Tensor:
    """To the nearest e4m3 value, in units of `scale`."""
    units = ops.clip(x / scale, -_LARGEST_FLOAT8, _LARGEST_FLOAT8)
    return _with_slope_of(x, _round_fraction(units, bits=3, least_exponent=-6) * scale)


def round_to_bfloat16(x: Tensor) -> Tensor:
    return _with_slope_of(x, _round_fraction(x, bits=7, least_exponent=-100))


def _round_fraction(x: Tensor, bits: int, least_exponent: int) -> Tensor:
    # The logarithm may err just beside a power of two, where both exponents round to that power.
    exponent = ops.floor(ops.log(ops.maximum(ops.abs(x), 2.0**least_exponent)) / math.log(2))
    step = 2.0 ** (ops.maximum(exponent, least_exponent) - bits)
    return ops.round(x / step) * step


def _with_slope_of(x: Tensor, rounded: Tensor) -> Tensor:
    return ops.stop_gradient(rounded) + (x - ops.stop_gradient(x))
