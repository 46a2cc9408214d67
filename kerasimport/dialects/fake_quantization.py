"""Rounding to the levels of few bits, as quantisation-aware training does it in floats."""

from typing import Literal

from kerasimport import ops
from kerasimport.dialects.context import ArgumentError
from kerasimport.dialects.table import define
from kerasimport.dialects.values import floats, tensor
from kerasimport.ir import Operand, Tensor


def _straight_through(rounded: Tensor, clipped: Tensor) -> Tensor:
    """The value of one, with the gradient of the other, as TensorFlow has it."""
    return ops.stop_gradient(rounded) + (clipped - ops.stop_gradient(clipped))


def _levels(bits: int) -> int:
    if not 1 <= bits <= 32:
        raise ArgumentError(f"there cannot be {bits} bits")
    return int(2**bits)


@define("tf.{,quantization.}fake_quant_with_min_max_args tf.raw_ops.FakeQuantWithMinMaxArgs", False)
@define("tf.{,quantization.}fake_quant_with_min_max_vars{,_per_channel}", True)
@define("tf.raw_ops.FakeQuantWithMinMaxVars{,PerChannel}", True)
def fake_quantize(
    divides: bool,
    inputs: Tensor,
    min: Operand = -6,
    max: Operand = 6,
    num_bits: int = 8,
    narrow_range: bool = False,
) -> Tensor:
    """The range is first moved, so that zero is one of its levels. Each step rounds as TensorFlow's does."""
    low, high = (tensor(end, floats(inputs).dtype) for end in (min, max))
    first, last = int(narrow_range), _levels(num_bits) - 1
    span = ops.where(ops.equal(low, high), 1, high - low)
    step, per_step = span / (last - first), (last - first) / span
    zero = ops.stop_gradient(ops.floor(ops.clip(first - low / step, first, last) + 0.5))
    bottom = (first - zero) * step
    top = ops.where(ops.equal(low, 0) & ops.equal(high, 0), 0, (last - zero) * step)
    clipped = ops.maximum(ops.minimum(inputs, top), bottom)
    steps = (clipped - bottom) / step if divides else (clipped - bottom) * per_step
    levels = ops.floor(steps - (zero - first) + 0.5)
    return _straight_through(levels * step, clipped)


@define("tf.raw_ops.QuantizeAndDequantizeV{2,4}")
def quantize_and_dequantize(
    input: Tensor,
    input_min: Operand,
    input_max: Operand,
    signed_input: bool = True,
    num_bits: int = 8,
    range_given: bool = False,
    round_mode: Literal["HALF_TO_EVEN", "HALF_UP"] = "HALF_TO_EVEN",
    narrow_range: bool = False,
    axis: Literal[-1] = -1,
) -> Tensor:
    """Zero stays where it is, and the end of the range that needs the wider step decides it."""
    ends = (input_min, input_max) if range_given else (ops.min(input), ops.max(input))
    low, high = (tensor(end, floats(input).dtype) for end in ends)
    half = _levels(num_bits) // 2
    first, last = (narrow_range - half, half - 1) if signed_input else (0, 2 * half - 1)
    below, above = (
        ops.where(low * first > 0, first / low, 3e38),
        ops.where(high * last > 0, last / high, 3e38),
    )
    scale, step = ops.minimum(below, above), ops.where(below < above, low / (first or 1), high / (last or 1))
    clipped = ops.maximum(ops.minimum(input, last * step), first * step) if range_given else input
    levels = ops.round(clipped * scale) if round_mode == "HALF_TO_EVEN" else ops.floor(clipped * scale + 0.5)
    return _straight_through(levels * step, clipped)
