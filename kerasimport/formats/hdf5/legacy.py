"""The .h5 layout of every generation: a group for each layer, whose `weight_names` gives the order."""

import posixpath
from collections.abc import Iterator
from contextlib import suppress
from itertools import count, takewhile

import h5py
import numpy as np

from kerasimport.errors import BadFileError, KerasImportError, UnsupportedError
from kerasimport.formats.blobs import Blob
from kerasimport.formats.contents import Contents
from kerasimport.formats.damage import DamageError
from kerasimport.formats.hdf5.groups import read_variables
from kerasimport.formats.hdf5.reading import Hdf5File, decode_path
from kerasimport.formats.tensors import StoredTensor
from kerasimport.formats.text import parse_json, parse_training, text_of
from kerasimport.formats.weights import GroupTree, LayerLists

_ROOT = b"/"
_OWN = b"top_level_model_weights"


def read_hdf5(blob: Blob) -> Contents:
    file = Hdf5File(blob)
    places = [_ROOT, b"/model_weights"] if b"model_weights" in file.paths else [_ROOT]
    with file.reading_config():
        text = text_of(file.attribute(_ROOT, "model_config"))
        config = text and parse_json(text, blob.label, blob.reading.limits)
        weights = _read_weights(file, places)
        if config is None and weights is None:
            raise _explain_no_model(file)
        version, backend = (
            next((text_of(file.attribute(at, key)) for at in places if file.has_attribute(at, key)), None)
            for key in ("keras_version", "backend")
        )
        training = None
        with suppress(BadFileError, OSError):  # It must never block a load.
            training = parse_training(file.attribute(_ROOT, "training_config"), blob)
    return Contents("HDF5", config, weights, version, backend, training)


def _read_weights(file: Hdf5File, places: list[bytes]) -> LayerLists | GroupTree | None:
    for place in places:
        if file.has_attribute(place, "layer_names") or file.has_attribute(place, "layer_names0"):
            names = dict.fromkeys(_names(file, place, "layer_names"))
            file.blob.reading.limits.check("layers", len(names) - 1, "The number of layers")
            has_own = _OWN not in names and posixpath.join(place, _OWN).lstrip(b"/") in file.paths
            own = list(_tensors(file, place, _OWN)) if has_own else []
            return LayerLists({decode_path(name): list(_tensors(file, place, name)) for name in names}, own)
    groups = read_variables(file)
    return GroupTree(groups) if groups else None


def _tensors(file: Hdf5File, place: bytes, layer: bytes) -> Iterator[StoredTensor]:
    group = posixpath.join(place, layer)
    try:
        for name in _names(file, group, "weight_names"):
            yield file.tensor(posixpath.join(group, name), decode_path(name))
    except FileNotFoundError as error:
        raise DamageError(
            f"it lists weights for layer {decode_path(layer)!r:.200} that it does not hold"
        ) from error


def _names(file: Hdf5File, group: bytes, key: str) -> list[bytes]:
    """A list of names, which Keras splits over `key0`, `key1`, ... if it is long."""
    whole, parts = file.attribute(group, key), (file.attribute(group, f"{key}{n}") for n in count())
    names: list[object] = []
    for chunk in takewhile(lambda part: part is not None, parts) if whole is None else [whole]:
        if not isinstance(chunk, h5py.Empty):
            names += list(chunk) if isinstance(chunk, np.ndarray) and chunk.ndim else [None]
    texts = [name for name in names if isinstance(name, str | bytes)]
    if len(texts) < len(names):
        raise DamageError(f"{key} holds no names")
    return [name.encode(errors="surrogateescape") if isinstance(name, str) else bytes(name) for name in texts]


def _explain_no_model(file: Hdf5File) -> KerasImportError:
    if file.has_attribute(_ROOT, "nb_layers") or b"graph" in file.paths:
        return UnsupportedError(
            f"{file.label} holds weights of Keras 0.x. Keras 1.0 and later are supported."
        )
    names = ", ".join(f"{decode_path(path)!r:.60}" for path in file.paths[:6]) or "nothing"
    return BadFileError(
        f"{file.label} is an HDF5 file, but holds neither a Keras model nor Keras weights. It holds {names}. "
        "Give a file that model.save() wrote."
    )
