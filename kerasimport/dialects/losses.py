"""Losses that models compute as outputs, such as an autoencoder's reconstruction error."""

from typing import Any

from kerasimport import ops
from kerasimport.dialects.known import as_int
from kerasimport.dialects.table import define
from kerasimport.dialects.values import floats, tensor
from kerasimport.ir import Tensor


def _errors(y_true: Any, y_pred: Any) -> Tensor:
    return floats(y_pred) - tensor(y_true, tensor(y_pred).dtype)


define("keras.{losses,metrics}.{mean_squared_error,mse,MSE}")(
    lambda y_true, y_pred: ops.mean(ops.square(_errors(y_true, y_pred)), -1)
)
define("keras.{losses,metrics}.{mean_absolute_error,mae,MAE}")(
    lambda y_true, y_pred: ops.mean(ops.abs(_errors(y_true, y_pred)), -1)
)


@define("tf.nn.sigmoid_cross_entropy_with_logits")
def sigmoid_cross_entropy(labels: Any, logits: Any) -> Tensor:
    x = tensor(logits)
    return ops.softplus(x) - x * tensor(labels, x.dtype)


@define("tf.nn.softmax_cross_entropy_with_logits{,_v2}", axis="dim")
def softmax_cross_entropy(labels: Any, logits: Any, axis: Any = None) -> Tensor:
    along = -1 if axis is None else as_int(axis)
    return -ops.sum(ops.log_softmax(tensor(logits), along) * labels, along)
