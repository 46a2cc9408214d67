"""Rescaling and Normalization, and the Pipeline that chains preprocessing layers."""

from kerasimport import Layer, Tensor, converts, ops


@converts("Rescaling", mask="own")
def rescaling(layer: Layer, x: Tensor) -> Tensor:
    return _with_mask_of(layer, x, ops.cast(x, layer.dtype) * layer["scale"] + layer.get("offset", 0.0))


@converts("Normalization", mask="own")
def normalization(layer: Layer, x: Tensor) -> Tensor:
    """With adapted or given statistics, also inverted."""
    axes = [] if layer.get("axis", -1) is None else sorted(layer.axes("axis", x.ndim, -1))
    shape = [x.shape[axis] for axis in axes]
    if layer.stored and not all(isinstance(size, int) for size in shape):  # It was adapted on its own.
        shape = list(layer.stored[0].shape)
    kept = dict(zip(axes, shape, strict=False))
    spread = [kept.get(axis, 1) for axis in range(min(axes, default=x.ndim), x.ndim)]

    def statistic(name: str) -> Tensor:
        if layer.get(name) is None:
            return ops.reshape(layer.weight(name, shape, trainable=False), spread)
        given = ops.constant(layer[name], layer.dtype)
        is_whole = ops.size_product(given.shape) == ops.size_product(shape)
        return ops.reshape(given if is_whole else ops.broadcast_to(given, shape), spread)

    mean, deviation = statistic("mean"), ops.maximum(ops.sqrt(statistic("variance")), 1e-7)
    if layer.get("mean") is None:
        layer.weight("count", (), "int64", trainable=False)
    return _with_mask_of(layer, x, x * deviation + mean if layer.get("invert") else (x - mean) / deviation)


def _with_mask_of(layer: Layer, x: Tensor, y: Tensor) -> Tensor:
    mask = layer.mask_of(x)
    return layer.masked(y, mask) if mask is not None and layer.writer.scaling_keeps_mask else y


@converts("Pipeline", mask="own", autocast=False)
def pipeline(layer: Layer, x: object) -> object:
    saved = layer.read("layers", list[dict[str, object]])
    for step in [layer.sublayer(f"layers/{place}", each) for place, each in enumerate(saved)]:
        x = step(x)
    return x
