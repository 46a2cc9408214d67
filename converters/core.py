"""Dense, Embedding, Masking, and the layers that do nothing at inference."""

from collections.abc import Callable

from kerasimport import Layer, Tensor, converts, ops

from .projection import has_separate_lora, project, with_lora
from .quantized.kernels import Projection
from .quantized.modes import quantization
from .quantized.tables import quantized_tables

_OF_THE_WAY_BACK = ("reverse_dtype", "logit_soft_cap")
_EMBEDDING_INERT = ("dropout", "sparse", "mask_zero", "quantization_config", *_OF_THE_WAY_BACK)
_NOISES: dict[str, ops.NoiseKind] = {
    "AlphaDropout": "alpha_dropout",
    "GaussianDropout": "gaussian_dropout",
    "GaussianNoise": "gaussian_noise",
}


@converts("Dense", "TimeDistributedDense", mask="keep", check=quantization)
def dense(layer: Layer, x: Tensor) -> Tensor:
    return _fully_connected(layer, x, ops.matmul)


@converts("TernaryDense", mask="keep", inert="threshold", check=quantization)
def ternary_dense(layer: Layer, x: Tensor) -> Tensor:
    """Before and after `quantize`."""

    def contract(x: Tensor, kernel: Tensor) -> Tensor:
        magnitude, threshold = ops.mean(ops.abs(kernel)), layer.read("threshold", float, None)
        large = ops.abs(kernel) > (magnitude / 2 if threshold is None else threshold)
        y = x @ (kernel + ops.stop_gradient(ops.where(large, ops.sign(kernel), 0) - kernel))
        return y * magnitude if threshold is None else y

    return _fully_connected(layer, x, ops.matmul if quantization(layer) else contract)


def _fully_connected(layer: Layer, x: Tensor, contract: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    units = (layer.read("units", int),)
    bias_shape = units if layer.get("use_bias", True) else None
    # A Sequential may record no input shape.
    features = x.shape[-1] if isinstance(x.shape[-1], int) or not layer.stored else layer.stored[0].shape[0]
    return project(layer, x, Projection(contract, (features, *units), bias_shape, units))


@converts(
    "Embedding", "ReversibleEmbedding", mask="own", inert=_EMBEDDING_INERT, autocast=False, check=quantization
)
def embedding(layer: Layer, x: Tensor, reverse: bool = False) -> Tensor:
    """An id outside the table is an error."""
    if scheme := quantization(layer):
        there, back = quantized_tables(layer, scheme)
        y = back.logits(ops.cast(x, layer.dtype)) if reverse else there.rows(x)
    else:
        y = _float_embedding(layer, x, reverse)
    if not reverse:
        return layer.masked(y, ops.not_equal(x, 0) if layer.get("mask_zero") else None)
    cap = layer.read("logit_soft_cap", float, None)
    y = y if cap is None else ops.tanh(y / cap) * cap
    return ops.cast(y, layer.get("reverse_dtype") or y.dtype)


def _float_embedding(layer: Layer, x: Tensor, reverse: bool) -> Tensor:
    def declare(name: str, *shape: int) -> Tensor:
        return with_lora(layer, name, layer.weight(name, shape, trainable=not has_separate_lora(layer)))

    count, width = layer.read("input_dim", int), layer.read("output_dim", int)
    # Keras 1 can drop whole rows of the table.
    table = ops.noise(declare("embeddings", count, width), layer.for_training("dropout", float, 0), [1])
    is_tied = layer.get("tie_weights", True)
    back = ops.transpose(table) if is_tied else declare("reverse_embeddings", width, count)
    return ops.cast(x, layer.dtype) @ back if reverse else ops.take(table, x, wrap=False)


@converts("Masking", mask="own")
def masking(layer: Layer, x: Tensor) -> Tensor:
    kept = ops.any(ops.not_equal(x, layer.get("mask_value", 0.0)), axis=-1)
    return layer.masked(x * ops.cast(kept[..., None], x.dtype), kept)


@converts("Identity", mask="own")
def identity(layer: Layer, x: object) -> object:
    if ops.tensors_in(ops.map_tensors(layer.mask_of, x)) and not layer.writer.identity_keeps_mask:
        return ops.map_tensors(lambda each: layer.masked(each, None), x)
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
    return disturbed(layer, x)


def disturbed(layer: Layer, x: Tensor) -> Tensor:
    warn_of_randomness(layer)
    amount = layer.for_training("stddev" if layer.class_name == "GaussianNoise" else "rate", float, 0)
    shape = layer.for_training("noise_shape", list[object], [])
    shared = [axis for axis, size in enumerate(shape, x.ndim - len(shape)) if axis >= 0 and size == 1]
    if layer.class_name.startswith("Spatial"):
        is_first = layer.for_training("data_format", str, "") == "channels_first"
        shared = list(range(1 + is_first, x.ndim - 1 + is_first))
    return ops.noise(x, amount, shared, _NOISES.get(layer.class_name, "dropout"))


def warn_of_randomness(layer: Layer) -> None:
    if layer.training:
        layer.warn("Keras acts at random, as it is called with training=True; here it runs deterministically")
