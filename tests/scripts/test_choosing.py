"""Which of the source's models is that of a file of weights."""

import json
import re

import numpy as np
import pytest
from cases import Case
from samples import layer, load, refusal, sequential
from sourced import BIAS, KERNEL, LINEAR, X, gives

from kerasimport.errors import BadFileError, UnsupportedError, UsageError

MAKE = """
def make(activation):
    return Sequential([Dense(3, activation=activation, input_shape=(2,))])
"""
RELU, TANH = np.maximum(LINEAR, 0), np.tanh(LINEAR)


def test_models_that_differ_are_listed_and_each_choice_works(project):
    code = project.write(MAKE + "model = make('relu')\nmodel = make('tanh')")
    choices = re.findall(r'--build "(.*?)"', str(refusal(project.weights, kind=UsageError, code=code)))
    for choice, expected in zip(choices, [RELU, TANH], strict=True):
        gives(load(project.weights, code=code, build=choice), expected)


def test_models_that_compute_the_same_need_no_choice(project):
    gives(project.open(MAKE + "a = make('tanh')\nb = make(tf.tanh)\nb.add(Dropout(0.5))"), TANH)


def test_drafts_that_differ_only_in_training_need_no_choice(project):
    weights = {"kernel": KERNEL, "recurrent_kernel": np.eye(3), "bias": BIAS}
    file = project.store("w.h5", {"simple_rnn": {f"simple_rnn/{k}:0": x for k, x in weights.items()}})
    draft = "model = Sequential([SimpleRNN(3, recurrent_dropout={}, input_shape=(1, 2))])\n"
    model = project.open(draft.format(0) + draft.format(0.5), file, keras_version="2.15.0")
    np.testing.assert_allclose(model.predict(X[:, None]), TANH, rtol=1e-5)


@pytest.mark.parametrize(
    "filing",
    [
        "b.save_weights('out/weights.h5')",
        "b.load_weights(os.path.join(somewhere(), 'weights.h5'))",
        "b.fit(x, callbacks=[keras.callbacks.ModelCheckpoint('weights{epoch}.h5')])",
    ],
)
def test_the_file_s_name_chooses(project, filing):
    gives(
        project.open(MAKE + f"import os\na, b = make('relu'), make('tanh')\na.save('a.h5')\n{filing}"), TANH
    )


def test_layers_that_are_added_after_saving_do_not_count(project):
    text = MAKE + "model = make('tanh')\nmodel.save_weights('weights.h5')\nmodel.add(Softmax())"
    gives(project.open(text), TANH)


def test_build_takes_any_expression(project):
    gives(project.open("", build="Model(x := Input([2]), Dense(3, 'relu')(x))"), RELU)


@pytest.mark.parametrize(
    ("build", "words"), [("a = 1", "expression"), ("7", "no model"), ("mkae(1)", "mkae")]
)
def test_a_wrong_build_is_named(project, build, words):
    refusal(project.weights, words, kind=UsageError, code=project.write(MAKE), build=build)


def test_a_layer_without_weights_that_the_file_lists_must_be_in_the_model(project):
    file = project.store("w.h5", {"dense": {"kernel:0": KERNEL, "bias:0": BIAS}, "softmax": {}})
    refusal(file, "'softmax'", kind=BadFileError, code=project.write(MAKE + "model = make(None)"))


@pytest.mark.parametrize("layers", ["Dense(3, use_bias=False)", "Dense(3), Dense(3)", "Dense(4)"])
def test_a_surplus_missing_or_misshapen_weight_is_refused(project, layers):
    code = project.write(f"model = Sequential([Input([2]), {layers}])\nmodel.load_weights('weights.h5')")
    refusal(project.weights, kind=BadFileError, code=code)


def test_sizes_from_data_are_solved(project):
    gives(project.open("x, y = read()\nm = Sequential([Dense(len(y[0]), input_dim=x.shape[1])])"), LINEAR)


@pytest.mark.parametrize(
    ("text", "name", "value"),
    [
        ("import private\nmodel = make(private.ACTIVATION)", "private.ACTIVATION", "tanh"),
        ("kind = input()\nmodel = make(kind)", "kind", "tanh"),
        ("", "activation", "tanh"),
        ("x = read()\nmodel = make('tanh' if x.shape[1] > 1 else 'relu')", "x.shape", [1, 2]),
        ("def tuned(hp):\n    return make(hp.Choice('end', ['relu', 'tanh']))", "hp", {"end": "tanh"}),
    ],
)
def test_an_unknown_that_reaches_the_numbers_is_asked_for_by_name(project, text, name, value):
    refusal(project.weights, f"{name}=", "train.py, line", code=project.write(MAKE + text))
    gives(project.open(MAKE + text, defines={name: value}), TANH)


def test_defines_count_above_the_source(project):
    gives(project.open(MAKE + "END = 'relu'\nmodel = make(END)", defines={"END": "tanh"}), TANH)


def test_a_default_that_the_file_s_writer_leaves_open_is_refused(project):
    shapes = {"kernel": (2, 4), "recurrent_kernel": (1, 4), "bias": (4,)}
    weights = {"lstm": {f"lstm/{name}:0": np.ones(shape) for name, shape in shapes.items()}}
    file = project.store("w.h5", weights, keras_version="2.2.4-tf")
    code = project.write("model = Sequential([LSTM(1, input_shape=(1, 2))])")
    refusal(file, "--keras-version", kind=UnsupportedError, code=code)
    for version, gate in [("2.2.4-tf1.15", 0.2 * 1 + 0.5), ("2.2.4-tf2.1", 1 / (1 + np.exp(-1)))]:
        got = load(file, code=code, keras_version=version).predict(np.zeros((1, 1, 2)))
        np.testing.assert_allclose(got, [[gate * np.tanh(gate * np.tanh(1))]], rtol=1e-5)


def test_an_architecture_that_the_script_reads_serves(project):
    (project.folder / "net.json").write_text(
        json.dumps(sequential(layer("Dense", "dense", units=3, activation="tanh", use_bias=True)))
    )
    project.write("model = keras.models.model_from_json(open('net.json').read())")
    gives(load(project.weights, code=project.folder), TANH)
    project.write(MAKE + "model = make('tanh')")
    gives(load(project.weights, code=project.folder), TANH)
    project.write(MAKE + "model = make('relu')")
    refusal(project.weights, "net.json --weights", '--build "model"', code=project.folder)


def test_an_architecture_may_know_sizes_that_the_script_takes_from_data(project):
    entries = [
        layer("Dense", "dense", units=3, batch_input_shape=[None, 4, 2], activation="linear", use_bias=True),
        layer("GlobalAveragePooling1D", "global_average_pooling1d"),
    ]
    file = project.store(
        "w.h5", {"dense": {"kernel:0": KERNEL, "bias:0": BIAS}, "global_average_pooling1d": {}}
    )
    (project.folder / "net.json").write_text(json.dumps(sequential(*entries)))
    project.write("model = Sequential([Input([read().shape[1], 2]), Dense(3), GlobalAveragePooling1D()])")
    np.testing.assert_allclose(load(file, code=project.folder).predict(X[None]), [LINEAR.mean(0)], rtol=1e-5)


def test_a_shape_that_the_code_does_not_tell(project):
    refusal(
        Case("k215_source_vae").path,
        "--input-shape",
        code=Case("k215_source_vae").folder / "../../sources/vae.py",
    )
    model = project.open("""
        class Net(Model):
            def __init__(self):
                super().__init__()
                self.last = Dense(3)
            def call(self, x):
                return self.last(x)
    """)
    assert "The weights suggest (None, 2)" in model.warnings[0]


def test_inputs_go_by_name_too(project):
    text = "x = Input(shape=unknown, name='row')\nmodel = Model(x, Dense(3)(x))"
    model = project.open(text, input_shapes={"row": [None, 5, 2]})
    np.testing.assert_allclose(model.predict(np.tile(X[:, None], (1, 5, 1)))[:, 4], LINEAR, rtol=1e-5)
