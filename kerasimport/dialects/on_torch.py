"""The calls of `keras.ops` to which Keras's torch backend gives a meaning of its own. They are refused."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

Arguments = Mapping[str, Any]  # By the parameters of the entry, with their defaults.


def _rank(value: Any) -> int:
    return int(getattr(value, "ndim", 0))


def _holds_integers(value: Any) -> bool:
    return _rank(value) > 0 and value.dtype.kind != "f"


def _reduces_oddly(call: Arguments) -> bool:
    axis = call["axis"]
    return bool(call["keepdims"]) if axis is None else isinstance(axis, list | tuple) and not axis


def _pads_oddly(call: Arguments) -> bool:
    widths = call["paddings"]
    per_axis = isinstance(widths, list | tuple | np.ndarray) and len(widths) == _rank(call["x"])
    return call["mode"] == "symmetric" or not per_axis or isinstance(widths[0], int)


DEVIATIONS: dict[str, Callable[[Arguments], bool]] = {
    "keras.ops.{all,any,amax,amin,max,min,prod,sum,mean,std,var}": _reduces_oddly,
    "keras.ops.arange": lambda call: call["stop"] is None and call["step"] not in (None, 1),
    "keras.ops.average": lambda call: call["weights"] is not None,
    "keras.ops.conv": lambda call: call["padding"] == "causal",
    "keras.ops.count_nonzero": lambda call: call["axis"] is not None and _rank(call["x"]) > 2,
    "keras.ops.dot": lambda call: _rank(call["y"]) > 2,
    # A list with slices in it is a tuple that the file stored as a list.
    "keras.ops.get_item": lambda call: (
        isinstance(call["key"], list) and all(isinstance(n, int | list) for n in call["key"])
    ),
    "keras.ops.image.resize": lambda call: (
        _holds_integers(call["images"]) and call["interpolation"] != "nearest"
    ),
    "keras.ops.linspace": lambda call: "int" in str(call["dtype"]),
    "keras.ops.median": lambda call: True,
    "keras.ops.pad": _pads_oddly,
    "keras.ops.slice": lambda call: any(isinstance(size, int) and size == -1 for size in call["size"]),
    "keras.ops.take": lambda call: call["axis"] is None,
    "keras.{ops,activations}.threshold": lambda call: _holds_integers(call["x"]),
}
