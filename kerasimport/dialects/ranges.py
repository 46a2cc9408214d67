"""Evenly spaced numbers. How many a range of floats holds is decided by each library's roundings."""

import math
from typing import Any

import numpy as np

from kerasimport import ops
from kerasimport.dialects.context import ArgumentError, Context
from kerasimport.dialects.known import as_int, as_size, known
from kerasimport.dialects.table import define
from kerasimport.dialects.values import check_elements, dtype_of, floats, only, tensor
from kerasimport.errors import ShapeError
from kerasimport.ir import DType, Size, Tensor, sizes
from kerasimport.ir.arithmetic import as_float, promote
from kerasimport.support.structures import leaves


def _range(context: Context, given: list[Any], dtype: Any, in_tensorflow: bool) -> Tensor:
    """From start, stop and step. If not `in_tensorflow`, the writer's backend decides."""
    given = [0, given[0], given[2]] if given[1] is None else given
    given[2] = 1 if given[2] is None else given[2]
    dtype = dtype_of(dtype) if dtype else tensor(given).dtype
    first, end, step = numbers = known(given, "the length of a range")
    if step == 0:
        raise ShapeError("the step of a range cannot be zero")
    if leaves(numbers, Size) or all(number % 1 == 0 for number in numbers):
        first, end, step = as_size(first), as_size(end), as_int(step, "the step of a range")
        steps = ops.arange(sizes.maximum(-((first - end) // step), 0))
        steps = steps if step == 1 else steps * step
        return ops.cast(steps if first == 0 else steps + first, dtype)
    if dtype.kind != "f":
        raise ArgumentError(f"a range of fractions is not supported with the dtype {dtype}")
    exact, rounded = max(math.ceil((end - first) / step), 0), _rounded_count(dtype, *numbers)
    if context.follows_numpy or context.writer.computes_with_theano:
        count = exact if context.follows_numpy else _theano_count(*numbers)
    else:
        count = rounded if in_tensorflow or exact == rounded or not context.on_jax() else exact
    check_elements([count])
    if context.follows_numpy or context.writer.has_keras3_ops or context.writer.computes_with_theano:
        return tensor(first + step * np.arange(count), dtype)
    # Step after step, with the error that this gathers.
    return tensor(np.cumsum(np.array([first, *[step] * count], dtype), dtype=dtype)[:count])


def _rounded_count(dtype: DType, *numbers: float) -> int:
    first, end, step = np.array(numbers, dtype)
    return max(math.ceil((end - first) / step), 0)


def _theano_count(first: float, end: float, step: float) -> int:
    """Theano rounds the bounds to float32, and counts in float64."""
    first, end, step = np.array([first, end, step], "float32").tolist()
    return max(math.ceil((end - first) / step), 0)


@define("tf.range tf.raw_ops.Range")
def tensorflow_range(
    context: Context, start: Any, limit: Any = None, delta: Any = 1, dtype: Any = None
) -> Tensor:
    return _range(context, [start, limit, delta], dtype, in_tensorflow=True)


@define("{keras.ops,T}.arange")
def arange(context: Context, start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Tensor:
    return _range(context, [start, stop, step], dtype, in_tensorflow=False)


@define("K.arange")
def backend_arange(
    context: Context, start: Any, stop: Any = None, step: Any = 1, dtype: Any = "int32"
) -> Tensor:
    """On TensorFlow the default dtype does nothing, and any other is a cast of the finished range."""
    if context.writer.computes_with_theano:
        return arange(context, start, stop, step, dtype)
    y = tensorflow_range(context, start, stop, step)
    return y if dtype_of(dtype) == "int32" else tensor(y, dtype)


@define("keras.ops.linspace")
def linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: Any = True,
    retstep: Any = False,
    dtype: Any = None,
    axis: Any = 0,
) -> Tensor:
    only("retstep", retstep, False)
    (first, last), count = promote(*(_end(each) for each in (start, stop))), as_size(num, "num")
    wanted = dtype_of(dtype or first.dtype)
    first, last = (ops.cast(end, "float64")[..., None] for end in (first, last))
    y = ops.arange(count, "float64") * (last - first) / sizes.maximum(count - bool(endpoint), 1) + first
    return ops.moveaxis(ops.cast(y if wanted.kind == "f" else ops.floor(y), wanted), -1, as_int(axis))


def _end(value: Any) -> Tensor:
    return floats(value) if tensor(value).dtype.kind == "b" else as_float(tensor(value))


@define("tf.linspace")
def tensorflow_linspace(start: Any, stop: Any, num: Any, *, axis: Any = 0) -> Tensor:
    wide_integers = tensor(start).dtype.name in ("int32", "int64")
    return linspace(start, stop, num, dtype="float64" if wide_integers else floats(start).dtype, axis=axis)
