"""Reads a `.keras`, zipped or not, and sharded weights."""

from typing import Any

from kerasimport.errors import BadFileError, UnsupportedError
from kerasimport.formats.blobs import Blob, Folder, blaming
from kerasimport.formats.contents import Contents
from kerasimport.formats.diagnosis import refuse_placeholder
from kerasimport.formats.hdf5.groups import read_variables
from kerasimport.formats.hdf5.reading import Hdf5File
from kerasimport.formats.text import parse_json, text_of
from kerasimport.formats.weights import Group, GroupTree

_WEIGHTS, _SHARD_MAP = "model.weights.h5", "model.weights.json"
_EARLY_WEIGHTS = "variables.h5"  # Of Keras 2.11, whose pickles hold such an archive.


def is_keras_folder(names: list[str]) -> bool:
    return "config.json" in names and not {"metadata.json", _WEIGHTS, _SHARD_MAP}.isdisjoint(names)


def read_keras_folder(folder: Folder) -> Contents:
    config = _read_json(folder.require("config.json", "config"))
    metadata = _read_json(blob) if (blob := folder.find("metadata.json")) else {}
    if folder.find("model.weights.npz"):
        raise UnsupportedError(
            f"{folder.label} keeps its weights as pickled objects in model.weights.npz, which is never "
            "opened. Save the model again in the default weights format."
        )
    if shard_map := folder.find(_SHARD_MAP):
        root = _read_shards(shard_map, _read_json(shard_map))
    else:
        root = _read_weights(folder.find(_EARLY_WEIGHTS) or folder.require(_WEIGHTS, "weights file"), Group())
    if config.get("class_name") == "FeatureSpace":  # The one layer that is saved without a model.
        config = {"class_name": "Sequential", "config": {"name": "feature_space", "layers": [config]}}
        root = Group(children={"layers": Group("layers", children={"feature_space": root})})
    version = text_of(metadata.get("keras_version"))
    return Contents(".keras", config, GroupTree(root, folder), version, training=training_of(config))


def read_sharded(blob: Blob, shard_map: dict[str, Any]) -> Contents:
    return Contents("sharded weights", weights=GroupTree(_read_shards(blob, shard_map)))


def training_of(config: dict[str, Any]) -> dict[str, Any] | None:
    training = config.get("compile_config")
    return training if training and isinstance(training, dict) else None


def _read_shards(blob: Blob, shard_map: dict[str, Any]) -> Group:
    listed = [[names] if isinstance(names, str) else names for names in shard_map["weight_map"].values()]
    shards = [blob.beside(name, "shard") for name in dict.fromkeys(n for names in listed for n in names)]
    root = Group()
    for shard in shards:
        _read_weights(shard, root)
    return root


def _read_weights(blob: Blob, root: Group) -> Group:
    with blaming(blob.label):
        refuse_placeholder(blob)
        file = Hdf5File(blob)
        with file.reading_config():
            read_variables(file, root)
    return root


def _read_json(blob: Blob) -> dict[str, Any]:
    with blaming(blob.label):
        refuse_placeholder(blob)
        value = parse_json(blob.read_config(), blob.label, blob.reading.limits)
    if not isinstance(value, dict):
        raise BadFileError(f"{blob.label} is damaged: it holds no JSON object. Download or save it again.")
    return value
