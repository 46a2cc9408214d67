"""Runs a fixture on no rows, and on no cells of each other open axis."""

import numpy as np

from kerasimport.errors import DataError
from kerasimport.ir import BATCH, Size


def check_empty_inputs(case, model, engine):
    """No rows give no rows. Whatever else is empty, `engine` does as the executor does."""
    types = list(model.inputs.values())
    for size in {size for x in types for size in x.shape if isinstance(size, Size)}:
        inputs = [
            x[tuple(slice(0 if n == size else None) for n in expected.shape[: x.ndim])]
            for x, expected in zip(case.inputs, types, strict=True)
        ]
        got, expected = (_outcome(model, inputs, each) for each in (engine, "numpy"))
        if size == BATCH and not model.rows_interact:
            assert [y.shape for y in got] == [y[:0].shape for y in case.outputs]
        if isinstance(expected, str):
            assert isinstance(got, str)
            continue
        for ours, theirs in zip(got, expected, strict=True):
            assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
            if ours.size:
                np.testing.assert_allclose(ours, theirs, atol=1e-5, rtol=1e-4)


def _outcome(model, inputs, engine):
    try:
        result = model.predict(inputs, engine=engine)
    except DataError as error:
        return str(error)
    return result if isinstance(result, list) else [result]
