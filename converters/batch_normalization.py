"""BatchNormalization."""

from kerasimport import Layer, Tensor, converts, ops
from kerasimport.ir.types import normalize_axes

_TRAINING_ONLY = ("momentum", "synchronized", "fused", "renorm_clipping", "renorm_momentum", "adjustment")


@converts(
    *("BatchNormalization", "BatchNormalizationV1", "BatchNormalizationV2", "SyncBatchNormalization"),
    mask="keep",
    inert=_TRAINING_ONLY,
)
def batch_normalization(layer: Layer, x: Tensor) -> Tensor:
    layer.choice("virtual_batch_size", [None], None)
    axes, epsilon = normalize_axes(layer.get("axis", -1), x.ndim), layer.get("epsilon", 1e-3)
    spread = [size if axis in axes else 1 for axis, size in enumerate(x.shape)]
    shape = [x.shape[axes[0]]] if len(axes) == 1 else spread

    def weight(name: str, trainable: bool = True) -> Tensor:
        return ops.reshape(layer.weight(name, shape, trainable=trainable), spread[axes[0] :])

    gamma = weight("gamma") if layer.get("scale", True) else None
    beta = weight("beta") if layer.get("center", True) else None
    mean, variance = weight("moving_mean", trainable=False), weight("moving_variance", trainable=False)
    for name in ("moving_stddev", "renorm_mean", "renorm_stddev") if layer.get("renorm") else ():
        weight(name, trainable=False)

    mode = layer.choice("mode", [0, 1, 2], 0)  # Keras 1 only.
    if mode == 1 and gamma is not None:
        deviation = ops.sqrt(ops.var(x, -1, keepdims=True) + epsilon) + epsilon
        normalized = (x - ops.mean(x, -1, keepdims=True)) / deviation
        return normalized * layer.weight("gamma", shape) + layer.weight("beta", shape)
    if mode == 2 or (
        layer.training and (layer.get("trainable", True) or not layer.writer.freezing_fixes_batch_statistics)
    ):
        others = [axis for axis in range(x.ndim) if axis not in axes]
        mean, variance = ops.mean(x, others, keepdims=True), ops.var(x, others, keepdims=True)
    return ops.batch_norm(x, mean, variance, gamma, beta, epsilon)
