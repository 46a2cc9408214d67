"""From an IR graph to an ONNX model."""

from collections.abc import Mapping, Sequence

import kerasimport.export.onnx.rules  # noqa: F401  (registers the rules)
from kerasimport.errors import UsageError
from kerasimport.export.onnx import DEFAULT_OPSET, NEWEST_OPSET, OLDEST_OPSET
from kerasimport.export.onnx.builder import OnnxBuilder, OnnxNode
from kerasimport.export.onnx.layout import Value, plain
from kerasimport.export.onnx.lowering import lower
from kerasimport.export.onnx.misreadings import misreadings, refuse_misreadings
from kerasimport.export.onnx.model import OnnxModel, prune, rename
from kerasimport.ir import Graph
from kerasimport.ir.primitives import Input


def export(
    graph: Graph,
    output_names: Sequence[str],
    opset: int = DEFAULT_OPSET,
    metadata: Mapping[str, str] | None = None,
    portable: bool = False,
) -> OnnxModel:
    """The ONNX form of an optimised graph that has its weights in it. The same graph gives the same bytes."""
    if not OLDEST_OPSET <= opset <= NEWEST_OPSET:
        raise UsageError(f"The opset must be from {OLDEST_OPSET} to {NEWEST_OPSET}, not {opset}.")
    graph = lower(graph, opset, portable)
    misread = misreadings(graph)
    if portable:
        refuse_misreadings(misread)
    g = OnnxBuilder(opset)
    for x in graph.inputs:
        assert isinstance(x.node.op, Input)
        g.bind(x, Value(name := g.name(x.node.op.name), plain(x.ndim)))
        g.graph.inputs.append((name, x.type))
    g.graph.outputs = [(g.name(name), y.type) for name, y in zip(output_names, graph.outputs, strict=True)]
    g.add(graph)

    values = [g.read(y) for y in graph.outputs]
    computed = {name for node in g.graph.nodes for name in node.outputs}
    # OpenCV loses an output that it fuses with a node that reads it.
    computed -= {name for node in g.graph.nodes for name in node.inputs}
    names: dict[str, str] = {}
    for value, (name, _) in zip(values, g.graph.outputs, strict=True):
        if value not in computed or names.setdefault(value, name) != name:
            g.graph.nodes.append(OnnxNode("Identity", [value], [name], {}))
    rename(g.graph, names)
    read = prune(g.graph)
    constants = {name: value for name, value in g.constants.items() if name in read}
    return OnnxModel(g.graph, constants, opset, metadata or {}, misread)
