"""ONNX's protobuf messages, as bytes. Field numbers are those of onnx.proto.

The onnx package would do this too, but importing it takes a sixth of a small conversion, and it copies every
weight three times. The tests read every export back with it.
"""

import struct
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from kerasimport.export.onnx.builder import OnnxGraph, OnnxNode
from kerasimport.ir import DType, NDArray, Size, TensorType
from kerasimport.ir.types import STRING

# In the order of TensorProto.DataType, which counts from 1.
_ELEMENT_TYPES = "float32 uint8 int8 uint16 int16 int32 int64 object bool float16 float64 uint32 uint64"
# The oldest IR version that allows each opset from this one on, so that the most runtimes read the file.
_IR_VERSIONS = {13: 7, 15: 8, 19: 9, 21: 10, 23: 11, 24: 12, 25: 13, 28: 14}
# For an attribute's Python type: the field and the type code of one value, then of a list of them.
_ATTRIBUTES = {float: (2, 1, 7, 6), int: (3, 2, 8, 7), str: (4, 3, 9, 8), OnnxGraph: (6, 5, 11, 10)}
_FITS_THE_CACHE, _BAND = 2**16, 16


def model_head(
    opsets: Mapping[str, int], producer: tuple[str, str], metadata: Mapping[str, str], size: int
) -> bytes:
    """A model up to the start of its graph, which must follow with `size` bytes."""
    version = max(version for opset, version in _IR_VERSIONS.items() if opset <= opsets[""])
    imports = [_field(1, domain) + _field(2, opset) for domain, opset in opsets.items()]
    head = _field(1, version) + _field(2, producer[0]) + _field(3, producer[1]) + _fields(8, imports)
    return head + _entries(14, metadata) + _opening(7, size)


def graph(source: OnnxGraph, name: str, *, named_sizes: bool = False) -> bytes:
    """A graph without its initializers, which may follow it."""
    inputs = _fields(11, [_value_info(*value, named_sizes) for value in source.inputs])
    outputs = _fields(12, [_value_info(*value, named_sizes) for value in source.outputs])
    return _fields(1, map(_node, source.nodes)) + _field(2, name) + inputs + outputs


def initializer(
    name: str, array: NDArray, external: Mapping[str, str] | None = None
) -> tuple[bytes, NDArray | None]:
    """A graph's initializer up to its values, and the array whose `raw` bytes must follow, if any."""
    head = _fields(1, array.shape) + _field(2, _element_type(array.dtype)) + _field(8, name)
    if external:
        return _field(5, head + _entries(13, external) + _field(14, 1)), None
    if array.dtype == STRING:
        return _field(5, head + _fields(6, array.flat)), None
    head += _opening(9, array.nbytes)
    return _opening(5, len(head) + array.nbytes) + head, array


def raw(array: NDArray) -> memoryview:
    if array.size > _FITS_THE_CACHE and array.ndim > 1 and array.strides[0] < array.strides[1]:
        array = _copied_in_bands(array)
    return np.ascontiguousarray(array, array.dtype.newbyteorder("<")).reshape(-1).view("uint8").data


def _copied_in_bands(transposed: NDArray) -> NDArray:
    """Up to five times as fast as numpy's own copy, which misses the cache at every element."""
    copy: NDArray = np.empty(transposed.shape, transposed.dtype)
    for start in range(0, transposed.shape[1], _BAND):
        copy[:, start : start + _BAND] = transposed[:, start : start + _BAND]
    return copy


def _node(node: OnnxNode) -> bytes:
    name = next(filter(None, node.outputs))
    attributes = [_attribute(key, value, name) for key, value in sorted(node.attributes.items())]
    head = _fields(1, node.inputs) + _fields(2, node.outputs) + _field(3, name) + _field(4, node.op_type)
    return head + _fields(5, attributes) + (_field(7, node.domain) if node.domain else b"")


def _attribute(name: str, value: object, owner: str) -> bytes:
    is_list = isinstance(value, list | tuple)
    values: Any = value if is_list else [_element_type(value) if isinstance(value, np.dtype) else value]
    kind = next(kind for kind in _ATTRIBUTES if any(isinstance(item, kind) for item in values))
    number, code = _ATTRIBUTES[kind][2 * is_list :][:2]
    encoded = [graph(item, f"{owner}/{name}") if kind is OnnxGraph else kind(item) for item in values]
    return _field(1, name) + _fields(number, encoded) + _field(20, code)


def _value_info(name: str, type: TensorType, named_sizes: bool) -> bytes:
    sizes = [_field(2, str(n)) * named_sizes if isinstance(n, Size) else _field(1, n) for n in type.shape]
    tensor_type = _field(1, _element_type(type.dtype)) + _field(2, _fields(1, sizes))
    return _field(1, name) + _field(2, _field(1, tensor_type))


def _element_type(dtype: DType) -> int:
    return _ELEMENT_TYPES.split().index(dtype.name) + 1


def _entries(number: int, entries: Mapping[str, str]) -> bytes:
    return _fields(number, (_field(1, key) + _field(2, value) for key, value in entries.items()))


def _fields(number: int, values: Iterable[int | float | str | bytes]) -> bytes:
    return b"".join([_field(number, value) for value in values])


def _field(number: int, value: int | float | str | bytes) -> bytes:
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value % 2**64)
    if isinstance(value, float):
        with np.errstate(over="ignore"):
            return _varint(number << 3 | 5) + struct.pack("<f", np.float32(value))
    data = value.encode(errors="replace") if isinstance(value, str) else value
    return _opening(number, len(data)) + data


def _opening(number: int, size: int) -> bytes:
    return _varint(number << 3 | 2) + _varint(size)


def _varint(number: int) -> bytes:
    groups = bytearray()
    while number > 0x7F:
        groups.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*groups, number])
