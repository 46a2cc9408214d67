"""Python's operators and subscripts on tensors, sizes and arrays."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kerasimport import ops
from kerasimport.dialects.arguments import as_operand, as_tensor
from kerasimport.dialects.context import Context
from kerasimport.dialects.division import divide_as_floats, floor_divide, remainder, true_divide
from kerasimport.dialects.known import as_int, as_size, known_value
from kerasimport.dialects.values import (
    check_elements,
    fitting,
    is_symbolic,
    on_constants,
    operands,
    overflows_tensor,
    tensor,
    widens_tensor,
)
from kerasimport.errors import ShapeError, UnsupportedError
from kerasimport.ir import Operand, Size, Tensor
from kerasimport.ops.complex import magnitude
from kerasimport.support.structures import leaves


def absolute(x: Tensor) -> Tensor:
    return x if x.dtype.kind in "bu" else magnitude(x) if x.dtype.kind == "c" else ops.abs(x)


_NUMPY = np.ndarray | np.generic
OPERATORS: dict[str, Callable[..., Any]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "//": operator.floordiv,
    "%": operator.mod, "**": operator.pow, "@": operator.matmul, "&": operator.and_, "|": operator.or_,
    "^": operator.xor, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
    "==": operator.eq, "!=": operator.ne, "neg": operator.neg, "pos": operator.pos, "~": operator.invert,
    "abs": operator.abs,
}  # fmt: skip
_ON_TENSORS: dict[str, Callable[..., Tensor]] = OPERATORS | {
    "^": ops.logical_xor, "==": ops.equal, "!=": ops.not_equal, "pos": lambda x: x, "abs": absolute,
}  # fmt: skip


def operate(context: Context, symbol: str, *given: object) -> Any:
    """Apply an operator. "/2" is Python 2's division, which rounds integers down."""
    if symbol == "[]":
        x, key = given
        # TensorFlow reads a list as one entry per axis, where the others read indices on the first.
        if isinstance(x, Tensor) and isinstance(key, list) and not _indexes_like_numpy(context):
            key = tuple(key)
        return subscript(x, key)
    if symbol == "/2":
        symbol = "//" if all(as_tensor(value, "an operand").dtype.kind != "f" for value in given) else "/"
    if symbol not in OPERATORS:
        raise UnsupportedError(f"the operator {symbol} is not supported on tensors")
    if not is_symbolic(given):
        return _on_arrays(symbol, *given)
    strings = any(isinstance(value, Tensor) and value.dtype.kind == "O" for value in given)
    if symbol in ("==", "!=") and not strings and any(isinstance(value, str | None) for value in given):
        return symbol == "!="
    if not leaves(given, Tensor):
        return _on_sizes(symbol, *given)
    if symbol in ("==", "!=") and not context.writer.compares_tensors_by_value:
        return (given[0] is given[1]) == (symbol == "==")
    values = as_in_tensorflow(context, *(as_operand(value, "an operand") for value in given))
    if widens_tensor(*values) and context.writer.operators_promote_dtypes and context.on_jax():
        values = fitting(context, *values)
    if symbol == "*" and _multiplies_as_booleans(context, values):
        return ops.cast(ops.cast(values[0], "int32") * ops.cast(values[1], "int32"), bool)
    if symbol == "/":
        wraps = not context.writer.operators_promote_dtypes or (
            overflows_tensor(*values) and _on_tensorflow(context, "wraps an integer round to fit the tensor")
        )
        return (true_divide if wraps else divide_as_floats)(*values)
    if symbol in ("**", "@") and all(tensor(value).dtype.kind == "b" for value in values):
        raise UnsupportedError(f"the operator {symbol} is not supported on booleans")
    if symbol == "//":
        return floor_divide(context, values[0], values[1], context.on_jax)
    if symbol == "%":
        return remainder(context, *values)
    return on_tensors(symbol, *values)


def _indexes_like_numpy(context: Context) -> bool:
    return context.writer.computes_with_theano or context.writer.undoubted.computes_with_torch


def as_in_tensorflow(context: Context, *values: Operand) -> list[Operand]:
    """TensorFlow gives numpy's floats the dtype of the integer tensor beside them, and so cuts them off."""
    dtypes = [value.dtype for value in values if isinstance(value, Tensor)]
    cut = {n: x for n, x in enumerate(values) if isinstance(x, _NUMPY) and x.dtype.kind == "f"}
    if len(dtypes) != 1 or dtypes[0].kind not in "iu" or not cut or context.writer.computes_with_theano:
        return list(values)
    oddity = "cuts numpy's floats off beside integers"
    if context.writer.operators_promote_dtypes and not _on_tensorflow(context, oddity):
        return list(values)
    return [cut[n].astype(dtypes[0]) if n in cut else value for n, value in enumerate(values)]


def _multiplies_as_booleans(context: Context, values: Sequence[Operand]) -> bool:
    booleans = [isinstance(value, Tensor) and value.dtype.kind == "b" for value in values]
    if all(booleans) or not any(booleans) or not context.writer.operators_promote_dtypes:
        return False
    return _on_tensorflow(context, "makes a boolean of any product with one")


def _on_tensorflow(context: Context, oddity: str) -> bool:
    return not context.writer.undoubted.computes_with_torch and not context.likely_on_jax(oddity)


def on_tensors(symbol: str, *values: Operand) -> Tensor:
    if symbol in ("&", "|", "^", "~") and any(tensor(value).dtype.kind != "b" for value in values):
        raise UnsupportedError(f"the bitwise operator {symbol} is supported on booleans only")
    return _ON_TENSORS[symbol](*operands(*values))


def subscript(x: object, key: object) -> object:
    if isinstance(x, list | tuple):
        place = _plain_key(key)
        with on_constants("an index"):
            return x[place]
    items = tuple(_key_item(item) for item in (key if isinstance(key, tuple) else [key]))
    bounds = [(item.start, item.stop) if isinstance(item, slice) else item for item in items]
    if isinstance(x, _NUMPY) and not is_symbolic(bounds):
        check_elements([x.size, *(np.size(item) for item in items if isinstance(item, list | np.ndarray))])
        with on_constants("an index"):
            return np.asarray(x)[items]
    return as_tensor(x, "what is indexed")[items]


def _plain_key(key: object) -> int | slice:
    if isinstance(key, slice):
        return slice(*(n if n is None else as_int(n, "an index") for n in (key.start, key.stop, key.step)))
    return as_int(key, "an index")


def _key_item(item: object) -> Any:
    if isinstance(item, slice):
        start, stop = (n if n is None else as_size(n, "a slice's bound") for n in (item.start, item.stop))
        return slice(start, stop, None if item.step is None else as_int(item.step, "a slice's step"))
    if isinstance(item, Tensor) and item.ndim == 0 and item.dtype.kind in "iu":
        value = known_value(item)
        return item if value is None else value
    if item is None or item is ...:
        return item
    if as_tensor(item, "an index").dtype.kind not in "biu" and np.size(known_value(item)):
        raise ShapeError(f"an index must be a whole number, not {item!r:.60}")
    return list(item) if isinstance(item, range | tuple) else item


def _on_sizes(symbol: str, *values: object) -> object:
    if any(isinstance(value, list | tuple) for value in values) and not leaves(values, np.ndarray):
        if symbol in ("==", "!=") and values[0] == values[1]:
            return symbol == "=="
        raise UnsupportedError(f"{symbol} on shapes with unknown sizes is not supported")
    if symbol in ("+", "-", "*", "//", "%", "neg") and all(isinstance(n, int | Size) for n in values):
        return OPERATORS[symbol](*values)
    result = on_tensors(symbol, *(as_operand(value, "an operand") for value in values))
    value = known_value(result) if result.ndim == 0 and result.dtype.kind != "f" else None
    return result if value is None else value


def _on_arrays(symbol: str, *values: object) -> object:
    with on_constants(symbol):
        arrays = [np.asarray(value) for value in values]
        if any(array.dtype.kind not in "biufc" for array in arrays):
            if symbol in ("==", "!="):
                return symbol == "!="
            raise UnsupportedError(f"{symbol} needs numbers")
        if symbol == "@":
            check_elements([arrays[0].size, arrays[1].size // max(arrays[0].shape[-1], 1)])
        else:
            check_elements(np.broadcast_shapes(*(array.shape for array in arrays)))
        return OPERATORS[symbol](*values)
