"""The calls of `keras.ops` to which Keras's torch backend gives a meaning of its own. They are refused."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from kerasimport.dialects.known import known_value
from kerasimport.dialects.positions import by_name
from kerasimport.dialects.values import tensor

_Arguments: TypeAlias = Mapping[str, Any]  # As the entry gets them, with their defaults.


def _reduces_oddly(call: _Arguments) -> bool:
    return bool(call["keepdims"] if call["axis"] is None else call["axis"] == ())


def _pads_oddly(call: _Arguments) -> bool:
    widths = call["paddings"]
    per_axis = isinstance(widths, list) and [type(pair) for pair in widths] == [list] * call["x"].ndim
    return call["mode"] == "symmetric" or not per_axis


_DEVIATIONS: dict[str, Callable[[_Arguments], bool]] = {
    "keras.ops.{all,any,amax,amin,max,min,prod,sum,mean,std,var}": _reduces_oddly,
    "keras.ops.arange": lambda call: call["stop"] is None and known_value(call["step"]) not in (None, 1),
    "keras.ops.average": lambda call: call["weights"] is not None,
    "keras.ops.conv": lambda call: call["padding"] == "causal",
    "keras.ops.count_nonzero": lambda call: call["axis"] is not None and call["x"].ndim > 2,
    "keras.ops.dot": lambda call: tensor(call["y"]).ndim > 2,
    # A list with slices in it is a tuple that the file stored as a list.
    "keras.ops.get_item": lambda call: (
        isinstance(call["key"], list) and all(isinstance(n, int | list) for n in call["key"])
    ),
    "keras.ops.image.resize": lambda call: (
        call["images"].dtype.kind != "f" and call["interpolation"] != "nearest"
    ),
    "keras.ops.linspace": lambda call: "int" in str(call["dtype"]),
    "keras.ops.median": lambda call: True,
    "keras.ops.pad": _pads_oddly,
    "keras.ops.slice": lambda call: -1 in call["size"],
    "keras.ops.take": lambda call: call["axis"] is None,
    "keras.{ops,activations}.threshold": lambda call: call["x"].dtype.kind != "f",
}
DEVIATIONS = by_name(_DEVIATIONS)
