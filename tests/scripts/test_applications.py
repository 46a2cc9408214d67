"""The networks of `keras.applications`, against the configs that real Keras wrote for the same calls."""

import json
import lzma
from pathlib import Path

import numpy as np
import pytest
from samples import refusal
from sourced import BIAS

from kerasimport import Limits
from kerasimport.interpreter.source.modules import Programs
from kerasimport.scripts import read_code
from kerasimport.scripts.entries import Entries
from kerasimport.scripts.survey import Habits, Survey
from kerasimport.spec.authorship import identify_writer
from kerasimport.spec.models import read_model

RECORDED = {
    (file.name.partition(".")[0], call): saved
    for file in sorted((Path(__file__).parents[2] / "fixtures" / "backbones").glob("*.json.xz"))
    for call, saved in json.loads(lzma.decompress(file.read_bytes())).items()
}
DEFAULTS = {
    "filters": None, "units": None, "kernel_size": None, "pool_size": None, "strides": 1, "padding": "valid",
    "use_bias": True, "activation": "linear", "depth_multiplier": 1, "epsilon": 1e-3, "momentum": 0.99,
    "scale": True, "center": True, "max_value": 0, "rate": 0, "keepdims": False, "target_shape": None,
    "batch_input_shape": None,
}  # fmt: skip


def settings(layer):
    found = DEFAULTS | ({"strides": layer.config.get("pool_size")} if "Pooling" in layer.class_name else {})
    found |= {key: value for key, value in layer.config.items() if key in found and value is not None}
    found = {key: np.ravel(value).tolist() for key, value in found.items()}
    found = {key: value[:1] if len(set(value)) == 1 else value for key, value in found.items()}
    if found["kernel_size"] == [1]:  # Which pads nothing.
        del found["padding"]
    if found["activation"] == ["silu"]:
        found["activation"] = ["swish"]
    return found | {"rate": round(found["rate"][0], 9)}


def described(graph):
    places = {layer.name: place for place, layer in enumerate(graph.layers)}
    return [
        (layer.class_name, [places[ref.layer] for call in layer.calls for ref in call.refs], settings(layer))
        for layer in graph.layers
    ]


def unnumbered(graph):
    """Made-up names, by their class and in the order of their numbers, from wherever those start."""
    names = [layer.name for layer in graph.layers[1:]]
    return [(name.rstrip("_0123456789"), names.index(name)) for name in sorted(names, key=in_order)]


def in_order(name):
    return name.rstrip("_0123456789"), len(name), name


@pytest.mark.parametrize(("variant", "call"), RECORDED)
def test_the_layers_are_those_of_keras(project, variant, call):
    saved = RECORDED[variant, call]
    writer = identify_writer(saved, saved.get("keras_version", "3.16.0"), "tensorflow", [], None, None, ())
    real = read_model(saved, writer, ())
    programs = Programs(read_code(project.write(f"model = keras.applications.{call}"), Limits()), {})
    survey = Survey(programs, writer, {}, Habits(), {}, frozenset(each.name for each in real.graph.layers))
    ours = Entries(survey.machine, survey.record).spec(survey.mains[0].names["model"], "")
    assert ours.name == real.name
    for layer, expected in zip(described(ours.graph), described(real.graph), strict=True):
        assert layer == expected
    assert unnumbered(ours.graph) == unnumbered(real.graph)


def test_a_model_that_is_built_on_one(project):
    """Each kernel passes its first channel on, so that all that is left is the pooling and the head."""
    weights = {}
    for name, before in [("block1_conv1", 3), ("block1_conv2", 64)]:
        kernel = np.zeros((3, 3, before, 64), "float32")
        kernel[1, 1, 0, 0] = 1
        weights[name] = {f"{name}/kernel:0": kernel, f"{name}/bias:0": np.zeros(64, "float32")}
    weights = {"input_1": {}} | weights | {"block1_pool": {}, "flatten": {}}
    head = np.random.default_rng(0).normal(size=(256, 3)).astype("float32")
    file = project.store("w.h5", weights | {"dense": {"dense/kernel:0": head, "dense/bias:0": BIAS}})
    text = """
        from tensorflow.keras.applications.vgg16 import VGG16
        base = VGG16(weights='imagenet', include_top=False, input_shape=(4, 4, 3))
        for layer in base.layers:
            layer.trainable = False
        model = Model(base.input, Dense(3)(Flatten()(base.get_layer('block1_pool').output)))
    """
    images = np.random.default_rng(1).random((2, 4, 4, 3), "float32")
    pooled = images[..., 0].reshape(2, 2, 2, 2, 2).max((2, 4)).reshape(2, 4)
    np.testing.assert_allclose(project.open(text, file).predict(images), pooled @ head[::64] + BIAS, 1e-5)


@pytest.mark.parametrize(
    ("call", "version", "words"),
    [("NASNetMobile()", "2.15.0", "NASNetMobile"), ("ResNet50()", "2.1.6", "ResNet50 of Keras 2.1.6")],
)
def test_others_are_refused_by_name(project, call, version, words):
    code = project.write(f"model = Sequential([keras.applications.{call}, Dense(3)])")
    refusal(project.weights, words, code=code, keras_version=version)
