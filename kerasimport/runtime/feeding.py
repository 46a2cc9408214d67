"""Matches what a caller passes to a model's inputs: by name or order, then dtype, rank and shape."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TypeAlias

import numpy as np

from kerasimport.errors import DataError
from kerasimport.ir import NDArray, Shape, TensorType
from kerasimport.ir.network import Network
from kerasimport.ir.ragged import is_ragged
from kerasimport.ir.sizes import symbol_name
from kerasimport.ir.types import BOOL, STRING, format_shape
from kerasimport.passes.specialize import bind_sizes, resolve

AsArray: TypeAlias = Callable[[object], NDArray]

_LACKS_CHUNK_AXIS = " A chunk has an axis for the rows and one for the steps, even with one of each."
_LACKS_ROW_AXIS = " The first axis counts the rows: pass one row as x[None]."
_LACKS_LAST_AXIS = " If it holds several rows, and lacks the last axis, pass x[..., None]."


def arrange(x: object, inputs: Mapping[str, TensorType], as_array: AsArray = np.asarray) -> list[NDArray]:
    """One array for each input, of its dtype. `as_array` lets an engine keep its own kind of array."""
    arrays = [
        _fit(name, expected, value, as_array)
        for (name, expected), value in zip(inputs.items(), in_order(x, inputs), strict=True)
    ]
    seen: dict[str, tuple[str, int]] = {}
    for (name, expected), array in zip(inputs.items(), arrays, strict=True):
        for size, got in zip(expected.shape, array.shape, strict=True):
            if isinstance(size, int) or not (unknown := symbol_name(size)):
                continue
            other, wanted = seen.setdefault(unknown, (name, got))
            if got != wanted:
                what = "rows" if unknown == "batch" else f"for {unknown}"
                raise DataError(f"Input {name!r} has {got} {what}, but input {other!r} has {wanted}.")
    return arrays


def in_order(x: object, inputs: Mapping[str, TensorType]) -> list[object]:
    """The value for each input, from an array, a list or a dict."""
    names = ", ".join(map(repr, inputs))
    if isinstance(x, Mapping):
        if set(x) != set(inputs):
            raise DataError(
                f"The model's inputs are {names}, but it got {', '.join(map(repr, x)) or 'none'}."
            )
        return [x[name] for name in inputs]
    values = list(x) if isinstance(x, list | tuple) else [x]
    if len(inputs) == 1:
        (expected,) = inputs.values()
        whole_arrays = values and all(_rank(value) >= expected.ndim for value in values)
        values = values if whole_arrays else [x]  # Any other list is the data itself.
    if len(values) != len(inputs):
        raise DataError(
            f"The model takes {len(inputs)} input{'s' * (len(inputs) > 1)} ({names}), but got {len(values)}."
        )
    return values


def zero_states(network: Network, inputs: Sequence[NDArray]) -> list[NDArray]:
    """The states that a network starts from, for a call with these inputs."""
    sizes = bind_sizes(list(network.inputs.values()), [x.shape for x in inputs]) if network.states else {}
    return [np.zeros(resolve(state.shape, sizes), state.dtype) for state in network.states.values()]


def on_device_of(arrays: Sequence[object]) -> AbstractContextManager[object]:
    """CuPy computes with an array only while that array's GPU is the current one."""
    devices = (x.device for x in arrays if hasattr(x, "__cuda_array_interface__") and hasattr(x, "device"))
    return next(devices, nullcontext())


def _rank(value: object) -> int:
    """-1 for what is no array."""
    if hasattr(value, "ndim"):
        return int(value.ndim)
    return len(value.__cuda_array_interface__["shape"]) if hasattr(value, "__cuda_array_interface__") else -1


def _fit(name: str, expected: TensorType, value: object, as_array: AsArray) -> NDArray:
    try:
        array = _strings(value) if expected.dtype == STRING else _numbers(as_array(value))
    # Converting runs the value's own code. PyTorch's raises RuntimeError for a tensor with a gradient.
    except (TypeError, ValueError, RuntimeError) as error:
        hint = " Pass rows of each length in a call of their own, unpadded." * is_ragged(expected)
        raise DataError(f"Input {name!r} expects {expected}, but {error}.{hint}") from error
    if array.dtype == expected.dtype and _fits(array.shape, expected.shape):
        return array
    array = with_last_axis(array, expected) if not _may_be_one_row(array.shape, expected) else array
    if not _fits(array.shape, expected.shape):
        wanted, given = format_shape(expected.shape), format_shape(array.shape)
        raise DataError(f"Input {name!r} expects shape {wanted}, but got {given}.{_hint(array, expected)}")
    with on_device_of([array]):
        if expected.dtype.kind in "iu" and array.size and not np.can_cast(array.dtype, expected.dtype):
            low, high, bounds = array.min().item(), array.max().item(), np.iinfo(expected.dtype)
            if not bounds.min - 1 < low <= high < bounds.max + 1:
                raise DataError(
                    f"Input {name!r} expects {expected.dtype}, but got values from {low} to {high}."
                )
        return array.astype(expected.dtype, copy=False)


def with_last_axis(array: NDArray, expected: TensorType) -> NDArray:
    """As in Keras, a last axis of size 1 may be missing or surplus."""
    if array.ndim and _fits((*array.shape, 1), expected.shape) and expected.shape[-1] == 1:
        return array[..., None]
    return array[..., 0] if array.shape[-1:] == (1,) and _fits(array.shape[:-1], expected.shape) else array


def _fits(shape: Sequence[int], expected: Shape) -> bool:
    sizes = zip(expected, shape, strict=False)
    return len(shape) == len(expected) and all(size == got for size, got in sizes if isinstance(size, int))


def _may_be_one_row(shape: Sequence[int], expected: TensorType) -> bool:
    """A single value is the same in either reading."""
    return _fits(shape, expected.shape[1:]) and any(size != 1 for size in shape)


def _hint(array: NDArray, expected: TensorType) -> str:
    if "time" in map(symbol_name, expected.shape):
        return _LACKS_CHUNK_AXIS * (array.ndim == expected.ndim - 1)
    if not _fits(with_last_axis(array[None], expected).shape[1:], expected.shape[1:]):
        return ""
    return _LACKS_ROW_AXIS + _LACKS_LAST_AXIS * (with_last_axis(array, expected).ndim > array.ndim)


def _numbers(array: NDArray) -> NDArray:
    if array.dtype == STRING:  # Such as a table of mixed columns gives.
        array = np.array(array.tolist())
    if array.dtype.kind not in "biuf" and array.dtype.name != "bfloat16":
        raise TypeError(f"got {'text' if array.dtype.kind in 'US' else f'values of type {array.dtype}'}")
    return array


def _strings(value: object) -> NDArray:
    array = np.array(value, dtype=object)
    for index, item in np.ndenumerate(array):
        if not isinstance(item, str | bytes):
            raise TypeError(f"got {item!r:.40}, which is not text")
        array[index] = item.decode(errors="surrogateescape") if isinstance(item, bytes) else str(item)
    return array


def fitted_shapes(shapes: Sequence[Sequence[int]], inputs: Mapping[str, TensorType]) -> list[tuple[int, ...]]:
    """The shapes as the model will take them. Raises the DataError that `predict` would raise."""
    stand_ins = {name: np.broadcast_to(False, shape) for name, shape in zip(inputs, shapes, strict=True)}
    types = {name: TensorType(BOOL, expected.shape) for name, expected in inputs.items()}
    return [array.shape for array in arrange(stand_ins, types)]
