"""Third-party layers that no installable package can check, look-alikes, and the ops for Caffe's layers."""

import json

import h5py
import numpy as np
import pytest

import kerasimport
from kerasimport import converts, ops

X = np.random.default_rng(0).normal(size=(2, 4, 5, 6)).astype("float32")
GAMMA, BETA = np.linspace(0.5, 2, 6, dtype="float32"), np.linspace(-1, 1, 6, dtype="float32")
CONTRIB = {"axis": -1, "epsilon": 0.1, "center": True, "scale": True} | {
    f"{weight}_{part}": None
    for weight in ("beta", "gamma")
    for part in ("initializer", "regularizer", "constraint")
}
ENGINES = pytest.mark.parametrize("engine", ["numpy", "onnxruntime"])


@pytest.fixture
def load(tmp_path):
    def load(class_name, config, weights=None, **options):
        layer = {
            "class_name": class_name,
            "config": {"name": "it", "batch_input_shape": [None, 4, 5, 6]} | config,
        }
        with h5py.File(tmp_path / "model.h5", "w") as file:
            model = {"class_name": "Sequential", "config": {"name": "model", "layers": [layer]}}
            file.attrs.update(keras_version="2.2.4", backend="tensorflow", model_config=json.dumps(model))
            file.create_group("model_weights").attrs["layer_names"] = [b"it"]
            group = file.create_group("model_weights/it")
            group.attrs["weight_names"] = np.array([f"it/{name}:0" for name in weights or {}], "S")
            for name, value in (weights or {}).items():
                group[f"it/{name}:0"] = value
        return kerasimport.load(tmp_path / "model.h5", **options)

    return load


@ENGINES
@pytest.mark.parametrize(
    ("axis", "cells", "shape"), [(-1, (1, 2), (6,)), (1, (2, 3), (4, 1, 1)), (None, (1, 2, 3), (1,))]
)
def test_keras_contrib_adds_epsilon_to_the_deviation(load, engine, axis, cells, shape):
    gamma, beta = GAMMA[: shape[0]], BETA[: shape[0]]
    model = load("InstanceNormalization", CONTRIB | {"axis": axis}, {"gamma": gamma, "beta": beta})
    normal = (X - X.mean(cells, keepdims=True)) / (X.std(cells, keepdims=True) + 0.1)
    np.testing.assert_allclose(
        model.predict(X, engine=engine), normal * gamma.reshape(shape) + beta.reshape(shape), atol=1e-5
    )


@pytest.mark.parametrize(
    ("class_name", "config", "weights", "words"),
    [
        ("InstanceNormalization", {"epsilon": 1e-5}, {"scale": GAMMA, "offset": BETA}, "no setting 'axis'"),
        ("InstanceNormalization", CONTRIB | {"momentum": 0.9}, {"gamma": GAMMA, "beta": BETA}, "'momentum'"),
        ("InstanceNormalization", CONTRIB, {"beta": BETA, "gamma": GAMMA}, "other weights"),
        (
            "LayerScale",
            {"init_values": 1, "projection_dim": 6},
            {"gamma": GAMMA, "beta": BETA},
            "other weights",
        ),
        ("StochasticDepth", {"drop_path_rate": 0.1}, {"gate": GAMMA}, "other weights"),
        ("StochasticDepth", {"drop_prob": 0.1}, None, "no setting 'drop_path_rate'"),
        ("TCN", {"nb_filters": 4}, None, "no setting"),
        ("SeqSelfAttention", {"units": 4}, None, "no setting"),
    ],
)
def test_somebody_elses_class_of_the_same_name_is_refused(load, class_name, config, weights, words):
    with pytest.raises(kerasimport.KerasImportError, match=f"has the name of .*{words}") as caught:
        load(class_name, config, weights)
    assert caught.value.exit_status == 4


@ENGINES
@pytest.mark.parametrize(("size", "axis"), [(3, -1), (4, -1), (5, 1)])
def test_local_response_norm(load, engine, size, axis):
    converter = converts("LRN")(lambda layer, x: ops.local_response_norm(x, size, 0.3, 0.75, 2.0, axis))
    squares = np.moveaxis(X, axis, 0) ** 2
    sums = [squares[max(c - (size - 1) // 2, 0) : c + size // 2 + 1].sum(0) for c in range(len(squares))]
    expected = X / (2 + 0.3 * np.stack(sums, axis)) ** 0.75
    np.testing.assert_allclose(
        load("LRN", {}, converters=[converter]).predict(X, engine=engine), expected, atol=1e-5
    )


@ENGINES
@pytest.mark.parametrize(("p", "padding", "pads"), [(2, "valid", (0, 0)), (3, "same", (0, 1))])
def test_pnorm_pool(load, engine, p, padding, pads):
    converter = converts("PNorm")(lambda layer, x: ops.pnorm_pool(x, 2, padding=padding, p=p))
    padded = np.pad(X, [(0, 0), (0, 0), pads, (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (2, 2), (1, 2))[:, ::2, ::2]
    expected = (np.abs(windows) ** p).sum((-2, -1)) ** (1 / p)
    np.testing.assert_allclose(
        load("PNorm", {}, converters=[converter]).predict(X, engine=engine), expected, atol=1e-5
    )
