"""What portable files hold, and that ONNX Runtime computes them rightly. test_runtimes.py asks the others."""

import numpy as np
import onnx
import pytest
from cases import Case
from graphs import assert_close, onnx_bytes, run, run_onnx, trace
from op_examples import loops, weight
from portable_examples import RESPELT, UNPORTABLE

import kerasimport
from kerasimport import ops
from kerasimport.errors import UnsupportedError, UsageError

CELLS = [each for each in loops() if each.name != "scan"]
RNG = np.random.default_rng(0)


def nodes(path):
    return onnx.load(path).graph.node


def lstm(features, gate):
    weights = [RNG.normal(0, 0.3, shape) for shape in ((features, 16), (4, 16), (16,))]
    return "LSTM", {"units": 4, "activation": "tanh", "recurrent_activation": gate}, *weights


@pytest.mark.parametrize("example", RESPELT + CELLS, ids=str)
def test_the_numbers_stay(example):
    arrays = example.arrays()
    graph = trace(example.function, arrays, example.unknown)
    for portable in (True, False) if example in RESPELT else (True,):
        assert_close(run_onnx(graph, arrays, portable=portable), run(graph, arrays))
    for node in onnx.load_from_string(onnx_bytes(graph, portable=True)).graph.node:
        if node.op_type in ("RNN", "GRU", "LSTM"):
            settings = {each.name: each.s for each in node.attribute}
            assert "activations" not in settings and settings["direction"] != b"reverse"
            assert not node.input[4] and all(node.output)


@pytest.mark.parametrize("example", UNPORTABLE, ids=str)
def test_what_has_no_portable_form_is_refused(example):
    with pytest.raises(UnsupportedError, match="tract cannot run"):
        onnx_bytes(trace(example.function, example.arrays()), portable=True)


def test_a_loop_that_reads_from_outside_is_unrolled_or_refused():
    def attending(x):
        return ops.rnn(lambda item, states: (h := ops.tanh(states[0] * x[:, 0] + item), [h]), x, [x[:, 1]])[0]

    arrays = [RNG.normal(size=(2, 5, 3)).astype("float32")]
    graph = trace(attending, arrays)
    assert b"Scan" not in onnx_bytes(graph)
    assert_close(run_onnx(graph, arrays), run(graph, arrays))
    with pytest.raises(UnsupportedError, match="--input-shape"):
        onnx_bytes(trace(attending, arrays, [1]), portable=True)


def test_float64_is_refused_with_a_way_out(tmp_path):
    model = Case("k215_float64").load()
    with pytest.raises(UnsupportedError, match="--dtype float32"):
        model.to_onnx(tmp_path / "m.onnx", portable=True)
    model.to_onnx(tmp_path / "m.onnx", portable=True, dtype="float32")
    assert kerasimport.verify(model, onnx=tmp_path / "m.onnx").passed


@pytest.mark.parametrize("check", ["", "--no-check"])
def test_convert_names_the_runtimes_that_misread_a_file(sequential, command, check):
    sequential((6, 3), lstm(3, "hard_sigmoid"))
    said = command(f"convert model.h5 {check}").stderr
    assert all(word in said for word in ("'l0'", "tract may give wrong", "OpenVINO", "OpenCV", "--portable"))
    assert "tract" not in command(f"convert model.h5 --portable {check}").stderr
    command("verify model.h5 --onnx model.onnx")
    sequential((6, 3), lstm(3, "sigmoid"))
    assert "tract" not in command(f"convert model.h5 --force {check}").stderr


def test_the_default_is_portable_where_other_layers_do_the_work(sequential, command):
    convolution = (
        "Conv1D",
        {"filters": 256, "kernel_size": [9]},
        RNG.normal(0, 0.02, (9, 256, 256)),
        [0] * 256,
    )
    sequential(
        (1008, 256), convolution, ("AveragePooling1D", {"pool_size": [500]}), lstm(256, "hard_sigmoid")
    )
    assert "tract" not in command("convert model.h5 --no-check").stderr
    assert "LSTM" not in {node.op_type for node in nodes("model.onnx")}


@pytest.mark.parametrize("shape", [(2, 3), (2, 5, 3), (2, 5, 4, 3)])
def test_a_dense_is_a_gemm(shape):
    arrays = [RNG.normal(size=shape).astype("float32")]
    graph = trace(lambda x: x @ weight(x, 3, 6) + weight(x, 6), arrays)
    written = [
        node for node in onnx.load_from_string(onnx_bytes(graph)).graph.node if node.op_type != "Reshape"
    ]
    assert [len(node.input) for node in written if node.op_type == "Gemm"] == [3]
    assert "MatMul" not in {node.op_type for node in written}
    assert_close(run_onnx(graph, arrays), run(graph, arrays))


def test_wrong_uses_are_named(digits, command, monkeypatch):
    assert "does not apply" in command("convert model.h5 --portable -o m.keras", status=2).stderr
    with pytest.raises(UsageError, match="openvino, opencv, tract"):
        kerasimport.verify(kerasimport.load("model.h5"), runtime="tensorrt")
    monkeypatch.setattr("kerasimport.check.other_runtimes.find_spec", lambda name: None)
    assert "pip install opencv-python" in command("verify model.h5 --runtime opencv", status=4).stderr
