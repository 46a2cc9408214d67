"""SavedModels that are read from their traces. tests/test_fixtures.py has their numbers."""

import re
from collections import Counter

import numpy as np
import onnx
import pytest
from cases import FOLDER, Case
from written_keras import read_back, trainable_numbers

import kerasimport
from kerasimport import Limits, converts
from kerasimport.errors import DataError, LimitError, UnsupportedError, UsageError

DOUBTFUL = FOLDER.parent / "doubtful"
SERVICE = DOUBTFUL / "k215_signatures.zip"
X = np.array([[3, 1], [0, 8]], "float32")


def exported_ops(name, tmp_path):
    Case(name).load().to_onnx(tmp_path / "model.onnx")
    return Counter(node.op_type for node in onnx.load(tmp_path / "model.onnx").graph.node)


def test_only_what_nothing_defines_is_traced():
    meanings = {layer.name: layer.meaning for layer in Case("k215_traced_masks").load().layers}
    assert {name for name in meanings if meanings[name] == "its trace"} == {
        "positions",
        "block",
        "attention",
        "ending",
    }
    assert {meanings[name] for name in ("add", "pooled", "rnn")} == {"built in"}


def test_an_own_activation_is_told_from_keras_one_of_the_same_name():
    meanings = {layer.name: layer.meaning for layer in Case("k215_traced_inside_built_ins").load().layers}
    assert [meanings[name] for name in ("activated", "mish", "swish", "gelu")] == [
        "its trace",
        *["built in"] * 3,
    ]


def test_only_what_differs_from_keras_own_of_that_name_is_read_from_its_trace():
    traced = {
        layer.name for layer in Case("k215_traced_namesakes").load().layers if layer.meaning == "its trace"
    }
    assert traced == {"own_relu", "own_class", "own_call", "own_softmax"}


def test_a_converter_comes_before_the_trace():
    case = Case("k215_traced_audio")
    silent = converts("LogMel")(lambda layer, x: kerasimport.ops.zeros((x.shape[0], 10, 6)))
    model = case.load(converters=silent)
    assert np.ptp(model.predict(case.inputs), axis=(0, 1)).max() == 0


@pytest.mark.parametrize("variant", ["k24", "k215", "k3tf"])
def test_inputs_and_outputs_keep_the_models_order(variant):
    model = Case(f"{variant}_traced_order").load()
    assert list(model.inputs) == ["z_first", "a_second"]
    assert list(model.outputs) == (
        ["output_0", "output_1"] if variant == "k3tf" else ["z_hidden", "a_difference"]
    )


def test_dicts_give_their_keys():
    model = Case("k215_traced_segmenter").load()
    assert (list(model.inputs), list(model.outputs)) == (["gain", "picture"], ["line", "mask"])


@pytest.mark.parametrize("variant", ["k24", "k215", "k3tf"])
def test_recurrent_layers_become_native_nodes(variant, tmp_path):
    found = exported_ops(f"{variant}_traced_tagger", tmp_path)
    assert (found["LSTM"], found["GRU"], found["Scan"], found["Loop"]) == (1, 1, 0, 0)


@pytest.mark.filterwarnings("ignore:(In|For) training")
def test_unmarked_recurrent_layers_are_written_as_layers_that_train(tmp_path):
    case = Case("k3tf_traced_tagger")
    model = case.load()
    back = read_back(model, tmp_path)
    case.check(back.predict(case.inputs))
    assert {"LSTM", "GRU"} <= {layer.class_name for layer in back.layers}
    assert trainable_numbers(back) == trainable_numbers(model)
    model.to_torch(tmp_path)
    assert {"LSTM", "GRU"} <= set(re.findall(r"= nn\.(\w+)", (tmp_path / "model.py").read_text()))


def test_dilated_convolutions_and_layer_normalization_stay_whole(tmp_path):
    assert not Case("k215_traced_segmenter").load().rows_interact
    assert exported_ops("k215_traced_segmenter", tmp_path)["LayerNormalization"] == 1


@pytest.mark.parametrize("variant", ["k215", "k3tf"])
def test_a_whole_trace_has_layers_to_look_at_and_to_cut_at(variant):
    case = Case(f"{variant}_traced_segmenter")
    model = case.load()
    up = next(layer for layer in model.layers if layer.name.startswith("up"))
    assert [weight.shape for weight in up.weights] == [(3, 3, 2, 2), (2,)]
    assert up.inputs[0].startswith("wide")
    middle = case.load(outputs=[up.name]).predict(case.inputs[1])
    np.testing.assert_allclose(model.activations(case.inputs, [up.name])[up.name], middle, atol=1e-6)
    rest = case.load(inputs=["gain", up.name])
    case.check(rest.predict({"gain": case.inputs[0], up.name: middle}))


def test_weights_count_once_and_unread_ones_count_too():
    assert (
        sum(layer.parameters for layer in Case("k215_traced_tied_weights").load().layers) == 9 * 3 + 3 * 3 + 3
    )
    scaled = next(layer for layer in Case("k215_traced_arguments").load().layers if layer.name == "scaled")
    assert {weight.name: weight.trainable for weight in scaled.weights} == {"scale": True, "spare": False}


@pytest.mark.parametrize("name", ["k215_traced_control_flow", "k215_traced_audio", "k3tf_traced_segmenter"])
def test_the_check_passes_with_gradients(name, cli):
    case = Case(name)
    assert "gradient" in cli("verify", case.path, case.folder / "expected.npz", "--gradients").output.lower()


def test_a_complex_output_runs_but_is_not_exported(tmp_path):
    case = Case("k215_fourier_as_layers")
    model, (x,) = case.load(outputs=["tf.signal.stft"]), case.inputs
    frames = np.lib.stride_tricks.sliding_window_view(x, 8, -1)[:, ::4] * np.hanning(9)[:8]
    np.testing.assert_allclose(model.predict(x), np.fft.rfft(frames), atol=1e-5)
    with pytest.raises(UnsupportedError, match="complex"):
        model.to_onnx(tmp_path / "model.onnx")


def test_a_loss_that_would_lack_a_traced_penalty_is_refused():
    case = Case("k215_traced_arguments")
    with pytest.raises(UnsupportedError, match=r"'scaled'.*add_loss"):
        case.load().gradients(case.inputs, case.outputs, loss="mse")


def test_signatures_are_listed_and_chosen():
    with pytest.raises(UsageError, match=r"--signature.*colour"):
        kerasimport.load(SERVICE)
    with pytest.raises(UsageError, match="scale"):
        kerasimport.load(SERVICE, signature="other")
    with pytest.raises(UsageError, match="SavedModel"):
        Case("k215_container_h5").load(signature="scale")
    np.testing.assert_array_equal(kerasimport.load(SERVICE, signature="scale").predict(X), X * [2, 3])


@pytest.mark.parametrize("engine", ["numpy", "onnxruntime"])
def test_tables_from_an_asset_and_from_the_checkpoint(engine):
    colours = kerasimport.load(SERVICE, signature="colour").predict(
        np.array(["blue", "pink", "red"]), engine=engine
    )
    assert colours.tolist() == [2, -1, 0]
    prices = kerasimport.load(SERVICE, signature="price").predict(X, engine=engine)
    assert prices.tolist() == [[1.5, 0.5], [0.5, 2.5]]


@pytest.mark.parametrize(
    ("signature", "words"),
    [("printing", "PrintV2"), ("writing", "WriteFile"), ("python", "PyFunc"), ("counting", "keeps a state")],
)
def test_effects_are_refused_by_name(signature, words):
    with pytest.raises(UnsupportedError, match=words):
        kerasimport.load(SERVICE, signature=signature)


def test_unknown_ops_are_listed_at_once_with_their_layers():
    with pytest.raises(UnsupportedError, match=r"(?s)2 layers.*first.*Digamma, Lgamma.*last.*Erfinv"):
        kerasimport.load(DOUBTFUL / "k215_rare_ops.zip")


def test_without_traces_the_code_is_asked_for():
    with pytest.raises(UnsupportedError, match=r"(?s)Rare.*save_traces=False.*--code"):
        kerasimport.load(DOUBTFUL / "k215_no_traces.zip")


def test_limits():
    with pytest.raises(LimitError, match="trace_nodes"):
        Case("k215_traced_audio").load(limits=Limits(trace_nodes=50))
    with pytest.raises(LimitError, match="traced functions"):
        kerasimport.load(SERVICE, signature="endless", limits=Limits(nesting=1))
    endless = kerasimport.load(SERVICE, signature="endless", limits=Limits(loop_trips=30))
    with pytest.raises(DataError, match="loop_trips"):
        endless.predict(X)
