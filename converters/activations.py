"""The layers that apply an activation function."""

from kerasimport import Layer, Tensor, converts, ops
from kerasimport.errors import ShapeError, UnsupportedError


@converts("Activation", mask="keep")
def activation(layer: Layer, x: Tensor) -> Tensor:
    return layer.activate(x)


@converts("LeakyReLU", mask="keep")
def leaky_relu(layer: Layer, x: Tensor) -> Tensor:
    return ops.leaky_relu(x, layer.read("negative_slope", float, layer.read("alpha", float, 0.3)))


@converts("ELU", mask="keep")
def elu(layer: Layer, x: Tensor) -> Tensor:
    return ops.elu(x, layer.read("alpha", float, 1.0))


@converts("ThresholdedReLU", mask="keep")
def thresholded_relu(layer: Layer, x: Tensor) -> Tensor:
    return ops.where(x > layer.read("theta", float, 1.0), x, 0)


@converts("ReLU", mask="own")
def relu(layer: Layer, x: Tensor) -> Tensor:
    mask = layer.mask_of(x)
    slope, threshold = layer.read("negative_slope", float, 0), layer.read("threshold", float, 0)
    if (cap := layer.read("max_value", float, None)) is None and not threshold:
        y = ops.leaky_relu(x, slope) if slope else ops.relu(x)
    else:
        y = ops.where(x > threshold, x, 0) if threshold else x
        y = y if cap is None else ops.clip(y, 0, cap)
        y = y - ops.relu(threshold - x) * slope if slope else y
    return layer.masked(y, None if mask is None or layer.writer.relu_drops_mask else mask)


@converts("PReLU", mask="keep")
def prelu(layer: Layer, x: Tensor) -> Tensor:
    return ops.where(x > 0, x, x * per_cell_weight(layer, "alpha", x))


@converts("Softmax", mask="keep")
def softmax(layer: Layer, x: Tensor) -> Tensor:
    mask, axis = layer.mask_of(x), layer.axes("axis", x.ndim, -1)
    if mask is not None and mask.ndim < x.ndim and layer.given_mask is None:
        if layer.writer.softmax_reads_mask:
            raise UnsupportedError(
                "a sequence's mask reaches it, whose batch axis Keras would lay along the time axis"
            )
        mask = None
    if mask is None:
        return ops.softmax(x, axis)
    y = ops.softmax(x := ops.where(mask, x, -1e9), axis)
    if layer.writer.softmax_zeroes_masked_values:
        return ops.where(mask, y, 0)
    # Over several axes Keras subtracts a logsumexp, whose logarithm is lost beside -1e9.
    return y if len(axis) == 1 else ops.where(ops.max(x, axis, keepdims=True) > -1e9, y, 1)


def per_cell_weight(layer: Layer, name: str, x: Tensor) -> Tensor:
    """A weight of one row's shape, with size 1 on the `shared_axes`, which Keras 1 does not save."""
    shared = layer.ints("shared_axes", None, ())
    if "shared_axes" not in layer and layer.stored:
        shared = tuple(axis for axis, size in enumerate(layer.stored[0].shape, 1) if size == 1)
    shape = list(x.shape[1:])
    for axis in shared:
        if not -len(shape) <= axis - 1 < len(shape):
            raise ShapeError(f"its input has no axis {axis} to share")
        shape[axis - 1] = 1
    return layer.weight(name, shape)
