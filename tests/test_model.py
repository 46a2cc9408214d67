"""What `predict` accepts, and the form of what `to_onnx` writes."""

import collections
import subprocess
import sys

import numpy as np
import onnx
import pytest
from cases import Case

import kerasimport
from kerasimport import KerasImportError
from kerasimport.export.onnx import model as onnx_model

DIGITS, TWO_INPUTS = Case("k215_digits"), Case("k215_stream_recurrent")


@pytest.mark.parametrize("dtype", ["float64", "float16", "int64", "uint8", "bool", ">f4"])
def test_other_numeric_dtypes_are_cast(dtype):
    model, x = DIGITS.load(), (DIGITS.inputs[0] > 0).astype("float32")
    y = model.predict(x.astype(dtype))
    assert y.dtype == np.float32
    np.testing.assert_array_equal(y, model.predict(x))


def test_arrays_lists_and_dicts():
    model, (x,) = DIGITS.load(), DIGITS.inputs
    for given in (x, [x], {"image": x}, x.tolist(), list(x)):
        DIGITS.check(model.predict(given))
    model = TWO_INPUTS.load()
    TWO_INPUTS.check(model.predict(dict(reversed(list(zip(model.inputs, TWO_INPUTS.inputs, strict=True))))))


@pytest.mark.parametrize(
    ("x", "words"),
    [
        (np.zeros((8, 8, 1)), r"'image' expects shape \(batch, 8, 8, 1\), but got \(8, 8, 1\).*x\[None\]"),
        (np.zeros((2, 8, 9, 1)), r"'image' expects shape \(batch, 8, 8, 1\), but got \(2, 8, 9, 1\)"),
        ({"picture": np.zeros((2, 8, 8, 1))}, "inputs are 'image', but it got 'picture'"),
        ([np.zeros((2, 8, 8, 1))] * 2, r"takes 1 input \('image'\), but got 2"),
        (np.full((2, 8, 8, 1), "a"), "'image' expects float32 .* but got text"),
    ],
)
def test_wrong_inputs_are_named(x, words):
    with pytest.raises(kerasimport.KerasImportError, match=words):
        DIGITS.load().predict(x)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda ids, state: [ids, state[:2]], "has 2 rows, but input .* has 3"),
        (lambda ids, state: [ids + 7, state], "layer 'embedding'.* outside 0 to 6"),
        (lambda ids, state: [ids - 1, state], "the index -1 is outside"),
        (lambda ids, state: [ids * np.nan, state], "expects int32, but got values from nan"),
    ],
)
def test_wrong_values_are_named(change, words):
    with pytest.raises(kerasimport.KerasImportError, match=words):
        TWO_INPUTS.load().predict(change(*TWO_INPUTS.inputs))


def exported(case, path):
    case.load().to_onnx(path)
    return onnx.load(path)


def test_names_order_and_unknown_sizes(tmp_path):
    model, written = TWO_INPUTS.load(), exported(TWO_INPUTS, tmp_path / "model.onnx")
    assert [(opset.domain, opset.version) for opset in written.opset_import] == [("", 17)]
    assert [value.name for value in written.graph.input] == list(model.inputs) == ["input_1", "input_2"]
    assert [value.name for value in written.graph.output] == ["gru", "simple_rnn", "lstm"]
    sizes = [
        [size.dim_param or size.dim_value for size in v.type.tensor_type.shape.dim]
        for v in written.graph.output
    ]
    assert sizes == [["batch", "input_1_dim1", 3], ["batch", "input_1_dim1", 2], ["batch", 2]]


def test_nodes_are_native_and_normalisation_is_folded(tmp_path):
    def census(name):
        return collections.Counter(
            node.op_type for node in exported(Case(name), tmp_path / "m.onnx").graph.node
        )

    masked = census("k215_loss_attention")
    assert (masked["GRU"], masked["Scan"], masked["Loop"]) == (1, 0, 0)  # One node for both directions.
    images = census("k215_loss_images")
    assert (images["BatchNormalization"], images["Mul"]) == (0, 2)  # Those two are the GELU's.
    assert (images["Conv"], images["ConvTranspose"], images["Pad"]) == (3, 1, 0)


def test_the_same_input_gives_the_same_bytes(tmp_path):
    code = "import sys, kerasimport; kerasimport.load(sys.argv[1]).to_onnx(sys.argv[2])"
    TWO_INPUTS.load().to_onnx(tmp_path / "here.onnx")
    subprocess.run([sys.executable, "-c", code, TWO_INPUTS.path, tmp_path / "there.onnx"], check=True)
    assert (tmp_path / "here.onnx").read_bytes() == (tmp_path / "there.onnx").read_bytes()


def test_large_models_run_from_external_data(monkeypatch):
    monkeypatch.setattr(onnx_model, "LARGEST_INLINE_WEIGHTS", 0)
    DIGITS.check(DIGITS.load().predict(DIGITS.inputs, engine="onnxruntime"))


def test_loading_and_predicting_import_nothing_heavy():
    code = (
        "import sys, numpy, kerasimport; kerasimport.load(sys.argv[1]).predict(numpy.zeros((1, 8, 8, 1)));"
        "print(*{'onnx', 'onnxruntime', 'rich', 'yaml', 'dask', 'tensorflow', 'keras'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, DIGITS.path], text=True).strip() == ""


@pytest.mark.parametrize(
    "name", ["k215_container_h5", "k215_container_keras", "k215_container_saved_model", "k3_container_keras"]
)
def test_a_layer_that_models_share_has_one_variable(name):
    weights = [w for layer in Case(name).load().layers for w in layer.weights if "twice" in w.path]
    assert [(w.name, len(w.aliases)) for w in weights] == [("kernel", 2), ("bias", 2)]


def test_a_model_that_models_share_has_its_variables_once():
    weights = [w for layer in Case("k215_model_shared_by_models").load().layers for w in layer.weights]
    assert [(w.name, len(w.aliases)) for w in weights] == [("kernel", 1), ("bias", 1)]


def test_astype_shows_in_the_layers():
    layers = Case("k215_digits").load().astype("float64").layers
    assert {each.dtype.name for layer in layers for each in (*layer.outputs, *layer.weights)} == {"float64"}


def test_a_last_axis_of_one_may_be_missing_or_surplus():
    digits, table = Case("k215_digits"), Case("k215_daily_table")
    digits.check(digits.load().predict(digits.inputs[0][..., 0]))
    table.check(table.load().predict(table.inputs[0][..., None]))


def test_an_array_that_may_be_one_row_is_an_error(architecture):
    model = kerasimport.load(architecture([None, 1], ("Activation", "y", ["x"], {"activation": "linear"})))
    assert model.predict(np.zeros((4, 5))).shape == (4, 5, 1)
    with pytest.raises(KerasImportError, match=r"x\[None\].*x\[\.\.\., None\]"):
        model.predict(np.zeros((5, 1)))


def test_the_hint_at_a_row_is_given_only_where_it_would_help():
    model = Case("k215_digits").load()
    with pytest.raises(KerasImportError, match=r"x\[None\]\.$"):
        model.predict(np.zeros((8, 8)))
    with pytest.raises(KerasImportError, match=r"got \(3, 9, 9\)\.$"):
        model.predict(np.zeros((3, 9, 9)))


def test_weights_have_their_values_and_a_copy_takes_others():
    case = Case("k215_daily_table")
    model, (x,) = case.load(), case.inputs
    kernel, bias, last_kernel, last_bias = (weight.value for weight in model.weights)
    case.check(np.tanh(x @ kernel + bias) @ last_kernel + last_bias)
    with pytest.raises(ValueError, match="read-only"):
        bias += 1
    given = last_bias + 1
    by_path = model.with_weights({"score/bias": given})
    by_order = model.with_weights([kernel, bias, last_kernel, given])
    given += 5
    for changed in (by_path, by_order):
        case.check(changed.predict(x) - 1)
    case.check(model.predict(x))


@pytest.mark.parametrize(
    ("weights", "words"),
    [
        ([], "4 weights"),
        ({"bias": 0}, "no weight"),
        ({"score/bias": [0]}, "shape"),
        ({"score/bias": "a"}, "float32"),
    ],
)
def test_weights_that_do_not_fit(weights, words):
    with pytest.raises(KerasImportError, match=words):
        Case("k215_daily_table").load().with_weights(weights)
