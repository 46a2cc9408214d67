"""A model file makes us neither run code, nor read another file, nor exhaust the machine."""

import gzip
import io
import json
import sys
import time
import tracemalloc
import zipfile
from contextlib import contextmanager

import h5py
import numpy as np
import onnx
import pytest
from click.testing import CliRunner
from samples import (
    as_json,
    dense,
    files_of,
    functional,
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

from kerasimport import Limits
from kerasimport.cli import main
from kerasimport.errors import BadFileError, LimitError, UnsupportedError, UsageError

KERAS, TFJS, SHARDS = "k3_container_keras", "k24_container_tfjs_quantized", "k3_container_shards"
MEBIBYTE = 2**20


@pytest.fixture
def other(tmp_path):
    """An HDF5 file that no model may make us read."""
    with h5py.File(tmp_path / "other.h5", "w") as file:
        file["private"] = np.eye(2, dtype="float32")
    return str(tmp_path / "other.h5")


def virtual(group, key, other):
    layout = h5py.VirtualLayout((2, 2), "float32")
    layout[:] = h5py.VirtualSource(other, "private", (2, 2))
    group.create_virtual_dataset(key, layout)


HDF5_TRICKS = {
    "external link": lambda group, key, other: group.update({key: h5py.ExternalLink(other, "private")}),
    "soft link": lambda group, key, _: group.update({"real": np.eye(2), key: h5py.SoftLink("real")}),
    "external storage": lambda g, key, other: g.create_dataset(key, (2, 2), "f4", external=[(other, 0, 16)]),
    "virtual dataset": virtual,
    "filter 32017": lambda g, k, _: g.create_dataset(
        k, (2, 2), "f4", compression=32017, allow_unknown_filter=True
    ),
    "chunks": lambda g, k, _: g.create_dataset(k, (2, 2), "f4", chunks=(2**14, 2**14), maxshape=(None, None)),
    "never written": lambda group, key, _: group.create_dataset(key, (2, 2), "f4"),
    "no numbers": lambda group, key, _: group.update({key: [["a", "b"], ["c", "d"]]}),
}


@pytest.mark.parametrize("trick", HDF5_TRICKS)
def test_hdf5_tricks(trick, other, tmp_path):
    config = sequential(dense("d"))
    weights = {"d": {"kernel": lambda group, key: HDF5_TRICKS[trick](group, key, other)}}
    refusal(write_h5(tmp_path / "m.h5", config, weights), trick)
    memory = io.BytesIO()
    with h5py.File(memory, "w") as file:
        HDF5_TRICKS[trick](file.create_group("layers/dense/vars"), "0", other)
    refusal(zipped({"config.json": as_json(config), "model.weights.h5": memory.getvalue()}), trick)


def test_a_link_in_place_of_a_group(other, tmp_path):
    path = write_h5(tmp_path / "m.h5", sequential(dense("d")), {})
    with h5py.File(path, "a") as file:
        del file["model_weights"]
        file["model_weights"] = h5py.ExternalLink(other, "/")
    refusal(path, "external link", kind=BadFileError)


@pytest.mark.parametrize("name", ["../other.h5", "a/../../other.h5", "..\\other.h5", "C:other", None])
def test_shard_names_that_leave_the_folder(name, other, tmp_path):
    name = json.dumps(name or other).encode()
    files = files_of(TFJS)
    files["model.json"] = files["model.json"].replace(b'"group1-shard1of3.bin"', name)
    refusal(written(tmp_path / "m", files), "outside its folder", kind=BadFileError)
    files = files_of(SHARDS)
    files["map"] = files["small.weights.json"].replace(b'"small_00000.weights.h5"', name)
    folder = written(tmp_path / "m", files)
    refusal(folder / "model.json", "outside its folder", weights=folder / "map")


def test_a_shard_that_links_out_of_the_folder(tmp_path):
    shard = written(tmp_path / "m", files_of(TFJS)) / "group1-shard1of3.bin"
    shard.symlink_to(shard.rename(tmp_path / "elsewhere"))
    refusal(tmp_path / "m", "outside its folder")


def test_an_asset_name_that_leaves_the_folder():
    files = files_of("k215_container_vocabulary_file")
    files["saved_model.pb"] = files["saved_model.pb"].replace(b"words.txt", b"../../txt")
    files["keras_metadata.pb"] = files["keras_metadata.pb"].replace(b'"words.txt"', b"null       ")
    refusal(zipped(files), "outside its folder")


def test_nothing_is_extracted(tmp_path, monkeypatch):
    archive = zipped(files_of(KERAS) | {"../escaped": b"x", f"{tmp_path}/absolute": b"x"})
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "absent"))
    gives_keras_numbers(KERAS, archive)
    assert list(tmp_path.rglob("*")) == [tmp_path / "work"]


@pytest.mark.parametrize("class_name", ["StringLookup", "IntegerLookup", "TextVectorization"])
def test_a_vocabulary_given_as_a_path(class_name, tmp_path):
    (tmp_path / "words").write_text("1\n2\n")
    config = sequential(layer(class_name, "lookup", vocabulary=str(tmp_path / "words")), shape=(1,))
    config["config"]["layers"][0]["config"]["dtype"] = "int64" if class_name[0] == "I" else "string"
    assert "path" in str(refusal(as_json(config), "lookup")).replace(str(tmp_path), "")


@pytest.mark.parametrize("class_name", ["TFSMLayer", "TorchModuleWrapper", "KerasLayer"])
def test_layers_that_load_other_artefacts(class_name):
    config = sequential(layer(class_name, "inner", filepath="elsewhere", handle="elsewhere"))
    refusal(as_json(config), class_name, kind=UnsupportedError)


def test_no_name_from_a_config_is_imported(tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("Thing = None\n")
    monkeypatch.syspath_prepend(tmp_path)
    named = {"module": "planted", "registered_name": "planted>Thing"}
    refusal(as_json(sequential(layer("Thing", "t") | named)), "Thing")
    activation = {"class_name": "function", "config": "Thing"} | named
    refusal(as_json(sequential(layer("Activation", "t", activation=activation))), "Thing")
    refusal(b"class_name: !!python/name:planted.Thing\nconfig: {}", "tag")
    refusal(b"class_name: Model\nconfig: !!python/object/apply:planted.Thing []", "tag")
    assert "planted" not in sys.modules


def test_cycles():
    refusal(as_json(functional([(dense("a"), [("b", 0)]), (dense("b"), [("a", 0)])])), "cycle")
    refusal(b"class_name: Sequential\nconfig: &a [*a]", "cycle")


@contextmanager
def cheaply():
    """The interpreter and its imports take under 100 of the 300 MB that a refusal may."""
    tracemalloc.start()
    start = time.process_time()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < 200 * MEBIBYTE
        assert time.process_time() - start < 2
    finally:
        tracemalloc.stop()


def past(limit, source, **options):
    load(as_json(sequential(dense("warm"))))
    with cheaply():
        refusal(source, f"--limit {limit}=N", kind=LimitError, **options)


def test_gzip_bomb():
    past("decompression", gzip.compress(b" " * 8 * MEBIBYTE) * 1000)


@pytest.mark.parametrize(
    ("entry", "limit"), [("config.json", "config_bytes"), ("model.weights.h5", "decompression")]
)
def test_zip_bomb(entry, limit):
    memory, files = io.BytesIO(), {"config.json": as_json(sequential(dense("d"))), "model.weights.h5": b""}
    with zipfile.ZipFile(memory, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in files.items():
            archive.writestr(name, content + b" " * 70 * MEBIBYTE * (name == entry))
    past(limit, memory.getvalue(), limits=Limits(decompression=10))


@pytest.mark.parametrize(("units", "limit"), [(2**26, "decompression"), (2**40, "weight_bytes")])
def test_huge_dataset_in_a_tiny_file(units, limit, tmp_path):
    weights = {"d": {"kernel": lambda g, key: g.create_dataset(key, (2, units), "f4", compression="gzip")}}
    past(limit, write_h5(tmp_path / "m.h5", sequential(dense("d", units)), weights))


def test_yaml_aliases():
    lines = ["class_name: Model", "a0: &a0 [x, x, x, x, x, x, x, x, x]"]
    lines += [f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(12)]
    past("config_bytes", "\n".join(lines).encode())


@pytest.mark.parametrize("depth", [400, 100_000])
def test_deep_text(depth):
    deep = "[" * depth + "]" * depth
    for text in (f'{{"class_name": "Model", "config": {deep}}}', f"class_name: Model\nconfig: {deep}"):
        with cheaply():
            refusal(text.encode(), "nesting", kind=BadFileError)


def test_deeply_nested_models():
    config = dense("d")
    for _ in range(40):
        config = sequential(config)
    past("nesting", as_json(config))
    assert len(load(as_json(config), limits=Limits(nesting=41)).layers) == 40


def test_nested_calls_that_double_at_each_level():
    config = dense("inner")
    for _ in range(25):
        config = functional([(config, [("x", 0), ("inner", 0)])], name="inner")
    past("layers", as_json(config))


def test_too_many_layers():
    past("layers", as_json(sequential(*[dense("d", trainable=True)] * 60_000)))


@pytest.mark.parametrize(
    ("entry", "shape"),
    [
        (layer("ZeroPadding2D", "big", padding=[10**6, 10**6]), (2, 2, 1)),
        (layer("ZeroPadding1D", "big", padding=10**12), (None, 1)),
        (layer("UpSampling2D", "big", size=[10**6, 10**6]), (None, None, 1)),
        (layer("UpSampling2D", "big", size=[10**8, 10**8], interpolation="bilinear"), (2, 2, 1)),
        (layer("UpSampling1D", "big", size=10**12), (2, 1)),
        (layer("MaxPooling1D", "big", pool_size=[10**11], strides=[1], padding="same"), (3, 1)),
        (layer("AveragePooling2D", "big", pool_size=[3000, 3000], strides=[1, 1], padding="same"), (4, 4, 1)),
        (layer("RepeatVector", "big", n=10**12), (2,)),
        (layer("Resizing", "big", height=10**8, width=10**8), (2, 2, 1)),
        (layer("CategoryEncoding", "big", num_tokens=10**12, output_mode="one_hot"), (1,)),
    ],
    ids=lambda value: value["class_name"] if isinstance(value, dict) else "",
)
def test_sizes_from_the_config(entry, shape):
    past("tensor_elements", as_json(sequential(entry, shape=shape)))


@pytest.mark.parametrize("name", ["weight_bytes", "config_bytes", "nesting", "layers", "tensor_elements"])
def test_the_user_sets_the_limits(name):
    refusal(unpacked("k215_container_h5"), f"Limits({name}=N)", limits=Limits(**{name: 2}))
    with pytest.raises(UsageError, match=name):
        Limits(**{name: -1})


def test_a_long_config_in_hdf5_is_not_read(tmp_path):
    path = write_h5(tmp_path / "m.h5", sequential(dense("d", note=" " * 3 * MEBIBYTE)), {})
    past("config_bytes", path, limits=Limits(config_bytes=2 * MEBIBYTE))


def test_a_long_chain_needs_no_recursion(tmp_path):
    names = [f"n{number}" for number in range(1050)]
    layers = [
        (layer("Activation", name, activation="tanh"), [(on, 0)])
        for name, on in zip(names, ["x", *names], strict=False)
    ]
    model, expected = load(as_json(functional(layers))), np.ones((1, 2))
    for _ in names:
        expected = np.tanh(expected)
    np.testing.assert_allclose(model.predict(np.ones((1, 2))), expected, rtol=1e-3)


@pytest.mark.parametrize("name", ["../../up", "[/red]\x1b]0;title\7", "a\nb\"'", "\udc80", "a\0b"])
def test_names_stay_text_in_onnx(name, tmp_path):
    model = load(as_json(sequential(layer("Activation", name, activation="tanh"))))
    model.to_onnx(tmp_path / "m.onnx")
    onnx.checker.check_model(tmp_path / "m.onnx")
    assert [path.name for path in tmp_path.iterdir()] == ["m.onnx"]


@pytest.mark.parametrize("class_name", ["Activation", "[/red]\x1b[2J"])
@pytest.mark.parametrize("command", ["inspect", "convert"])
def test_names_stay_text_in_the_terminal(command, class_name, tmp_path):
    entry = layer(class_name, "[/red]\x1b]0;title\7\x9b", activation="tanh", odd=1)
    (tmp_path / "m.json").write_bytes(as_json(sequential(entry)))
    result = CliRunner().invoke(main, [command, str(tmp_path / "m.json")], color=True)
    assert not isinstance(result.exception, Exception)
    assert "[/red]" in result.output
    assert not any(control in result.output for control in ("\x1b]", "\x1b[2J", "\7", "\x9b"))


def test_deeply_nested_hdf5_groups(tmp_path):
    with h5py.File(tmp_path / "m.h5", "w") as file:
        file.create_group("a/" * 400 + "vars")
    past("nesting", tmp_path / "m.h5")
