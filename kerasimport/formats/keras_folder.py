"""Reads a `.keras`, zipped or not, and sharded weights."""

from kerasimport.errors import BadFileError, UnsupportedError
from kerasimport.formats.blobs import Blob, Folder
from kerasimport.formats.contents import Contents, JsonObject, object_or_none
from kerasimport.formats.damage import damage_in
from kerasimport.formats.diagnosis import refuse_placeholder
from kerasimport.formats.hdf5.groups import read_variables
from kerasimport.formats.hdf5.reading import Hdf5File
from kerasimport.formats.text import parse_object, text_of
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


def read_sharded(blob: Blob, shard_map: JsonObject) -> Contents:
    return Contents("sharded weights", weights=GroupTree(_read_shards(blob, shard_map)))


def training_of(config: JsonObject) -> JsonObject | None:
    return object_or_none(config.get("compile_config")) or None


def _read_shards(blob: Blob, shard_map: JsonObject) -> Group:
    places = shard_map.get("weight_map")
    if not isinstance(places, dict):
        raise BadFileError(f"{blob.label} is damaged: it has no `weight_map`. Download or save it again.")
    listed = [names if isinstance(names, list) else [names] for names in places.values()]
    shards = blob.all_beside([name for names in listed for name in names])
    root = Group()
    for shard in shards.values():
        _read_weights(shard, root)
    return root


def _read_weights(blob: Blob, root: Group) -> Group:
    with damage_in(blob.label):
        refuse_placeholder(blob)
        file = Hdf5File(blob)
        with file.reading_config():
            read_variables(file, root)
    return root


def _read_json(blob: Blob) -> JsonObject:
    refuse_placeholder(blob)
    return parse_object(blob.read_config(), blob)
