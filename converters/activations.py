"""Activation functions, and the layers that apply one."""

from collections.abc import Callable

from kerasimport import Layer, Tensor, converts, dialects, ops
from kerasimport.errors import UnsupportedError
from kerasimport.importer.converter import Converter


def _hard_silu(x: Tensor) -> Tensor:
    return x * ops.hard_sigmoid(x, 1 / 6)


def _glu(x: Tensor) -> Tensor:
    value, gate = ops.split(x, 2)
    return value * ops.sigmoid(gate)


FUNCTIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "celu": ops.elu,
    "elu": ops.elu,
    "exponential": ops.exp,
    "gelu": ops.gelu,
    "glu": _glu,
    "hard_shrink": lambda x: ops.where(ops.abs(x) > 0.5, x, 0),
    "hard_silu": _hard_silu,
    "hard_swish": _hard_silu,
    "hard_tanh": lambda x: ops.clip(x, -1, 1),
    "leaky_relu": lambda x: ops.leaky_relu(x, 0.2),
    "linear": lambda x: x,
    "log_sigmoid": lambda x: -ops.softplus(-x),
    "log_softmax": ops.log_softmax,
    "mish": lambda x: x * ops.tanh(ops.softplus(x)),
    "relu": ops.relu,
    "relu6": lambda x: ops.clip(x, 0, 6),
    "selu": ops.selu,
    "sigmoid": ops.sigmoid,
    "silu": ops.silu,
    "soft_shrink": lambda x: x - ops.clip(x, -0.5, 0.5),
    "softmax": ops.softmax,
    "softplus": ops.softplus,
    "softsign": ops.softsign,
    "sparse_plus": lambda x: ops.where(x < 1, ops.square(ops.relu(x + 1)) / 4, x),
    "sparse_sigmoid": lambda x: ops.hard_sigmoid(x, 0.5),
    "squareplus": lambda x: (x + ops.sqrt(x * x + 4)) / 2,
    "swish": ops.silu,
    "tanh": ops.tanh,
    "tanh_shrink": lambda x: x - ops.tanh(x),
}
# tf.nn's functions are saved under their internal names.
FUNCTIONS |= {"softmax_v2": ops.softmax, "log_softmax_v2": ops.log_softmax, "swish_f32": ops.silu}


def _converter(name: str) -> Converter:
    return converts(activation=name)(lambda layer, x: FUNCTIONS[name](x))


CONVERTERS = [_converter(name) for name in FUNCTIONS]


@converts(activation="hard_sigmoid")
def hard_sigmoid(layer: Layer, x: Tensor) -> Tensor:
    return ops.hard_sigmoid(x, 1 / 6 if layer.writer.hard_sigmoid_spans_six else 0.2)


@converts(activation="gelu_new")
def gelu_of_tfjs(layer: Layer, x: Tensor) -> Tensor:
    return ops.gelu(x, approximate=True)


@converts(activation="sparsemax")
def sparsemax(layer: Layer, x: Tensor) -> Tensor:
    y: Tensor = dialects.call(dialects.Context.of(layer), "keras.activations.sparsemax", [x], {})
    return y


@converts("Activation", mask="keep")
def activation(layer: Layer, x: Tensor) -> Tensor:
    return layer.activate(x)


@converts("LeakyReLU", mask="keep")
def leaky_relu(layer: Layer, x: Tensor) -> Tensor:
    return ops.leaky_relu(x, layer.get("negative_slope", layer.get("alpha", 0.3)))


@converts("ELU", mask="keep")
def elu(layer: Layer, x: Tensor) -> Tensor:
    return ops.elu(x, layer.get("alpha", 1.0))


@converts("ThresholdedReLU", mask="keep")
def thresholded_relu(layer: Layer, x: Tensor) -> Tensor:
    return ops.where(x > layer.get("theta", 1.0), x, 0)


@converts("ReLU", mask="own")
def relu(layer: Layer, x: Tensor) -> Tensor:
    mask = layer.mask_of(x)
    y = _relu(x, layer.get("max_value"), layer.get("negative_slope", 0), layer.get("threshold", 0))
    return layer.masked(y, None if mask is None or layer.writer.relu_drops_mask else mask)


def _relu(x: Tensor, cap: float | None, slope: float, threshold: float) -> Tensor:
    if cap is None and not threshold:
        return ops.leaky_relu(x, slope) if slope else ops.relu(x)
    y = ops.where(x > threshold, x, 0) if threshold else x
    y = y if cap is None else ops.clip(y, 0, cap)
    return y - ops.relu(threshold - x) * slope if slope else y


@converts("PReLU", mask="keep")
def prelu(layer: Layer, x: Tensor) -> Tensor:
    return ops.where(x > 0, x, x * per_cell_weight(layer, "alpha", x))


@converts("Softmax", mask="keep")
def softmax(layer: Layer, x: Tensor) -> Tensor:
    mask, axis = layer.mask_of(x), layer.get("axis", -1)
    if mask is not None and mask.ndim < x.ndim and layer.given_mask is None:
        if layer.writer.softmax_reads_mask:
            raise UnsupportedError(
                "a sequence's mask reaches it, whose batch axis Keras would lay along the time axis"
            )
        mask = None
    return ops.softmax(x, axis) if mask is None else _masked_softmax(layer, x, mask, axis)


def _masked_softmax(layer: Layer, x: Tensor, mask: Tensor, axis: int | list[int]) -> Tensor:
    x = ops.where(mask, x, -1e9)
    y = ops.softmax(x, axis)
    if layer.writer.softmax_zeroes_masked_values:
        return ops.where(mask, y, 0)
    if isinstance(axis, int) or len(axis) == 1:
        return y
    # Keras subtracts a logsumexp here, whose logarithm is lost beside -1e9.
    return ops.where(ops.max(x, axis, keepdims=True) > -1e9, y, 1)


def per_cell_weight(layer: Layer, name: str, x: Tensor) -> Tensor:
    """A weight of one row's shape, with size 1 on the `shared_axes`, which Keras 1 does not save."""
    shared = layer.get("shared_axes") or []
    shared = shared if isinstance(shared, list | tuple) else [shared]
    if "shared_axes" not in layer and layer.stored:
        shared = [axis for axis, size in enumerate(layer.stored[0].shape, 1) if size == 1]
    shape = list(x.shape[1:])
    for axis in shared:
        shape[axis - 1] = 1
    return layer.weight(name, shape)
