"""Reads what `predict` and `evaluate` are given as Keras does, and cuts it into Keras's batches."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np

from kerasimport.errors import DataError
from kerasimport.ir import BATCH, NDArray, TensorType
from kerasimport.ir.types import STRING
from kerasimport.keras._eager import as_arrays
from kerasimport.runtime.feeding import arrange, in_order, with_last_axis

_USUAL_BATCH = 32


class InputError(DataError, ValueError):
    """Applications catch what Keras raises."""


def arrays_for(x: object, inputs: Mapping[str, TensorType]) -> list[NDArray]:
    """For all the rows. Their count need not be that of a stateful model's batch."""
    types = {name: each.with_shape((BATCH, *each.shape[1:])) for name, each in inputs.items()}
    x = as_arrays(x)
    if isinstance(x, Mapping) and x.keys() >= types.keys():
        x = {name: x[name] for name in types}
    if len(types) == 1 and isinstance(x, list | tuple) and len(x) == 1 and hasattr(x[0], "shape"):
        with suppress(InputError):  # Otherwise it is the one row.
            return arrays_for(x[0], inputs)
    try:
        values = map(_with_keras_rank, in_order(x, types), types.values())
        return arrange(dict(zip(types, values, strict=True)), types)
    except DataError as error:
        raise InputError(str(error)) from None


def _with_keras_rank(value: object, expected: TensorType) -> object:
    """Keras adds a last axis even where the first is more likely missing."""
    value = value.toarray() if hasattr(value, "toarray") else value  # A sparse matrix of SciPy's.
    with suppress(ValueError, TypeError):  # `arrange` names the fault.
        return with_last_axis(np.asarray(value, STRING if expected.dtype == STRING else None), expected)
    return value


def batch_slices(rows: int, inputs: Mapping[str, TensorType], batch_size: int | None) -> list[slice]:
    fixed = next((size for each in inputs.values() if isinstance(size := each.shape[0], int)), None)
    size = batch_size or fixed or _USUAL_BATCH
    if fixed and (min(size, rows) != fixed or rows % fixed):
        raise InputError(
            f"The model is stateful, and takes {fixed} rows at a time, not {rows} in batches of {size}."
        )
    return [slice(start, start + size) for start in range(0, max(rows, 1), size)]


def joined(batches: Sequence[Sequence[NDArray]]) -> Iterator[NDArray]:
    for parts in zip(*batches, strict=True):
        if len({part.shape[1:] for part in parts}) > 1:
            raise InputError("The batches' results differ in shape. Call predict on one batch at a time.")
        yield parts[0] if len(parts) == 1 else np.concatenate(list(map(np.atleast_1d, parts)))
