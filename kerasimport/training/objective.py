"""The loss that a model was compiled with, as a tensor."""

import inspect
from numbers import Integral, Real

import numpy as np

from kerasimport import ops
from kerasimport.dialects.losses import Losses
from kerasimport.errors import DataError, ShapeError, UnsupportedError, UsageError
from kerasimport.ir import Tensor, TensorType
from kerasimport.ir.network import Network
from kerasimport.ir.primitives import Input
from kerasimport.spec.losses import Term
from kerasimport.spec.writer import Writer

_AVERAGES = ("auto", "sum_over_batch_size", "mean", "mean_with_sample_weight")
_NUMBERS = ("weight", "beta", "delta", "gamma", "label_smoothing", "ignore_class")


def label_input(term: Term, network: Network) -> Tensor:
    """Labels have the output's shape; class numbers lack its class axis."""
    y = network.outputs[term.output]
    for key, value in (term.settings | {"weight": term.weight}).items():
        if not _can_be(key, value, term, y.ndim):
            raise UsageError(f"The {key} of the loss {term.function!r} cannot be {value!r:.60}.")
    shape = list(y.shape)
    if term.is_sparse:
        del shape[term.settings.get("axis", -1)]
    return Input(f"labels of {term.output}", TensorType(y.dtype, tuple(shape)))()


def term_value(term: Term, labels: Tensor, network: Network, writer: Writer) -> Tensor:
    function = Losses(writer).named(term.function)
    settings = {key: value for key, value in term.settings.items() if key not in ("name", "dtype", "fn")}
    reduction, ignored = settings.pop("reduction", "auto"), settings.pop("ignore_class", None)
    unknown = [key for key in settings if key not in inspect.signature(function).parameters]
    if unknown or reduction not in (*_AVERAGES, "sum"):
        raise UnsupportedError(
            f"The loss {term.function!r} with {unknown or f'reduction {reduction!r}'} is not supported."
        )
    try:
        values = function(labels, network.outputs[term.output], **settings)
        kept = network.masks.get(term.output)
        if ignored is not None:
            kept = ops.not_equal(labels, ignored) & (True if kept is None else kept)
        if kept is not None:
            kept = ops.reshape(kept, kept.shape + (1,) * (values.ndim - kept.ndim))
            kept = ops.broadcast_to(kept, values.shape)
            values = ops.where(kept, values, 0)
    except ShapeError as error:
        misfit = f"The loss {term.function!r} does not fit output {term.output!r}"
        raise DataError(f"{misfit}: {error}.") from error
    if kept is not None and reduction != "sum" and writer.averages_loss_over_kept_steps:
        return ops.sum(values) / ops.maximum(ops.sum(kept), 1) * term.weight
    return (ops.sum(values) if reduction == "sum" else ops.mean(values)) * term.weight


def _can_be(key: str, value: object, term: Term, ndim: int) -> bool:
    """Settings that no loss has are refused later, as unsupported."""
    several = value if isinstance(value, list | tuple | np.ndarray) else [value]
    if key == "axis":
        if term.function.lower() not in ("dice", "tversky"):
            several = [value]
        elif value is None:
            return True
        return all(isinstance(axis, Integral) and axis in range(-ndim, ndim) for axis in several)
    if key == "alpha":
        return all(isinstance(number, Real) for number in several)
    return key not in _NUMBERS or isinstance(value, Real) or (key, value) == ("ignore_class", None)
