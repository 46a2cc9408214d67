"""A file that cannot be loaded gets a message with the cause and the next step."""

import gzip
import io
import json
import pickle

import h5py
import numpy as np
import onnx
import pytest
from cases import Case
from click.testing import CliRunner
from samples import as_json, files_of, refusal, unpacked, written, zipped

from kerasimport.cli import main
from kerasimport.errors import BadFileError, UnsupportedError
from kerasimport.formats.tensorflow.protobuf import parse
from kerasimport.formats.tensorflow.schema import SavedModel
from kerasimport.loading import LoadOptions, examine

KERAS, H5, SAVED = "k3_container_keras", "k215_container_h5", "k215_container_small_saved_model"
JSON, TFJS, SHARDS = "k215_container_weights_h5", "k24_container_tfjs_quantized", "k3_container_shards"
DATA = "variables/variables.data-00000-of-00001"
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 1234\n"

FOREIGNERS = {
    "empty": (b"", "empty"),
    "lfs": (POINTER, "git lfs pull"),
    "page": (b"\n\n\n<!DOCTYPE html>\n<html lang='en'>", "web page"),
    "torch": (zipped({"archive/data.pkl": b"\x80\2", "archive/version": b"3"}), "PyTorch"),
    "old_torch": (pickle.dumps(0x1950A86A20F9469CFC6C, 2), "PyTorch"),
    "onnx": (onnx.helper.make_model(onnx.helper.make_graph([], "g", [], [])).SerializeToString(), "ONNX"),
    "tflite": (b"\x1c\0\0\0TFL3" + bytes(40), "TFLite"),
    "npz": (zipped({"x.npy": b"\x93NUMPY"}), "NumPy"),
    "text": (b"hello\n", "not a Keras model"),
    "other_json": (b'{"rate": 0.1}', "not a Keras model"),
    "bad_json": (b"{'class_name': 'Model'}", "invalid JSON"),
    "other_zip": (zipped({"a.txt": b"", "b.txt": b""}), "'a.txt'"),
} | {f"pickle{n}": (pickle.dumps({"weights": [1.0]}, n), "pickle") for n in range(6)}


@pytest.mark.parametrize("kind", FOREIGNERS)
def test_foreign_files(kind, tmp_path):
    content, word = FOREIGNERS[kind]
    (tmp_path / "model.h5").write_bytes(content)
    error = refusal(tmp_path / "model.h5", "model.h5", kind=BadFileError)
    assert word in str(error).replace(str(tmp_path), "")


def test_missing_file_and_directories(tmp_path):
    refusal(tmp_path / "model.h5", "model.h5 does not exist", kind=BadFileError)
    refusal("https://example.org/model.h5", "download it first")
    refusal(tmp_path, "is a directory", "It is empty", kind=BadFileError)
    refusal(written(tmp_path / "run", {"best.h5": b"", "log.txt": b""}), "is a directory", "'best.h5'")


@pytest.mark.parametrize("command", ["convert", "inspect"])
@pytest.mark.parametrize("content", [None, b"", POINTER, b"\x89HDF\r\n\x1a\n\0\0"])
def test_the_command_line_exits_with_3(command, content, tmp_path):
    if content is not None:
        (tmp_path / "model.h5").write_bytes(content)
    result = CliRunner().invoke(main, [command, str(tmp_path / "model.h5")])
    assert (result.exit_code, type(result.exception)) == (3, SystemExit)


def test_hdf5_file_of_data(tmp_path):
    with h5py.File(tmp_path / "data.h5", "w") as file:
        file["images"] = np.zeros(3)
    refusal(tmp_path / "data.h5", "neither a Keras model nor Keras weights", "'images'")


@pytest.mark.parametrize("share", [0.0001, 0.01, 0.5, 0.999])
def test_truncated_downloads(share):
    for whole in (unpacked(H5), unpacked(KERAS), gzip.compress(unpacked(H5)), Case(JSON).path.read_bytes()):
        refusal(whole[: max(int(len(whole) * share), 5)], "truncated", "again", kind=BadFileError)


@pytest.mark.parametrize(
    ("name", "file"),
    [
        (SAVED, DATA),
        (SAVED, "variables/variables.index"),
        (SAVED, "keras_metadata.pb"),
        (TFJS, "group1-shard2of3.bin"),
        (SHARDS, "small_00001.weights.h5"),
        (KERAS, "model.weights.h5"),
    ],
)
def test_one_bad_file_among_several(name, file, tmp_path):
    files, folder = files_of(name), tmp_path / "m"
    source, options = folder, {}
    if name == SHARDS:
        source, options = folder / "model.json", {"weights": folder / "small.weights.json"}
    for content, word in [(POINTER, "LFS"), (files[file][:60], "truncated"), (None, "is missing")]:
        if (file, content) == ("keras_metadata.pb", None):  # Then the model is read from its trace.
            break
        written(folder, {key: value for key, value in (files | {file: content}).items() if value is not None})
        refusal(source, file.rpartition("/")[2], word, **options)


def test_shards_cannot_be_found_from_bytes():
    refusal(Case(TFJS).path.read_bytes(), "shard", "Pass its path")
    refusal(files_of(SAVED)["saved_model.pb"], "SavedModel", "folder")


def flipped(content, position):
    return content[:position] + bytes([content[position] ^ 1]) + content[position + 1 :]


@pytest.mark.parametrize("file", [DATA, "variables/variables.index"])
@pytest.mark.parametrize("position", [9, 500])
def test_checkpoint_checksums(file, position):
    files = files_of(SAVED)
    refusal(zipped(files | {file: flipped(files[file], position)}), "checksum", kind=BadFileError)


def test_a_flipped_bit_in_a_keras_weight():
    whole = unpacked(KERAS)
    with h5py.File(io.BytesIO(files_of(KERAS)["model.weights.h5"])) as file:
        kernel = file["layers/dense/vars/0"][()].tobytes()
    refusal(flipped(whole, whole.index(kernel)), "damaged", "CRC")


def test_weights_only(tmp_path):
    files = {"net.h5": unpacked("k224_container_yaml", "weights.gz"), "labels.json": b"{}"}
    files["net.json"] = b'{"class_name": "Sequential", "config": []}'
    path = written(tmp_path / "m", files) / "net.h5"
    error = refusal(path, "weights only", "conv/kernel:0", "(2, 2, 3)", "net.json --weights")
    assert "labels.json" not in str(error)
    refusal(unpacked(JSON, "weights.gz"), "weights only", "layers/conv1d/vars/0", "--weights")
    refusal(Case("k215_container_checkpoint").folder / "weights.index", "weights only", "kernel")
    found = examine(path)
    assert (found.saved.config, found.lowering, len(found.saved.store.tensors())) == (None, None, 16)


def test_weights_and_architecture_swapped():
    refusal(unpacked(JSON, "weights.gz"), "only an architecture", weights=Case(JSON).path)


WEIGHTS_OF_SMALL = [
    Case(JSON).folder / "weights.gz",
    Case("k224_container_yaml").folder / "weights.gz",
    Case("k215_container_checkpoint").folder / "weights",
    Case(SAVED).path,
    Case(TFJS).path,
]


@pytest.mark.parametrize("weights", WEIGHTS_OF_SMALL, ids=lambda path: path.parent.name)
def test_weights_of_another_architecture(weights):
    config = json.loads(Case(JSON).path.read_text())
    layers = config["config"]["layers"]
    assert examine(as_json(config), LoadOptions(weights=weights)).obstacle is None
    layers[-1]["config"]["units"] = 7
    refusal(as_json(config), "do not fit", "'a'", "(4, 7)", "(4, 4)", weights=weights)
    assert "do not fit" in str(examine(as_json(config), LoadOptions(weights=weights)).obstacle)
    layers[-1]["config"] |= {"units": 4, "use_bias": False}
    refusal(as_json(config), "do not fit", "'a'", weights=weights)
    layers[-1]["config"]["use_bias"] = True
    layers.append({"class_name": "Dense", "config": layers[-1]["config"] | {"name": "more"}})
    refusal(as_json(config), "do not fit", "'more'", "(4, 4)", weights=weights)
    del layers[-2:]
    refusal(as_json(config), "do not fit", "(4, 4)", weights=weights)


def test_saved_model_of_tensorflow_1():
    files = files_of(SAVED)
    del files["keras_metadata.pb"]
    program = parse(SavedModel, files["saved_model.pb"])
    program.meta_graphs[0].ClearField("object_graph_def")
    files["saved_model.pb"] = program.SerializeToString()
    refusal(zipped(files), "TensorFlow 1", "tf2onnx", kind=UnsupportedError)


@pytest.mark.parametrize("more", [{}, {"format": "graph-model"}])
def test_tfjs_graph_model(more):
    document = {"modelTopology": {"node": [{"name": "x", "op": "Placeholder"}]}, "weightsManifest": []}
    refusal(as_json(document | more), "graph model", "tf2onnx", kind=UnsupportedError)
