"""Helps the writer of a converter to find a function: in `help`, and from a name that is not ours."""

from collections.abc import Callable, Sequence
from typing import TypeVar

F = TypeVar("F", bound=Callable[..., object])

# What TensorFlow, Keras, numpy and PyTorch call it, and what to write here.
_ELSEWHERE = {
    "dot tensordot bmm": "ops.matmul, ops.einsum or ops.batch_dot",
    "concat cat hstack vstack": "ops.concatenate",
    "gather embedding_lookup": "ops.take",
    "range": "ops.arange",
    "permute permute_dimensions swapaxes": "ops.transpose",
    "clip_by_value clamp": "ops.clip",
    "swish": "ops.silu",
    "fill": "ops.full",
    "reverse": "ops.flip",
    "unsqueeze": "ops.expand_dims",
    "flatten ravel": "ops.reshape",
    "astype": "ops.cast",
    "array asarray convert_to_tensor": "ops.constant",
    "variance": "ops.var",
    "std": "ops.sqrt(ops.var(x))",
    "rsqrt": "1 / ops.sqrt(x)",
    "zeros_like": "ops.zeros(x.shape, x.dtype)",
    "ones_like": "ops.ones(x.shape, x.dtype)",
    "shape int_shape": "x.shape",
    "add subtract multiply divide pow power mod negative": "an operator, as in a * b",
    "greater greater_equal less less_equal logical_and logical_or logical_not": "an operator, as in a > b",
}


def named(function: F, name: str, doc: str) -> F:
    """A function that was made for a table, as if it had been written out."""
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


def no_such_op(name: str, names: Sequence[str]) -> AttributeError:
    from difflib import get_close_matches

    plain = name.removeprefix("reduce_")
    meant = [ours for theirs, ours in _ELSEWHERE.items() if plain in theirs.split()]
    meant += [f"ops.{each}" for each in get_close_matches(plain, names, 1, 0.7)]
    hint = f"Did you mean {meant[0]}?" if meant else "help(kerasimport.ops) lists the functions."
    return AttributeError(f"kerasimport.ops has no {name!r}. {hint}")
