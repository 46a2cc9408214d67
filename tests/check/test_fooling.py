"""Ways to make other weights look right. The expected numbers come from numpy, in float64."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import kerasimport
from kerasimport import ops, verify

RNG = np.random.default_rng(0)
X, KERNEL, OTHER = (RNG.standard_normal(shape).astype("float32") for shape in [(16, 5), (5, 4), (5, 4)])
LOGITS = np.float64(X) @ KERNEL
MASK = np.float32([0, -1e9, 0, 0])


def dense(kernel, bias=0.0, activation="linear", **config):
    units = np.shape(kernel)[1]
    config |= {"units": units, "use_bias": True, "activation": activation}
    return "Dense", config, kernel, np.broadcast_to(bias, units)


def rescaling(scale=1.0, offset=0.0):
    return "Rescaling", {"scale": np.asarray(scale).tolist(), "offset": np.asarray(offset).tolist()}


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


@kerasimport.converts("Argmax", mask="drop")
def argmax(layer, x):
    return ops.argmax(x, -1)


@pytest.fixture
def load(sequential):
    return lambda *layers, shape=(5,): kerasimport.load(sequential(shape, *layers), converters=[argmax])


@pytest.fixture
def against(tmp_path):
    def check(model, y, x=X, **options):
        np.savez(tmp_path / "stored.npz", input_0=x, output_0=y if y.dtype.kind == "i" else np.float32(y))
        return verify(model, tmp_path / "stored.npz", **options)

    return check


@pytest.fixture
def damaged(tmp_path):
    """The report on an export in which the last tensor of this shape has grown by 10%."""

    def check(model, shape):
        model.to_onnx(path := tmp_path / "model.onnx")
        assert verify(model, onnx=path).passed
        file = onnx.load(path)
        tensor = [each for each in file.graph.initializer if tuple(each.dims) == shape][-1]
        tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor) * np.float32(1.1), tensor.name))
        onnx.save(file, path)
        return verify(model, onnx=path)

    return check


LEAD = np.float32([25, 0, 0, 0])
UNEVEN = np.float32([1e6, 1, 1, 1e-6])
# The layers; what they give for these logits; and the one column in which the other weights differ.
KINDS = {
    "small probabilities": ([dense(KERNEL / 9, -11, "sigmoid")], lambda z: sigmoid(z / 9 - 11), 2),
    "tiny probabilities": ([dense(KERNEL, -40, "sigmoid")], lambda z: sigmoid(z - 40), 2),
    "saturated softmax": ([dense(KERNEL, LEAD, "softmax")], lambda z: softmax(z + LEAD), 2),
    "masked logits": ([dense(KERNEL), rescaling(offset=MASK)], lambda z: z + MASK, 2),
    "masked argmax": (
        [dense(KERNEL), rescaling(offset=MASK), ("Argmax", {})],
        lambda z: (z + MASK).argmax(1),
        2,
    ),
    "mixed scale": ([dense(KERNEL), rescaling(UNEVEN)], lambda z: z * UNEVEN, 3),
    "large offset": ([dense(KERNEL), rescaling(offset=1e5)], lambda z: z + 1e5, 2),
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_right_weights_pass_and_others_fail(load, against, kind):
    layers, formula, column = KINDS[kind]
    model, other = load(*layers), LOGITS.copy()
    other[:, column] = X @ OTHER[:, column]
    right = against(model, formula(LOGITS))
    assert right.passed and right.conclusive
    assert against(model, formula(other)).failed


@pytest.mark.parametrize("kind", KINDS)
def test_a_damaged_export_fails_on_random_inputs(load, damaged, kind):
    assert damaged(load(*KINDS[kind][0]), KERNEL.shape).failed


def test_rows_of_mixed_scale_are_each_judged(load, against):
    x = X * np.float32([1e7] + [1] * 15)[:, None]
    y = np.float64(x) @ KERNEL
    assert against(load(dense(KERNEL)), y, x).passed
    y[5] *= 1.01
    assert against(load(dense(KERNEL)), y, x).failed


def test_a_sum_that_cancels_keeps_the_rounding_of_its_terms(load, against):
    x = X + np.float32(3000)
    kernel = KERNEL - KERNEL.mean(0)
    report = against(load(dense(kernel)), np.float64(x) @ kernel, x)
    assert report.passed and report.outputs[0].error > 1e-4


def test_a_fully_masked_softmax_widens_nothing(load, against):
    model = load(dense(KERNEL), rescaling(offset=-1e9), ("Softmax", {"axis": -1}))
    assert against(model, np.full((16, 4), 0.25)).passed
    assert against(model, np.full((16, 4), 0.251)).failed


@pytest.mark.filterwarnings("ignore::kerasimport.KerasImportWarning")
def test_16_bits_do_not_hide_small_probabilities(load, against):
    policy = {"class_name": "Policy", "config": {"name": "mixed_float16"}}
    lead = np.float32([9, 0, 0, 0])
    model = load(dense(KERNEL, lead, "softmax", dtype=policy))
    halves = (np.float16(X) @ np.float16(KERNEL) + np.float16(lead)).astype(float)
    assert against(model, softmax(halves)).passed
    halves[:, 2] -= 0.5
    assert against(model, softmax(halves)).failed


def test_another_class_fails_though_each_score_is_close(load, against):
    x = np.float32([[0.5, 0.50002, 0]])
    model = load(("Activation", {"activation": "linear"}), shape=[3])
    report = against(model, x[:, [1, 0, 2]], x)
    assert all(each.passed for each in report.outputs)
    assert report.failed and report.labels[0].share == 0
    assert "0 of 1 labels agree" in str(report)


@pytest.mark.parametrize(
    ("activation", "bias", "value"), [("relu", -99, 0), ("sigmoid", 99, 1), ("tanh", -99, -1)]
)
def test_a_flat_output_is_no_proof(load, against, damaged, activation, bias, value):
    model = load(("Activation", {"activation": "tanh"}), dense(KERNEL, bias, activation))
    report = against(model, np.full((16, 4), float(value)))
    assert report.passed and not report.conclusive
    assert "no proof" in report.warnings[0]
    assert "Passed" not in str(report)
    # An export can still be checked, by what stands before the activation.
    report = damaged(model, KERNEL.shape)
    assert report.outputs[0].passed and not report.before_activation[0].passed


def test_a_dead_hidden_layer_is_no_proof(load, against):
    bias = np.float32([1, 2, 3, 4, 5])
    model = load(dense(KERNEL, -99, "relu"), dense(KERNEL.T, bias, "softmax"))
    assert "the same in every row" in against(model, softmax(np.tile(bias, (16, 1)))).warnings[0]


def test_a_softmax_of_zeros_and_ones_is_no_proof(load, against):
    report = against(load(dense(KERNEL * 1e6, 0, "softmax")), softmax(LOGITS * 1e6))
    assert report.passed and "ends of its softmax" in report.warnings[0]


@pytest.mark.parametrize(("centre", "spread"), [(5e4, 1e3), (0, 1e-4), (-300, 0.5)])
@pytest.mark.parametrize("folded", [False, True])
def test_random_inputs_reach_the_working_range(command, load, damaged, centre, spread, folded):
    layers = [rescaling(1 / spread, -centre / spread), dense(KERNEL, 0, "tanh")]
    if folded:
        layers = [dense(KERNEL / spread, -centre / spread * KERNEL.sum(0), "tanh")]
    model = load(*layers, dense(KERNEL.T, 0, "softmax"))
    command("record model.h5 --rows 16 -o stored.npz")
    with np.load("stored.npz") as stored:
        assert np.mean(np.abs(stored[f"activations/l{len(layers) - 1}"]) < 0.99) > 0.5
        assert np.ptp(stored["output_0"], axis=0).max() > 0.1
    assert damaged(model, KERNEL.shape).failed


def test_float16_is_judged_where_classes_are_close(command, load):
    """Whatever the input, one class leads by far. The figure must not come from that."""
    load(dense(KERNEL, 0, "tanh"), dense(KERNEL.T * 3, [200, 100, 90, 80, 70], "softmax"))
    note = command("convert model.h5 --dtype float16").stdout.partition("by at most ")[2]
    assert float(note.split()[0]) > 1e-2
    assert "seeded random inputs" in note


@pytest.mark.parametrize("name", ["second_head", "y_pred"])
def test_a_stored_output_that_matches_none_fails(command, load, name):
    load(dense(KERNEL))
    np.savez("stored.npz", x=X, l0=LOGITS, **{name: LOGITS})
    assert (
        f"{name!r}, numpy vs stored: it matches no output"
        in command("verify model.h5 stored.npz", status=1).stdout
    )
    command("convert model.h5 --check stored.npz", status=1)


def test_a_folder_tells_own_recordings_and_blind_checks(command, sequential):
    sequential([5], dense(KERNEL * 0))
    command("record model.h5 -o expected.npz")
    line = command("verify .").stdout.splitlines()[0]
    assert "not agreement with Keras" in line and "no proof" in line
    (result,) = json.loads(command("verify . --json").stdout)["results"]
    assert result["recorded_by"].startswith("kerasimport") and not result["conclusive"]


def test_the_imports_warnings_travel(command, sequential):
    sequential([5], dense(KERNEL, sparkle=3))
    result = command("convert model.h5")
    assert "sparkle" in result.stdout and result.stderr.count("sparkle") == 1
    (warning,) = json.loads(command("verify model.h5 --onnx model.onnx --json").stdout)["warnings"]
    assert "sparkle" in warning
    metadata = {each.key: each.value for each in onnx.load("model.onnx").metadata_props}
    assert json.loads(metadata["kerasimport_warnings"]) == [warning]
    with pytest.warns(kerasimport.KerasImportWarning):
        kerasimport.load(Path("model.h5").resolve()).to_onnx("again.onnx")
    assert Path("again.onnx").read_bytes() == Path("model.onnx").read_bytes()


@pytest.mark.parametrize("sequences", [False, True])
def test_rounding_that_runs_wild_does_not_fail_a_right_export(load, damaged, sequences):
    """Weak inputs leave this RNN chaotic, and strong ones tame it."""
    rng = np.random.default_rng(1)
    config = {"units": 32, "activation": "tanh", "use_bias": False, "return_sequences": sequences}
    rnn = ("SimpleRNN", config, rng.standard_normal((5, 32)) / 2, rng.standard_normal((32, 32)) * 0.6)
    assert damaged(load(rnn, shape=(80, 5)), (1, 32, 5)).failed


def test_float64_is_not_excused_what_float32_would_lose(sequential, damaged):
    kind, config = rescaling(1.0, -1e9)
    layers = (kind, config | {"dtype": "float64"}), dense(KERNEL, 0, "tanh", dtype="float64")
    assert damaged(kerasimport.load(sequential([5], *layers, dtype="float64")), KERNEL.shape).failed
