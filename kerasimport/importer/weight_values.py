"""A model's weights as Keras lists them, with their values, and other values in their place."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from kerasimport.binding.scope import Variable
from kerasimport.errors import DataError
from kerasimport.importer.info import LayerInfo
from kerasimport.importer.lowered import LoweredModel
from kerasimport.ir import NDArray
from kerasimport.spec.writer import Writer


def valued_layers(model: LoweredModel) -> list[LayerInfo]:
    def valued(weight: Variable) -> Variable:
        value = model.weights[weight.path].view()
        value.flags.writeable = False
        return replace(weight, value=value)

    if model.values is None:
        return list(model.layers)
    return [replace(layer, weights=tuple(map(valued, layer.weights))) for layer in model.layers]


def listed_weights(layers: Sequence[LayerInfo], writer: Writer, tops: Sequence[LayerInfo]) -> list[Variable]:
    """Those of `tops` and of the layers in them, in the order of Keras's `get_weights`."""
    names = {layer.name for layer in layers}
    inner: dict[str | None, list[LayerInfo]] = {}
    shared: dict[str, list[Variable]] = {}
    for layer in layers:
        inner.setdefault(layer.parent, []).append(layer)
        for weight, owner in [(each, alias) for each in layer.weights for alias in each.aliases]:
            while owner and owner not in names:
                owner = owner.rpartition("/")[0]
            shared.setdefault(owner, []).append(weight)

    def within(layer: LayerInfo) -> list[Variable]:
        parts = [weight for part in inner.get(layer.name, ()) for weight in within(part)]
        weights = [*layer.weights, *shared.get(layer.name, ()), *parts]
        if writer.lists_frozen_weights_last and not layer.spec.graph:
            weights.sort(key=lambda weight: not weight.trainable)
        return weights

    return list(dict.fromkeys(weight for layer in tops for weight in within(layer)))


def checked_values(weights: Sequence[Variable], given: object) -> dict[str, NDArray]:
    """Copies by path, from a list for all `weights` or a dict for some."""
    if isinstance(given, Mapping):
        by_path = {path: weight for weight in weights for path in (weight.path, *weight.aliases)}
        if unknown := [path for path in given if path not in by_path]:
            raise DataError(f"There is no weight {unknown[0]!r}. `model.weights` has each one's `path`.")
        pairs = [(by_path[path], value) for path, value in given.items()]
    elif isinstance(given, Sequence | np.ndarray) and len(given) == len(weights):
        pairs = list(zip(weights, given, strict=True))
    else:
        got = len(given) if isinstance(given, Sequence | np.ndarray) else f"a {type(given).__name__}"
        raise DataError(f"It takes a list of {len(weights)} weights, but got {got}.")
    return {weight.path: _checked(weight, value) for weight, value in pairs}


def _checked(weight: Variable, value: object) -> NDArray:
    try:
        array = np.asarray(value).astype(weight.dtype, order="C", casting="same_kind")
    except (TypeError, ValueError, RuntimeError) as error:
        raise DataError(f"The weight {weight.path!r} takes {weight.dtype}: {error}.") from error
    if array.shape != weight.shape:
        raise DataError(f"The weight {weight.path!r} has the shape {weight.shape}, not {array.shape}.")
    return array
