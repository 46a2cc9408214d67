"""A trace shows only inference. Keras's metadata tells the rate or the momentum of a layer inside it."""

from collections.abc import Mapping
from dataclasses import replace

from kerasimport import ops
from kerasimport.formats.tensorflow.functions import GraphNode
from kerasimport.importer.traces.values import Value
from kerasimport.ir import Tensor
from kerasimport.ir.primitives import Identity
from kerasimport.ir.training import Statistics


def with_training(
    layers: Mapping[str, Mapping[str, object]], node: GraphNode, results: list[Value]
) -> list[Value]:
    """`results` with the note that the layer's own converter would make. `layers` has metadata by name."""
    names = node.scope.split("/")
    match layers.get("/".join(names[-2:])) or layers.get(names[-1]), results:
        case {"class_name": "Dropout", "config": {"rate": float(rate), "noise_shape": None}}, [Tensor() as y]:
            return [ops.noise(y, rate)] if node.op.endswith(("Identity", "PartitionedCall")) else results
        case (
            {"class_name": "BatchNormalization", "config": {"momentum": float(momentum), "trainable": True}},
            [Tensor() as y, *others],
        ) if isinstance(op := y.node.op, Identity) and isinstance(op.in_training, Statistics):
            return [Identity(replace(op.in_training, momentum=momentum))(*y.node.inputs), *others]
    return results
