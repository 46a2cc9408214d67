"""The .h5 layout of every generation: a group for each layer, whose `weight_names` gives the order."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import h5py

from kerasimport.errors import BadFileError, KerasImportError, UnsupportedError
from kerasimport.formats.contents import Contents
from kerasimport.formats.hdf5.groups import read_variables
from kerasimport.formats.hdf5.reading import Hdf5File, decode_path
from kerasimport.formats.tensors import StoredTensor
from kerasimport.formats.text import parse_json, text_of
from kerasimport.formats.weights import GroupTree, LayerLists, StoredWeights


def read_hdf5(file: Hdf5File) -> Contents:
    attributes, limits = file.root.attrs, file.blob.reading.limits
    with file.reading_config():
        text = text_of(attributes.get("model_config"))
        config = text and parse_json(text, file.label, limits)
        store = _read_store(file)
        if config is None and store is None:
            raise _explain_no_model(file)
        places = [attributes, file.root.get("model_weights", file.root).attrs]
        version, backend = (
            next((text_of(place[key]) for place in places if key in place), None)
            for key in ("keras_version", "backend")
        )
        training = None
        with suppress(KerasImportError, OSError, TypeError, ValueError):  # It must never block a load.
            training = parse_json(text_of(attributes.get("training_config")) or "null", file.label, limits)
    return Contents("HDF5", config, store, version, backend, training if isinstance(training, dict) else None)


def _read_store(file: Hdf5File) -> StoredWeights | None:
    for group in (file.root, file.root.get("model_weights")):
        if group is not None and ("layer_names" in group.attrs or "layer_names0" in group.attrs):
            names = dict.fromkeys(_names(group, "layer_names"))
            file.blob.reading.limits.check("layers", len(names) - 1, "The number of layers")
            return LayerLists({decode_path(name): list(_tensors(file, group, name)) for name in names})
    groups = read_variables(file)
    return GroupTree(groups) if groups else None


def _tensors(file: Hdf5File, weights: h5py.Group, layer: bytes) -> Iterator[StoredTensor]:
    try:
        group = weights[layer]
        here = h5py.h5i.get_name(group.id)
        for name in _names(group, "weight_names"):
            yield file.tensor(name if name.startswith(b"/") else here + b"/" + name, decode_path(name))
    except KeyError as error:
        raise BadFileError(
            f"{file.label} is damaged: it lists weights for layer {decode_path(layer)!r:.200} that it does "
            "not hold. Download or save it again."
        ) from error


def _names(group: h5py.Group, key: str) -> list[bytes]:
    """A list of names, which Keras splits over `key0`, `key1`, ... if it is long."""
    attributes = group.attrs
    chunks: list[Any] = [attributes[key]] if key in attributes else []
    while key not in attributes and f"{key}{len(chunks)}" in attributes:
        chunks.append(attributes[f"{key}{len(chunks)}"])
    names = [name for chunk in chunks if not isinstance(chunk, h5py.Empty) for name in chunk]
    if not all(isinstance(name, str | bytes) for name in names):
        raise ValueError(f"{key} holds no names")
    return [name.encode(errors="surrogateescape") if isinstance(name, str) else bytes(name) for name in names]


def _explain_no_model(file: Hdf5File) -> KerasImportError:
    if "nb_layers" in file.root.attrs or "graph" in file.root:
        return UnsupportedError(
            f"{file.label} holds weights of Keras 0.x. Keras 1.0 and later are supported."
        )
    names = ", ".join(f"{decode_path(path)!r:.60}" for path in file.paths[:6]) or "nothing"
    return BadFileError(
        f"{file.label} is an HDF5 file, but holds neither a Keras model nor Keras weights. It holds {names}. "
        "Give a file that model.save() wrote."
    )
