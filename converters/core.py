"""Dense, Embedding, Masking, and the layers that do nothing at inference."""

from kerasimport import Layer, Tensor, converts, ops


@converts("Dense", "TimeDistributedDense", mask="keep")
def dense(layer: Layer, x: Tensor) -> Tensor:
    layer.choice("quantization_config", [None], None)
    y = x @ layer.weight("kernel", (x.shape[-1], layer["units"]))
    if layer.get("use_bias", True):
        y = y + layer.weight("bias", (layer["units"],))
    return layer.activate(y)


@converts("Embedding", mask="own", inert="dropout", autocast=False)
def embedding(layer: Layer, ids: Tensor) -> Tensor:
    layer.choice("quantization_config", [None], None)
    table = layer.weight("embeddings", (layer["input_dim"], layer["output_dim"]))
    y = ops.take(table, ids, wrap=False)
    return layer.masked(y, ops.not_equal(ids, 0) if layer.get("mask_zero") else None)


@converts("Masking", mask="own")
def masking(layer: Layer, x: Tensor) -> Tensor:
    kept = ops.any(ops.not_equal(x, layer.get("mask_value", 0.0)), axis=-1)
    return layer.masked(x * ops.cast(kept[..., None], x.dtype), kept)


@converts("Identity", "ActivityRegularization", mask="keep", inert=("l1", "l2"))
def identity(layer: Layer, x: Tensor) -> Tensor:
    return x


@converts(
    *("Dropout", "SpatialDropout1D", "SpatialDropout2D", "SpatialDropout3D"),
    *("AlphaDropout", "GaussianDropout", "GaussianNoise"),
    mask="keep",
    inert=("rate", "noise_shape", "stddev", "data_format"),
)
def noise(layer: Layer, x: Tensor) -> Tensor:
    if layer.training:
        layer.warn(
            "Keras adds random noise, as it is called with training=True; here it runs deterministically"
        )
    return x
