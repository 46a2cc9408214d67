import json
import shutil
import sys
from pathlib import Path

import h5py
import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import kerasimport
from kerasimport import verify
from kerasimport.training.problem import ScalarProblem

STORED = "verify model.h5 inputs_and_outputs.h5"


def arrays():
    with np.load("expected.npz") as archive:
        return archive["input_0"], archive["output_0"]


def test_it_compares_outputs_layers_and_loss_and_writes_nothing(command, causal):
    before = set(causal.iterdir())
    report = json.loads(command(f"{STORED} --json").stdout)
    assert [each["subject"] for each in report["outputs"]] == ["numpy", "ONNX"]
    assert [each["name"] for each in report["layers"]] == ["conv", "classes"]
    assert report["passed"] and report["loss"]["passed"]
    assert set(causal.iterdir()) == before


def test_the_first_layer_that_differs_is_named(command, digits):
    command("record model.h5 -o stored.h5")
    with h5py.File("model.h5", "r+") as file:
        layer = file["model_weights/conv_2"]
        layer[layer.attrs["weight_names"][1]][2] += 5
    report = verify(kerasimport.load("model.h5"), "stored.h5")
    (first,) = report.first_differences
    assert not report.passed
    assert (first.name, first.index[-1]) == ("conv_2", 2)
    assert first.passing_atol == pytest.approx(5, abs=1e-4)
    assert "is 'conv_2'" in command("verify model.h5 stored.h5", status=1).stdout


def test_a_wrong_loss_fails(command, causal):
    with h5py.File("inputs_and_outputs.h5", "r+") as file:
        file["scores/loss"][0] *= 1.01
    assert "The loss is" in command(STORED, status=1).stdout


def test_gradients_pass_and_wrong_ones_fail(command, causal, monkeypatch):
    report = json.loads(command(f"{STORED} --gradients --json").stdout)
    assert [each["name"] for each in report["gradients"]] == ["conv_input", "conv/kernel", "conv/bias"]
    assert "weighted sum" in command("verify model.h5 --gradients").stdout

    def doubled(problem, weights=True, original=ScalarProblem.gradient_graph):
        graph = original(problem, weights)
        return type(graph)(graph.inputs, [*graph.outputs[:-1], graph.outputs[-1] * 2])

    monkeypatch.setattr(ScalarProblem, "gradient_graph", doubled)
    assert "'conv/bias', reverse mode" in command(f"{STORED} --gradients", status=1).stdout


def test_an_npz_goes_by_name_or_by_number(command, digits):
    x, y = arrays()
    np.savez("named.npz", image=x, digit=y, notes=[1])
    assert "'notes'" in command("verify model.h5 named.npz").stderr
    np.savez("short.npz", image=x, digit=y[:, :9])
    assert "has the shape (32, 10), not (32, 9)" in command("verify model.h5 short.npz", status=1).stdout


def test_an_input_that_keras_called_input_1_is_no_second_input(command, copy_case):
    copy_case("k215_loss_masked_steps")
    with np.load("expected.npz") as stored:
        np.savez("named.npz", input_1=stored["input_0"], dense=stored["output_1"])
    assert "nothing to compare with the output 'dense_1'" in command("verify model.h5 named.npz").stderr


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda x, y: {"input_0": x}, "nothing to compare"),
        (lambda x, y: {"input_0": x[:0], "output_0": y[:0]}, "nothing to compare"),
        (lambda x, y: {"input_0": x, "output_0": y * np.nan}, "nothing to compare"),
        (lambda x, y: {"output_0": y}, "nothing for the input 'image'"),
        (lambda x, y: {"input_0": x, "output_0": y, "output_1": y}, "has 1 output"),
        (lambda x, y: {"input_0": x[:, 1:], "output_0": y}, "expects shape"),
        (lambda x, y: {"input_0": np.array([{}]), "output_0": y}, "allow_pickle"),
    ],
)
def test_stored_data_that_shows_nothing_never_passes(command, digits, make, words):
    np.savez("bad.npz", **make(*arrays()))
    assert words in command("verify model.h5 bad.npz", status=3).stderr


def test_labels_are_not_taken_for_predictions(command, causal):
    with h5py.File("inputs_and_outputs.h5", "r+") as file:
        del file["predictions"], file["activations"]
    assert "holds labels" in command(STORED, status=3).stderr


@pytest.mark.parametrize("name", ["missing.npz", "case.json", "model.h5", "cut.h5", "cut.npz", "."])
def test_a_bad_stored_file_gets_a_message(command, causal, name):
    Path("cut.h5").write_bytes(Path("inputs_and_outputs.h5").read_bytes()[:3000])
    Path("cut.npz").write_bytes(Path("expected.npz").read_bytes()[:-30])
    assert f" {name}: " in command(f"verify model.h5 {name}", status=3).stderr


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [("kerasimport_format", "one", "no number"), ("input_0", [b"\xff"], "not UTF-8")],
)
def test_a_value_of_the_wrong_kind_is_named(command, digits, key, value, words):
    x, y = arrays()
    np.savez("odd.npz", **{"input_0": x, "output_0": y, key: value})
    assert words in command("verify model.h5 odd.npz", status=3).stderr


def test_long_doubles_fit_into_the_json(command, digits):
    x, y = arrays()
    np.savez("long.npz", input_0=x, output_0=y.astype(np.longdouble))
    assert json.loads(command("verify model.h5 long.npz --json").stdout)["passed"]


def test_stored_data_is_not_followed_to_other_files(command, causal):
    shutil.copy("inputs_and_outputs.h5", "other.h5")
    with h5py.File("inputs_and_outputs.h5", "r+") as file:
        del file["inputs"]
        file["inputs"] = h5py.ExternalLink("other.h5", "inputs")
    assert "no group `inputs`" in command(STORED, status=3).stderr


@pytest.mark.parametrize("layer", ["digit", "conv_2"])
def test_the_layer_at_fault_in_an_onnx_file_is_named(command, digits, layer):
    command("convert model.h5 --no-check")
    command("verify model.h5 expected.npz --onnx model.onnx")
    model = onnx.load("model.onnx")
    stored = {tensor.name: tensor for tensor in model.graph.initializer}
    kinds = ("Conv",) if layer == "conv_2" else ("Gemm", "Add")
    bias = stored[[node for node in model.graph.node if node.op_type in kinds][-1].input[-1]]
    values = numpy_helper.to_array(bias)
    bias.CopyFrom(numpy_helper.from_array(values + np.arange(len(values), dtype="float32"), bias.name))
    onnx.save(model, "model.onnx")
    report = json.loads(command("verify model.h5 --onnx model.onnx --json", status=1).stdout)
    assert [each["name"] for each in report["first_differences"]] == [layer]


def test_another_tools_file_may_rename_transpose_and_fix_the_batch(command, digits):
    command(
        "convert model.h5 --no-check --inputs-as-nchw image --input-shape image=5,8,8,1 --rename-inputs x:0"
    )
    model = onnx.load("model.onnx")
    del model.metadata_props[:]
    onnx.save(model, "foreign.onnx")
    assert "ONNX vs stored" in command("verify model.h5 expected.npz --onnx foreign.onnx").stdout


def test_a_file_of_another_model_fails(command, digits, copy_case):
    copy_case("k215_daily_images", "other")
    command("convert other/model.h5 --no-check -o other.onnx")
    assert "another file" in command("verify model.h5 expected.npz --onnx other.onnx", status=1).stderr
    command("verify model.h5 --onnx case.json", status=3)


def test_a_folder_is_a_regression_suite(command, copy_case):
    good, bad = (copy_case("k215_causal_conv1d_k2_s1_d1", f"suite/{name}") for name in ("good", "bad"))
    (bad / "expected.npz").unlink()
    with h5py.File(bad / "inputs_and_outputs.h5", "r+") as file:
        file["predictions/classes"][0, 0, 0] = 9
    for name in ("a_model.h5", "lonely.h5"):
        shutil.copy(good / "model.h5", f"suite/{name}")
    for name in ("a", "broken", "orphan"):
        shutil.copy(good / "inputs_and_outputs.h5", f"suite/{name}_inputs_and_outputs.h5")
    Path("suite/broken_model.h5").write_text("no model")
    assert "3 ok, 1 failed, 2 with errors, 1 skipped." in command("verify suite", status=1).stdout
    results = json.loads(command("verify suite --json", status=1).stdout)["results"]
    assert {each["model"]: each["status"] for each in results if each["status"]} == {
        str(Path("suite/bad/model.h5")): 1,
        str(Path("suite/broken_model.h5")): 3,
        None: 3,
    }
    command("verify suite/good")


@pytest.mark.parametrize("name", ["stored.h5", "stored.npz"])
def test_a_recording_holds_nested_layers_and_says_who_made_it(command, copy_case, name):
    copy_case("k215_daily_pair")
    command(f"record model.h5 expected.npz -o {name}")
    report = json.loads(command(f"verify model.h5 {name} --json").stdout)
    assert {"encoder", "encoder/dense"} <= {each["name"] for each in report["layers"]}
    assert "not agreement with Keras" in report["notes"][0]


def test_the_first_format_keeps_opening_and_a_later_one_is_refused(command, sequential):
    sequential([2], ("ReLU", {"name": "a/b"}))
    with h5py.File("stored.h5", "w") as file:
        file.attrs.update(kerasimport_format=1, recorded_by="Keras 2.2.4 on theano")
        file.update(
            {"inputs/x": [[-1.0, 2.0]], "predictions/a%2Fb": [[0, 2.0]], "activations/a%2Fb": [[0, 2.0]]}
        )
    assert (
        "1 of 1 stored layer activations agree.\nRecorded by Keras 2.2.4"
        in command("verify model.h5 stored.h5").stdout
    )
    with h5py.File("stored.h5", "r+") as file:
        file.attrs["kerasimport_format"] = 2
    assert "format 2" in command("verify model.h5 stored.h5", status=4).stderr


STAND_IN = """
import types
__version__ = "3.0.0"
model = types.SimpleNamespace(layers=[], predict=lambda x, batch_size, verbose: x * 2)
models = types.SimpleNamespace(load_model=lambda path, compile: model)
backend = types.SimpleNamespace(backend=lambda: "jax")
"""


def test_recording_from_another_interpreter(command, sequential, monkeypatch, tmp_path):
    """A stand-in for Keras doubles its inputs, which the model does not."""
    sequential([2], ("ReLU", {}))
    Path("tf_keras.py").write_text(STAND_IN)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    result = command("record model.h5 --rows 5 -o stored.npz --python", sys.executable)
    assert "may compute other numbers" in result.stderr
    with np.load("stored.npz") as stored:
        assert stored["recorded_by"] == "Keras 3.0.0 on jax"
        assert stored["input_0"].shape == (5, 2)
        np.testing.assert_array_equal(stored["output_0"], stored["input_0"] * 2)
    Path("tf_keras.py").write_text("raise RuntimeError('no licence')")
    assert "no licence" in command("record model.h5 -o new.npz --python", sys.executable, status=4).stderr
    command("record model.h5 -o new.npz --python missing/python", status=2)
    assert not Path("new.npz").exists()
    assert "trusted files" in " ".join(command("record --help").stdout.split())
