"""BatchNormalization."""

from collections.abc import Sequence

from kerasimport import Layer, Tensor, converts, ops
from kerasimport.errors import UnsupportedError

_TRAINING_ONLY = ("momentum", "synchronized", "fused", "renorm_clipping", "renorm_momentum", "adjustment")


@converts(
    *("BatchNormalization", "BatchNormalizationV1", "BatchNormalizationV2", "SyncBatchNormalization"),
    mask="keep",
    inert=_TRAINING_ONLY,
)
def batch_normalization(layer: Layer, x: Tensor) -> Tensor:
    # With virtual batches, the saved axes and the weights count a further axis behind the batch.
    virtual = layer.get("virtual_batch_size") is not None
    axes = sorted(axis - virtual for axis in layer.axes("axis", x.ndim + virtual, -1))
    if not axes:
        raise UnsupportedError("its axis is an empty list, which is not supported")
    spread = [size if axis in axes else 1 for axis, size in enumerate(x.shape)]
    shape = [1, *spread] if virtual else [x.shape[axes[0]]] if len(axes) == 1 else spread
    epsilon = layer.read("epsilon", float, 1e-3) if virtual else _epsilon(layer, x, axes)

    if axes != [x.ndim - 1] and layer.writer.may_misplace_statistics:
        layer.warn(
            "The file does not say on which backend TF.js ran. Its CPU backend lays these statistics along "
            "the wrong axis; here they go along the layer's own, as in its WebGL backend"
        )

    def weight(name: str, trainable: bool = True) -> Tensor:
        return ops.reshape(layer.weight(name, shape, trainable=trainable), spread[min(axes) :])

    gamma = weight("gamma") if layer.get("scale", True) else None
    beta = weight("beta") if layer.get("center", True) else None
    mean, variance = weight("moving_mean", trainable=False), weight("moving_variance", trainable=False)
    renorm = {
        name: layer.weight(name, (), trainable=False) if name.endswith("_weight") else weight(name, False)
        for name in _renorm_weights(layer)
    }

    mode = layer.choice("mode", [0, 1, 2], 0)  # Keras 1 only.
    if mode == 1:
        deviation = ops.sqrt(ops.var(x, -1, keepdims=True) + epsilon) + epsilon
        normalized = (x - ops.mean(x, -1, keepdims=True)) / deviation
        return normalized * layer.weight("gamma", shape) + layer.weight("beta", shape)
    if mode == 2 or _is_training(layer):
        if virtual or "renorm_mean_weight" in renorm:
            raise UnsupportedError("it is called with training=True, and has virtual batches or old renorm")
        mean, variance = _batch_moments(layer, x, axes, fusable=not renorm)
        if renorm:
            x = _renormalized(layer, x - mean, ops.sqrt(variance + epsilon), mean, renorm)
            return x * (1 if gamma is None else gamma) + (0 if beta is None else beta)
    is_masked = layer.mask_of(x) is not None and layer.writer.undoubted.batch_statistics_read_mask
    if (momentum := _momentum(layer)) is not None and (is_masked or renorm or virtual):
        layer.show(trains_otherwise=True)
    return ops.batch_norm(x, mean, variance, gamma, beta, epsilon, momentum)


def _momentum(layer: Layer) -> float | None:
    """Where a frozen layer still uses the batch's statistics, it leaves the stored ones as they are."""
    if all(each.for_training("trainable", int, True) for each in (layer, *layer.parents())):
        return layer.for_training("momentum", float, 0.99)
    is_fixed = layer.writer.undoubted.freezing_fixes_batch_statistics and not layer.class_name.endswith("V1")
    return None if is_fixed else 1.0


def _epsilon(layer: Layer, x: Tensor, axes: list[int]) -> float:
    """Older TensorFlow's fused kernel for images holds epsilon above cuDNN's bound."""
    epsilon = layer.read("epsilon", float, 1e-3)
    writer = layer.writer.undoubted
    fused = x.ndim == 4 and (axes == [3] or (axes == [1] and writer.fuses_batch_normalization))
    floored = fused and not layer.get("renorm") and x.dtype == "float32" and writer.floors_fused_epsilon
    return max(epsilon, 1.001e-5) if floored else epsilon


def _renorm_weights(layer: Layer) -> list[str]:
    if not layer.get("renorm"):
        return []
    if any(tensor.shape == () for tensor in layer.stored):  # Up to TensorFlow 1.14.
        return ["renorm_mean", "renorm_mean_weight", "renorm_stddev", "renorm_stddev_weight"]
    return ["moving_stddev", "renorm_mean", "renorm_stddev"]


def _is_training(layer: Layer) -> bool:
    if not layer.training or layer.get("trainable", True) or layer.class_name.endswith("V1"):
        return layer.training
    return not layer.writer.freezing_fixes_batch_statistics


def _batch_moments(layer: Layer, x: Tensor, axes: Sequence[int], fusable: bool) -> tuple[Tensor, Tensor]:
    others, mask = [axis for axis in range(x.ndim) if axis not in axes], layer.mask_of(x)
    fusable = fusable and x.ndim in (4, 5) and list(axes) in ([1], [x.ndim - 1]) and x.dtype == "float32"
    if (
        mask is None
        or not layer.writer.batch_statistics_read_mask
        or (fusable and not layer.get("synchronized") and layer.writer.fuses_batch_normalization)
    ):
        return ops.mean(x, others, keepdims=True), ops.var(x, others, keepdims=True)
    kept = ops.broadcast_to(ops.cast(mask[..., None], x.dtype), x.shape)
    count = ops.maximum(ops.sum(kept, others, keepdims=True), 1)
    mean = ops.sum(x * kept, others, keepdims=True) / count
    return mean, ops.sum(ops.square(x - mean) * kept, others, keepdims=True) / count


def _renormalized(
    layer: Layer, centred: Tensor, deviation: Tensor, mean: Tensor, weights: dict[str, Tensor]
) -> Tensor:
    """Batch renormalisation pulls the batch's statistics towards the stored ones, within set bounds."""
    bounds = layer.read("renorm_clipping", dict[str, float], None) or {}
    stored = ops.maximum(weights["renorm_stddev"], layer.read("epsilon", float, 1e-3) ** 0.5)
    ratio = ops.clip(deviation / stored, bounds.get("rmin"), bounds.get("rmax"))
    shift = (mean - weights["renorm_mean"]) / stored
    if bounds.get("dmax") is not None:
        shift = ops.clip(shift, -bounds["dmax"], bounds["dmax"])
    return centred / deviation * ops.stop_gradient(ratio) + ops.stop_gradient(shift)
