import numpy as np
import pytest
from cases import Case
from graphs import run, run_onnx, trace
from op_examples import EXAMPLES

import kerasimport
from kerasimport.passes.dtypes import change_dtype


def dense(kernel):
    return "Dense", {"units": len(kernel[0]), "use_bias": False, "activation": "linear"}, kernel


@pytest.mark.parametrize(
    ("name", "dtype", "element"),
    [
        ("k215_digits", "float16", "tensor(float16)"),
        ("k215_loss_masked_steps", "float16", "tensor(float16)"),
        ("k215_loss_masked_steps", "float64", "tensor(double)"),
    ],
)
def test_the_check_reports_what_a_conversion_cost(command, copy_case, session, name, dtype, element):
    copy_case(name)
    report = command(f"convert model.h5 --check expected.npz --dtype {dtype}").stdout
    assert f"Conversion to {dtype} changes" in report
    assert session("model.onnx").get_outputs()[0].type == element


def test_float64_that_onnx_runtime_cannot_run_is_refused(command, digits):
    assert "--dtype float32" in command("convert model.h5 --dtype float64", status=4).stderr


@pytest.mark.parametrize(("dtype", "bound"), [("float16", 1e-2), ("float64", 2e-6)])
def test_astype_leaves_the_model_as_it_was(dtype, bound):
    case = Case("k215_digits")
    model = case.load()
    y = model.astype(dtype).predict(case.inputs)
    assert y.dtype == dtype
    np.testing.assert_allclose(y, case.outputs[0], atol=bound)
    assert model.predict(case.inputs).dtype == "float32"


def test_float64_keeps_digits_that_float32_loses(sequential):
    model = kerasimport.load(sequential([2], dense([[1], [-1]]))).astype("float64")
    assert model.predict([[1 + 2**-40, 1]]).item() == 2**-40


def test_a_weight_that_overflows_is_an_error(command, sequential):
    model = kerasimport.load(sequential([1], dense([[70000]])))
    assert "'l0/kernel' reaches 70000" in command("convert model.h5 --dtype float16", status=4).stderr
    with pytest.raises(kerasimport.KerasImportError, match="overflows float16"):
        model.astype("float16")


def test_a_weight_that_overflows_once_folded_is_an_error(command, sequential):
    norm = ("BatchNormalization", {"axis": [1], "epsilon": 1e-3, "center": True, "scale": True})
    model = kerasimport.load(sequential([1], dense([[1000, 0]]), (*norm, [900, 1], [0, 0], [0, 0], [1, 1])))
    assert "folded weight" in command("convert model.h5 --dtype float16 --no-check", status=4).stderr
    with pytest.raises(kerasimport.KerasImportError, match="folded weight"):
        model.astype("float16")


def test_ids_in_a_float_input_are_not_rounded(sequential):
    table = ("Embedding", {"input_dim": 5000, "output_dim": 1}, np.arange(5000)[:, None] % 7)
    model = kerasimport.load(sequential([1], table)).astype("float16")
    assert model.inputs["x"].dtype == "float32"
    assert model.predict([[4099]]).item() == 4099 % 7


def test_masks_and_epsilons_out_of_range_give_no_nan(sequential):
    ops = kerasimport.ops

    @kerasimport.converts("Guarded", mask="drop")
    def guarded(layer, x):
        return ops.softmax(x + ops.cast(x <= 0, "float32") * -1e9) + x / ops.maximum(ops.abs(x), 1e-12)

    model = kerasimport.load(sequential([2], ("Guarded", {})), converters=[guarded]).astype("float16")
    assert model.predict([[0, 0], [0, 3]]).tolist() == [[0.5, 0.5], [0, 2]]


def test_only_float_dtypes_are_taken():
    with pytest.raises(kerasimport.KerasImportError, match="float16, float32, float64, not int8"):
        Case("k215_digits").load().astype("int8")


@pytest.mark.parametrize("example", EXAMPLES, ids=str)
def test_every_op_runs_in_float16_at_the_oldest_opset(example):
    halves = example.arrays("float16")
    arrays = [x.astype("float32") for x in halves]
    graph = trace(example.function, arrays, example.unknown)
    narrow = change_dtype(graph, np.dtype("float16"))
    feed = [x.astype(wanted.dtype) for x, wanted in zip(halves, narrow.inputs, strict=True)]
    opset = 16 if example.name in ("sum rows", "segments by sum") else 13  # ONNX scatters sums from 16 on.
    for results in (run(narrow, feed), run_onnx(narrow, feed, opset)):
        for got, expected in zip(results, run(graph, arrays), strict=True):
            assert got.dtype == ("float16" if expected.dtype.kind == "f" else expected.dtype)
            scale = np.abs(np.float64(expected)).max()
            np.testing.assert_allclose(np.float64(got), np.float64(expected), atol=2e-2 * scale)


@pytest.mark.parametrize("name", ["k215_resizing", "k215_ctc_in_lambdas"])
def test_positions_and_the_log_of_zero_survive_float16(name, tmp_path):
    case = Case(name)
    case.load().to_onnx(path := tmp_path / "half.onnx", dtype="float16", keep_io_dtype=True)
    assert kerasimport.verify(case.load(), onnx=path).passed
