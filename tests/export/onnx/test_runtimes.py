"""Portable files on OpenVINO, OpenCV and tract, as far as they are installed.

Also in onnxruntime-web under Node, if ONNXRUNTIME_WEB names the folder in which npm installed it."""

import json
import os
import subprocess
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx
import pytest
from cases import Case
from graphs import assert_close, onnx_bytes, run, trace
from portable_examples import PORTABLE, RESPELT

from kerasimport.check import runtime_worker
from kerasimport.passes.specialize import specialize
from kerasimport.runtime.ort.session import OnnxRunner

RUNTIMES = [
    pytest.param(name, marks=pytest.mark.skipif(not find_spec(module), reason=f"{module} is not installed"))
    for name, module in {"openvino": "openvino", "opencv": "cv2", "tract": "tract"}.items()
]
each_runtime = pytest.mark.parametrize("runtime", RUNTIMES)
NAMES = "k215_digits k1th_recurrent_layers k224_masked_stack k215_conv_lstm_1d_3d k3_attention_masks"
CASES = list(map(Case, NAMES.split()))


def example_file(example, path):
    arrays = example.arrays()
    graph = specialize(trace(example.function, arrays), {"batch": len(arrays[0])})
    path.write_bytes(onnx_bytes(graph, portable=True))
    return arrays, run(graph, arrays)


def feed_of(path, arrays):
    pairs = zip(onnx.load(path).graph.input, arrays, strict=True)
    to_dtype = onnx.helper.tensor_dtype_to_np_dtype
    return {value.name: np.asarray(x, to_dtype(value.type.tensor_type.elem_type), "C") for value, x in pairs}


def run_on(runtime, path, arrays):
    outputs = [value.name for value in onnx.load(path).graph.output]
    return list(runtime_worker.RUNTIMES[runtime](str(path))(feed_of(path, arrays), outputs))


@each_runtime
@pytest.mark.parametrize("example", PORTABLE, ids=str)
def test_an_op(example, runtime, tmp_path):
    arrays, expected = example_file(example, tmp_path / "m.onnx")
    assert_close(run_on(runtime, tmp_path / "m.onnx", arrays), expected, 1e-4)


@each_runtime
@pytest.mark.parametrize("case", CASES, ids=str)
def test_a_fixture(case, runtime, tmp_path):
    case.load().to_onnx(tmp_path / "m.onnx", portable=True)
    case.check(run_on(runtime, tmp_path / "m.onnx", case.inputs))


@each_runtime
def test_verify_tells_a_misread_file_from_a_portable_one(runtime, sequential, command):
    weights = [np.random.default_rng(0).normal(size=shape) for shape in ((3, 16), (4, 16), (16,))]
    sequential(
        (6, 3), ("LSTM", {"units": 4, "activation": "tanh", "recurrent_activation": "hard_sigmoid"}, *weights)
    )
    assert "--portable" in command(f"verify model.h5 --runtime {runtime}", status=1).stdout
    command("convert model.h5 --portable")
    report = json.loads(command(f"verify model.h5 --onnx model.onnx --runtime {runtime} --json").stdout)
    assert report["passed"] and report["outputs"][0]["subject"].lower() == runtime


@each_runtime
def test_smaller_files_are_portable_too(runtime, digits, command):
    for options in ("--quantize int8", "--dtype float16 --keep-io-dtype"):
        command(f"convert model.h5 --portable --check expected.npz {options}")
        (got,) = run_on(runtime, "model.onnx", Case("k215_digits").inputs)
        assert (got.argmax(1) == Case("k215_digits").outputs[0].argmax(1)).all()


@each_runtime
def test_a_loop_reads_weights_of_8_bits(runtime, sequential, command):
    rng = np.random.default_rng(0)
    weights = [rng.normal(0, 0.3, shape) for shape in ((3, 32), (8, 32), (32,))]
    sequential(
        (6, 3), ("LSTM", {"units": 8, "activation": "relu", "recurrent_activation": "sigmoid"}, *weights)
    )
    command("convert model.h5 --portable --quantize int8 --max-loss 1")
    assert "Scan" in {node.op_type for node in onnx.load("model.onnx").graph.node}
    x = rng.normal(size=(2, 6, 3)).astype("float32")
    assert_close(run_on(runtime, "model.onnx", [x]), OnnxRunner(Path("model.onnx").read_bytes())([x]))


def run_in_web(jobs, folder):
    """For each pair of a file and its inputs: the outputs, or an error's text."""

    def described(model, number, x):
        x.tofile(file := f"{model}.input_{number}")
        return {"file": file, "type": x.dtype.name, "dims": x.shape}

    listed = [
        {
            "model": str(path),
            "inputs": [described(path, *each) for each in enumerate(feed_of(path, xs).values())],
        }
        for path, xs in jobs
    ]
    (folder / "jobs").write_text(json.dumps(listed))
    script = Path(__file__).with_name("in_web.mjs")
    subprocess.run(["node", script, os.environ["ONNXRUNTIME_WEB"], folder / "jobs"], check=True)
    return [
        ys if isinstance(ys, str) else [np.fromfile(y["file"], y["type"]).reshape(y["dims"]) for y in ys]
        for ys in json.loads((folder / "jobs.answers").read_text())
    ]


@pytest.mark.skipif("ONNXRUNTIME_WEB" not in os.environ, reason="ONNXRUNTIME_WEB is not set")
def test_in_web(tmp_path):
    jobs = {}  # By file: the inputs, the outputs, and the tolerance.
    for number, example in enumerate(RESPELT):
        path = tmp_path / f"{number}.onnx"
        jobs[path] = *example_file(example, path), 1e-4
    for case in CASES:
        case.load().to_onnx(path := tmp_path / f"{case}.onnx", portable=True)
        jobs[path] = case.inputs, case.outputs, 1e-4
    digits = Case("k215_digits")
    smaller = [{"dtype": "float16", "keep_io_dtype": True}, {"quantize": "int8"}]
    for number, options in enumerate([*smaller, {"quantize": "int8", "calibration": digits.inputs}]):
        digits.load().to_onnx(path := tmp_path / f"small{number}.onnx", **options)
        jobs[path] = digits.inputs, digits.outputs, 0.05
    results = run_in_web([(path, job[0]) for path, job in jobs.items()], tmp_path)
    for got, (path, (_, expected, tolerance)) in zip(results, jobs.items(), strict=True):
        assert not isinstance(got, str), f"{path.name}: {got}"
        assert_close(got, expected, tolerance)
