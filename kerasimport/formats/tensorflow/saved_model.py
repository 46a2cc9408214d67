"""Reads a SavedModel that Keras wrote, and the checkpoints of `save_weights`."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

from kerasimport.errors import BadFileError, UnsupportedError
from kerasimport.formats.blobs import Blob, Folder, blaming
from kerasimport.formats.contents import Contents
from kerasimport.formats.diagnosis import known_foreigner, refuse_placeholder
from kerasimport.formats.tensorflow.checkpoint import Checkpoint
from kerasimport.formats.tensorflow.objects import read_model_object
from kerasimport.formats.tensorflow.protobuf import Message
from kerasimport.formats.tensorflow.repeats import restore_repeats
from kerasimport.formats.tensorflow.tables import Tables
from kerasimport.formats.text import parse_json, text_of
from kerasimport.formats.weights import ObjectGraph

PROGRAM, METADATA = "saved_model.pb", "keras_metadata.pb"


def is_saved_model(names: list[str]) -> bool:
    return not {PROGRAM, METADATA, "saved_model.pbtxt"}.isdisjoint(names)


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
    whole = metadata.get("model_config") or {}
    config = {
        "class_name": metadata.get("class_name") or whole["class_name"],
        "config": metadata.get("config") or whole.get("config") or {},
        "build_config": {"input_shape": metadata.get("build_input_shape")},
    }
    if program:
        with blaming(program.label):
            restore_repeats(config, graph)
    training = metadata.get("training_config")
    return Contents(
        "SavedModel",
        config,
        ObjectGraph(read_model_object(checkpoint), Tables(checkpoint, folder, graph).vocabulary),
        text_of(metadata.get("keras_version")),
        "tensorflow",
        training if isinstance(training, dict) else None,
    )


def read_checkpoint(index: Blob) -> Contents:
    checkpoint = Checkpoint(index)
    store = ObjectGraph(read_model_object(checkpoint), Tables(checkpoint, None, Message).vocabulary)
    return Contents("TensorFlow checkpoint", weights=store, backend="tensorflow")


def _read_metadata(folder: Folder, program: Blob | None, graph: Callable[[], Message]) -> dict[str, Any]:
    """The JSON of the root object. Up to TensorFlow 2.4 it lies in saved_model.pb."""
    text, was_keras = "", False
    if blob := folder.find(METADATA):
        with blaming(blob.label):
            records = _read_message(blob).messages(1)
            text = next((record.text(5) for record in records if record.text(3) == "root"), "")
    if not text and (blob := program):
        with blaming(blob.label):
            root = next(graph().message(7).messages(1), Message()).message(4)
            was_keras = root.text(1).startswith("_tf_keras")
            text = root.text(3) if was_keras else ""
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
    return dict(parse_json(text, blob.label, blob.reading.limits))


def _read_meta_graph(folder: Folder, program: Blob | None) -> Message:
    blob = program or folder.require(PROGRAM, "graph")
    with blaming(blob.label):
        return next(_read_message(blob).messages(2), Message())


def _read_message(blob: Blob) -> Message:
    refuse_placeholder(blob)
    if not blob.size and (empty := known_foreigner(blob.label, b"")):
        raise empty
    return Message(blob.read_config())
