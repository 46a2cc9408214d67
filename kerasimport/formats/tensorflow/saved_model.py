"""Reads a SavedModel, and the checkpoints of `save_weights`."""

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
from kerasimport.formats.tensorflow.objects import model_object, read_objects
from kerasimport.formats.tensorflow.program import SavedProgram, TracedObjects
from kerasimport.formats.tensorflow.protobuf import Parsed, parse
from kerasimport.formats.tensorflow.repeats import restore_repeats
from kerasimport.formats.tensorflow.schema import MetaGraphDef, SavedMetadata, SavedModel
from kerasimport.formats.text import parse_object, text_of
from kerasimport.formats.weights import ObjectGraph


def read_saved_model(folder: Folder, program: Blob | None = None) -> Contents:
    program = program or folder.find(PROGRAM)
    graph = cache(partial(_read_meta_graph, folder, program))  # It is large, and seldom needed.
    described = _read_metadata(folder, program, graph)
    if not (metadata := described(0)) and not graph().object_graph_def.nodes:
        raise UnsupportedError(
            f"{folder.label} is a SavedModel of TensorFlow 1, which holds neither a Keras model nor traced "
            "functions. Use the .h5 file that it was made from, or convert it with tf2onnx: python -m "
            f"tf2onnx.convert --saved-model {folder.label} --output model.onnx"
        )
    variables = folder.subfolder("variables")
    if variables is None:
        raise BadFileError(
            f"{folder.label} is a SavedModel, but its folder `variables` with the weights is missing. Copy "
            "or download the whole folder."
        )
    checkpoint = Checkpoint(variables.require("variables.index", "index"))
    whole = object_or_none(metadata.get("model_config")) or {}
    config = {
        "class_name": metadata.get("class_name") or whole.get("class_name") if metadata else "SavedModel",
        "config": metadata.get("config") or whole.get("config") or {},
        "build_config": {"input_shape": metadata.get("build_input_shape")},
    }
    if not isinstance(config["class_name"], str):
        raise DamageError("its metadata names no class")
    if program:
        restore_repeats(config, graph)
    objects = read_objects(checkpoint)
    weights = ObjectGraph(
        model_object(objects[0]), LookupTables(checkpoint, folder, graph).tokens, objects[0]
    )
    if program:
        traces = SavedProgram(folder, graph, checkpoint, objects, described, program.reading.limits)
        weights = TracedObjects(weights.root, weights.vocabulary, weights.whole, traces)
    version, training = text_of(metadata.get("keras_version")), metadata.get("training_config")
    return Contents("SavedModel", config, weights, version, "tensorflow", object_or_none(training))


def read_checkpoint(index: Blob) -> Contents:
    checkpoint = Checkpoint(index)
    tables = LookupTables(checkpoint, None, partial(parse, MetaGraphDef))
    whole = read_objects(checkpoint)[0]
    weights = ObjectGraph(model_object(whole), tables.tokens, whole)
    return Contents("TensorFlow checkpoint", weights=weights, backend="tensorflow")


def _read_metadata(
    folder: Folder, program: Blob | None, graph: Callable[[], MetaGraphDef]
) -> Callable[[int], JsonObject]:
    """Keras's JSON for each object, by its number. Up to TensorFlow 2.4 it lies in saved_model.pb."""
    blob = folder.find(METADATA)
    listed = _read(SavedMetadata, blob).nodes if blob else []
    texts = {0 if node.node_path == "root" else node.node_id or -1: node.metadata for node in listed}
    if not texts.get(0) and (blob := program):
        objects = enumerate(node.user_object for node in graph().object_graph_def.nodes)
        texts = {number: each.metadata for number, each in objects if each.identifier.startswith("_tf_keras")}
    return lambda number: parse_object(texts[number], blob) if blob and texts.get(number) else {}


def _read_meta_graph(folder: Folder, program: Blob | None) -> MetaGraphDef:
    graphs = _read(SavedModel, program or folder.require(PROGRAM, "graph")).meta_graphs
    return graphs[0] if graphs else parse(MetaGraphDef)


def _read(schema: type[Parsed], blob: Blob) -> Parsed:
    refuse_placeholder(blob)
    if not blob.size and (empty := known_foreigner(blob.label, b"")):
        raise empty
    with damage_in(blob.label):
        return parse(schema, blob.read_config())
