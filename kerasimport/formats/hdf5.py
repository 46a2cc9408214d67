"""Keras's HDF5 layout: a group for each layer, whose `weight_names` attribute gives the order."""

import json
from typing import Any

import h5py
import numpy as np

from kerasimport.errors import BadFileError
from kerasimport.formats.store import Holder, SavedModel, StoredTensor, Weight, WeightStore, pair_in_order


def read_hdf5(file: h5py.File) -> SavedModel:
    group = file.get("model_weights", file)
    config, training = (_text(file.attrs.get(key)) for key in ("model_config", "training_config"))
    has_weights = "layer_names" in group.attrs or "layer_names0" in group.attrs
    if config is None and not has_weights:
        raise BadFileError("it is an HDF5 file, but holds neither a Keras model nor Keras weights")
    return SavedModel(
        "HDF5",
        config=config and json.loads(config),
        store=OrderedStore(group) if has_weights else None,
        keras_version=_text(file.attrs.get("keras_version")),
        backend=_text(file.attrs.get("backend")),
        training=json.loads(training) if training else None,
    )


class OrderedStore(WeightStore):
    def __init__(self, group: h5py.Group) -> None:
        layers = {name: group[name] for name in _names(group, "layer_names")}
        found = {
            name: [_tensor(n, layer[n]) for n in _names(layer, "weight_names")]
            for name, layer in layers.items()
        }
        self.layers = {name: tensors for name, tensors in found.items() if tensors}

    def tensors(self) -> list[StoredTensor]:
        return [tensor for tensors in self.layers.values() for tensor in tensors]

    def peek(self, holder: Holder) -> list[StoredTensor]:
        top = holder
        while top.parent and top.parent.parent:
            top = top.parent
        tensors = self.layers.get(top.name, [])
        if holder is top or (holder.attribute == "layer" and holder.parent is top):
            return tensors
        return [
            t for t in tensors if f"/{holder.name}/" in f"/{t.name}" or t.name.startswith(f"{holder.name}_")
        ]

    def bind(self, model: Holder) -> dict[str, StoredTensor]:
        skipped = {layer.name for layer in model.children if not layer.converted}
        stored = {name: tensors for name, tensors in self.layers.items() if name not in skipped}
        declared = {layer: _in_saved_order(layer) for layer in model.children if layer.converted}
        layers = [layer for layer, weights in declared.items() if weights]
        if len(layers) != len(stored):
            raise BadFileError(
                f"The weights do not fit the architecture: it has {len(layers)} layers with weights, "
                f"but the file has {len(stored)}."
            )
        by_name = {layer.name for layer in layers} == set(stored)
        groups = [stored[layer.name] for layer in layers] if by_name else stored.values()
        bound: dict[str, StoredTensor] = {}
        for layer, tensors in zip(layers, groups, strict=True):
            bound |= pair_in_order(layer, declared[layer], tensors)
        return bound


def _in_saved_order(layer: Holder) -> list[Weight]:
    trainable, frozen = _by_trainability(layer)
    return trainable + frozen


def _by_trainability(holder: Holder) -> tuple[list[Weight], list[Weight]]:
    trainable = [weight for weight in holder.weights if weight.trainable]
    frozen = [weight for weight in holder.weights if not weight.trainable]
    for child in holder.children:
        more_trainable, more_frozen = _by_trainability(child)
        trainable += more_trainable
        frozen += more_frozen
    return (trainable, frozen) if holder.trainable else ([], trainable + frozen)


def _tensor(name: str, dataset: h5py.Dataset) -> StoredTensor:
    return StoredTensor(name, dataset.shape, dataset.dtype, lambda: np.asarray(dataset[()]))


def _names(group: h5py.Group, key: str) -> list[str]:
    """A list of names, which Keras splits over `key0`, `key1`, ... if it is long."""
    chunks = [group.attrs[key]] if key in group.attrs else []
    while key not in group.attrs and f"{key}{len(chunks)}" in group.attrs:
        chunks.append(group.attrs[f"{key}{len(chunks)}"])
    return [_text(name) or "" for chunk in chunks for name in chunk]


def _text(value: Any) -> str | None:
    return value.decode() if isinstance(value, bytes) else value and str(value)
