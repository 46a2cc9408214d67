"""What a model adds to its loss by itself: regularisers, and losses that are part of its graph."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from kerasimport import ops
from kerasimport.errors import BadFileError, UnsupportedError
from kerasimport.importer.info import LayerInfo
from kerasimport.ir import Tensor
from kerasimport.ir.network import Network
from kerasimport.spec.writer import Writer

# Keras 1 names a regulariser for the first letter of its weight.
_KERAS1_LETTERS = {"kernel": "W", "embeddings": "W", "recurrent_kernel": "U", "bias": "b"}
_PROJECTING = ("MultiHeadAttention", "GroupedQueryAttention", "GroupQueryAttention")


def penalties(
    network: Network, layers: Sequence[LayerInfo], parameters: Mapping[str, Tensor], writer: Writer
) -> Iterator[Tensor]:
    wrappers = [layer for layer in layers if layer.class_name == "TimeDistributed"]
    for layer in layers:
        for weight in layer.weights:
            as_kernel = weight.name.startswith("U_") and writer.penalizes_gates_as_kernels
            saved = _regularizer_of("kernel" if as_kernel else weight.name, layer.config)
            if saved and weight.path in parameters and (weight.trainable or writer.penalizes_frozen_weights):
                yield _penalty(saved, parameters[weight.path], layer)
        yield from _activity_penalties(layer, network, wrappers, writer)
        if layer.settings.get("adds_losses"):
            raise UnsupportedError(
                f"The loss cannot be computed: code adds to it at layer {layer.name!r}, by add_loss or a "
                "regulariser. The gradients of an output can be."
            )
        if layer.class_name == "AddLoss":
            if layer.name not in network.activations:
                raise UnsupportedError(f"The part of the loss in layer {layer.name!r} could not be imported.")
            yield ops.mean(network.activations[layer.name])


def _activity_penalties(
    layer: LayerInfo, network: Network, wrappers: Sequence[LayerInfo], writer: Writer
) -> Iterator[Tensor]:
    """`wrappers` are the model's TimeDistributed layers."""
    saved = layer.config.get("activity_regularizer")
    if layer.class_name == "ActivityRegularization":
        saved = {"class_name": "L1L2", "config": layer.config}
    if not saved:
        return
    around = [wrapper.name for wrapper in wrappers if layer.name.startswith(f"{wrapper.name}/")]
    stepwise = around and writer.time_distributed_steps
    if stepwise and layer.parent in around:  # The wrapper bypasses the code that adds this penalty.
        return
    unsupported = f"The activity regulariser of layer {layer.name!r} is not supported"
    if not stepwise and around not in ([], [layer.parent]):
        raise UnsupportedError(f"{unsupported}: deep inside TimeDistributed, Keras 2 may count it twice.")
    if layer.class_name in _PROJECTING and writer.penalizes_attention_projections:
        raise UnsupportedError(f"{unsupported}: Keras 3 applies it to the layer's inner projections.")
    for y in _outputs(network, layer.name):
        rows = (network.activations[around[0]] if stepwise else y).shape[0]
        yield _penalty(saved, y, layer) / (rows if writer.averages_activity_penalty else 1)


def _regularizer_of(weight: str, config: Mapping[str, object]) -> object:
    owners = weight, weight.removesuffix("_kernel"), _KERAS1_LETTERS.get(weight, weight.partition("_")[0])
    if weight == "kernel" and "depthwise_regularizer" in config:  # As Keras 3 calls a depthwise kernel.
        return config["depthwise_regularizer"]
    return next(filter(None, (config.get(f"{owner}_regularizer") for owner in owners)), None)


def _outputs(network: Network, path: str) -> Iterator[Tensor]:
    name, number = path, 0
    while name in network.activations:
        yield network.activations[name]
        number += 1
        name = f"{path}:{number}"


def _penalty(saved: object, x: Tensor, layer: LayerInfo) -> Tensor:
    described: Mapping[str, object] = saved if isinstance(saved, Mapping) else {"class_name": str(saved)}
    name, config = described.get("class_name") or described.get("name"), described.get("config")
    settings = config if isinstance(config, Mapping) else described

    def factor(key: str) -> float:
        if isinstance(value := settings.get(key) or 0, int | float):
            return value
        raise BadFileError(f"The {key} of the regulariser of layer {layer.name!r} is no number.")

    if name in ("L1", "L2", "L1L2", "L1L2Regularizer", "WeightRegularizer", "ActivityRegularizer"):
        return ops.sum(ops.abs(x)) * factor("l1") + ops.sum(x * x) * factor("l2")
    vectors = ops.transpose(x) if settings.get("mode") == "columns" else x
    if name == "OrthogonalRegularizer" and x.ndim == 2 and isinstance(count := vectors.shape[0], int):
        vectors = ops.l2_normalize(vectors)
        overlaps = ops.abs(vectors @ ops.transpose(vectors) * (1 - np.eye(count)))
        penalty: Tensor = ops.sum(overlaps) * (factor("factor") / (count * (count - 1)))
        return penalty
    raise UnsupportedError(
        f"Layer {layer.name!r} has the regulariser {name!r}, whose code the file does not hold."
    )
