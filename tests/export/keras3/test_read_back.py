"""Keras 3 files, as our own importer reads them back. `test_in_keras.py` has real Keras do that."""

import h5py
import numpy as np
import pytest
from cases import Case
from graphs import assert_close, run, trace
from op_examples import EXAMPLES
from written_keras import config_of, model_of_graph, read_back, trainable_numbers

import kerasimport
from kerasimport.errors import KerasImportWarning, UnsupportedError

pytestmark = pytest.mark.filterwarnings("ignore::kerasimport.KerasImportWarning")


def classes(model):
    return {layer.name: layer.class_name for layer in model.layers if not layer.spec.is_op}


@pytest.mark.parametrize(
    "name",
    [
        *("k1tf_masks_passed_on", "k1th_convolutions", "k1th_pooling", "k1th_recurrent_layers"),
        *("k1th_retired_on_theano", "k224_conv_lstm_2d", "k224_nesting", "k215_cudnn_layers"),
        *("k215_custom_layers_h5", "k215_loss_shared_across_models", "k215_model_shared_by_models"),
        *("k215_attention_masks", "k215_stateful_layers", "k215_locally_connected", "k3_masks_and_states"),
        *("k3tf_text_vectorization", "k215_string_lookup", "k215_container_h5", "k215_base_in_inference"),
    ],
)
def test_the_numbers_and_the_trainable_weights_stay(name, tmp_path):
    case = Case(name)
    model = case.load()
    back = read_back(model, tmp_path)
    case.check(back.predict(case.inputs))
    # cuDNN's LSTM has two biases that are only ever added.
    assert trainable_numbers(back) == trainable_numbers(model) or "cudnn" in name


@pytest.mark.parametrize("name", ["k215_digits", "k224_nesting", "k215_causal_conv1d_k3_s2_d1"])
def test_ordinary_layers_stay_with_their_names_and_weights(name, tmp_path):
    model = Case(name).load()
    back = read_back(model, tmp_path)
    assert classes(back) == {
        path: "Functional" if kind == "Model" else kind for path, kind in classes(model).items()
    }
    assert back.lowered.spec.root.class_name == model.lowered.spec.root.class_name.replace(
        "Model", "Functional"
    )
    assert back.lowered.weights.keys() == model.lowered.weights.keys()
    assert all(np.array_equal(w, back.lowered.weights[path]) for path, w in model.lowered.weights.items())


def test_the_old_hard_sigmoid_changes_neither_the_layer_nor_its_gradients(sequential, tmp_path):
    rng = np.random.default_rng(0)
    config = {"units": 2, "activation": "tanh", "recurrent_activation": "hard_sigmoid", "go_backwards": False}
    config |= {"return_sequences": False, "use_bias": True, "kernel_initializer": None}
    weights = rng.normal(size=(3, 8)), rng.normal(size=(2, 8)), rng.normal(size=8)
    model, x = kerasimport.load(sequential([4, 3], ("LSTM", config, *weights))), rng.normal(size=(2, 4, 3))
    back = read_back(model, tmp_path)
    assert classes(back)["l0"] == "LSTM"
    ours, theirs = (each.gradients(x, index=1).weights for each in (back, model))
    assert_close([ours[path] for path in theirs], list(theirs.values()))


def test_the_loss_stays_with_its_masks_and_penalties(tmp_path):
    case = Case("k215_loss_masked_steps")
    model = case.load()
    back = read_back(model, tmp_path)
    labels = [np.abs(y) / 2 for y in case.outputs]
    assert back.lowered.network.masks
    assert back.loss(case.inputs, labels) == pytest.approx(model.loss(case.inputs, labels), 1e-5)


def dense(**more):
    config = {"units": 2, "activation": "linear", "use_bias": True, "kernel_initializer": None, **more}
    return "Dense", config, np.ones((3, 2)), np.ones(2)


def test_settings_for_training_are_kept(sequential, tmp_path):
    penalty = {"class_name": "L2", "config": {"l2": 0.25}}
    bound = {"class_name": "MaxNorm", "config": {"max_value": 3, "axis": 0}}
    dropout = "Dropout", {"rate": 0.125, "noise_shape": None, "seed": None}
    path = sequential([3], dropout, dense(trainable=False, kernel_regularizer=penalty, bias_constraint=bound))
    _, drop, last = (
        layer["config"] for layer in config_of(kerasimport.load(path), tmp_path)["config"]["layers"]
    )
    assert (drop["rate"], last["trainable"]) == (0.125, False)
    assert last["kernel_regularizer"]["config"] == {"l2": 0.25}
    assert last["bias_constraint"]["config"] == bound["config"]


def test_a_custom_regulariser_is_warned_of(sequential, tmp_path):
    model = kerasimport.load(sequential([3], dense(kernel_regularizer={"class_name": "Mine", "config": {}})))
    with pytest.warns(KerasImportWarning, match="'l0'"):
        model.to_keras(tmp_path / "new.keras")


@pytest.mark.parametrize(
    ("name", "subject"),
    [("k215_traced_arguments", "loss that 'scaled'"), ("k215_loss_shared_across_models", "save_weights")],
)
def test_what_would_go_wrong_after_the_check_is_warned_of(name, subject, tmp_path):
    with pytest.warns(KerasImportWarning, match=subject):
        Case(name).load().to_keras(tmp_path / "new.keras")


def test_a_loss_that_source_adds_is_warned_of(sequential, tmp_path):
    (code := tmp_path / "own.py").write_text(
        "import keras\nclass Own(keras.layers.Layer):\n    def call(self, x):\n"
        "        self.add_loss(x[0, 0])\n        return x * 2\n"
    )
    with pytest.warns(KerasImportWarning, match="'l0'"):
        kerasimport.load(sequential([3], ("Own", {}), dense()), code=code).to_keras(tmp_path / "new.keras")


def test_statistics_that_training_never_takes_make_no_layer_that_would(tmp_path):
    case = Case("k215extras_traced_quantization")
    back = read_back(model := case.load(), tmp_path)
    assert "BatchNormalization" not in classes(back).values()
    assert trainable_numbers(back) == trainable_numbers(model)


@pytest.mark.parametrize("name", ["gru relu hard_sigmoid", "simple hard_sigmoid hard_sigmoid"])
def test_a_cell_with_any_named_activation_needs_no_unrolling(name, tmp_path):
    example = next(each for each in EXAMPLES if each.name == name)
    graph = trace(example.function, arrays := example.arrays(), example.unknown)
    assert_close(read_back(model_of_graph(graph), tmp_path).predict(arrays), run(graph, arrays))


def test_a_token_that_no_config_can_hold_is_refused(tmp_path):
    with pytest.raises(UnsupportedError, match="UTF-8"):
        Case("k3tf_vocabulary_latin1").load().to_keras(tmp_path / "new.keras")


def test_transposed_volumes_have_their_channels_last_for_tensorflow(tmp_path):
    back = read_back((case := Case("k3_factored_convolutions")).load(), tmp_path)
    case.check(back.predict(case.inputs))
    formats = {layer.config["data_format"] for layer in back.layers if layer.class_name == "Conv3DTranspose"}
    assert formats == {"channels_last"}


def test_an_activity_penalty_that_was_not_averaged_is_warned_of(sequential, tmp_path):
    path = sequential([3], dense(activity_regularizer={"class_name": "L1L2", "config": {"l1": 0.5, "l2": 0}}))
    with h5py.File(path, "a") as file:
        file.attrs["keras_version"] = "2.2.4"
    with pytest.warns(KerasImportWarning, match="activity penalty of 'l0'"):
        kerasimport.load(path).to_keras(tmp_path / "new.keras")


def test_batch_statistics_get_the_mask_that_an_rnn_no_longer_hands_on(sequential, tmp_path):
    loop = {"units": 2, "activation": "tanh", "return_sequences": True, "use_bias": False}
    loop |= {"go_backwards": False, "kernel_initializer": None}
    norm = {"axis": [2], "momentum": 0.5, "epsilon": 0.001, "center": True, "scale": True}
    path = sequential(
        [4, 3],
        ("Masking", {"mask_value": 0.0}),
        ("SimpleRNN", loop, np.ones((3, 2)), np.ones((2, 2))),
        ("BatchNormalization", norm, *np.ones((4, 2))),
    )
    layers = {
        layer["name"]: layer for layer in config_of(kerasimport.load(path), tmp_path)["config"]["layers"]
    }
    assert "mask" in layers["l2"]["inbound_nodes"][0]["kwargs"]


def test_training_false_is_left_out_only_where_it_would_reach_other_layers(tmp_path):
    model = Case("k215_base_in_inference").load()
    assert "'training'" not in repr(config_of(model, tmp_path))
    assert "'training': False" in repr(config_of(model, tmp_path, outputs=["model"]))


def test_a_hash_that_would_overflow_on_jax_is_refused(tmp_path):
    def written(factor):
        graph = trace(lambda ids: ids * factor % 7, [np.arange(3)], ())
        return read_back(model_of_graph(graph), tmp_path)

    assert written(1001).predict(np.arange(3) + 1).tolist() == [0, 0, 0]
    with pytest.raises(UnsupportedError, match="32 bits"):
        written(1_000_003)


def test_names_become_ones_that_every_backend_takes(architecture, tmp_path):
    names = ["a/b", "a.b", "a_b", '_"\n']
    path = architecture([3], *(("Activation", name, ["x"], {"activation": "tanh"}) for name in names))
    assert sorted(read_back(kerasimport.load(path), tmp_path).outputs) == [
        "a_b",
        "a_b_1",
        "a_b_2",
        "layer___",
    ]


def test_a_part_keeps_its_layers(tmp_path):
    case = Case("k215_digits")
    model = case.load()
    inner = model.activations(case.inputs, ["conv_1", "conv_2"])
    options = {"inputs": ["conv_1"], "outputs": ["conv_2"], "rename_outputs": ["y"], "outputs_as_nchw": ["y"]}
    back = read_back(model, tmp_path, **options)
    assert (list(back.inputs), list(back.outputs)) == (["conv_1"], ["y"])
    assert {"norm": "BatchNormalization", "conv_2": "Conv2D"}.items() <= classes(back).items()
    assert_close([back.predict(inner["conv_1"])], [inner["conv_2"].transpose(0, 3, 1, 2)])


def test_what_no_op_computes_is_refused_by_name(tmp_path):
    with pytest.raises(UnsupportedError, match=r"tf\.image\.non_max_suppression"):
        Case("k215_suppression_as_layers").load().to_keras(tmp_path / "new.keras")
    assert not list(tmp_path.iterdir())
