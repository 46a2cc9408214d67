"""What the applications of test_apps.py cannot show, since Keras 2.15 and 3 lack it or do otherwise."""

import copy
import gzip
import pickle
import subprocess
import sys
import types

import h5py
import numpy as np
import pytest
from cases import FOLDER, Case

from kerasimport import KerasImportError
from kerasimport.keras.layers import Dense
from kerasimport.keras.models import Model, load_model, model_from_json

DIGITS, TABLE = Case("k215_digits"), Case("k215_daily_table")
APPS = FOLDER.parent / "apps"


def test_the_methods_of_old_releases():
    model = load_model(DIGITS.path)
    model._make_predict_function()
    assert model.predict_classes(DIGITS.inputs[0]).tolist() == DIGITS.outputs[0].argmax(1).tolist()
    DIGITS.check(model.predict_proba(DIGITS.inputs[0], batch_size=5))


def test_classes_of_a_single_sigmoid(sequential):
    model = load_model(sequential([1], ("Activation", {"activation": "sigmoid"})))
    assert model.predict_classes([-1, 2]).tolist() == [[0], [1]]


def test_an_array_that_may_be_one_row_is_read_as_keras_reads_it(sequential):
    model = load_model(sequential([None, 1], ("Activation", {"activation": "linear"})))
    assert model.predict(np.zeros((5, 1))).shape == (5, 1, 1)


def test_onnx_runtime_runs_what_exports_and_numpy_the_rest(sequential):
    assert load_model(DIGITS.path).engine == "onnxruntime"
    hashing = load_model(sequential([1], ("Hashing", {"num_bins": 1}), dtype="string"))
    assert (hashing.engine, hashing.predict(["a"]).tolist()) == ("numpy", [[0]])


def test_a_sparse_matrix_is_an_input():
    TABLE.check(load_model(TABLE.path).predict(types.SimpleNamespace(toarray=lambda: TABLE.inputs[0])))


def test_a_size_that_the_layers_fix_stays_fixed():
    model = load_model(APPS / "k3tf" / "scores.h5")
    with pytest.raises(ValueError, match=r"expects shape \(batch, 3\)"):
        model.predict(np.zeros((2, 4)))


def test_summary_lists_the_layers_and_counts():
    lines = []
    (model := load_model(TABLE.path)).summary(print_fn=lines.append)
    assert f"Total params: {sum(weight.size for weight in model.get_weights())}" in lines
    assert any(line.startswith("score (Dense)") for line in lines)


@pytest.mark.filterwarnings("ignore::kerasimport.KerasImportWarning")
def test_a_nested_model_with_a_call_of_its_own_is_a_plain_layer():
    case = Case("k215_traced_namesakes")
    model = load_model(case.path)
    got = Model(model.input, model.get_layer("own_call").output).predict(case.inputs)
    expected = case.load(warns=True).activations(case.inputs)["own_call"]
    np.testing.assert_allclose(got, expected, atol=1e-5)


def test_a_copy_has_weights_of_its_own():
    model = load_model(TABLE.path)
    copies = [copy.deepcopy(model), pickle.loads(pickle.dumps(model))]
    model.set_weights([weight * 0 for weight in model.get_weights()])
    assert not model.predict(TABLE.inputs[0]).any()
    for each in copies:
        TABLE.check(each.predict(TABLE.inputs[0]))


def test_load_weights_goes_by_order_unless_told_otherwise(sequential):
    layers = [("Dense", {"units": 1, "use_bias": False, "activation": "linear"}, [[n]]) for n in (2, 3)]
    path = sequential([1], *layers)
    weights = path.rename(path.with_name("weights.h5"))
    renamed = [(kind, {**config, "name": f"l{1 - n}"}, w) for n, (kind, config, w) in enumerate(layers)]
    with h5py.File(sequential([1], *renamed)) as file:
        model = model_from_json(file.attrs["model_config"])
    with pytest.raises(KerasImportError, match="load_weights first"):
        model.predict([1])
    assert np.ravel(model.load_weights(weights).get_weights()).tolist() == [2, 3]
    assert np.ravel(model.load_weights(weights, by_name=True).get_weights()).tolist() == [3, 2]


def test_weights_alone_open_with_their_code():
    case = Case("k224_script_agent")
    case.check(load_model(case.path, code=[FOLDER.parent / "sources/messy/agent"]).predict(case.inputs))


@pytest.mark.parametrize("name", ["k224_pickled", "k211_pickled", "k3_pickled"])
def test_an_application_unpickles_its_model(name, tmp_path):
    case = Case(name)
    data = gzip.decompress(case.path.read_bytes())
    (tmp_path / "model.pkl").write_bytes(data)
    np.save(tmp_path / "x.npy", case.inputs[0])
    code = (
        "import pickle, numpy as np, kerasimport.keras; kerasimport.keras.install()\n"
        "np.save('y.npy', pickle.load(open('model.pkl', 'rb')).predict(np.load('x.npy')))"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    case.check(np.load(tmp_path / "y.npy"))


def test_custom_objects_are_read_and_never_called():
    class Shifted(Dense):
        def __init__(self, **kwargs):
            super().__init__(**kwargs)
            calls.append(self)

        def call(self, x):
            return super().call(x) + (self.name == "score")

    calls = []
    TABLE.check(load_model(TABLE.path, {"Dense": Shifted}).predict(TABLE.inputs[0]) - 1)
    assert calls == []


def own_loss(true, predicted):
    return true


@pytest.mark.parametrize(
    ("use", "words"),
    [
        (lambda model: model.fit([1], [1]), "Keras 3.*PyTorch"),
        (lambda model: model(TABLE.inputs[0], training=True), "training=True"),
        (lambda model: model.save("other.h5"), "kerasimport convert"),
        (lambda model: setattr(model.layers[-1], "activation", None), "set_weights"),
        (lambda model: model.layers.pop(), r"layers\[-2\]"),
        (lambda model: model.get_layer("absent"), "No such layer"),
        (lambda model: model.evaluate([1], [1]), "not compiled"),
        (lambda model: model.compile(loss=own_loss) or model.evaluate([1], [1]), "own loss.*own_loss"),
        (lambda _: load_model(TABLE.path, {"tanh": eval("lambda x: x")}), "'tanh' is read from its source"),
    ],
)
def test_what_cannot_be_done_is_refused(use, words):
    with pytest.raises(KerasImportError, match=words):
        use(load_model(TABLE.path, compile=False))


def test_a_missing_file_raises_what_applications_catch(tmp_path):
    with pytest.raises(OSError, match=r"absent\.h5") as caught:
        load_model(tmp_path / "absent.h5")
    assert isinstance(caught.value, ValueError)
