"""Reads a SavedModel that Keras wrote, and the checkpoints of `save_weights`."""

from collections.abc import Callable
from functools import cache, partial

from kerasimport.errors import BadFileError, UnsupportedError
from kerasimport.formats.blobs import Blob, Folder
from kerasimport.formats.contents import Contents, JsonObject, object_or_none
from kerasimport.formats.damage import DamageError, damage_in
from kerasimport.formats.diagnosis import known_foreigner, refuse_placeholder
from kerasimport.formats.tensorflow import METADATA, PROGRAM
from kerasimport.formats.tensorflow.checkpoint import Checkpoint
from kerasimport.formats.tensorflow.lookups import LookupTables
from kerasimport.formats.tensorflow.objects import read_model_object
from kerasimport.formats.tensorflow.protobuf import Parsed, parse
from kerasimport.formats.tensorflow.repeats import restore_repeats
from kerasimport.formats.tensorflow.schema import MetaGraphDef, SavedMetadata, SavedModel
from kerasimport.formats.text import parse_object, text_of
from kerasimport.formats.weights import ObjectGraph


def read_saved_model(folder: Folder, program: Blob | None = None) -> Contents:
    program = program or folder.find(PROGRAM)
    graph = cache(partial(_read_meta_graph, folder, program))  # It is large, and seldom needed.
    metadata = _read_metadata(folder, program, graph)
    variables = folder.subfolder("variables")
    if variables is None:
        raise BadFileError(
            f"{folder.label} is a SavedModel, but its folder `variables` with the weights is missing. Copy "
            "or download the whole folder."
        )
    checkpoint = Checkpoint(variables.require("variables.index", "index"))
    whole = object_or_none(metadata.get("model_config")) or {}
    config = {
        "class_name": metadata.get("class_name") or whole.get("class_name"),
        "config": metadata.get("config") or whole.get("config") or {},
        "build_config": {"input_shape": metadata.get("build_input_shape")},
    }
    if not isinstance(config["class_name"], str):
        raise DamageError("its metadata names no class")
    if program:
        restore_repeats(config, graph)
    weights = ObjectGraph(read_model_object(checkpoint), LookupTables(checkpoint, folder, graph).tokens)
    version, training = text_of(metadata.get("keras_version")), metadata.get("training_config")
    return Contents("SavedModel", config, weights, version, "tensorflow", object_or_none(training))


def read_checkpoint(index: Blob) -> Contents:
    checkpoint = Checkpoint(index)
    tables = LookupTables(checkpoint, None, partial(parse, MetaGraphDef))
    weights = ObjectGraph(read_model_object(checkpoint), tables.tokens)
    return Contents("TensorFlow checkpoint", weights=weights, backend="tensorflow")


def _read_metadata(folder: Folder, program: Blob | None, graph: Callable[[], MetaGraphDef]) -> JsonObject:
    """The JSON of the root object. Up to TensorFlow 2.4 it lies in saved_model.pb."""
    text, was_keras = "", False
    if blob := folder.find(METADATA):
        roots = [node for node in _read(SavedMetadata, blob).nodes if node.node_path == "root"]
        text = roots[0].metadata if roots else ""
    if not text and (blob := program) and (nodes := graph().object_graph_def.nodes):
        was_keras = nodes[0].user_object.identifier.startswith("_tf_keras")
        text = nodes[0].user_object.metadata if was_keras else ""
    if not text or not blob:
        source = (
            f"It was made from one, but {METADATA} is missing: it got lost, or tf.saved_model.save wrote the "
            "folder"
            if was_keras
            else "tf.saved_model.save and Keras 3's export write such folders"
        )
        raise UnsupportedError(
            f"{folder.label} is a SavedModel that holds no Keras model, only a TensorFlow graph. {source}. "
            "Use the .keras or .h5 file that it was made from, or convert it with tf2onnx: python -m "
            f"tf2onnx.convert --saved-model {folder.label} --output model.onnx"
        )
    return parse_object(text, blob)


def _read_meta_graph(folder: Folder, program: Blob | None) -> MetaGraphDef:
    graphs = _read(SavedModel, program or folder.require(PROGRAM, "graph")).meta_graphs
    return graphs[0] if graphs else parse(MetaGraphDef)


def _read(schema: type[Parsed], blob: Blob) -> Parsed:
    refuse_placeholder(blob)
    if not blob.size and (empty := known_foreigner(blob.label, b"")):
        raise empty
    with damage_in(blob.label):
        return parse(schema, blob.read_config())
