"""Losses and gradients against real Keras."""

import numpy as np
import pytest
from cases import Case, all_cases
from graphs import assert_close

import kerasimport

COMPILED = [case for case in all_cases() if (case.folder / "gradients.npz").exists()]


def stored(case):
    arrays = dict(np.load(case.folder / "gradients.npz"))
    return (
        [arrays.pop(name) for name in list(arrays) if name.startswith("labels_")],
        arrays.pop("loss"),
        arrays,
    )


@pytest.mark.parametrize("case", COMPILED, ids=str)
def test_loss_is_what_evaluate_gave(case):
    labels, loss, _ = stored(case)
    assert case.load().loss(case.inputs, labels) == pytest.approx(loss, rel=1e-5)


@pytest.mark.parametrize("case", [case for case in COMPILED if stored(case)[2]], ids=str)
@pytest.mark.parametrize("engine", ["numpy", "onnxruntime"])
def test_gradients_are_what_tensorflow_gave(case, engine):
    labels, loss, expected = stored(case)
    found = case.load().gradients(case.inputs, labels, engine=engine)
    got = {f"input_{n}": g for n, g in enumerate(found.inputs) if g is not None}
    got |= {f"weight {path}": g for path, g in found.weights.items()}
    assert got.keys() == expected.keys()
    assert [g is None for g in found.inputs] == [x.dtype.kind != "f" for x in case.inputs]
    assert_close(got.values(), [expected[name] for name in got], 1e-4)
    assert found.value == pytest.approx(loss, rel=1e-5)


def test_one_output_unit():
    case = Case("k215_loss_images")
    model, x = case.load().astype("float64"), case.inputs[0].astype("float64")
    direction = np.random.default_rng(0).standard_normal(x.shape) * 1e-7
    slopes = (model.predict(x + direction) - model.predict(x - direction)) / 2
    (name,) = model.outputs
    for index, units in ((1, 1), (None, case.outputs[0].argmax(1))):
        (gradient,) = model.gradients(x, output=name, index=index).inputs
        np.testing.assert_allclose(
            (gradient * direction).sum((1, 2, 3)), slopes[range(len(x)), units], rtol=1e-4
        )


def test_an_index_counts_through_the_row_or_names_each_axis():
    case = Case("k215_causal_conv1d_k3_s1_d2")
    model, (y,) = case.load(), case.outputs
    for index in (y[0].size - 1, -1, [size - 1 for size in y.shape[1:]]):
        value = model.gradients(case.inputs, index=index).value
        assert value == pytest.approx(y.reshape(len(y), -1)[:, -1].sum(), rel=1e-4)


def test_a_penalty_that_keras_2_counts_twice_is_refused():
    case = Case("k3tf_loss_wrapped")
    with pytest.raises(kerasimport.KerasImportError, match="may count it twice"):
        case.load(keras_version="2.15.0").loss(case.inputs, case.outputs)


def test_another_loss_can_be_named():
    case = Case("k215_loss_attention")
    labels = np.ones_like(case.outputs[0])
    assert case.load().loss(case.inputs, labels, loss="mse") == pytest.approx(
        np.mean((case.outputs[0] - 1) ** 2)
    )


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda model, x, y: model.loss(x, y, loss="my_loss"), "'my_loss' is not built into Keras"),
        (lambda model, x, y: model.loss(x, y[:, :2]), r"must have shape \(4, 3\), not \(4, 2\)"),
        (lambda model, x, y: model.loss(x, [0, 1, 2, 3], loss="sparse_categorical_crossentropy"), "label 3"),
        (lambda model, x, y: model.gradients(x, index=3), "index 3 is outside"),
        (lambda model, x, y: model.gradients(x, index=1.5), "must be a whole number"),
        (lambda model, x, y: model.loss(x), "needs labels for 'dense_1'"),
        (lambda model, x, y: kerasimport.verify("model.h5", gradients=True), "what kerasimport.load returns"),
        (lambda model, x, y: model.gradients(x, output="nowhere"), "Name an output"),
        (lambda model, x, y: model.gradients(x, y, index=0), "not both"),
    ],
)
def test_mistakes_are_named(call, words):
    case = Case("k215_loss_images")
    with pytest.raises(kerasimport.KerasImportError, match=words):
        call(case.load(), case.inputs, case.outputs[0])
