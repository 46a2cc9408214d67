"""The user's code is never taken for Keras's, and what a file has lost is never hidden."""

import json

import numpy as np
import pytest
from cases import FOLDER, Case

import kerasimport
from kerasimport import KerasImportError, KerasImportWarning, converts

DOUBTFUL = FOLDER.parent / "doubtful"
X = np.arange(24, dtype="float32").reshape(2, 3, 4) / 10


def refusal(file, **options):
    with pytest.raises(KerasImportError) as caught:
        kerasimport.load(DOUBTFUL / file, **options)
    return str(caught.value)


def doubling(*classes):
    return converts(*classes, inert=("slope", "order", "units"))(lambda layer, x: x * 2)


@pytest.mark.parametrize("file", ["k224_namesakes.h5", "k215_namesakes.h5"])
def test_a_class_without_keras_settings_is_custom(file):
    lines = [line for line in refusal(file).splitlines() if "a custom layer" in line]
    assert {"LeakyReLU", "Softmax", "Flatten", "Dense", "ELU"} <= {line.split()[1] for line in lines}


def test_a_class_without_the_settings_of_its_release_is_custom():
    lines = [line for line in refusal("k215_close_namesakes.h5").splitlines() if "a custom layer" in line]
    assert [line.split()[1] for line in lines] == ["Dropout", "Rescaling", "ReLU"]


def test_a_class_that_the_release_did_not_have_is_custom():
    assert "GroupNormalization  a custom layer" in refusal("k224_namesakes.h5")
    assert "Keras 2.2.4 has no such layer" in refusal("k224_namesakes.h5")


def test_namesakes_take_the_users_converters():
    converter = doubling("LeakyReLU", "Softmax", "Flatten", "Dense", "ELU")
    model = kerasimport.load(DOUBTFUL / "k215_namesakes.h5", converters=converter)
    np.testing.assert_array_equal(model.predict(X), X * 32)


@pytest.mark.parametrize("suffix", [".h5", ".keras"])
def test_a_class_named_like_an_op_is_custom(suffix):
    lines = [line for line in refusal("k3_named_like_ops" + suffix).splitlines() if "a custom layer" in line]
    assert [line.split()[1] for line in lines] == ["Square", "Log"]
    square = converts("Square")(lambda layer, x: x * x * 2)
    model = kerasimport.load(DOUBTFUL / f"k3_named_like_ops{suffix}", converters=[square, doubling("Log")])
    np.testing.assert_allclose(model.predict(X), X * X * 4, rtol=1e-6)


@pytest.mark.parametrize("file", ["k224_own_gelu.keras", "k3_own_gelu.keras"])
def test_an_own_activation_is_custom_until_it_is_defined(file):
    assert "--define gelu=keras.activations.gelu" in refusal(file)
    plain = kerasimport.load(DOUBTFUL / file, defines={"gelu": "keras.activations.linear"})
    doubled = kerasimport.load(DOUBTFUL / file, defines={"gelu": lambda x: x * 2})
    np.testing.assert_array_equal(doubled.predict(X), plain.predict(X) * 2)


@pytest.mark.parametrize(
    ("file", "words"),
    [
        ("k224_own_leaky_relu.h5", "Assumed: tf.nn.leaky_relu"),
        ("k224_lambdas_in_a_loop.h5", "'part_0', 'part_1', 'part_2': these Lambdas are all the same"),
        ("k224_heads_in_a_loop.h5", "'head_0', 'head_1', 'head_2': these Lambdas are all the same"),
        ("k215_perhaps_overwritten_calls.h5", "'shared': Keras replaced its calls"),
    ],
)
def test_a_hint_of_a_loss_warns(file, words):
    with pytest.warns(KerasImportWarning, match=words):
        kerasimport.load(DOUBTFUL / file)


def test_a_confirmed_activation_does_not_warn():
    defines = {"leaky_relu": "tf.nn.leaky_relu"}
    assert kerasimport.load(DOUBTFUL / "k224_own_leaky_relu.h5", defines=defines).warnings == []


@pytest.mark.parametrize(
    ("file", "words"),
    [
        ("k215_overwritten_calls.h5", "lost the place of layer 'shared'.*Save the model as .keras"),
        ("k32_first_calls_only.keras", "'shared' is called 2 times.*Keras 3.3 or later"),
        ("k215_dense_in_lambda.h5", "makes a Dense, whose weights Keras never saved"),
    ],
)
def test_a_proven_loss_is_refused_with_the_way_out(file, words):
    with pytest.raises(KerasImportError, match=words):
        kerasimport.load(DOUBTFUL / file)


@pytest.mark.parametrize("class_name", ["Dense", "Sequential"])
def test_an_argument_that_nothing_reads_is_refused(class_name):
    source = {"class_name": "InputLayer", "name": "x", "config": {"batch_input_shape": [None, 2]}}
    config = {"units": 2} if class_name == "Dense" else {"layers": [{"class_name": "ReLU", "config": {}}]}
    calls = [[["x", 0, 0, {"gain": 2}]]]
    layer = {"class_name": class_name, "name": "y", "config": config, "inbound_nodes": calls}
    graph = {"layers": [source, layer], "input_layers": [["x", 0, 0]], "output_layers": [["y", 0, 0]]}
    with pytest.raises(KerasImportError, match="argument 'gain'"):
        kerasimport.load(json.dumps(graph).encode(), keras_version="2.15.0")


def test_keras_core_loads_without_a_warning():
    assert Case("kcore_preview").load(backend="jax").warnings == []
