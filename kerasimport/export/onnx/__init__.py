"""Writes a graph as ONNX, and runs the result. It knows no Keras."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from kerasimport.ir import Graph

if TYPE_CHECKING:
    from kerasimport.export.onnx.model import OnnxModel

DEFAULT_OPSET = 17


def export(
    graph: Graph,
    output_names: Sequence[str],
    opset: int = DEFAULT_OPSET,
    metadata: Mapping[str, str] | None = None,
) -> OnnxModel:
    """The ONNX form of an optimised graph that has its weights in it. The same graph gives the same bytes."""
    from kerasimport.export.onnx.writing import write_model  # Only an export needs the rules.

    return write_model(graph, output_names, opset, metadata or {})
