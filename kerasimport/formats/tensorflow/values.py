"""The plain values in a SavedModel's messages: dtypes, constants, attributes, and calls' structures."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kerasimport.errors import UnsupportedError
from kerasimport.formats.damage import DamageError
from kerasimport.formats.tensorflow.checkpoint import read_shape
from kerasimport.formats.tensorflow.schema import AttrValue, StructuredValue, TensorProto, TensorShapeProto
from kerasimport.formats.tensors import widen_bfloat16
from kerasimport.formats.vocabularies import token_of
from kerasimport.limits import Limits

# The enum DataType: each dtype's name, and the field in which a constant lists its elements.
_DTYPES = {
    1: ("float32", "float_val"), 2: ("float64", "double_val"), 3: ("int32", "int_val"),
    4: ("uint8", "int_val"), 5: ("int16", "int_val"), 6: ("int8", "int_val"), 7: ("string", "string_val"),
    8: ("complex64", "scomplex_val"), 9: ("int64", "int64_val"), 10: ("bool", "bool_val"),
    14: ("bfloat16", "half_val"), 17: ("uint16", "int_val"), 18: ("complex128", "dcomplex_val"),
    19: ("float16", "half_val"), 20: ("resource", ""), 21: ("variant", ""), 22: ("uint32", "uint32_val"),
    23: ("uint64", "uint64_val"),
}  # fmt: skip
_LEAST_BYTES = 16  # What an element counts as when the file only repeats it.


@dataclass(frozen=True)
class TensorSpec:
    name: str
    dtype: str
    shape: tuple[int | None, ...] | None


class Opaque:
    """What a function was traced with or gives, if it is neither a tensor nor plain: a ragged tensor, say."""


def dtype_named(number: int) -> str:
    return _DTYPES.get(number, (f"DataType {number}",))[0]


def read_constant(tensor: TensorProto, limits: Limits) -> NDArray[np.generic]:
    """It holds bytes, or a list whose last element stands for all that follow. 16-bit floats are widened."""
    name, field = _DTYPES.get(tensor.dtype, ("", ""))
    if not field:
        raise UnsupportedError(f"a constant of the dtype {dtype_named(tensor.dtype)} is not supported")
    shape = read_shape(tensor.tensor_shape)
    count, stored = math.prod(shape), np.dtype("<u2" if field == "half_val" else name.replace("string", "O"))
    if content := tensor.tensor_content:
        if name == "string" or len(content) != count * stored.itemsize:
            raise DamageError("the size of a constant does not fit its shape")
        values = np.frombuffer(content, stored)
    else:
        limits.check("tensor_elements", count * _LEAST_BYTES, "The cost, in elements, of a repeated constant")
        values = _listed(list(getattr(tensor, field)), stored)
        if len(values) > count:
            raise DamageError("a constant lists more elements than its shape has")
        values = np.concatenate([values, np.repeat(values[-1:], count - len(values))]) if count else values
    if len(values) != count:
        values = np.full(count, "" if name == "string" else 0, stored)
    if field == "half_val":
        values = widen_bfloat16(values) if name == "bfloat16" else values.view("<f2").astype("float32")
    return (values != 0 if name == "bool" else values).reshape(shape)


def _listed(items: list[object], dtype: np.dtype[np.generic]) -> NDArray[np.generic]:
    if dtype.kind == "O":
        return np.array([token_of(item) for item in items if isinstance(item, bytes)], object)
    if dtype.kind == "c":
        return np.array(items[: len(items) // 2 * 2], "float64").view("complex128").astype(dtype)
    return np.array(items).astype(dtype)


def read_attribute(value: AttrValue, limits: Limits) -> object:
    """A dtype and a function come as their names."""

    def plain(kind: str, item: object) -> object:
        if isinstance(item, bytes):
            return token_of(item)
        return dtype_named(item) if kind == "type" and isinstance(item, int) else getattr(item, "name", item)

    match [(field.name, item) for field, item in value.ListFields()]:
        case [("tensor", _)]:
            return read_constant(value.tensor, limits)
        case [("shape", _)]:
            return _sizes(value.shape)
        case [("several", _)]:
            lists = [field.name for field, _ in value.several.ListFields()]
            return [plain(kind, item) for kind in lists for item in getattr(value.several, kind)]
        case [(kind, item)]:
            return plain(kind, item)
    raise DamageError("an op's attribute has no value")


def read_structure(value: StructuredValue) -> object:
    """Lists, dicts and plain values, with a TensorSpec for each tensor. protobuf bounds the depth."""
    match [(field.name, item) for field, item in value.ListFields()]:
        case [("none_value", _)]:
            return None
        case [("tensor_spec_value", _)]:
            spec = value.tensor_spec_value
            return TensorSpec(spec.name, dtype_named(spec.dtype), _sizes(spec.shape))
        case [("list_value" | "tuple_value" as kind, _)]:
            return [read_structure(item) for item in getattr(value, kind).values]
        case [("named_tuple_value", _)]:
            return [read_structure(pair.value) for pair in value.named_tuple_value.values]
        case [("dict_value", _)]:
            return {key: read_structure(item) for key, item in sorted(value.dict_value.fields.items())}
        case [(_, plain)]:
            return plain
    return Opaque()


def _sizes(shape: TensorShapeProto) -> tuple[int | None, ...] | None:
    return None if shape.unknown_rank else tuple(None if dim.size < 0 else dim.size for dim in shape.dim)
