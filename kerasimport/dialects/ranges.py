"""Evenly spaced numbers. How many a range of floats holds is decided by each library's roundings."""

import math
from collections.abc import Iterable
from typing import Literal

import numpy as np

from kerasimport import ops
from kerasimport.dialects.arguments import as_tensor
from kerasimport.dialects.context import ArgumentError, Context
from kerasimport.dialects.known import as_int, as_number, as_size, known
from kerasimport.dialects.table import define
from kerasimport.dialects.values import INT32, check_elements, floats, tensor
from kerasimport.errors import ShapeError
from kerasimport.ir import Dim, DType, Operand, Size, Tensor, sizes
from kerasimport.ir.arithmetic import as_float, promote
from kerasimport.support.structures import leaves


@define("tf.range tf.raw_ops.Range", True, stop="limit", step="delta")
@define("{keras.ops,T}.arange", False)
def arange(
    in_tensorflow: bool,
    context: Context,
    start: Operand,
    stop: Operand | None = None,
    step: Operand | None = 1,
    dtype: DType | None = None,
) -> Tensor:
    """If not `in_tensorflow`, the writer's backend decides."""
    given = [*((0, start) if stop is None else (start, stop)), 1 if step is None else step]
    dtype = dtype or as_tensor(given, "a range").dtype
    numbers = [known(each, "the length of a range") for each in given]
    if numbers[2] == 0:
        raise ShapeError("the step of a range cannot be zero")
    if leaves(numbers, Size) or all(number % 1 == 0 for number in leaves(numbers, float)):
        first, end, gap = as_size(numbers[0]), as_size(numbers[1]), as_int(numbers[2], "the step of a range")
        steps = ops.arange(sizes.maximum(-((first - end) // gap), 0))
        steps = steps if gap == 1 else steps * gap
        return ops.cast(steps if first == 0 else steps + first, dtype)
    if dtype.kind != "f":
        raise ArgumentError(f"a range of fractions is not supported with the dtype {dtype}")
    return _fractions(context, [as_number(each, "a range's bound") for each in numbers], dtype, in_tensorflow)


def _fractions(context: Context, bounds: list[float], dtype: DType, in_tensorflow: bool) -> Tensor:
    first, _, step = bounds
    if context.follows_numpy:
        count = _count(bounds)
    elif context.writer.counts_ranges_of_rounded_bounds:  # Rounded to float32, and counted in float64.
        count = _count(np.array(bounds, "float32").tolist())
    else:
        exact, rounded = _count(bounds), _count(np.array(bounds, dtype))
        count = rounded if in_tensorflow or exact == rounded or not context.on_jax() else exact
    check_elements([count])
    if context.follows_numpy or not context.writer.ranges_gather_error:
        return tensor(first + step * np.arange(count), dtype)
    # Step after step, with the error that this gathers.
    return tensor(np.cumsum(np.array([first, *[step] * count], dtype), dtype=dtype)[:count])


def _count(bounds: Iterable[float]) -> int:
    first, end, step = bounds
    if not step or not math.isfinite(length := (end - first) / step):
        raise ShapeError("a range must have a finite length")
    return max(math.ceil(length), 0)


@define("K.arange")
def backend_arange(
    context: Context,
    start: Operand,
    stop: Operand | None = None,
    step: Operand | None = 1,
    dtype: DType = INT32,
) -> Tensor:
    """On TensorFlow the default dtype does nothing, and any other is a cast of the finished range."""
    if context.writer.arange_counts_in_its_dtype:
        return arange(False, context, start, stop, step, dtype)
    y = arange(True, context, start, stop, step)
    return y if dtype == "int32" else tensor(y, dtype)


@define("keras.ops.linspace")
def linspace(
    start: Tensor,
    stop: Tensor,
    num: Dim = 50,
    endpoint: bool = True,
    retstep: Literal[False] = False,
    dtype: DType | None = None,
    axis: int = 0,
) -> Tensor:
    first, last = promote(*(floats(x) if x.dtype.kind == "b" else as_float(x) for x in (start, stop)))
    wanted = dtype or first.dtype
    first, last = (ops.cast(end, "float64")[..., None] for end in (first, last))
    y = ops.arange(num, "float64") * (last - first) / sizes.maximum(num - endpoint, 1) + first
    return ops.moveaxis(ops.cast(y if wanted.kind == "f" else ops.floor(y), wanted), -1, axis)


@define("tf.linspace")
def tensorflow_linspace(start: Tensor, stop: Tensor, num: Dim, *, axis: int = 0) -> Tensor:
    dtype = np.dtype("float64") if start.dtype.name in ("int32", "int64") else floats(start).dtype
    return linspace(start, stop, num, dtype=dtype, axis=axis)
