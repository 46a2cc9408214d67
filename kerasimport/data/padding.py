"""Tells whether a model's results depend on how far a sequence is padded."""

import numpy as np

from kerasimport.errors import DataError
from kerasimport.ir import NDArray
from kerasimport.model import Model

_STEPS = 12
_LENGTHS = 24, 41


def ignores_padding(model: Model, name: str, side: str) -> bool:
    """A mask alone is no proof, since a convolution drops it. So one sequence is run at two lengths."""
    if not any(layer.class_name == "Masking" or layer.config.get("mask_zero") for layer in model.layers):
        return False
    try:
        shorter, longer = (_results(model, name, side, length) for length in _LENGTHS)
    except DataError:
        return False
    return all(
        a.shape == b.shape and np.allclose(a, b, rtol=1e-5, atol=0, equal_nan=True)
        for a, b in zip(shorter, longer, strict=True)
    )


def _results(model: Model, name: str, side: str, length: int) -> list[NDArray]:
    """Of an output for each step, only the real steps."""
    steps = slice(-_STEPS, None) if side == "pre" else slice(_STEPS)
    feed = {}
    for other, type in model.inputs.items():
        shape = [1, *(n if isinstance(n, int) else length for n in type.shape[1:])]
        feed[other] = np.full(shape, "" if type.dtype == object else 0)
    feed[name][:, steps] = 1
    results = model.predict(feed)
    outputs = zip(results if isinstance(results, list) else [results], model.outputs.values(), strict=True)
    return [
        y[:, steps] if y.shape[1:2] == (length,) and not isinstance(type.shape[1], int) else y
        for y, type in outputs
    ]
