"""What Dense, EinsumDense and Embedding share: a kernel that may be stored as floats or quantised."""

from kerasimport import Layer, Tensor

from .quantized.kernels import Projection, quantized_product
from .quantized.modes import quantization


def project(layer: Layer, x: Tensor, projection: Projection) -> Tensor:
    """The product with the kernel, plus the bias, through the activation."""
    if scheme := quantization(layer):
        return layer.activate(quantized_product(layer, x, projection, scheme))
    kernel = layer.weight("kernel", projection.kernel_shape, trainable=not has_separate_lora(layer))
    bias = None if projection.bias_shape is None else layer.weight("bias", projection.bias_shape)
    y = projection.contract(x, with_lora(layer, "kernel", kernel))
    return layer.activate(y if bias is None else y + bias)


def has_separate_lora(layer: Layer) -> bool:
    """A .keras file holds a weight with its LoRA update merged in, but an .h5 file holds them apart."""
    return bool(layer.get("lora_rank")) and any("lora_" in each.name.split("/")[-1] for each in layer.stored)


def with_lora(layer: Layer, name: str, weight: Tensor) -> Tensor:
    if not has_separate_lora(layer):
        return weight
    rank = layer.count("lora_rank")
    down = layer.weight(f"lora_{name}_a", (*weight.shape[:-1], rank))
    up = layer.weight(f"lora_{name}_b", (rank, weight.shape[-1]))
    return weight + (down @ up) * float((layer.read("lora_alpha", float, None) or rank) / rank)
