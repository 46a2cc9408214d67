"""Activation functions, whose defaults differ from one namespace to the next."""

from collections.abc import Callable

from kerasimport import ops
from kerasimport.dialects.arguments import Axes
from kerasimport.dialects.context import ArgumentError, Context
from kerasimport.dialects.table import define, define_unary, invoke
from kerasimport.dialects.values import floats, tensor
from kerasimport.ir import Operand, Tensor
from kerasimport.ir.arithmetic import as_float

# The names that a layer's config may hold, and that are not those of `keras.activations`.
OTHER_NAMES = {
    "gelu_new": "keras.ops.gelu",  # TF.js's.
    "relu6": "tf.nn.relu6",  # MobileNet's own.
    "softmax_v2": "tf.nn.softmax",  # tf.nn's functions are saved under their internal names.
    "log_softmax_v2": "tf.nn.log_softmax",
    "swish_f32": "tf.nn.swish",
}


def activate(context: Context, name: str, x: Tensor) -> Tensor:
    """Apply the built-in activation that a config names. This loads no other family of the table."""
    if name == "soft_shrink":  # With the default threshold, two nodes do.
        return x - ops.clip(x, -0.5, 0.5)
    y: Tensor = invoke(context, OTHER_NAMES.get(name, f"keras.activations.{name}"), [x], {})
    return y


define_unary(
    {
        "keras.activations.linear": lambda x: x,
        "keras.activations.exponential": ops.exp,
        "{tf,tf.math,tf.nn,K,keras.ops,keras.activations,T}.tanh tf.raw_ops.Tanh": ops.tanh,
        "{tf.nn,keras.ops}.relu tf.raw_ops.Relu": ops.relu,
        "tf.nn.relu6 tf.raw_ops.Relu6": lambda x: ops.clip(x, 0, 6),
        "tf.nn.elu tf.raw_ops.Elu": ops.elu,
        "{tf.nn,keras.ops,keras.activations}.selu tf.raw_ops.Selu": ops.selu,
        "{tf,tf.math,tf.nn,K,keras.ops,keras.activations,T.nnet}.sigmoid tf.raw_ops.Sigmoid": ops.sigmoid,
        "{tf,tf.math,keras.ops,keras.activations}.log_sigmoid": lambda x: -ops.softplus(-x),
        "{tf.math,tf.nn,K,keras.ops,keras.activations,T.nnet}.softplus tf.raw_ops.Softplus": ops.softplus,
        "{tf.math,tf.nn,K,keras.ops,keras.activations}.softsign tf.raw_ops.Softsign": ops.softsign,
        "{keras.ops,keras.activations}.{silu,swish}": ops.silu,
        "{K,T.nnet}.hard_sigmoid": lambda x: ops.hard_sigmoid(x, 0.2),
        "keras.ops.hard_sigmoid": lambda x: ops.hard_sigmoid(x, 1 / 6),
        "{keras.ops,keras.activations}.sparse_sigmoid": lambda x: ops.hard_sigmoid(x, 0.5),
        "{keras.ops,keras.activations}.hard_{silu,swish}": lambda x: x * ops.hard_sigmoid(x, 1 / 6),
        "{keras.ops,keras.activations}.hard_tanh": lambda x: ops.clip(
            x if x.dtype.kind == "i" else floats(x), -1, 1
        ),
        "{keras.ops,keras.activations}.sparse_plus": lambda x: _sparse_plus(as_float(x)),
        "{keras.ops,keras.activations}.tanh_shrink": lambda x: x - ops.tanh(x),
        "keras.activations.mish": lambda x: x * ops.tanh(ops.softplus(x)),
    }
)


def _sparse_plus(x: Tensor) -> Tensor:
    return ops.where(x < 1, ops.square(ops.relu(x + 1)) / 4, x)


@define("{keras.ops,keras.activations}.relu6")
def relu6(context: Context, x: Tensor) -> Tensor:
    return ops.clip(as_float(x) if x.dtype.kind != "f" and context.on_jax() else x, 0, 6)


@define("{keras.ops,keras.activations}.sparsemax", x="logits")
def sparsemax(context: Context, x: Tensor, axis: int = -1) -> Tensor:
    y = ops.moveaxis(floats(x), axis, -1)
    ranked, _ = ops.top_k(y, y.shape[-1])
    sums = ops.cumsum(ranked, -1)
    thresholds = (sums - 1) / (ops.arange(y.shape[-1], y.dtype) + 1)
    if context.writer.sparsemax_sums_sums:
        kept = ops.cast(ranked > thresholds, y.dtype)
        threshold = (ops.sum(sums * kept, -1, keepdims=True) - 1) / ops.sum(kept, -1, keepdims=True)
    else:
        threshold = ops.max(thresholds, -1, keepdims=True)
    return ops.moveaxis(ops.relu(y - threshold), -1, axis)


@define("keras.activations.hard_sigmoid")
def hard_sigmoid(context: Context, x: Tensor) -> Tensor:
    return ops.hard_sigmoid(x, 1 / 6 if context.writer.hard_sigmoid_spans_six else 0.2)


@define("{K,keras.activations,T.nnet}.relu", alpha="negative_slope")
def relu(x: Tensor, alpha: float = 0.0, max_value: float | None = None, threshold: float = 0.0) -> Tensor:
    x = floats(x) if alpha or threshold or max_value is not None else x
    above = ops.where(x > threshold, x, 0) if threshold else x
    if max_value is not None:
        above = ops.clip(above, 0, max(max_value, 0))
    elif not threshold:
        above = ops.relu(x)
    return above + ops.minimum(x - threshold, 0) * alpha if alpha else above


@define(
    "{tf.nn,keras.ops,keras.activations}.leaky_relu tf.raw_ops.LeakyRelu",
    x="features",
    alpha="negative_slope",
)
def leaky_relu(x: Tensor, alpha: float = 0.2) -> Tensor:
    return ops.leaky_relu(x, alpha)


define("{K,keras.ops,keras.activations}.elu")(ops.elu)
define("{tf.nn,keras.activations}.gelu", x="features")(ops.gelu)


@define("{keras.ops,keras.activations}.celu")
def celu(x: Tensor, alpha: float = 1.0) -> Tensor:
    x = as_float(x)
    return ops.elu(x) if alpha == 1 else ops.relu(x) + ops.expm1(ops.minimum(x, 0) / alpha) * alpha


@define("tf.nn.{silu,swish}")
def swish(features: Tensor, beta: Operand = 1.0) -> Tensor:
    is_plain = isinstance(beta, int | float) and beta == 1
    return ops.silu(features) if is_plain else features * ops.sigmoid(features * beta)


@define("keras.ops.gelu")
def gelu_in_keras(x: Tensor, approximate: bool = True) -> Tensor:
    return ops.gelu(x, approximate)


@define("tf.nn.crelu")
def crelu(features: Tensor, axis: int = -1) -> Tensor:
    return ops.relu(ops.concatenate([features, -features], axis))


@define("{keras.ops,keras.activations}.glu")
def glu(x: Tensor, axis: int = -1) -> Tensor:
    halves = ops.split(x, 2, axis)
    return halves[0] * ops.sigmoid(halves[1])


@define("{keras.ops,keras.activations}.soft_shrink")
def soft_shrink(x: Tensor, threshold: Operand = 0.5) -> Tensor:
    y = as_float(x)
    low = -threshold if isinstance(threshold, int | float) else -tensor(threshold, y.dtype)
    return ops.where(y > threshold, y - threshold, ops.where(y < low, y + threshold, 0))


@define("{keras.ops,keras.activations}.hard_shrink")
def hard_shrink(x: Tensor, threshold: Operand = 0.5) -> Tensor:
    y = as_float(x)
    return ops.where(ops.abs(y) > threshold, y, 0)


@define("{keras.ops,keras.activations}.threshold")
def thresholded(x: Tensor, threshold: Operand, default_value: Operand) -> Tensor:
    return ops.where(x > threshold, x, default_value)


@define("{keras.ops,keras.activations}.squareplus")
def squareplus(x: Tensor, b: Operand = 4) -> Tensor:
    y = as_float(x)
    return (y + ops.sqrt(ops.square(y) + b)) / 2


@define("{tf.nn,tf.math,T.nnet}.softmax tf.raw_ops.Softmax", ops.softmax, x="logits c", axis="dim")
@define("tf.{nn,math}.log_softmax tf.raw_ops.LogSoftmax", ops.log_softmax, x="logits", axis="dim")
def along_axis(function: Callable[..., Tensor], x: Tensor, axis: int | None = None) -> Tensor:
    return function(x, -1 if axis is None else axis)


@define("K.softmax")
def backend_softmax(x: Tensor, axis: Axes = (-1,)) -> Tensor:
    if axis is None:
        raise ArgumentError(
            "axis=None is not supported: it is the last axis in some releases, and all in others"
        )
    return over_axes(ops.softmax, x, axis)


@define("{keras.ops,keras.activations}.softmax", ops.softmax)
@define("{keras.ops,keras.activations}.log_softmax", ops.log_softmax)
def over_axes(function: Callable[..., Tensor], x: Tensor, axis: Axes = (-1,)) -> Tensor:
    """Here None stands for all axes."""
    return function(as_float(x), axis or range(x.ndim))
