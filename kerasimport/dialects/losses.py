"""The losses that a model is compiled with, and those that it computes as outputs.

Each gives one value per row or step, from labels and predictions.
"""

import math
import re
from collections.abc import Callable

from kerasimport import ops
from kerasimport.dialects.arguments import Axes, checked
from kerasimport.dialects.context import Context
from kerasimport.dialects.table import define
from kerasimport.dialects.values import EPSILON, floats, size_of, tensor
from kerasimport.errors import UnsupportedError
from kerasimport.ir import Dim, Op, Operand, Tensor
from kerasimport.ir.primitives import Activation, Identity, Softmax
from kerasimport.spec.writer import Writer

_SIGMOID = Activation("sigmoid")
_ALIASES = {
    "mse": "mean_squared_error",
    "mae": "mean_absolute_error",
    "logcosh": "log_cosh",
    "huber_loss": "huber",
    "mape": "mean_absolute_percentage_error",
    "msle": "mean_squared_logarithmic_error",
    "kld": "kl_divergence",
    "kullback_leibler_divergence": "kl_divergence",
    "bce": "binary_crossentropy",
    "cosine": "cosine_similarity",
    "cosine_proximity": "cosine_similarity",
}


class Losses:
    """The losses as one writer computes them. A method's keywords are the settings of Keras's class."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer

    def named(self, name: str) -> Callable[..., Tensor]:
        """By its function's or its class's name."""
        key = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()
        key = _ALIASES.get(key, key)
        if key not in (known := [key for key in vars(Losses) if not key.startswith("_") and key != "named"]):
            raise UnsupportedError(
                f"The loss {name!r} is not built into Keras, and the file does not hold its code. "
                f"Name another with loss=, from: {', '.join(known)}."
            )
        return checked(getattr(self, key))

    def mean_squared_error(self, true: Tensor, y: Tensor) -> Tensor:
        return ops.mean(ops.square(y - true), -1)

    def mean_absolute_error(self, true: Tensor, y: Tensor) -> Tensor:
        return ops.mean(ops.abs(y - true), -1)

    def mean_absolute_percentage_error(self, true: Tensor, y: Tensor) -> Tensor:
        return ops.mean(ops.abs(y - true) / ops.maximum(ops.abs(true), EPSILON), -1) * 100

    def mean_squared_logarithmic_error(self, true: Tensor, y: Tensor) -> Tensor:
        return self.mean_squared_error(*(ops.log1p(ops.maximum(value, EPSILON)) for value in (true, y)))

    def huber(self, true: Tensor, y: Tensor, delta: float = 1.0) -> Tensor:
        error = ops.abs(y - true)
        return ops.mean(ops.where(error <= delta, error * error / 2, delta * (error - delta / 2)), -1)

    def log_cosh(self, true: Tensor, y: Tensor) -> Tensor:
        return ops.mean(y - true + ops.softplus((true - y) * 2) - math.log(2), -1)

    def poisson(self, true: Tensor, y: Tensor) -> Tensor:
        return ops.mean(y - true * ops.log(y + EPSILON), -1)

    def kl_divergence(self, true: Tensor, y: Tensor) -> Tensor:
        true, y = (ops.minimum(ops.maximum(value, EPSILON), 1) for value in (true, y))
        return ops.sum(true * ops.log(true / y), -1)

    def cosine_similarity(self, true: Tensor, y: Tensor, axis: int = -1) -> Tensor:
        combine = ops.mean if self._writer.averages_cosine_loss else ops.sum
        return -combine(ops.l2_normalize(true, axis) * ops.l2_normalize(y, axis), axis)

    def hinge(self, true: Tensor, y: Tensor) -> Tensor:
        return ops.mean(self._margin(true, y), -1)

    def squared_hinge(self, true: Tensor, y: Tensor) -> Tensor:
        return ops.mean(ops.square(self._margin(true, y)), -1)

    def categorical_hinge(self, true: Tensor, y: Tensor) -> Tensor:
        return ops.maximum(ops.max((1 - true) * y, -1) - ops.sum(true * y, -1) + 1, 0)

    def dice(self, true: Tensor, y: Tensor, axis: Axes = None) -> Tensor:
        return 1 - ops.sum(true * y, axis) * 2 / (ops.sum(true + y, axis) + EPSILON)

    def tversky(
        self, true: Tensor, y: Tensor, alpha: float = 0.5, beta: float = 0.5, axis: Axes = None
    ) -> Tensor:
        misses = (1 - true) * y * alpha + true * (1 - y) * beta
        return 1 - ops.sum(true * y, axis) / (ops.sum(true * y + misses, axis) + EPSILON)

    def binary_crossentropy(
        self, true: Tensor, y: Tensor, from_logits: bool = False, label_smoothing: float = 0, axis: int = -1
    ) -> Tensor:
        logits = self._logits(y, from_logits, _SIGMOID)
        return ops.mean(self._binary_terms(_smoothed(true, label_smoothing, 2), y, logits), axis)

    def binary_focal_crossentropy(
        self,
        true: Tensor,
        y: Tensor,
        apply_class_balancing: bool = False,
        alpha: float = 0.25,
        gamma: float = 2.0,
        from_logits: bool = False,
        label_smoothing: float = 0,
        axis: int = -1,
    ) -> Tensor:
        true, chance = _smoothed(true, label_smoothing, 2), ops.sigmoid(y) if from_logits else y
        as_given = from_logits and not self._writer.focal_losses_recall_logits
        logits = y if as_given else self._logits(y, from_logits, _SIGMOID)
        terms = self._binary_terms(true, y, logits) * (true + chance - true * chance * 2) ** gamma
        return ops.mean(
            terms * (true * alpha + (1 - true) * (1 - alpha)) if apply_class_balancing else terms, axis
        )

    def categorical_crossentropy(
        self, true: Tensor, y: Tensor, from_logits: bool = False, label_smoothing: float = 0, axis: int = -1
    ) -> Tensor:
        logits = self._logits(y, from_logits, Softmax(y.ndim - 1))
        logs = ops.log(_probabilities(y, axis)) if logits is None else ops.log_softmax(logits, axis)
        return -ops.sum(_smoothed(true, label_smoothing, size_of(y, axis)) * logs, axis)

    def sparse_categorical_crossentropy(
        self, true: Tensor, y: Tensor, from_logits: bool = False, label_smoothing: float = 0, axis: int = -1
    ) -> Tensor:
        chosen = ops.moveaxis(ops.one_hot(true, size_of(y, axis), y.dtype), -1, axis)
        has_logits = self._logits(y, from_logits, Softmax(y.ndim - 1)) is not None
        if not has_logits and self._writer.clips_sparse_probabilities_first:
            y, from_logits = ops.log(ops.clip(y, EPSILON, 1 - EPSILON)), True
        return self.categorical_crossentropy(chosen, y, from_logits, label_smoothing, axis)

    def categorical_focal_crossentropy(
        self,
        true: Tensor,
        y: Tensor,
        alpha: Operand = 0.25,
        gamma: float = 2.0,
        from_logits: bool = False,
        label_smoothing: float = 0,
        axis: int = -1,
    ) -> Tensor:
        logits = y if from_logits else None
        if self._writer.focal_losses_recall_logits:
            logits = self._logits(y, from_logits, Softmax(y.ndim - 1))
        chance = _probabilities(y if logits is None else ops.softmax(logits, axis), axis)
        true = _smoothed(true, label_smoothing, size_of(y, axis))
        return -ops.sum((1 - chance) ** gamma * alpha * true * ops.log(chance), axis)

    def _margin(self, true: Tensor, y: Tensor) -> Tensor:
        if self._writer.turns_binary_hinge_labels:
            true = ops.where(ops.all(ops.equal(true, 0) | ops.equal(true, 1)), true * 2 - 1, true)
        return ops.maximum(1 - true * y, 0)

    def _binary_terms(self, true: Tensor, y: Tensor, logits: Tensor | None) -> Tensor:
        if logits is not None:
            return sigmoid_cross_entropy(true, logits)
        y, guard = ops.clip(y, EPSILON, 1 - EPSILON), EPSILON * self._writer.guards_logarithms_twice
        return -(true * ops.log(y + guard) + (1 - true) * ops.log(1 - y + guard))

    def _logits(self, y: Tensor, from_logits: bool, fitting: Op) -> Tensor | None:
        """What the loss takes for logits, if anything. `fitting` is the activation that it is meant for."""
        node = y.node
        while isinstance(node.op, Identity):
            node = node.inputs[0].node
        squashes = node.op == _SIGMOID or (isinstance(node.op, Softmax) and not node.op.log)
        # Either activation then leaves its input on its result, for any cross-entropy to find.
        if squashes and self._writer.remembers_logits:
            return node.inputs[0]
        if from_logits:
            return y
        return node.inputs[0] if node.op == fitting and self._writer.takes_crossentropy_from_logits else None


def _smoothed(true: Tensor, amount: float, classes: Dim) -> Tensor:
    return true * (1 - amount) + amount / ops.constant(classes, true.dtype) if amount else true


def _probabilities(y: Tensor, axis: int) -> Tensor:
    return ops.clip(y / ops.sum(y, axis, keepdims=True), EPSILON, 1 - EPSILON)


@define("keras.{losses,metrics}.{mean_squared_error,mse,MSE}", Losses.mean_squared_error)
@define("keras.{losses,metrics}.{mean_absolute_error,mae,MAE}", Losses.mean_absolute_error)
def error(loss: Callable[..., Tensor], context: Context, y_true: Operand, y_pred: Tensor) -> Tensor:
    return loss(Losses(context.writer), tensor(y_true, floats(y_pred).dtype), y_pred)


@define("tf.nn.sigmoid_cross_entropy_with_logits")
def sigmoid_cross_entropy(labels: Operand, logits: Tensor) -> Tensor:
    return ops.softplus(logits) - logits * tensor(labels, logits.dtype)


@define("tf.nn.softmax_cross_entropy_with_logits{,_v2}", axis="dim")
def softmax_cross_entropy(labels: Operand, logits: Tensor, axis: int | None = None) -> Tensor:
    along = -1 if axis is None else axis
    return -ops.sum(ops.log_softmax(logits, along) * labels, along)
