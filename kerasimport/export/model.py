"""A finished ONNX model, and its bytes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from kerasimport.errors import UnsupportedError
from kerasimport.export.builder import OnnxGraph, OnnxNode
from kerasimport.ir import NDArray, Size, TensorType
from kerasimport.ir.types import STRING
from kerasimport.version import VERSION

# Protobuf stops at 2 GiB; the rest is room for the nodes.
LARGEST_INLINE_WEIGHTS = 2**31 - 2**26
_SMALLEST_EXTERNAL, _PAGE = 1024, 4096
_GRAPH_FIELD = bytes([onnx.ModelProto.GRAPH_FIELD_NUMBER << 3 | 2])


@dataclass(frozen=True)
class OnnxModel:
    """The weights are encoded one at a time, so that no second copy of all of them is ever held."""

    graph: OnnxGraph
    constants: dict[str, NDArray]
    opset: int
    metadata: Mapping[str, str]

    @property
    def needs_external_data(self) -> bool:
        return sum(array.nbytes for array in self.constants.values()) > LARGEST_INLINE_WEIGHTS

    def to_bytes(self) -> bytes:
        if self.needs_external_data:
            raise UnsupportedError("An ONNX model above 2 GB exists only as files.")
        return b"".join(self._chunks(numpy_helper.from_array(a, name) for name, a in self.constants.items()))

    def save(self, path: Path) -> None:
        """Above 2 GB, the weights go into `NAME.data` beside the model."""
        inline = (numpy_helper.from_array(array, name) for name, array in self.constants.items())
        tensors = self._external(path.with_name(f"{path.name}.data")) if self.needs_external_data else inline
        with path.open("wb") as file:
            file.writelines(self._chunks(tensors))

    def _chunks(self, tensors: Iterator[onnx.TensorProto]) -> list[bytes]:
        domains = {"": self.opset} | {node.domain: 2 for node in _all_nodes(self.graph) if node.domain}
        opsets = [helper.make_opsetid(domain, version) for domain, version in domains.items()]
        header = onnx.ModelProto(producer_name="kerasimport", producer_version=VERSION, opset_import=opsets)
        header.ir_version = helper.find_min_ir_version_for(opsets)
        helper.set_model_props(header, dict(self.metadata))
        # Encoded parts of one message may simply follow each other.
        parts = [_graph_proto(self.graph, "model", named_sizes=True).SerializeToString()]
        parts += [onnx.GraphProto(initializer=[tensor]).SerializeToString() for tensor in tensors]
        return [header.SerializeToString(), _GRAPH_FIELD, _varint(sum(map(len, parts))), *parts]

    def _external(self, path: Path) -> Iterator[onnx.TensorProto]:
        with path.open("wb") as file:
            for name, array in self.constants.items():
                if array.nbytes < _SMALLEST_EXTERNAL or array.dtype == STRING:
                    yield numpy_helper.from_array(array, name)
                    continue
                file.write(bytes(-file.tell() % _PAGE))
                tensor = onnx.TensorProto(name=name, dims=array.shape, data_type=_element_type(array.dtype))
                tensor.data_location = onnx.TensorProto.EXTERNAL
                for key, value in (
                    ("location", path.name),
                    ("offset", file.tell()),
                    ("length", array.nbytes),
                ):
                    tensor.external_data.add(key=key, value=str(value))
                np.ascontiguousarray(array, array.dtype.newbyteorder("<")).tofile(file)
                yield tensor


def prune(graph: OnnxGraph) -> set[str]:
    """Drop the nodes that no output needs, and give the names that are still read."""
    needed, kept = {name for name, _ in graph.outputs}, []
    for node in reversed(graph.nodes):
        if not needed.isdisjoint(node.outputs):
            kept.append(node)
            needed.update(node.inputs, *map(prune, _bodies(node)))
    graph.nodes = kept[::-1]
    return needed


def rename(graph: OnnxGraph, names: Mapping[str, str]) -> None:
    for node in _all_nodes(graph):
        node.inputs = [names.get(name, name) for name in node.inputs]
        node.outputs = [names.get(name, name) for name in node.outputs]


def _bodies(node: OnnxNode) -> list[OnnxGraph]:
    return [value for value in node.attributes.values() if isinstance(value, OnnxGraph)]


def _all_nodes(graph: OnnxGraph) -> Iterator[OnnxNode]:
    for node in graph.nodes:
        yield node
        for body in _bodies(node):
            yield from _all_nodes(body)


def _graph_proto(graph: OnnxGraph, name: str, *, named_sizes: bool = False) -> onnx.GraphProto:
    def describe(name: str, type: TensorType) -> onnx.ValueInfoProto:
        shape = [(str(n) if named_sizes else None) if isinstance(n, Size) else n for n in type.shape]
        return helper.make_tensor_value_info(name, _element_type(type.dtype), shape)

    inputs, outputs = ([describe(*value) for value in values] for values in (graph.inputs, graph.outputs))
    return helper.make_graph([_node_proto(node) for node in graph.nodes], name, inputs, outputs)


def _node_proto(node: OnnxNode) -> onnx.NodeProto:
    def encode(value: Any) -> Any:
        if isinstance(value, OnnxGraph):
            return _graph_proto(value, f"{name}/body")
        return _element_type(value) if isinstance(value, np.dtype) else value

    name = next(filter(None, node.outputs))
    attributes = {key: encode(value) for key, value in node.attributes.items()}
    return helper.make_node(
        node.op_type, node.inputs, node.outputs, name, domain=node.domain or None, **attributes
    )


def _element_type(dtype: np.dtype[Any]) -> int:
    return helper.np_dtype_to_tensor_dtype(dtype)


def _varint(number: int) -> bytes:
    groups = [number >> shift & 0x7F for shift in range(0, max(number.bit_length(), 1), 7)]
    return bytes([*(group | 0x80 for group in groups[:-1]), groups[-1]])
