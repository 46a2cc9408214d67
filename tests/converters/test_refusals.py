"""What is refused says why, and what is approximated warns."""

import json

import pytest
from cases import Case

import kerasimport
from kerasimport.errors import BadFileError, UnsupportedError


@pytest.fixture
def load_layer(tmp_path):
    def load(class_name, input_dtype="float32", **config):
        source = {"class_name": "InputLayer", "config": {"batch_shape": [None, 1], "dtype": input_dtype}}
        layers = [source, {"class_name": class_name, "config": {"name": "subject", **config}}]
        path = tmp_path / "model.json"
        path.write_text(json.dumps({"class_name": "Sequential", "config": {"layers": layers}}))
        return kerasimport.load(path, keras_version="3.16.0")

    return load


@pytest.mark.parametrize(
    ("class_name", "config", "words"),
    [
        ("TFSMLayer", {"filepath": "elsewhere"}, "another path"),
        ("TorchModuleWrapper", {"module": "gAS"}, "pickled"),
        ("Dense", {"units": 2, "dtype": "int3_from_float32"}, "int3"),
        ("TextVectorization", {"standardize": {"class_name": "function", "config": "f"}}, "custom function"),
        ("TextVectorization", {"ragged": True}, "ragged"),
        ("IntegerLookup", {"vocabulary": "numbers.txt"}, "given as the path"),
        ("Attention", {"trainable": True}, "custom layer"),
        ("LayerNormalization", {"trainable": True, "eps": 1e-6}, "custom layer"),
        ("MelSpectrogram", {"fft_length": 2**30}, "fft_length"),
    ],
)
def test_refusal_names_layer_and_reason(load_layer, class_name, config, words):
    with pytest.raises(UnsupportedError, match=f"subject .*{words}"):
        load_layer(class_name, **config)


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"vocabulary": None}, "neither in its config"),
        ({"vocabulary": ["a", "b", "a"]}, "'a' more than once"),
        ({"vocabulary": ["a", "b"], "vocabulary_size": 9}, "has 3 tokens"),
    ],
)
def test_missing_or_damaged_vocabulary(load_layer, config, words):
    with pytest.raises(BadFileError, match=words):
        load_layer("StringLookup", "string", oov_token="[UNK]", **config)


def test_resizing_warns_where_the_unknown_backend_matters():
    case = Case("k3_resizing")
    assert case.load().warnings == []
    warnings = " ".join(case.load(warns=True, backend=None).warnings)
    assert "bicubic" in warnings
    assert "--backend jax" in warnings


@pytest.mark.parametrize("name", ["k215_mixed_float16", "k3tf_bfloat16"])
def test_sixteen_bits_warn(name):
    assert "16 bits" in " ".join(Case(name).load().warnings)


@pytest.mark.parametrize("engine", ["numpy", "onnxruntime"])
def test_float64_stays_float64(engine):
    case = Case("k3tf_float64")
    assert {y.dtype.name for y in case.load().predict(case.inputs, engine=engine)} == {"float64"}
