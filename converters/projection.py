"""What Dense, EinsumDense and Embedding share: a kernel that may be stored as floats or quantised."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from kerasimport import Layer, Tensor, ops
from kerasimport.errors import UnsupportedError
from kerasimport.importer.policies import policy_name
from kerasimport.ir import Dim


@dataclass(frozen=True)
class Projection:
    """How a layer multiplies its input by its kernel."""

    contract: Callable[[Tensor, Tensor], Tensor]
    kernel_shape: Sequence[Dim]
    bias_shape: Sequence[Dim] | None
    scale_shape: Sequence[Dim]  # Of one value for each output unit, lined up with the output.
    summed_axes: Sequence[int] = (-1,)  # Of the input.
    # Lines up with the output a tensor that has the input's axes, with size 1 on the summed ones.
    align: Callable[[Tensor], Tensor] = lambda x: x


def quantization(layer: Layer) -> str | None:
    """The layer's quantisation mode, if any. Raises for one that is not supported."""
    mode, separator, _ = (policy_name(layer.get("dtype")) or "").partition("_from_")
    if not separator:
        layer.get("quantization_config")
        return None
    if mode != "int8":
        raise UnsupportedError(
            f"it is quantised to {mode}, which is not supported; save the model in floats or as int8"
        )
    return mode


def project(layer: Layer, x: Tensor, projection: Projection) -> Tensor:
    """The product with the kernel, plus the bias, through the activation."""
    quantized = quantization(layer) is not None
    trainable = not quantized and not has_separate_lora(layer)
    kernel = layer.weight("kernel", projection.kernel_shape, "int8" if quantized else None, trainable)
    shape = projection.bias_shape
    bias = None if shape is None else layer.weight("bias", shape, trainable=not quantized)
    if quantized:
        scale = layer.weight("kernel_scale", projection.scale_shape, trainable=False)
        y = int8_product(layer, x, kernel, scale, projection)
    else:
        y = projection.contract(x, with_lora(layer, "kernel", kernel))
    return layer.activate(y if bias is None else y + bias)


def has_separate_lora(layer: Layer) -> bool:
    """A .keras file holds a weight with its LoRA update merged in, but an .h5 file holds them apart."""
    return bool(layer.get("lora_rank")) and any("lora_" in each.name.split("/")[-1] for each in layer.stored)


def with_lora(layer: Layer, name: str, weight: Tensor) -> Tensor:
    if not has_separate_lora(layer):
        return weight
    rank = layer["lora_rank"]
    down = layer.weight(f"lora_{name}_a", (*weight.shape[:-1], rank))
    up = layer.weight(f"lora_{name}_b", (rank, weight.shape[-1]))
    return weight + (down @ up) * float((layer.get("lora_alpha") or rank) / rank)


def int8_product(layer: Layer, x: Tensor, codes: Tensor, scale: Tensor, projection: Projection) -> Tensor:
    """Keras rounds the input to integers too, unless the layer's config turns that off."""
    settings = (layer.get("quantization_config") or {}).get("config", {})
    quantizer = settings.get("activation_quantizer", {"class_name": "AbsMaxQuantizer", "config": {}})
    if quantizer is not None:
        if quantizer["class_name"] != "AbsMaxQuantizer":
            raise UnsupportedError(
                f"its inputs pass through the custom quantiser {quantizer['class_name']!r}"
            )
        low, high = quantizer["config"].get("value_range", (-127, 127))
        largest = ops.max(ops.abs(x), projection.summed_axes, keepdims=True)
        factor = high / (largest + quantizer["config"].get("epsilon", 1e-7))
        x, scale = ops.clip(ops.round(x * factor), low, high), projection.align(factor) * scale
    return projection.contract(x, ops.cast(codes, x.dtype)) / scale
