"""Dropout, random draws and the training phase. Every result here is deterministic."""

from typing import Any

from kerasimport import ops
from kerasimport.dialects.context import Context
from kerasimport.dialects.known import as_sizes, known
from kerasimport.dialects.selection import value_of
from kerasimport.dialects.table import define
from kerasimport.dialects.values import floatx, tensor
from kerasimport.ir import Tensor

define("K.learning_phase")(lambda: 0)


@define("K.in_train_phase")
def in_train_phase(context: Context, x: Any, alt: Any, training: Any = None) -> Any:
    return value_of(x if (context.training if training is None else known(training, "training")) else alt)


define("K.in_test_phase")(lambda context, x, alt, training=None: in_train_phase(context, alt, x, training))


@define("{tf.nn,K,keras.random}.dropout", x="inputs", rate="level keep_prob")
def dropout(context: Context, x: Any, rate: Any = None, noise_shape: Any = None, seed: Any = None) -> Tensor:
    message = (
        "Keras applies this dropout at inference too. Here it drops nothing, so results are deterministic"
    )
    return context.with_caveat(tensor(x), message)


@define(
    "{tf,K}.{random_normal,truncated_normal} {tf,keras}.random.{normal,truncated_normal}",
    shape="size",
    stddev="std",
)
def normal(
    context: Context, shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = None, seed: Any = None
) -> Tensor:
    message = (
        "Keras draws normal noise here, at inference too. Its mean stands in, so results are deterministic"
    )
    return context.with_caveat(
        ops.broadcast_to(tensor(mean, floatx(context, dtype)), as_sizes(shape)), message
    )


@define("tf.raw_ops.{RandomStandardNormal,TruncatedNormal}")
def standard_normal(context: Context, shape: Any, dtype: Any = None, seed: Any = 0, seed2: Any = 0) -> Tensor:
    return normal(context, shape, dtype=dtype)


@define("{tf,K}.random_uniform {tf,keras}.random.uniform", minval="low", maxval="high")
def uniform(
    context: Context, shape: Any, minval: Any = 0, maxval: Any = None, dtype: Any = None, seed: Any = None
) -> Tensor:
    """A uniform draw usually feeds a threshold, where its mean would be no typical value."""
    message = "its result depends on a uniform or binary random draw, for which no fixed value can stand"
    return context.with_caveat(ops.zeros(as_sizes(shape), floatx(context, dtype)), message, fatal=True)


@define("K.random_{binomial,bernoulli}")
def bernoulli(context: Context, shape: Any, p: Any = 0.0, dtype: Any = None, seed: Any = None) -> Tensor:
    return uniform(context, shape, dtype=dtype)
