"""Evaluates small tensors at import, so that `tf.shape(x)[1] * 2` can serve as a size."""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from kerasimport.dialects.context import ArgumentError
from kerasimport.ir import Dim, DType, NDArray, Node, Shape, Size, Tensor, sizes
from kerasimport.ir import primitives as p

Known: TypeAlias = Dim | float | list["Known"]

_MOST_ELEMENTS = 1024
_MOST_NODES = 4096


class _UnknownError(Exception):
    """A value is not known before the inputs arrive."""


class _Ratio:
    """A size divided by a whole number, as in `tf.cast(size / 2, "int32")`."""

    def __init__(self, above: Dim, below: int) -> None:
        self.above, self.below = above, below


_Item: TypeAlias = Dim | float | _Ratio


def known_value(x: object) -> Any:
    """A tensor's value as a number, a size or nested lists of those; None if it needs the inputs' values."""
    if not isinstance(x, Tensor):
        return x.tolist() if isinstance(x, np.ndarray | np.generic) else x
    try:
        value = _evaluate(x)
    except (_UnknownError, ArithmeticError, IndexError):
        return None
    return None if any(isinstance(item, _Ratio) for item in value.flat) else value.tolist()


def known(value: object, what: str) -> Known:
    """An argument as numbers and sizes, with lists for its sequences."""
    result = known_value(value)
    if isinstance(result, list | tuple | range):
        return [known(item, what) for item in result]
    if result is None and value is not None:
        raise ArgumentError(f"{what} depends on a tensor's values, which are unknown at import")
    if not isinstance(result, Size | int | float) or (isinstance(result, int) and result.bit_length() > 999):
        raise ArgumentError(f"{what} must be numeric, not {result!r:.60}")
    return result


def as_size(value: object, what: str = "a size") -> Dim:
    size = known(value, what)
    size = size[0] if isinstance(size, list) and len(size) == 1 else size
    if isinstance(size, Size):
        return size
    if isinstance(size, list) or size % 1 or abs(size) > 2**63:
        raise ArgumentError(f"{what} must be a whole number, not {size!r:.60}")
    return int(size)


def as_sizes(value: object, what: str = "a shape") -> Shape:
    items = known(value, what)
    return tuple(as_size(item, what) for item in (items if isinstance(items, list) else [items]))


def as_int(value: object, what: str = "an axis") -> int:
    number = as_size(value, what)
    if isinstance(number, Size):
        raise ArgumentError(f"{what} is the unknown size {number}; give the model fixed input sizes")
    return number


def as_ints(value: object, what: str = "an axis") -> tuple[int, ...]:
    return tuple(as_int(size, what) for size in as_sizes(value, what))


def as_number(value: object, what: str) -> float:
    number = known(value, what)
    if not isinstance(number, int | float):
        raise ArgumentError(f"{what} must be a number, not {number!r:.60}")
    return number


def _evaluate(x: Tensor) -> NDArray:
    found: set[Node] = set()
    pending = [x]
    while pending:
        tensor = pending.pop()
        count = sizes.product(tensor.shape)
        if isinstance(count, Size) or count > _MOST_ELEMENTS or len(found) > _MOST_NODES:
            raise _UnknownError
        if tensor.node not in found:
            found.add(tensor.node)
            pending += tensor.node.inputs
    values: dict[Node, NDArray] = {}
    for node in sorted(found, key=lambda node: node.serial):
        result = np.asarray(_step(node, *(values[operand.node] for operand in node.inputs)), object)
        values[node] = _each(lambda item, dtype=node.types[0].dtype: _stored(item, dtype), result)
    return values[x.node]


def _step(node: Node, *operands: NDArray) -> object:
    shape: Any = node.types[0].shape
    match node.op:
        case p.Constant(value):
            return value
        case p.SizeValue(size):
            return size
        case p.Range():
            return np.arange(shape[0])
        case p.Identity() | p.StopGradient() | p.Cast():
            return operands[0]
        case p.Reshape():
            return operands[0].reshape(shape)
        case p.Broadcast():
            return np.broadcast_to(operands[0], shape)
        case p.Transpose(order):
            return operands[0].transpose(order)
        case p.Concat(axis):
            return np.concatenate(operands, axis)
        case p.Slice(axis, int() | None as start, int() | None as stop, step):
            return operands[0][(slice(None),) * axis + (slice(start, stop, step),)]
        case p.Gather(axis):
            return np.take(operands[0], _each(_plain, operands[1]).astype("int64"), axis)
        case p.Where():
            return np.where(_each(_plain, operands[0]).astype(bool), *operands[1:])
        case p.Unary(function):
            return _each(lambda a: _unary(function, a), *operands)
        case p.Binary(function):
            return _each(lambda a, b: _binary(function, a, b), *operands)
        case p.Reduce(function, axes) if function in _REDUCTIONS and operands[0].size:
            combine = np.frompyfunc(lambda a, b: _binary(_REDUCTIONS[function], a, b), 2, 1)
            result = operands[0]
            for axis in axes:
                result = combine.reduce(result, axis, keepdims=True)
            return result.reshape(shape)
    raise _UnknownError


_REDUCTIONS = {"sum": "add", "prod": "multiply", "max": "maximum", "min": "minimum"}
_ON_SIZES: dict[str, Callable[[Dim, Dim], Dim]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "floor_divide": operator.floordiv,
    "mod": operator.mod,
    "maximum": sizes.maximum,
    "minimum": sizes.minimum,
}


def _each(function: Callable[..., object], *operands: NDArray) -> NDArray:
    with np.errstate(all="ignore"):
        return np.asarray(np.frompyfunc(function, len(operands), 1)(*operands), object)


def _plain(item: _Item) -> float:
    if isinstance(item, Size | _Ratio):
        raise _UnknownError
    return item


def _stored(item: _Item, dtype: DType) -> object:
    """`item` as a tensor of this dtype holds it."""
    if not isinstance(item, Size | _Ratio):
        return np.asarray(item).astype(dtype).item()
    if dtype.kind not in "if" or dtype.itemsize < 4:
        raise _UnknownError
    if isinstance(item, _Ratio) and dtype.kind == "i":
        if sizes.least(item.above) < 0:
            raise _UnknownError
        return item.above // item.below
    return item


def _unary(function: str, a: _Item) -> object:
    if isinstance(a, _Ratio) and function in ("floor", "ceil"):
        return a.above // a.below if function == "floor" else sizes.ceil_divide(a.above, a.below)
    if isinstance(a, Size) and function in ("floor", "ceil", "rint", "negative"):
        return -a if function == "negative" else a
    if not hasattr(np, function):
        raise _UnknownError
    return getattr(np, function)(_plain(a))


def _binary(function: str, a: _Item, b: _Item) -> object:
    if not isinstance(a, Size | _Ratio) and not isinstance(b, Size | _Ratio):
        return getattr(np, function)(a, b)
    if isinstance(a, _Ratio) or isinstance(b, _Ratio):
        raise _UnknownError
    a, b = (int(item) if isinstance(item, float) and item.is_integer() else item for item in (a, b))
    if function == "divide" and isinstance(a, Size) and isinstance(b, int) and b > 0:
        return _Ratio(a, b)
    size: Any
    size, factor = (a, b) if isinstance(a, Size) else (b, a)
    # Only a short binary fraction, such as 0.5 or 1.25, multiplies exactly.
    if function == "multiply" and isinstance(factor, float) and factor % 2**-8 == 0:
        above, below = factor.as_integer_ratio()
        return _Ratio(size * above, below)
    if isinstance(a, float) or isinstance(b, float):
        raise _UnknownError
    if function in _ON_SIZES:
        return _ON_SIZES[function](a, b)
    return _compare(function, a - b)


def _compare(function: str, difference: Dim) -> bool:
    if function in ("equal", "less", "less_equal"):
        if difference == 0:
            return function != "less"
        if sizes.least(difference) > 0 or (function == "less" and sizes.least(difference) >= 0):
            return False
        if sizes.least(-difference) > 0 or (function == "less_equal" and sizes.least(-difference) >= 0):
            return function != "equal"
    raise _UnknownError
