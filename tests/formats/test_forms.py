"""Every ordinary form of a file gives the clean file's result."""

import gzip
import io
import json
import tarfile
import zipfile

import h5py
import numpy as np
import pytest
from cases import Case
from samples import (
    as_json,
    dense,
    files_of,
    gives_keras_numbers,
    layer,
    load,
    refusal,
    sequential,
    unpacked,
    write_h5,
    written,
    zipped,
)

import kerasimport
from kerasimport.errors import UsageError
from kerasimport.loading import examine

JSON, KERAS, SAVED = "k215_container_weights_h5", "k3_container_keras", "k215_container_small_saved_model"
TFJS, YAML = "k24_container_tfjs_quantized", "k224_container_yaml"

TEXT_FORMS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf16": lambda text: text.encode("utf-16"),
    "utf16be_with_bom": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
}
JSON_FORMS = TEXT_FORMS | {
    "utf16_without_bom": lambda text: text.encode("utf-16-le"),
    "twice": lambda text: json.dumps(text).encode(),
    "twice_in_utf16": lambda text: json.dumps(text).encode("utf-16"),
    "blank_lines": lambda text: f"\n\n  {text}\n\n".encode(),
    "get_config": lambda text: as_json(json.loads(text)["config"]),
    "bare_list": lambda text: as_json(json.loads(text)["config"]["layers"]),
}


@pytest.mark.parametrize("form", JSON_FORMS)
def test_json(form):
    text = json.dumps(json.loads(Case(JSON).path.read_text()), indent="\t")
    gives_keras_numbers(JSON, JSON_FORMS[form](text), weights=unpacked(JSON, "weights.gz"))


@pytest.mark.parametrize("form", TEXT_FORMS)
def test_yaml(form):
    source = TEXT_FORMS[form](Case(YAML).path.read_text())
    gives_keras_numbers(YAML, source, weights=unpacked(YAML, "weights.gz"))


@pytest.mark.parametrize("name", [KERAS, SAVED, TFJS])
@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_zipped_again_inside_a_folder_on_macos(name, method):
    files = {f"my model/{key}": content for key, content in files_of(name).items()}
    litter = {f"__MACOSX/my model/._{key}": b"\0\5\26\7" for key in files_of(name)}
    extras = {"my model/": b"", "my model/.DS_Store": b"\0", ".DS_Store": b"\0"}
    gives_keras_numbers(name, zipped(extras | litter | files, method))


@pytest.mark.parametrize("name", [KERAS, SAVED, TFJS])
def test_folder_with_a_non_ascii_name(name, tmp_path):
    folder = written(tmp_path / "modèle 模型.h5", files_of(name))
    gives_keras_numbers(name, folder)
    assert {path.name for path in examine(folder).saved.files} >= {
        key.rpartition("/")[2] for key in files_of(name) if key != "fingerprint.pb"
    }


def test_whole_file_inside_a_zip():
    gives_keras_numbers(KERAS, zipped({"run 3/best.keras": unpacked(KERAS), "__MACOSX/._run 3": b""}))


def test_tar_gz():
    memory = io.BytesIO()
    with tarfile.open(fileobj=memory, mode="w:gz") as archive:
        for name, content in files_of(SAVED).items():
            member = tarfile.TarInfo(f"./{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    gives_keras_numbers(SAVED, memory.getvalue())


@pytest.mark.parametrize("name", [SAVED, "k24_container_small_saved_model"])
def test_saved_model_pb_stands_for_its_folder(name, tmp_path):
    gives_keras_numbers(name, written(tmp_path / "m", files_of(name)) / "saved_model.pb")


def test_hugging_face_cache_of_links(tmp_path):
    for number, (name, content) in enumerate(files_of(SAVED).items()):
        blob = written(tmp_path / "scratch", {"file": content}) / "file"
        (tmp_path / "blobs").mkdir(exist_ok=True)
        link = tmp_path / "snapshots" / "main" / name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(blob.rename(tmp_path / "blobs" / str(number)))
    gives_keras_numbers(SAVED, tmp_path / "snapshots" / "main")


@pytest.mark.parametrize("file", ["model.keras", "weights.h5", "model.json", "net", "saved_model.pb"])
def test_the_extension_means_nothing(file, tmp_path):
    (tmp_path / file).write_bytes(unpacked("k215_container_h5"))
    gives_keras_numbers("k215_container_h5", tmp_path / file)


class Unseekable:
    def __init__(self, content):
        self.read = io.BytesIO(content).read


@pytest.mark.parametrize("name", [KERAS, "k215_container_h5"])
@pytest.mark.parametrize("wrap", [bytes, bytearray, io.BytesIO, Unseekable])
def test_bytes_and_file_objects(name, wrap):
    gives_keras_numbers(name, wrap(unpacked(name)))


def test_an_open_file_stays_open_and_finds_its_shards():
    with Case(TFJS).path.open("rb") as file:
        gives_keras_numbers(TFJS, file)
        assert not file.closed


def test_what_is_no_source():
    with Case(JSON).path.open() as text:
        refusal(text, "'rb'", kind=UsageError)
    refusal(7, "int", kind=UsageError)
    refusal(Case(JSON).path.read_text(), "as bytes", kind=UsageError)


def test_tfjs_without_wrapper_and_without_bin(tmp_path):
    files = {name.removesuffix(".bin"): content for name, content in files_of(TFJS).items()}
    document = json.loads(files["model.json"].replace(b".bin", b""))
    topology = document["modelTopology"]
    document["modelTopology"] = topology["model_config"] | {"keras_version": topology["keras_version"]}
    gives_keras_numbers(TFJS, written(tmp_path / "m", files | {"model.json": as_json(document)}))


def test_keras_2_on_windows_joins_paths_with_backslashes(tmp_path):
    with h5py.File(io.BytesIO(unpacked(JSON, "weights.gz"))) as old, h5py.File(tmp_path / "w", "w") as new:
        groups = []
        old.visit(lambda name: groups.append(name) if name.endswith("/vars") else None)
        for name in groups:
            old.copy(name, new.require_group(name.removesuffix("/vars").replace("/", "\\")), "vars")
    gives_keras_numbers(JSON, Case(JSON).path, weights=tmp_path / "w")


@pytest.mark.parametrize("name", ["dichte Schicht é 层", "block/dense", "[bold]\x1b[31m"])
def test_layer_names(name, tmp_path):
    path = write_h5(
        tmp_path / "m.h5", sequential(dense(name, dtype=None)), {name: {"a/b:0": [[1, 2], [3, 4]]}}
    )
    model = load(path)
    assert list(model.outputs) == [name]
    np.testing.assert_array_equal(model.predict(np.array([[1, 10]])), [[31, 42]])


def test_bfloat16_dataset(tmp_path):
    def bfloat16(group, key):
        group[key] = np.array([[0x3F80, 0xC020], [0x3E00, 0]], "<u2").view("V2")
        group[key].attrs["dtype"] = "bfloat16"

    model = load(write_h5(tmp_path / "m.h5", sequential(dense("d")), {"d": {"kernel": bfloat16}}))
    np.testing.assert_array_equal(model.predict(np.eye(2)), [[1, -2.5], [0.125, 0]])


def test_compressed_big_endian_dataset(tmp_path):
    def packed(group, key):
        group.create_dataset(key, data=np.eye(2, dtype=">f4") * 3, compression="gzip", shuffle=True)

    model = load(write_h5(tmp_path / "m.h5", sequential(dense("d")), {"d": {"kernel": packed}}))
    np.testing.assert_array_equal(model.predict(np.array([[1, 2]])), [[3, 6]])


@pytest.mark.parametrize("training", ['{"loss": ', "[1]", b"\xff", 7])
def test_damaged_training_config_blocks_nothing(training, tmp_path):
    stored = np.bytes_(training) if isinstance(training, bytes) else training
    path = write_h5(tmp_path / "m", sequential(dense("d")), {"d": {"k": np.eye(2)}}, training_config=stored)
    assert examine(path).saved.training is None
    np.testing.assert_array_equal(load(path).predict(np.eye(2)), np.eye(2))


@pytest.mark.parametrize("name", [KERAS, "k215_container_h5", "k24_container_saved_model"])
def test_training_config_is_kept(name):
    assert examine(Case(name).path).saved.training["loss"] == "mse"


def test_an_architecture_alone_has_shapes_and_asks_for_weights():
    model = load(Case(JSON).path)
    assert [each.parameters for each in model.layers if not each.parent] == [15, 12, 0, 20, 20]
    assert model.outputs["a"].shape[1:] == (4,)
    with pytest.raises(kerasimport.KerasImportError, match="--weights"):
        model.predict(Case(JSON).inputs)


def test_sequential_without_input_shape():
    config = json.loads(Case(JSON).path.read_text())
    del config["config"]["layers"][0], config["config"]["layers"][0]["config"]["batch_input_shape"]
    for entry in config["config"]["layers"]:
        entry.pop("build_config", None)
    with pytest.warns(kerasimport.KerasImportWarning, match=r"suggest \(None, None, 2\)"):
        model = kerasimport.load(as_json(config), weights=unpacked(JSON, "weights.gz"))
    Case(JSON).check(model.predict(Case(JSON).inputs))
    refusal(as_json(config), "does not record the shape", "--weights")


CONV = {"filters": 2, "kernel_size": [1, 1], "strides": [1, 1], "padding": "valid", "use_bias": False}
RNN = layer("SimpleRNN", "w", units=2, activation="tanh", use_bias=False)


@pytest.mark.parametrize(
    ("layers", "stored", "shape"),
    [
        ([layer("Dropout", "a", rate=0.5), dense("w")], [(3, 2)], (3,)),
        ([dense("w"), layer("GlobalMaxPooling1D", "a")], [(3, 2)], (None, 3)),
        ([layer("Flatten", "a"), dense("w")], [(6, 2)], (6,)),
        ([layer("Masking", "a"), RNN], [(3, 2), (2, 2)], (None, 3)),
        ([layer("TimeDistributed", "w", layer=dense("d"))], [(3, 2)], (None, 3)),
        ([layer("Embedding", "w", input_dim=5, output_dim=2)], [(5, 2)], (None,)),
        ([layer("Conv2D", "w", **CONV, groups=2)], [(1, 1, 3, 2)], (None, None, 6)),
        ([layer("Conv2D", "w", **CONV, data_format="channels_first")], [(1, 1, 3, 2)], (3, None, None)),
        ([layer("Conv2DTranspose", "w", **CONV)], [(1, 1, 2, 3)], (None, None, 3)),
    ],
)
def test_inferred_input_shapes(layers, stored, shape, tmp_path):
    weights = {"w": {str(number): np.ones(size) for number, size in enumerate(stored)}}
    (found,) = load(write_h5(tmp_path / "m", sequential(*layers, shape=None), weights)).inputs.values()
    assert tuple(size if isinstance(size, int) else None for size in found.shape[1:]) == shape


def test_keras_3_merge_whose_list_was_flattened():
    def tensor(name):
        return {"class_name": "__keras_tensor__", "config": {"keras_history": [name, 0, 0]}}

    layers = [layer("InputLayer", name, batch_shape=[None, 2]) | {"inbound_nodes": []} for name in "ab"]
    layers.append(
        layer("Subtract", "y", trainable=True)
        | {"inbound_nodes": [{"args": [*map(tensor, "ab")], "kwargs": {}}]}
    )
    ends = {"input_layers": [["a", 0, 0], ["b", 0, 0]], "output_layers": ["y", 0, 0]}
    model = load(as_json(layer("Functional", "m", layers=layers, **ends)))
    np.testing.assert_array_equal(model.predict([np.array([[5, 7]]), np.array([[1, 2]])]), [[4, 5]])


def test_keras_3_op_node_without_module_and_name():
    def model(class_name):
        x = {"class_name": "__keras_tensor__", "config": {"keras_history": ["x", 0, 0]}}
        node = {"class_name": class_name, "config": {"axis": 1, "keepdims": True}, "name": "y"}
        layers = [layer("InputLayer", "x", batch_shape=[None, 2]), node]
        node["inbound_nodes"] = [{"args": [x], "kwargs": {}}]
        ends = {"input_layers": [["x", 0, 0]], "output_layers": [["y", 0, 0]]}
        return as_json(layer("Functional", "m", layers=layers, **ends))

    np.testing.assert_array_equal(load(model("Mean")).predict(np.array([[1, 3]])), [[2]])
    refusal(model("Sampling"), "custom layer")
