"""Reads calls that are spelled as numpy's are: `np.*`, and the methods of JAX's and Theano's tensors."""

from collections.abc import Mapping, Sequence
from typing import Any

from kerasimport.dialects.context import Context
from kerasimport.dialects.positions import by_keyword, by_name
from kerasimport.dialects.table import invoke
from kerasimport.errors import UnsupportedError

# Where numpy's parameters are not those of `keras.ops`.
_ORDERS = {
    "sum prod mean": "_ _ dtype out keepdims",
    "std var": "_ _ dtype out ddof keepdims",
    "{,a}{max,min}": "_ _ out keepdims initial",
    "all any argmax argmin": "_ _ out keepdims",
    "median": "_ _ out overwrite_input keepdims",
    "cumsum cumprod clip": "_ _ _ out",
    "take": "_ _ _ out mode",
    "round outer dot stack concatenate": "_ _ out dtype",
    "ravel": "_ order",
    "reshape sort argsort": "_ _ order",
    "{zeros,ones}{,_like}": "_ _ order",
    "size ndim": "_ axis",
}
_THEANO_ORDERS = {
    "sum prod mean": "_ _ dtype keepdims",
    "std var": "_ _ ddof keepdims",
    "max min all any argmax argmin": "_ _ keepdims",
    "round": "_ mode",
    "ravel": "_",
}
_ORDER_OF = by_name(_ORDERS)
_IN_THEANO = _ORDER_OF | by_name(_THEANO_ORDERS)
# Theano's functions of these names have numpy's `dtype` and `ddof`.
_ENTRIES = {name: f"T.{name}" for name in ("sum", "mean", "std", "var")}
_OPERAND = ("a", "A", "arr", "array", "arrays", "m", "tup")
_DEFAULTS = {"order": ("C", "K"), "mode": ("raise",), "overwrite_input": (False,)}


def call_like_numpy(
    context: Context, name: str, args: Sequence[object], kwargs: Mapping[str, object], theano: bool = False
) -> Any:
    order = (_IN_THEANO if theano else _ORDER_OF).get(name)
    read = (list(args), {}) if order is None else by_keyword(order, args)
    if read is None:
        raise UnsupportedError(f"this call of {name} is not supported: too many positional arguments")
    operands, keywords = read[0], read[1] | dict(kwargs)
    operands += [keywords.pop(key) for key in _OPERAND if key in keywords and not operands]
    if name in ("dot", "outer", "append"):
        operands += [keywords.pop(key) for key in ("b", "values") if key in keywords]
    said = {key: value for key, value in keywords.items() if not _is_default(key, value)}
    if theano and name in ("clip", "squeeze", "max", "min"):
        return invoke(context, f"T.{name}", operands, said)
    return invoke(context, _ENTRIES.get(name, f"keras.ops.{name}"), operands, said)


def _is_default(key: str, value: object) -> bool:
    if value is None:
        return key != "axis"  # None is not always its default.
    return isinstance(value, str | bool) and value in _DEFAULTS.get(key, ())
