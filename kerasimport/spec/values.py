"""Decodes the objects that Keras writes for values that JSON has no form of."""

import numpy as np
from numpy.typing import NDArray

from kerasimport.spec.entries import damaged
from kerasimport.spec.layers import Ref
from kerasimport.support.structures import leaves


def decode(value: object, in_lambda: bool = False) -> object:
    """A copy of a config with its tuples, slices, arrays and tensor references restored."""
    if isinstance(value, list):
        return [decode(item, in_lambda) for item in value]
    if not isinstance(value, dict):
        return value
    match value if "class_name" in value or "type" in value else None:  # Most dicts need no matching.
        case {"class_name": "__keras_tensor__", "config": {"keras_history": history, **type}}:
            return _ref(decode(history), decode(type.get("shape")), type.get("dtype"))
        case {"class_name": "__tuple__" | "TensorShape", "items": list(items)} | {
            "class_name": "__tuple__",
            "config": {"value": list(items)},
        }:
            return tuple(decode(item, in_lambda) for item in items)
        case {"class_name": "__ellipsis__"}:
            return Ellipsis
        case {"class_name": "__slice__", "config": dict(bounds)}:
            return slice(*(decode(bounds.get(key)) for key in ("start", "stop", "step")))
        case {"class_name": "__bytes__", "config": {"value": str(text)}}:
            return text
        case {"class_name": "__numpy__" | "__tensor__", "config": {"value": items, "dtype": str(dtype)}}:
            return array_of(decode(items), _plain_dtype(dtype))
        case {"type": "ndarray", "value": items} if len(value) == 2:
            # A layer's settings take a list just as well, but a Lambda would repeat one that it multiplies.
            return array_of(items) if in_lambda and not leaves(items, str) else items
    return {key: decode(item, in_lambda or key in ("arguments", "function")) for key, item in value.items()}


def array_of(items: object, dtype: str | None = None) -> NDArray[np.generic]:
    try:
        return np.array(items, dtype)
    except (OverflowError, TypeError, ValueError) as error:
        raise damaged(f"{items!r:.60} is no array of {dtype or 'numbers'}") from error


def _plain_dtype(dtype: str) -> str:
    """Only plain names: a crafted dtype string could ask for any amount of memory."""
    if dtype in ("bfloat16", "float16"):
        return "float32"
    return dtype if dtype.rstrip("0123456789") in ("bool", "int", "uint", "float") else "object"


def _ref(history: object, shape: object, dtype: object) -> Ref:
    match history:
        case [str(layer), int(call), int(index)]:
            sizes = tuple(shape) if isinstance(shape, list | tuple) else None
            return Ref(layer, call, index, sizes, str(dtype or "") or None)
    raise damaged(f"{history!r:.60} is no reference to a tensor")
