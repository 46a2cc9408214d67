"""What training does to a value that inference leaves alone. Only writers of trainable models heed it."""

from typing import Literal, TypeAlias

from kerasimport.support.frozen import frozen

NoiseKind: TypeAlias = Literal["dropout", "alpha_dropout", "gaussian_dropout", "gaussian_noise"]


@frozen
class Noise:
    kind: NoiseKind
    amount: float  # The rate or, for gaussian_noise, the standard deviation.
    shared_axes: tuple[int, ...] = ()  # One draw serves all places along these.
    lasts: bool = False  # Whether one draw serves all steps of the loop that it is in.


@frozen
class Statistics:
    """The value is a result of `ops.batch_norm`. With a momentum, training uses the batch's statistics."""

    epsilon: float
    momentum: float | None  # The share of the stored statistics that a batch leaves, as in Keras.
