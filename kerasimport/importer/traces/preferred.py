"""The layers whose trace is a surer guide than their converter.

A SavedModel gives only the names of classes and activations, and people call their own as Keras does.
"""

import re
from collections.abc import Iterator, Sequence

from kerasimport.formats.tensorflow.functions import GraphNode
from kerasimport.formats.tensorflow.program import SavedProgram
from kerasimport.importer.traces.crossings import Crossings
from kerasimport.importer.traces.layers import WHOLE_MODEL
from kerasimport.spec.entries import layer_entries
from kerasimport.spec.layers import GRAPH_MODELS, LayerSpec

# The Model Optimization Toolkit's. Their converters go by names that only an .h5 file has.
_TOOLKIT = ("PruneLowMagnitude", "QuantizeLayer", "QuantizeWrapper", "QuantizeWrapperV2")
# Activations that people write for themselves under Keras's name, and ops that follow each other in Keras's.
_OFTEN_OWN = {"gelu": "RealDiv Erf", "mish": "Softplus Tanh", "swish": "Identity IdentityN"}
# Keras's layers that compute a product, a bias and an activation, and no more.
_PLAIN = re.compile(r"Dense|Activation|(Depthwise|Separable)?Conv\dD(Transpose)?")
_LINEAR = re.compile(
    r"(Batch)?MatMul(V\d)?|BiasAdd|Conv\dD\w*|DepthwiseConv2dNative|SpaceToBatchND|BatchToSpaceND"
    r"|Identity|IdentityN|Reshape|Shape|ExpandDims|Squeeze|Pad|Transpose"
)
_ACTIVATIONS = {name.lower(): {name} for name in ("Relu", "Elu", "Selu", "Tanh", "Sigmoid", "Softmax")}
_ACTIVATIONS |= {"linear": set(), "softplus": {"Softplus"}, "softsign": {"Softsign"}, "exponential": {"Exp"}}
_ACTIVATIONS |= {"hard_sigmoid": {"Mul", "Add", "Minimum", "Maximum"}, "swish": {"Mul", "Sigmoid"}}


def better_traced(program: SavedProgram, model: LayerSpec) -> Iterator[tuple[str, LayerSpec]]:
    """Each with its path."""

    def among(layers: Sequence[LayerSpec], prefix: str) -> Iterator[tuple[str, LayerSpec]]:
        for layer in layers:
            scope = f"{crossings.root}/{prefix}{layer.name}"
            if layer.class_name in _TOOLKIT or _is_own(layer, scope, crossings.nodes(scope)):
                yield prefix + layer.name, layer
            elif layer.graph:
                yield from among(layer.layers, f"{prefix}{layer.name}/")

    if traces := program.traces(program.children(0).get(WHOLE_MODEL)):
        crossings = Crossings(program.function(traces[0].function), 0)
        yield from among(model.layers, "")


def _is_own(layer: LayerSpec, scope: str, nodes: list[GraphNode]) -> bool:
    """Whether its nodes are others than Keras's class and activation would make."""
    if layer.graph:  # A subclass may have a `call` of its own beside its graph.
        return layer.class_name not in GRAPH_MODELS and any(
            node.scope == scope and _is_of_floats(node) for node in nodes
        )
    activations = [config.get("activation") for _, config in layer_entries(dict(layer.saved))]
    signs = [_OFTEN_OWN[name] for name in activations if isinstance(name, str) and name in _OFTEN_OWN]
    if any(sign not in " ".join(node.op for node in nodes) for sign in signs):
        return True
    activation = str(layer.config.get("activation"))
    if not (nodes and _PLAIN.fullmatch(layer.class_name) and activation in _ACTIVATIONS):
        return False
    # Such as Tensordot and ActivityRegularizer, which are Keras's own.
    parts = [
        node for node in nodes if not re.search("/(Tensordot|ActivityReg)", node.name.removeprefix(scope))
    ]
    ops = [node.op.replace("AddV2", "Add") for node in parts if _is_of_floats(node)]
    is_along_another_axis = "Softmax Transpose" in " ".join(ops)
    return (
        is_along_another_axis or {op for op in ops if not _LINEAR.fullmatch(op)} != _ACTIVATIONS[activation]
    )


def _is_of_floats(node: GraphNode) -> bool:
    """As opposed to the arithmetic on sizes."""
    return any("float" in dtype for dtype in node.dtypes("T"))
