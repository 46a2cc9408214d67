"""From an IR graph to an ONNX model."""

from collections.abc import Mapping, Sequence

import kerasimport.export.onnx.rules  # noqa: F401  (registers the rules)
from kerasimport.errors import UsageError
from kerasimport.export.onnx.builder import Builder, OnnxNode
from kerasimport.export.onnx.layout import Value, plain
from kerasimport.export.onnx.lowering import lower
from kerasimport.export.onnx.model import OnnxModel, prune, rename
from kerasimport.ir import Graph
from kerasimport.ir.primitives import Input

OLDEST_OPSET = 13
NEWEST_OPSET = 28  # The newest that ONNX Runtime runs, and so the newest that is tested.


def write_model(
    graph: Graph, output_names: Sequence[str], opset: int, metadata: Mapping[str, str]
) -> OnnxModel:
    if not OLDEST_OPSET <= opset <= NEWEST_OPSET:
        raise UsageError(f"The opset must be from {OLDEST_OPSET} to {NEWEST_OPSET}, not {opset}.")
    graph = lower(graph, opset)
    g = Builder(opset)
    for x in graph.inputs:
        assert isinstance(x.node.op, Input)
        g.bind(x, Value(name := g.name(x.node.op.name), plain(x.ndim)))
        g.graph.inputs.append((name, x.type))
    g.graph.outputs = [(g.name(name), y.type) for name, y in zip(output_names, graph.outputs, strict=True)]
    g.add(graph)

    values = [g.read(y) for y in graph.outputs]
    computed = {name for node in g.graph.nodes for name in node.outputs}
    names: dict[str, str] = {}
    for value, (name, _) in zip(values, g.graph.outputs, strict=True):
        if value not in computed or names.setdefault(value, name) != name:
            g.graph.nodes.append(OnnxNode("Identity", [value], [name], {}))
    rename(g.graph, names)
    read = prune(g.graph)
    return OnnxModel(
        g.graph, {name: value for name, value in g.constants.items() if name in read}, opset, metadata
    )
