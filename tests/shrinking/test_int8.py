"""int8 files, judged by a stock ONNX Runtime against Keras's outputs or the executor's."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from cases import Case
from onnx import numpy_helper

import kerasimport
from kerasimport.errors import CheckError, DataError, UsageError
from kerasimport.shrinking.levels import balanced

DIGITS = Case("k215_digits")
RECURRENT = ["k224_masked_stack", "k224_conv_lstm_2d", "k215_stream_recurrent", "k3_attention_residual"]


def stored(path):
    return {each.name: numpy_helper.to_array(each) for each in onnx.load(path).graph.initializer}


def share_in_8_bits(path):
    values = stored(path).values()
    return sum(x.size for x in values if x.itemsize == 1) / sum(x.size for x in values)


def op_types(path):
    return [node.op_type for node in onnx.load(path).graph.node]


def dense(kernel, activation="linear"):
    return "Dense", {"units": kernel.shape[1], "activation": activation}, kernel, np.zeros(kernel.shape[1])


@pytest.fixture
def predict(session):
    def run(path, x):
        loaded = session(path)
        return loaded.run(None, {loaded.get_inputs()[0].name: x})[0]

    return run


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("data", ["", "--calibration expected.npz", "--calibration rows.csv --no-check"])
def test_digits(digits, command, predict, data):
    np.savetxt("rows.csv", DIGITS.inputs[0].reshape(32, 64), delimiter=",")
    said = command(f"convert model.h5 --quantize int8 {data}").stdout
    onnx.checker.check_model("model.onnx", full_check=True)
    assert share_in_8_bits("model.onnx") >= 0.7
    assert ("QuantizeLinear" in op_types("model.onnx")) == bool(data)
    assert (predict("model.onnx", DIGITS.inputs[0]).argmax(1) == DIGITS.outputs[0].argmax(1)).all()
    assert f"size is {Path('model.onnx').stat().st_size / 1000:.1f} kB" in said
    assert re.search(r"speed is .* ms", said) and re.search(r"keeps \S+ of \S+ labels .* off by", said)
    assert (f"16 rows of {data.split()[1]} that calibration did not see" if data else "random inputs") in said
    command("verify model.h5 expected.npz --onnx model.onnx")
    command("verify model.h5 --onnx model.onnx", status=2 if data else 0)


def test_the_same_rows_in_any_order_give_the_same_bytes(tmp_path):
    model, (x,) = DIGITS.load(), DIGITS.inputs
    for name, rows in {"a.onnx": x, "b.onnx": np.concatenate([x[::-1], x])}.items():
        assert model.to_onnx(tmp_path / name, quantize="int8", calibration=rows).passed
    assert (tmp_path / "a.onnx").read_bytes() == (tmp_path / "b.onnx").read_bytes()


def test_a_sensitive_layer_stays_in_float(sequential, predict, rng, tmp_path):
    scales = np.float32([1e4, 1, 1, 1])  # One column dwarfs the others, as in a table that is not scaled.
    kernels = [
        rng.normal(size=(4, 32)) / scales[:, None],
        rng.normal(size=(32, 32)),
        rng.normal(size=(32, 1)),
    ]
    model = kerasimport.load(sequential((4,), *map(dense, kernels, ("tanh", "relu", "linear"))))
    x = rng.uniform(-1, 1, (1400, 4)).astype("float32") * scales
    expected, path = model.predict(x[400:]), tmp_path / "m.onnx"
    errors = []
    for max_loss in (1, 0.02):
        report = model.to_onnx(path, quantize="int8", calibration=x[:400], max_loss=max_loss)
        errors.append(np.quantile(np.abs(predict(path, x[400:]) - expected), 0.99) / np.ptp(expected))
    assert errors[0] > 0.1 and errors[1] < 0.02
    assert [x.dtype for x in stored(path).values() if x.shape == (4, 32)] == [np.float32]
    assert "Too sensitive for that: 'l0'" in str(report), report.notes
    assert share_in_8_bits(path) > 0.7


def test_it_fails_and_says_how_near_it_came(sequential, command, rng):
    sequential((8,), dense(rng.normal(size=(8, 8)), "tanh"), dense(rng.normal(size=(8, 1))))
    np.save("x.npy", rng.normal(size=(50, 8)))
    said = command("convert model.h5 --quantize int8 --calibration x.npy --max-loss 0.001%", status=1).stderr
    assert re.search(r"within 0\.001%.* nearest it came is 0\.\d+%.* rows of x.npy", said)
    assert "--calibration" in command("convert model.h5 --quantize int8 --max-loss 0", status=1).stderr
    assert not Path("model.onnx").exists()


def test_verify_fails_an_int8_file_of_other_weights(tmp_path):
    model, path = DIGITS.load(), tmp_path / "m.onnx"
    model.to_onnx(path, quantize="int8")
    last = model.weights[-2]
    other = model.with_weights({last.path: last.value[:, ::-1]})
    assert kerasimport.verify(other, onnx=path, inputs=DIGITS.inputs).failed


@pytest.mark.parametrize("name", ["k215extras_quantization_aware", "k215extras_traced_quantization"])
@pytest.mark.parametrize("portable", [False, True])
def test_a_model_that_was_trained_so_keeps_its_ranges(name, portable, predict, tmp_path):
    case, path = Case(name), tmp_path / "m.onnx"
    model = case.load()
    model.to_onnx(path, quantize="int8", portable=portable, calibration=case.inputs[0] * 50, max_loss=1)
    ranges = {w.path.rpartition("_")[2]: w.value for w in model.weights if "quantize_layer_m" in w.path}
    if not portable:
        first = next(node for node in onnx.load(path).graph.node if node.op_type == "QuantizeLinear")
        assert stored(path)[first.input[1]] == pytest.approx((ranges["max"] - ranges["min"]) / 255)
    assert not [x for x in stored(path).values() if x.dtype == np.float32 and np.squeeze(x).ndim > 1]
    np.testing.assert_allclose(predict(path, case.inputs[0]), case.outputs[0], atol=1e-5)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("k215_digits", {"input_shapes": {"image": (3, 8, 8, 1)}, "inputs_as_nchw": ["image"]}),
        ("k215_digits", {"inputs": ["pool"], "opset": 13}),
        ("k215_image_functions", {}),  # Some of its tensors hold NaN.
        ("k215_causal_conv1d_k3_s1_d2", {"streaming": True}),
        *((name, {"portable": portable}) for name in RECURRENT for portable in (False, True)),
    ],
)
def test_with_other_options_and_layers(name, options, tmp_path):
    case, path = Case(name), tmp_path / "m.onnx"
    model = case.load()
    model.to_onnx(path, quantize="int8", calibration=case.inputs, max_loss=0.5, **options)
    onnx.checker.check_model(path, full_check=True)
    assert any(x.itemsize == 1 and x.ndim > 1 for x in stored(path).values())
    assert kerasimport.verify(model, onnx=path, inputs=case.inputs).passed


def test_rounding_keeps_each_channels_sum(rng):
    exact = rng.uniform(-127, 127, (40, 6, 3))
    whole = balanced(exact, (1,))
    assert (whole == np.rint(whole)).all() and np.abs(whole - exact).max() < 1
    assert np.abs((whole - exact).sum((0, 2))).max() <= 0.5


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"quantize": "int4"}, UsageError, "int8"),
        ({"quantize": "int8", "dtype": "float16"}, UsageError, "float16"),
        ({"calibration": DIGITS.inputs}, UsageError, "without quantize"),
        ({"max_loss": 0.1}, UsageError, "without --quantize"),
        ({"keep_io_dtype": True}, UsageError, "without --dtype"),
        ({"quantize": "int8", "max_loss": 2}, UsageError, "0.02"),
        ({"quantize": "int8", "max_loss": float("nan")}, UsageError, "share"),
        ({"quantize": "int8", "calibration": np.zeros((5, 8, 8, 1))}, DataError, "2 different rows"),
        ({"quantize": "int8", "calibration": DIGITS.inputs[0] * np.nan}, DataError, "NaN"),
        ({"quantize": "int8", "outputs": ["conv_2"], "max_loss": 0}, CheckError, "nearest"),
    ],
)
def test_bad_requests_write_nothing(options, error, words, tmp_path):
    with pytest.raises(error, match=words):
        DIGITS.load().to_onnx(tmp_path / "m.onnx", **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("keep", ["", "--keep-io-dtype"])
def test_float16_reports_its_cost_and_can_keep_float32_ports(digits, command, session, keep):
    said = command(f"convert model.h5 --dtype float16 --check expected.npz {keep}").stdout
    assert f"size is {Path('model.onnx').stat().st_size / 1000:.1f} kB" in said
    assert all(words in said for words in ("speed is", "changes 'digit' by", "32 labels", "on expected.npz"))
    loaded = session("model.onnx")
    ports = {port.type for port in loaded.get_inputs() + loaded.get_outputs()}
    assert ports == {"tensor(float)" if keep else "tensor(float16)"}
    assert {x.dtype.name for x in stored("model.onnx").values() if x.ndim > 1} == {"float16"}
    assert json.loads(command("verify model.h5 --onnx model.onnx --json").stdout)["passed"]
