"""Dropout, random draws and the training phase. Every result here is deterministic."""

from kerasimport import ops
from kerasimport.dialects.context import Context
from kerasimport.dialects.selection import value_of
from kerasimport.dialects.table import define
from kerasimport.dialects.values import tensor
from kerasimport.ir import DType, Operand, Shape, Tensor

define("K.learning_phase")(lambda: 0)


@define("K.in_train_phase", True)
@define("K.in_test_phase", False)
def in_phase(phase: bool, context: Context, x: object, alt: object, training: bool | None = None) -> object:
    return value_of(x if bool(context.training if training is None else training) == phase else alt)


@define("{tf.nn,K,keras.random}.dropout", x="inputs", rate="level keep_prob")
def dropout(
    context: Context, x: Tensor, rate: object = None, noise_shape: object = None, seed: object = None
) -> Tensor:
    message = (
        "Keras applies this dropout at inference too. Here it drops nothing, so results are deterministic"
    )
    return context.with_caveat(x, message)


@define(
    "{tf,K}.{random_normal,truncated_normal} {tf,keras}.random.{normal,truncated_normal}",
    shape="size",
    stddev="std",
)
@define("tf.raw_ops.{RandomStandardNormal,TruncatedNormal}", seed="seed2")
def normal(
    context: Context,
    shape: Shape,
    mean: Operand = 0.0,
    stddev: object = 1.0,
    dtype: DType | None = None,
    seed: object = None,
) -> Tensor:
    message = (
        "Keras draws normal noise here, at inference too. Its mean stands in, so results are deterministic"
    )
    return context.with_caveat(ops.broadcast_to(tensor(mean, dtype or context.dtype), shape), message)


@define("{tf,K}.random_uniform {tf,keras}.random.uniform", minval="low", maxval="high")
@define("tf.raw_ops.RandomUniform")
def raw_uniform(
    context: Context, shape: Shape, dtype: DType | None = None, seed: object = 0, seed2: object = 0
) -> Tensor:
    return uniform(context, shape, dtype=dtype)


@define("K.random_{binomial,bernoulli}", minval="p")
def uniform(
    context: Context,
    shape: Shape,
    minval: object = 0,
    maxval: object = None,
    dtype: DType | None = None,
    seed: object = None,
) -> Tensor:
    """A uniform draw usually feeds a threshold, where its mean would be no typical value."""
    message = "its result depends on a uniform or binary random draw, for which no fixed value can stand"
    return context.with_caveat(ops.zeros(shape, dtype or context.dtype), message, fatal=True)
