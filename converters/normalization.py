"""The layers that normalise each row by its own statistics, and SpectralNormalization."""

from collections.abc import Sequence

from kerasimport import Layer, Tensor, converts, ops
from kerasimport.errors import ShapeError, UnsupportedError


@converts("LayerNormalization", mask="keep")
def layer_normalization(layer: Layer, x: Tensor) -> Tensor:
    axes, epsilon = layer.axes("axis", x.ndim, -1), layer.read("epsilon", float, 1e-3)
    rms = layer.get("rms_scaling", False)
    shape = [x.shape[axis] for axis in axes]
    gamma = layer.weight("gamma", shape) if layer.get("scale", True) or rms else None
    beta = layer.weight("beta", shape) if layer.get("center", True) and not rms else None
    if rms:
        return _affine(x / ops.sqrt(ops.var(x, axes, keepdims=True) + epsilon), axes, gamma, None)
    if not axes:
        raise UnsupportedError("its axis is an empty list, which is not supported")
    if min(axes) != x.ndim - len(axes):
        return _affine(_standardized(x, axes, epsilon), axes, gamma, beta)
    gamma, beta = (None if weight is None else ops.reshape(weight, [-1]) for weight in (gamma, beta))
    rows = ops.reshape(x, (*x.shape[: min(axes)], ops.size_product(shape)))
    return ops.reshape(ops.layer_norm(rows, gamma, beta, epsilon), x.shape)


@converts("GroupNormalization", mask="keep")
def group_normalization(layer: Layer, x: Tensor) -> Tensor:
    axes, epsilon = layer.axes("axis", x.ndim, -1), layer.read("epsilon", float, 1e-3)
    if not axes:
        raise UnsupportedError("its axis is an empty list, which is not supported")
    axis, channels = axes[0], x.shape[axes[0]]
    gamma = layer.weight("gamma", [channels]) if layer.get("scale", True) else None
    beta = layer.weight("beta", [channels]) if layer.get("center", True) else None
    groups = channels if layer["groups"] == -1 else layer.count("groups")
    grouped = ops.reshape(x, (*x.shape[:axis], groups, channels // groups, *x.shape[axis + 1 :]))
    axes = [other for other in range(1, grouped.ndim) if other != axis]
    mask = layer.mask_of(x)
    if mask is None or not layer.writer.group_norm_reads_mask:
        return _affine(ops.reshape(_standardized(grouped, axes, epsilon), x.shape), [axis], gamma, beta)
    if mask.ndim != x.ndim:
        raise ShapeError(f"the Keras that wrote it cannot spread a mask {mask.shape} over an input {x.shape}")
    counts = ops.reshape(ops.broadcast_to(ops.cast(mask, x.dtype), x.shape), grouped.shape)
    shares = counts / ops.maximum(ops.sum(counts, axes, keepdims=True), 1)
    centred = grouped - ops.sum(grouped * shares, axes, keepdims=True)
    y = centred / ops.sqrt(ops.sum(centred * centred * shares, axes, keepdims=True) + epsilon)
    return _affine(ops.reshape(y, x.shape), [axis], gamma, beta)


@converts("UnitNormalization", mask="keep")
def unit_normalization(layer: Layer, x: Tensor) -> Tensor:
    floor = 1e-24 if layer.writer.unit_norm_floors_the_norm else 1e-12
    return ops.l2_normalize(x, layer.axes("axis", x.ndim, -1), floor)


@converts("RMSNormalization", mask="drop")
def rms_normalization(layer: Layer, x: Tensor) -> Tensor:
    axes = layer.axes("axis", x.ndim, -1)
    # As in Keras, the scale lines up with the last axes, whichever axes are normalised.
    scale = layer.weight("scale", [x.shape[axis] for axis in axes])
    return x / ops.sqrt(ops.mean(x * x, axes, keepdims=True) + layer.read("epsilon", float, 1e-6)) * scale


@converts("SpectralNormalization", mask="own", inert="power_iterations", autocast=False)
def spectral_normalization(layer: Layer, x: Tensor) -> Tensor:
    """Runs the stored kernel, as Keras does. A call with `training=True`, which changes it, is refused."""
    if layer.training:
        raise UnsupportedError("it is called with training=True, so Keras changes its kernel at every call")
    inner = layer.sublayer("layer", layer.read("layer", dict[str, object]))
    y: Tensor = inner(x)
    weights = inner.declared
    shape = next((weight.shape for weight in weights if weight.name in ("kernel", "embeddings")), None)
    if not shape:
        raise UnsupportedError(f"its {inner.class_name} has no kernel")
    if len(layer.stored) > len(weights) + 1:  # A .keras file holds the kernel under the wrapper as well.
        layer.weight("kernel", shape, trainable=False)
    layer.weight("vector_u", (1, shape[-1]), trainable=False)
    is_lost = layer.mask_of(y) is not None and layer.writer.compiling_loses_inner_masks
    return layer.masked(y, None) if is_lost else y


def _standardized(x: Tensor, axes: Sequence[int], epsilon: float) -> Tensor:
    centred = x - ops.mean(x, axes, keepdims=True)
    return centred * (1 / ops.sqrt(ops.mean(centred * centred, axes, keepdims=True) + epsilon))


def _affine(x: Tensor, axes: Sequence[int], gamma: Tensor | None, beta: Tensor | None) -> Tensor:
    spread = [size if axis in axes else 1 for axis, size in enumerate(x.shape)][min(axes) :]
    x = x if gamma is None else x * ops.reshape(gamma, spread)
    return x if beta is None else x + ops.reshape(beta, spread)
