"""A guess about the writer warns where it changes the numbers, and only there."""

import json
import shutil

import h5py
import numpy as np
import pytest
from cases import Case, all_cases

import kerasimport


def guesses(model):
    return [warning for warning in model.warnings if "The file does not say" in warning]


def differs(case, model):
    outputs = model.predict(case.inputs)
    pairs = zip(outputs if isinstance(outputs, list) else [outputs], case.outputs, strict=True)
    return any(a.shape != b.shape or not np.allclose(a, b, atol=1e-3) for a, b in pairs)


@pytest.mark.parametrize(
    ("name", "backend", "other"),
    [("k1th_convolutions", "theano", "tensorflow"), ("k1tf_convolutions", "tensorflow", "theano")],
)
def test_keras1_backend_is_guessed_from_weight_names(name, backend, other):
    case = Case(name)
    found = guesses(case.load())
    assert found
    assert all(f"Assumed: {backend}" in line and f"--backend {other}" in line for line in found)
    assert not guesses(case.load(backend=backend))
    assert differs(case, case.load(backend=other))


@pytest.mark.parametrize(
    "name",
    ["k1th_recurrent_layers", "k1tf_masks_passed_on", "k224th_factored_convolutions", "k3_masks_passed_on"],
)
def test_no_warning_where_the_file_says_or_it_does_not_matter(name):
    assert Case(name).load().warnings == []


def test_keras3_archive_names_no_backend():
    on_jax = Case("k3_masks_and_states")
    model = on_jax.load(warns=True, backend=None)
    assert "--backend jax" in guesses(model)[0]
    assert differs(on_jax, model)


def test_unsaved_ordering_warns_until_it_is_given():
    case = Case("k1tf_unsaved_ordering")
    assert "--define dim_ordering=th" in guesses(case.load(warns=True, defines={}, backend="tensorflow"))[0]
    assert not guesses(case.load())
    with pytest.raises(kerasimport.KerasImportError, match='"th" or "tf"'):
        case.load(defines={"dim_ordering": "first"})


def test_mixed_orderings_warn():
    assert any("dim_ordering" in line for line in guesses(Case("k1tf_mixed_ordering").load()))


@pytest.mark.parametrize(
    ("name", "version"),
    [
        ("k224_reshaping", "2.2.4-tf1.15"),
        ("k215_upsampling", "2.2.4-tf1.14"),
        ("k215_masks_passed_on", "2.4.0"),
        ("k3_masks_passed_on", "3.15.0"),
        ("k3_masks_merged", "3.3.3"),
    ],
)
def test_the_users_version_counts_above_the_files(name, version):
    case = Case(name)
    assert differs(case, case.load(keras_version=version))


def test_a_file_without_a_version_is_judged_by_its_spelling(tmp_path):
    case = Case("k224_reshaping")
    path = shutil.copy(case.path, tmp_path)
    with h5py.File(path, "r+") as file:
        for group in (file, file["model_weights"]):
            del group.attrs["keras_version"]
    with pytest.warns(kerasimport.KerasImportWarning, match="bilinear resizing. Assumed: 2.2.4"):
        model = kerasimport.load(path)
    case.check(model.predict(case.inputs))


@pytest.mark.parametrize("options", [{"backend": "caffe"}, {"keras_version": "latest"}])
def test_an_unknown_writer_is_an_error(options):
    with pytest.raises(kerasimport.KerasImportError, match="is no Keras"):
        Case("k215_digits").load(**options)


def test_forced_dropout_warns_of_every_layer():
    text = " ".join(w for w in Case("k215_forced_dropout").load().warnings if "deterministically" in w)
    assert all(name in text for name in ("dropout", "gaussian_noise", "gru", "rnn"))


def test_no_built_in_setting_is_unknown():
    topics = (
        "convolution",
        "pooling",
        "reshaping",
        "masks_",
        "recurrent",
        "lstm",
        "batch_",
        "stack",
        "cudnn",
    )
    cases = [case for case in all_cases() if any(topic in case.name for topic in topics)]
    assert cases
    assert [w for case in cases for w in case.load().warnings if "is unknown, and was ignored" in w] == []


@pytest.mark.parametrize(
    ("name", "version", "words"),
    [("k1tf_conv_lstm_2d", None, "`subsample`"), ("k3_attention_masks", "3.8.0", "mixes up the masks")],
)
def test_what_cannot_be_reproduced_is_warned_of(name, version, words):
    assert words in " ".join(Case(name).load(warns=True, keras_version=version).warnings)


@pytest.mark.parametrize(
    ("version", "rank", "width", "warned"),
    [("2.0.8", 1, 6, True), ("2.0.8", 1, 5, False), ("2.2.4", 1, 6, False), ("2.15.0", 3, 6, True)],
)
@pytest.mark.filterwarnings("ignore::kerasimport.KerasImportWarning")
def test_windows_that_tensorflow_may_centre_are_warned_of(version, rank, width, warned):
    settings = {
        "pool_size": 1,
        "strides": 3,
        "padding": "same",
        "batch_input_shape": [None, *[width] * rank, 1],
    }
    layers = [{"class_name": f"AveragePooling{rank}D", "config": settings}]
    config = json.dumps({"class_name": "Sequential", "config": layers}).encode()
    model = kerasimport.load(config, keras_version=version, backend="tensorflow")
    assert any("centred the windows" in warning for warning in model.warnings) is warned
