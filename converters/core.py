"""Dense, Embedding, Masking, and the layers that do nothing at inference."""

from collections.abc import Callable
from typing import Any

from kerasimport import Layer, Tensor, converts, ops
from kerasimport.structures import leaves, replace_leaves

from .projection import Projection, has_separate_lora, int8_product, project, quantization, with_lora

_EMBEDDING_INERT = (
    "dropout",
    "sparse",
    "mask_zero",
    "reverse_dtype",
    "logit_soft_cap",
    "quantization_config",
)


@converts("Dense", "TimeDistributedDense", mask="keep", check=quantization)
def dense(layer: Layer, x: Tensor) -> Tensor:
    return _fully_connected(layer, x, ops.matmul)


@converts("TernaryDense", mask="keep", check=quantization)
def ternary_dense(layer: Layer, x: Tensor) -> Tensor:
    """The form that is saved before `quantize`."""

    def contract(x: Tensor, kernel: Tensor) -> Tensor:
        magnitude, threshold = ops.mean(ops.abs(kernel)), layer.get("threshold")
        large = ops.abs(kernel) > (magnitude / 2 if threshold is None else threshold)
        y = x @ (kernel + ops.stop_gradient(ops.where(large, ops.sign(kernel), 0) - kernel))
        return y * magnitude if threshold is None else y

    return _fully_connected(layer, x, contract)


def _fully_connected(layer: Layer, x: Tensor, contract: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    units = (layer["units"],)
    bias_shape = units if layer.get("use_bias", True) else None
    # A Sequential may record no input shape.
    features = x.shape[-1] if isinstance(x.shape[-1], int) or not layer.stored else layer.stored[0].shape[0]
    return project(layer, x, Projection(contract, (features, *units), bias_shape, units))


@converts(
    "Embedding", "ReversibleEmbedding", mask="own", inert=_EMBEDDING_INERT, autocast=False, check=quantization
)
def embedding(layer: Layer, x: Tensor, reverse: bool = False) -> Tensor:
    """An id outside the table is an error."""
    count, width = layer["input_dim"], layer["output_dim"]
    table, scale = _table(layer, "embeddings", (count, width))
    if not layer.get("tie_weights", True):
        untied = _table(layer, "reverse_embeddings", (width, count))
        table, scale = untied if reverse else (table, scale)
    elif reverse:
        table = ops.transpose(table)
    if reverse:
        return _logits(layer, ops.cast(x, layer.dtype), table, scale)
    y = ops.take(table, x, wrap=False)
    y = y if scale is None else ops.cast(y, layer.dtype) / ops.take(scale, x, wrap=False)[..., None]
    return layer.masked(y, ops.not_equal(x, 0) if layer.get("mask_zero") else None)


def _table(layer: Layer, name: str, shape: tuple[int, int]) -> tuple[Tensor, Tensor | None]:
    """An embedding table and, if it is quantised, the scale of each token."""
    if quantization(layer) is None:
        table = layer.weight(name, shape, trainable=not has_separate_lora(layer))
        return with_lora(layer, name, table), None
    table = layer.weight(name, shape, "int8", trainable=False)
    return table, layer.weight(f"{name}_scale", (layer["input_dim"],), trainable=False)


def _logits(layer: Layer, x: Tensor, kernel: Tensor, scale: Tensor | None) -> Tensor:
    if scale is None:
        y = x @ kernel
    else:
        y = int8_product(layer, x, kernel, scale, Projection(ops.matmul, kernel.shape, None, scale.shape))
    cap = layer.get("logit_soft_cap")
    y = y if cap is None else ops.tanh(y / cap) * cap
    return ops.cast(y, layer.get("reverse_dtype") or y.dtype)


@converts("Masking", mask="own")
def masking(layer: Layer, x: Tensor) -> Tensor:
    kept = ops.any(ops.not_equal(x, layer.get("mask_value", 0.0)), axis=-1)
    return layer.masked(x * ops.cast(kept[..., None], x.dtype), kept)


@converts("Identity", mask="own")
def identity(layer: Layer, x: Any) -> Any:
    if (
        any(layer.mask_of(each) is not None for each in leaves(x, Tensor))
        and not layer.writer.identity_keeps_mask
    ):
        return replace_leaves(x, Tensor, lambda each: layer.masked(each, None))
    return x


@converts("ActivityRegularization", mask="keep", inert=("l1", "l2"))
def activity_regularization(layer: Layer, x: Tensor) -> Tensor:
    return x


@converts(
    *("Dropout", "SpatialDropout1D", "SpatialDropout2D", "SpatialDropout3D"),
    *("AlphaDropout", "GaussianDropout", "GaussianNoise"),
    mask="keep",
    inert=("rate", "noise_shape", "stddev", "data_format"),
)
def noise(layer: Layer, x: Tensor) -> Tensor:
    """Passes its input on. With `training=True` it does so too, and warns."""
    warn_of_randomness(layer)
    return x


def warn_of_randomness(layer: Layer) -> None:
    if layer.training:
        layer.warn("Keras acts at random, as it is called with training=True; here it runs deterministically")
