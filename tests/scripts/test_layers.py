"""Custom layers of a file that has its config."""

import pickle

import numpy as np
import pytest
from samples import layer, load, refusal, sequential, write_h5
from sourced import GAIN, X, gives

from kerasimport.errors import BadFileError, UnsupportedError, UsageError


def mine(body, more=""):
    lines = "\n        ".join(body.split("\n"))
    return f"class Mine(Layer):\n    def call(self, x, training=None):\n        {lines}\n{more}"


GAINED = mine(
    "return x * self.gain", "    def build(self, shape): self.gain = self.add_weight('gain', shape[1:])"
)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("if training:\n    x = private.augment(x)\nreturn -x", -X),
        ("return tf.nn.dropout(x, 0.5) if training else x", X),
        ("return keras.backend.in_train_phase(lambda: x * 0, x + 1, training)", X + 1),
        ("print(x.shape, time.time())\nself.add_loss(private.penalty(x))\nreturn x", X),
        ("return sum(x**n for n in range(1, 3))", X + X**2),
        ("a, *rest = tf.unstack(x, axis=1)\nreturn tf.stack([*rest, a], 1)", X[:, ::-1]),
        ("try:\n    return x * self.factor\nexcept AttributeError:\n    return x * 3", X * 3),
        ("if tf.reduce_sum(x * x) > 0:\n    return x + 1\nreturn x", X + 1),
        ("n = tf.constant(0)\nwhile n < 3:\n    x, n = x * 2, n + 1\nreturn x", X * 8),
    ],
)
def test_a_call(project, body, expected):
    gives(project.open(mine(body), project.custom()), expected)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("return x * private.SCALE", "private"),
        ("return x * 2 if os.getenv('DOUBLE') else x", "os"),
        ("return x * np.random.rand()", "rand"),
        ("return tf.py_function(lambda y: y, [x], tf.float32)", "py_function"),
        ("return eval('x')", "eval"),
    ],
)
def test_an_unknown_value_is_never_a_default(project, body, words):
    refusal(
        project.custom(), words, "train.py, line 7", kind=UnsupportedError, code=project.write(mine(body))
    )


def test_every_place_is_told_at_once(project):
    text = mine("a = tf.linalg.eigh(x)\nb = tf.raw_ops.Nothing(x)\nreturn a + b")
    text += mine("return tf.math.zeta(x, x)").replace("Mine", "Other")
    config = sequential(layer("Mine", "mine"), layer("Other", "other"))
    file = write_h5(project.folder / "model.h5", config, {"mine": {}, "other": {}})
    refusal(file, "line 7", "eigh", "line 8", "Nothing", "line 12", "zeta", code=project.write(text))


def test_randomness_at_inference_warns(project):
    model = project.open(mine("return x + tf.random.normal(tf.shape(x))"), project.custom())
    assert any("normal noise" in text for text in model.warnings)


def test_tensorflow_probability_is_refused_by_name(project):
    text = "import tensorflow_probability as tfp\nm = Sequential([Input([2]), tfp.layers.DenseFlipout(3)])"
    refusal(project.weights, "DenseFlipout", "Probability", code=project.write(text))


@pytest.mark.parametrize("weights", [{}, {"gain:0": GAIN, "more:0": GAIN}, {"gain:0": GAIN[:1]}])
def test_its_weights_must_be_the_file_s(project, weights):
    refusal(project.custom(weights), kind=BadFileError, code=project.write(GAINED))


def test_a_setting_that_the_class_does_not_take_is_refused(project):
    refusal(project.custom(power=2), "power=2", code=project.write(mine("return x")))


def test_an_argument_that_was_not_saved_is_that_of_the_script_s_layer(project):
    text = mine(
        "return x * self.k", "    def __init__(self, k=1, **more): super().__init__(**more); self.k = k\n"
    )
    gives(project.open(text + "model = Sequential([Input([2]), Mine(5)])", project.custom()), X * 5)
    assert "Assumed: its default, 1" in project.open(text, project.custom()).warnings[0]
    gives(project.open(text, project.custom(), defines={"k": 2}), X * 2)


def test_classes_of_one_name_in_two_files_are_a_choice(project):
    code = [project.write(mine(f"return x * {n}"), f"draft{n}.py") for n in (2, 3)]
    refusal(project.custom(), "Mine@1", "draft2.py", "Mine@2", kind=UsageError, code=code)
    gives(load(project.custom(), code=code, build="Mine@2"), X * 3)


def test_the_model_is_like_any_other(project):
    model = project.open(GAINED, project.custom({"gain:0": GAIN}))
    gives(pickle.loads(pickle.dumps(model)), X * GAIN)
    assert model.layers[0].meaning == "train.py, line 5"
    found = model.gradients(X, np.zeros_like(X), loss="mse")
    np.testing.assert_allclose(found.weights["mine/gain"], (X * X * GAIN).mean(0), rtol=1e-5)


@pytest.mark.parametrize(
    "text",
    [
        GAINED.replace("shape[1:]", "shape[1:], regularizer='l2'"),
        GAINED.replace("return", "self.add_loss(tf.reduce_sum(x)); return"),
    ],
)
def test_a_loss_that_the_code_adds_is_never_left_out(project, text):
    model = project.open(text, project.custom({"gain:0": GAIN}))
    with pytest.raises(UnsupportedError, match="'mine', by add_loss"):
        model.loss(X, X, loss="mse")


def test_nor_one_that_the_script_adds_to_its_model(project):
    model = project.open("x = Input([2])\nm = Model(x, y := Dense(3)(x))\nm.add_loss(tf.reduce_sum(y))")
    with pytest.raises(UnsupportedError, match="add_loss"):
        model.loss(X, X @ np.ones((2, 3)), loss="mse")
