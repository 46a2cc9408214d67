"""A finished ONNX model, and its bytes."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from kerasimport.errors import UnsupportedError
from kerasimport.export.onnx import encoding
from kerasimport.export.onnx.builder import OnnxGraph, OnnxNode
from kerasimport.export.onnx.misreadings import Misreading
from kerasimport.ir import NDArray
from kerasimport.ir.types import STRING
from kerasimport.support.frozen import frozen
from kerasimport.version import VERSION

# Protobuf stops at 2 GiB; the rest is room for the nodes.
LARGEST_INLINE_WEIGHTS = 2**31 - 2**26
_SMALLEST_EXTERNAL, _PAGE = 1024, 4096
_ML_OPSET = 2


@frozen
class OnnxModel:
    """The weights are written one at a time, so that no second copy of all of them is ever held."""

    graph: OnnxGraph
    constants: dict[str, NDArray]
    opset: int
    metadata: Mapping[str, str]
    misreadings: list[Misreading]

    @property
    def needs_external_data(self) -> bool:
        return sum(array.nbytes for array in self.constants.values()) > LARGEST_INLINE_WEIGHTS

    def to_bytes(self) -> bytes:
        if self.needs_external_data:
            raise UnsupportedError("An ONNX model above 2 GB exists only as files.")
        return b"".join(self._chunks({}))

    def save(self, path: Path) -> None:
        """Above 2 GB, the weights go into `NAME.data` beside the model."""
        places = self._save_weights(path.with_name(f"{path.name}.data")) if self.needs_external_data else {}
        with path.open("wb") as file:
            file.writelines(self._chunks(places))

    def _chunks(self, places: Mapping[str, Mapping[str, str]]) -> Iterator[bytes | memoryview]:
        weights = [encoding.initializer(name, x, places.get(name)) for name, x in self.constants.items()]
        parts = [(encoding.graph(self.graph, "model", named_sizes=True), None), *weights]
        size = sum(len(head) + (0 if array is None else array.nbytes) for head, array in parts)
        opsets = {"": self.opset} | {node.domain: _ML_OPSET for node in _all_nodes(self.graph) if node.domain}
        yield encoding.model_head(opsets, ("kerasimport", VERSION), self.metadata, size)
        for head, array in parts:
            yield head
            if array is not None:
                yield encoding.raw(array)

    def _save_weights(self, path: Path) -> dict[str, dict[str, str]]:
        """Write the large constants into a file of their own, and say where each lies."""
        places = {}
        with path.open("wb") as file:
            for name, array in self.constants.items():
                if array.nbytes >= _SMALLEST_EXTERNAL and array.dtype != STRING:
                    file.write(bytes(-file.tell() % _PAGE))
                    offset, length = str(file.tell()), str(array.nbytes)
                    places[name] = {"location": path.name, "offset": offset, "length": length}
                    file.write(encoding.raw(array))
        return places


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
