"""Weights of equal shapes reach the right layers, where a mix-up would be silent."""

import io
import json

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
    write_h5,
    written,
)

from kerasimport import converts

A, B = np.array([[1, 2], [3, 4]]), np.array([[0, 1], [5, 7]])


def nested(**first):
    return sequential(sequential(dense("a", **first), dense("b"), name="inner"))


@pytest.mark.parametrize(
    ("first", "stored"),
    [
        ({}, {"b/kernel:0": B, "a/kernel:0": A}),  # Frozen when it was saved, which the config does not say.
        ({}, {"inner/b_1/kernel:0": B, "inner/a_1/kernel:0": A}),  # The same, loaded twice in one graph.
        ({"trainable": False}, {"a/kernel:0": A, "b/kernel:0": B}),  # Listed layer by layer.
        ({"trainable": False}, {"param_0": B, "param_1": A}),  # Without names, the flags decide.
        ({}, {"param_0": A, "param_1": B}),
    ],
)
def test_order_inside_a_nested_model(first, stored, tmp_path):
    model = load(write_h5(tmp_path / "m", nested(**first), {"inner": stored}))
    np.testing.assert_array_equal(model.predict(np.eye(2)), A @ B)


@pytest.mark.parametrize(
    "stored",
    [
        {"block/dense_1/kernel:0": B, "block/dense/kernel:0": A},  # tf.keras, by key.
        {"block/dense/kernel": A, "block/dense_1/kernel": B},  # Keras 3, as they were made.
    ],
)
def test_order_of_sublayers_in_a_dict(stored, tmp_path):
    @converts("Block")
    def block(layer, x):
        first, second = (layer.sublayer(f"heads/{key}", "Dense", units=2, use_bias=False) for key in "za")
        return second(first(x))

    path = write_h5(tmp_path / "m", sequential(layer("Block", "block")), {"block": stored})
    np.testing.assert_array_equal(load(path, converters=block).predict(np.eye(2)), A @ B)


def test_names_of_weights_expose_a_wrong_order(tmp_path):
    norms = [layer("BatchNormalization", name, center=False, scale=False) for name in "ab"]
    names = ["x/gamma", "x/beta", "y/gamma", "y/beta"]
    config = sequential(sequential(*norms, name="inner"))
    path = write_h5(tmp_path / "m", config, {"inner": dict.fromkeys(names, np.ones(2))})
    refusal(path, "inner/a/moving_mean", "x/gamma")


def weights_h5(arrays):
    memory = io.BytesIO()
    with h5py.File(memory, "w") as file:
        for path, array in arrays.items():
            file[f"layers/{path}/vars/0"] = array
    return memory.getvalue()


def two_blocks():
    return as_json(sequential(*(sequential(dense("d"), name=name) for name in ("one", "two"))))


def test_layers_of_one_name_in_two_models_are_distinct_if_both_are_stored():
    both = weights_h5({"sequential/layers/dense": A * 1.0, "sequential_1/layers/dense": B * 1.0})
    np.testing.assert_array_equal(load(two_blocks(), weights=both).predict(np.eye(2)), A @ B)


def test_quantised_weights_do_not_pass_for_floats():
    weights = weights_h5({"dense": A.astype("int8")})
    refusal(as_json(sequential(dense("d"))), "int8", weights=weights)


def test_tfjs_manifest_in_any_order(tmp_path):
    name = "k24_container_tfjs"
    files = files_of(name)
    document = json.loads(files["model.json"])
    (group,) = document["weightsManifest"]
    data, parts = io.BytesIO(b"".join(files[path] for path in group["paths"])), []
    for spec in group["weights"]:
        parts.append((spec, data.read(4 * int(np.prod(spec["shape"])))))
    parts.sort(key=lambda part: part[0]["name"])
    document["weightsManifest"] = [{"paths": ["all"], "weights": [spec for spec, _ in parts]}]
    files = {"model.json": as_json(document), "all": b"".join(content for _, content in parts)}
    gives_keras_numbers(name, written(tmp_path / "m", files))


def test_tfjs_model_that_was_made_in_javascript(tmp_path):
    topology = sequential(dense("d")) | {"keras_version": "tfjs-layers 4.2.0", "backend": "tensor_flow.js"}
    specs = [{"name": "d/kernel", "shape": [2, 2], "dtype": "float32"}]
    specs.append({"name": "iter", "shape": [], "dtype": "int32", "group": "optimizer"})
    document = {"modelTopology": topology, "weightsManifest": [{"paths": ["./w.bin"], "weights": specs}]}
    files = {"model.json": as_json(document), "w.bin": A.astype("<f4").tobytes() + bytes(4)}
    model = load(written(tmp_path / "m", files))
    np.testing.assert_array_equal(model.predict(np.eye(2)), A)
    assert model.warnings == []


@pytest.mark.parametrize("name", ["k213_container_keras", "k215_container_keras", "k3_container_keras"])
def test_weights_file_without_the_metadata_that_tells_its_numbering(name):
    files = files_of(name)
    model = load(files["config.json"], weights=files["model.weights.h5"])
    Case(name).check(model.predict(Case(name).inputs))
