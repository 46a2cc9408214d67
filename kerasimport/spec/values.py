"""Decodes the objects that Keras writes for values that JSON has no form of."""

from typing import Any

import numpy as np

from kerasimport.spec.layers import Ref
from kerasimport.support.structures import leaves


def decode(value: Any, in_lambda: bool = False) -> Any:
    """A copy of a config with its tuples, slices, arrays and tensor references restored."""
    if isinstance(value, list):
        return [decode(item, in_lambda) for item in value]
    if not isinstance(value, dict):
        return value
    match value:
        case {"class_name": "__keras_tensor__", "config": {"keras_history": history, **type}}:
            layer, call, index = decode(history)
            shape = decode(type.get("shape"))
            return Ref(
                str(layer),
                int(call),
                int(index),
                shape and tuple(shape),
                str(type.get("dtype") or "") or None,
            )
        case {"class_name": "__tuple__" | "TensorShape", "items": list(items)} | {
            "class_name": "__tuple__",
            "config": {"value": list(items)},
        }:
            return tuple(decode(items, in_lambda))
        case {"class_name": "__ellipsis__"}:
            return Ellipsis
        case {"class_name": "__slice__", "config": dict(bounds)}:
            return slice(*(decode(bounds.get(key)) for key in ("start", "stop", "step")))
        case {"class_name": "__bytes__", "config": {"value": str(text)}}:
            return text
        case {"class_name": "__numpy__" | "__tensor__", "config": {"value": items, "dtype": str(dtype)}}:
            return _array(decode(items), dtype)
        case {"type": "ndarray", "value": items} if len(value) == 2:
            # A layer's settings take a list just as well, but a Lambda would repeat one that it multiplies.
            return np.array(items) if in_lambda and not leaves(items, str) else items
    return {key: decode(item, in_lambda or key in ("arguments", "function")) for key, item in value.items()}


def _array(items: Any, dtype: str) -> Any:
    if dtype in ("bfloat16", "float16"):
        return np.array(items, "float32")
    # Only plain names: a crafted dtype string could ask for any amount of memory.
    numeric = dtype.rstrip("0123456789") in ("bool", "int", "uint", "float")
    return np.array(items, dtype if numeric else object)
