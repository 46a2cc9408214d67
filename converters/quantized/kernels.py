"""The product with a quantised kernel. Each mode declares its weights in the order of Keras's files."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kerasimport import Layer, Tensor, ops
from kerasimport.errors import BadFileError, ShapeError, UnsupportedError

from .codes import (
    packed_size,
    round_inputs,
    round_to_bfloat16,
    round_to_float8,
    scale_groups,
    unpack_bits,
    unpack_digits,
)
from .modes import Quantization, lacks_policy

ProductAndBias = tuple[Tensor, Tensor | None]

_USUAL_HISTORY = 1024


@dataclass(frozen=True)
class Projection:
    """How a layer multiplies its input by its kernel."""

    contract: Callable[[Tensor, Tensor], Tensor]
    kernel_shape: Sequence[ops.Dim]
    bias_shape: Sequence[ops.Dim] | None
    scale_shape: Sequence[ops.Dim]  # Of one value for each output unit, lined up with the output.
    summed_axes: Sequence[int] = (-1,)  # Of the input.
    # Lines up with the output a tensor that has the input's axes, with size 1 on the summed ones.
    align: Callable[[Tensor], Tensor] = lambda x: x
    summed_kernel_axes: Sequence[int] = (0,)
    batch_kernel_axes: Sequence[int] = ()  # Those that both the input and the output have.

    def size_of(self, axes: Sequence[int]) -> int:
        size = ops.size_product([self.kernel_shape[axis] for axis in axes])
        if not isinstance(size, int):
            raise ShapeError(
                f"its kernel would have the shape {tuple(self.kernel_shape)}, which is not fully known"
            )
        return size

    @property
    def size(self) -> int:
        return self.size_of(range(len(self.kernel_shape)))


def quantized_product(layer: Layer, x: Tensor, projection: Projection, scheme: Quantization) -> Tensor:
    """With the bias."""
    if scheme.mode == "int8" and lacks_policy(layer) and holds_int4(layer, projection.kernel_shape):
        scheme = replace(scheme, mode="int4")
    y, bias = _MODES[scheme.mode](layer, x, projection, scheme)
    return y if bias is None else y + bias


def holds_int4(layer: Layer, unpacked: Sequence[ops.Dim]) -> bool:
    """Whether the stored int8 is packed. A single column is not shortened, but keeps to four bits."""
    codes = next(tensor for tensor in layer.stored if tensor.dtype == np.int8)
    if codes.shape != tuple(unpacked):
        return True
    return 1 in codes.shape and bool(np.isin(values := codes.read(), range(16)).all() and values.any())


def scaled_product(
    layer: Layer, x: Tensor, codes: Tensor, scale: Tensor, projection: Projection, rounds: bool = True
) -> Tensor:
    """For codes that are divided by a scale for each output."""
    x, factor = round_inputs(layer, x, projection.summed_axes, rounds)
    scale = scale if factor is None else projection.align(factor) * scale
    return projection.contract(x, ops.cast(codes, x.dtype)) / scale


def group_count(layer: Layer, scheme: Quantization, size: int, axis: int, copies: int = 1) -> int:
    """How many scales `size` values have. `axis` is the one that counts them in the stored scales."""
    if scheme.group_size == 0:
        zero_points = [tensor for tensor in layer.stored if tensor.dtype.kind in "iu" and tensor.shape[1:]][1]
        return zero_points.shape[axis]
    return copies * packed_size(size, scheme.group_size or size)


def _frozen(layer: Layer, name: str, shape: Sequence[ops.Dim], dtype: str | None = None) -> Tensor:
    return layer.weight(name, shape, dtype, trainable=False)


def _bias(layer: Layer, projection: Projection) -> Tensor | None:
    return None if projection.bias_shape is None else _frozen(layer, "bias", projection.bias_shape)


def _scales(layer: Layer, shape: Sequence[int], dtype: str) -> tuple[Tensor, Tensor]:
    is_early = any(tensor.name.endswith("kernel_zero") for tensor in layer.stored)
    scale = _frozen(layer, "kernel_scale", shape)
    return scale, _frozen(layer, "kernel_zero" if is_early else "zero_point", shape, dtype)


def _int8(layer: Layer, x: Tensor, projection: Projection, scheme: Quantization) -> ProductAndBias:
    return _scaled_by_channel(layer, x, _frozen(layer, "kernel", projection.kernel_shape, "int8"), projection)


def _scaled_by_channel(layer: Layer, x: Tensor, codes: Tensor, projection: Projection) -> ProductAndBias:
    bias, scale = _bias(layer, projection), _frozen(layer, "kernel_scale", projection.scale_shape)
    return scaled_product(layer, x, codes, scale, projection), bias


def _early_int4(layer: Layer, x: Tensor, projection: Projection) -> ProductAndBias:
    axis = next(iter(projection.summed_kernel_axes), 0)
    shape, size = list(projection.kernel_shape), projection.size_of([axis])
    shape[axis] = packed_size(size, 2)
    codes = unpack_bits(_frozen(layer, "kernel", shape, "int8"), 4, size, axis)
    return _scaled_by_channel(layer, x, codes, projection)


def _int4(layer: Layer, x: Tensor, projection: Projection, scheme: Quantization) -> ProductAndBias:
    """The kernel is stored as a matrix, reshaped without regard to which axes are summed."""
    if not layer.writer.has_grouped_int4:
        return _early_int4(layer, x, projection)
    rows = projection.size_of(projection.summed_kernel_axes)
    columns = projection.size // rows
    codes = unpack_bits(_frozen(layer, "kernel", (rows, packed_size(columns, 2)), "int8"), 4, columns)
    bias = _bias(layer, projection)
    if scheme.group_size is None:
        kernel = ops.cast(codes, layer.dtype) / _frozen(layer, "kernel_scale", (columns,))
    else:
        scale, zero = _scales(layer, (group_count(layer, scheme, rows, 0), columns), "int8")
        kernel = scale_groups(codes, scale, zero, _frozen(layer, "g_idx", (rows,), "int32"), 0)
    x, factor = round_inputs(layer, x, projection.summed_axes, by_default=False)
    y = projection.contract(x, ops.reshape(kernel, projection.kernel_shape))
    return y if factor is None else y / projection.align(factor), bias


def _calibrated(layer: Layer, x: Tensor, projection: Projection, scheme: Quantization) -> ProductAndBias:
    """GPTQ and AWQ."""
    is_early = layer.writer.transposes_calibrated_kernels
    if is_early and sum(tensor.dtype == np.uint8 for tensor in layer.stored) == 1:
        raise BadFileError(
            "the file has lost its zero points, which Keras 3.14 and 3.15 do not save. Quantise and save "
            "the model with a later release"
        )
    order, copies, rows = _early_view(projection) if is_early else _view(projection)
    columns, bias = projection.size // rows, _bias(layer, projection)

    def stored(first: int, second: int) -> tuple[int, int]:
        return (second, first) if is_early else (first, second)

    bits = scheme.bits or _stored_bits(layer, rows, columns)
    per_byte = 2 if bits == 4 else 4 if bits == 2 and not is_early else 1
    packed = _frozen(layer, "kernel", stored(rows, packed_size(columns, per_byte)), "uint8")
    groups = group_count(layer, scheme, rows // copies, int(is_early), copies)
    scale, zero = _scales(layer, stored(groups, columns), "uint8")
    if is_early:
        packed, scale, zero = map(ops.transpose, (packed, scale, zero))
    input_scales = _frozen(layer, "awq_scales", (rows,)) if scheme.mode == "awq" else None
    codes = unpack_bits(packed, 8 // per_byte, columns)
    kernel = scale_groups(codes, scale, zero, _frozen(layer, "g_idx", (rows,), "int32"), 0)
    kernel = kernel if input_scales is None else kernel / input_scales[:, None]
    kernel = ops.reshape(kernel, [projection.kernel_shape[axis] for axis in order])
    return projection.contract(x, ops.transpose(kernel, np.argsort(order).tolist())), bias


def _view(projection: Projection) -> tuple[list[int], int, int]:
    """The order of the kernel's axes in the stored matrix, how many matrices it stacks, and its rows."""
    front = [*projection.batch_kernel_axes, *projection.summed_kernel_axes]
    rest = [axis for axis in range(len(projection.kernel_shape)) if axis not in front]
    return front + rest, projection.size_of(projection.batch_kernel_axes), projection.size_of(front)


def _early_view(projection: Projection) -> tuple[list[int], int, int]:
    """The longest of three axes is taken for the model's width."""
    sizes = [projection.size_of([axis]) for axis in range(len(projection.kernel_shape))]
    front = 2 if len(sizes) == 3 and sizes[0] < max(sizes) else 1
    return list(range(len(sizes))), 1, math.prod(sizes[:front])


def _stored_bits(layer: Layer, rows: int, columns: int) -> int:
    codes = next(tensor for tensor in layer.stored if tensor.dtype == np.uint8)
    fitting = [bits for bits in (8, 4, 2) if math.prod(codes.shape) == rows * packed_size(columns, 8 // bits)]
    if len(fitting) > 1 and columns > 1:
        raise UnsupportedError("the file does not say to how many bits it is quantised")
    return fitting[0] if fitting else 8


def _ternary(layer: Layer, x: Tensor, projection: Projection, scheme: Quantization) -> ProductAndBias:
    rows, columns = projection.size_of([0]), projection.size_of([1])
    packed = _frozen(layer, "kernel", (rows, packed_size(columns, 5)), "uint8")
    bias = _bias(layer, projection)
    kernel = ops.cast(unpack_digits(packed, 3, 5, columns) - 1, layer.dtype)
    return x @ kernel * _frozen(layer, "kernel_scale", ()), bias


def _float8(layer: Layer, x: Tensor, projection: Projection, scheme: Quantization) -> ProductAndBias:
    """The weights stay floats, and are rounded at each call."""
    kernel = layer.weight("kernel", projection.kernel_shape)
    bias = None if projection.bias_shape is None else layer.weight("bias", projection.bias_shape)
    history = layer.stored[-1].shape if layer.stored else (_USUAL_HISTORY,)
    scales = {}
    for name in ("inputs", "kernel", "outputs_grad"):
        scales[name] = _frozen(layer, f"{name}_scale", ())
        _frozen(layer, f"{name}_amax_history", history)
    if scheme.mode != "float8":
        return projection.contract(x, kernel), bias
    y = projection.contract(round_to_float8(x, scales["inputs"]), round_to_float8(kernel, scales["kernel"]))
    return y, round_to_bfloat16(bias) if bias is not None and layer.dtype == np.float32 else bias


_MODES = {"int8": _int8, "int4": _int4, "gptq": _calibrated, "awq": _calibrated, "ternary": _ternary}
_MODES |= {"float8": _float8, "unrounded float8": _float8}
