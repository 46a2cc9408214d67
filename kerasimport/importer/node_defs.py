"""The attributes of a TensorFlow node, from protobuf's JSON form: integers are text, and text is base64."""

import base64
import math

import numpy as np

from kerasimport.dialects.graph_ops import RESTATING
from kerasimport.dialects.values import check_elements
from kerasimport.errors import BadFileError, UnsupportedError
from kerasimport.ir import NDArray
from kerasimport.ir.arithmetic import as_dtype
from kerasimport.support.kinds import conforms

_DTYPES = {"DT_FLOAT": "float32", "DT_DOUBLE": "float64", "DT_HALF": "float16"}


def attributes_of(saved: object) -> dict[str, object]:
    """As the keywords of the function in `tf.raw_ops`."""
    if not (isinstance(saved, dict) and conforms(list(saved), list[str])):
        raise BadFileError("the attributes of its NodeDef cannot be read")
    attributes: dict[str, object] = {}
    for key, value in saved.items():
        try:
            attributes |= {} if RESTATING.fullmatch(key) else {key: _attribute(value)}
        except (OverflowError, ValueError) as error:  # Of numbers, base64 and shapes.
            raise BadFileError(f"the attribute {key!r:.60} of its NodeDef cannot be read") from error
    return attributes


def _attribute(value: object) -> object:
    match value:
        case {"i": str() | int() as number}:
            return int(number)
        case {"f": str() | int() | float() as real}:
            return float(real)
        case {"b": bool(flag)}:
            return flag
        case {"s": str(text)}:
            return base64.b64decode(text).decode()
        case {"type": str(name)}:
            return _DTYPES.get(name, name.removeprefix("DT_").lower())
        case {"tensor": {"dtype": str()} as saved}:
            return _array(dict(saved))
        case {"shape": shape}:
            return _shape(shape)
        case {"list": dict(lists)} if conforms(lists, dict[str, list[object]]):
            return [_attribute({kind: item}) for kind, items in lists.items() for item in items]
    raise ValueError(value)


def _shape(saved: object) -> list[int]:
    match saved:
        case {"dim": list(dims)} if conforms(dims, list[dict[str, object]]):
            return [int(str(dim.get("size", 0))) for dim in dims]
        case {**others} if not others:
            return []
    raise ValueError(saved)


def _array(saved: dict[str, object]) -> NDArray:
    """A TensorProto holds bytes, or a list whose last number stands for all that follow."""
    name = str(_attribute({"type": saved["dtype"]}))
    if name in ("float16", "bfloat16") or as_dtype(name).kind not in "biuf":
        raise UnsupportedError(f"a constant of the dtype {saved['dtype']} is not supported")
    shape = _shape(saved.get("tensorShape", {}))
    if "tensorContent" in saved:
        return np.frombuffer(base64.b64decode(str(saved["tensorContent"])), as_dtype(name)).reshape(shape)
    check_elements(shape)
    numbers = next((value for key, value in saved.items() if str(key).endswith("Val")), [0])
    if not (isinstance(numbers, list) and numbers and conforms(numbers, list[float | str])):
        raise ValueError(numbers)
    places = np.minimum(np.arange(math.prod(shape)), len(numbers) - 1)
    return np.array(numbers).astype(as_dtype(name))[places].reshape(shape)
