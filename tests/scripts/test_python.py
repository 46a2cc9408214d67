"""Python that changes a model from afar. Each is followed or refused, and never passed over."""

import json

import numpy as np
import pytest
from samples import load, refusal
from sourced import BIAS, GAIN, KERNEL, LINEAR, PRELUDE, X, gives

from kerasimport.errors import UnsupportedError, UsageError

MODEL = "\nmodel = Sequential([Dense(3, END, input_dim=2)])"
TANH = np.tanh(LINEAR)


def notebook(project, cells):
    cells = [
        {"cell_type": "code", "source": text, "execution_count": count}
        for count, text in [(1, PRELUDE), *cells]
    ]
    return project.write(json.dumps({"cells": cells}), "train.ipynb", prelude="")


@pytest.mark.parametrize(
    "text",
    [
        "END = 'relu'\nglobals().update(END='tanh')",
        "class A: pass\na = A()\na.end = 'relu'\ndel a.end\nEND = getattr(a, 'end', 'tanh')",
        "class A(dict):\n    __getattr__ = dict.__getitem__\nEND = A(end='tanh').end",
        "import enum\nclass A(enum.Enum):\n    B = 'tanh'\nEND = 'relu' if A.B == 'tanh' else A.B.value",
        "class A:\n    def __init_subclass__(cls): cls.end = 'tanh'\nclass B(A): end = 'relu'\nEND = B.end",
        "end = 'relu'\nends = (end for _ in range(1))\nend = 'tanh'\nEND = next(ends)",
        "import collections\nn = collections.defaultdict(int)\nn['a'] += 1\nEND = [0, 'tanh'][n['a'] + n[2]]",
        "print 'Python 2'\nEND = ['relu', 'tanh'][int(round(0.5))]",
        "END = ['tanh', 'relu'][int(len(list(xrange(1))) / 2 * 2)]",
        "keras.activations.relu = keras.activations.tanh\nEND = keras.activations.relu",
        "END = 'tanh' if tf.__version__.startswith('2.') else 'relu'",
    ],
)
def test_what_is_followed(project, text):
    gives(project.open(text + MODEL, keras_version="2.15.0"), TANH)


@pytest.mark.parametrize(
    "text",
    [
        "exec(open('settings.txt').read())",
        "from private import *",
        "globals().update(read())",
        "%run private.py",
        "%store -r END",
        "class A: end = 'relu'\nfor key, value in read(): setattr(A, key, value)\nEND = A.end",
        "import sys, argparse\nsys.argv = ['', '--end', 'tanh']\np = argparse.ArgumentParser()\n"
        "p.add_argument('--end', default='relu')\nEND = p.parse_args().end",
    ],
)
def test_what_may_have_bound_a_name_makes_it_unknown(project, text):
    refusal(project.weights, "--define", code=project.write(f"END = 'relu'\n{text}{MODEL}"))


def test_defaults_do_not_hold_for_a_builder_that_other_code_calls(project):
    text = "def make(END='relu'):\n    return Sequential([Dense(3, END, input_dim=2)])\nsearch(make, grid)"
    refusal(project.weights, "END=", code=project.write(text))


def test_a_file_that_a_cell_writes(project):
    cells = [(2, "%%writefile ends.py\nEND = 'tanh'"), (3, "END = 'relu'\n%run ends.py" + MODEL)]
    gives(load(project.weights, code=notebook(project, cells)), TANH)


def test_cells_that_were_run_out_of_order_are_a_choice(project):
    code = notebook(project, [(4, "END = 'relu'"), (2, "END = 'tanh'"), (5, MODEL)])
    refusal(project.weights, "top to bottom", kind=UsageError, code=code)
    gives(load(project.weights, code=code, build="model"), TANH)


def test_an_activation_that_is_set_later(project):
    text = "END = 'relu'" + MODEL + "\nmodel.layers[0].activation = tf.tanh"
    gives(project.open(text, keras_version="2.15.0"), TANH)
    gives(project.open(text, keras_version="2.2.4"), np.maximum(LINEAR, 0))  # Its graph was built by then.


@pytest.mark.parametrize(
    "method",
    [
        "def __call__(self, x, training=False): return super().__call__(x) * 2",
        "def predict_step(self, data): return self(data, training=False) * 2",
    ],
)
def test_a_model_is_entered_as_keras_does(project, method):
    text = f"""
        class Net(Model):
            def __init__(self):
                super().__init__()
                self.last = Dense(3)
            def call(self, x): return self.last(x)
            {method}
    """
    gives(project.open(text, input_shapes=[[None, 2]]), LINEAR * 2)


@pytest.mark.parametrize(
    ("text", "config", "factor"),
    [
        ("    def call(self, x): return x * keras.backend.epsilon()\nkeras.backend.set_epsilon(3.0)", {}, 3),
        ("    k = 1\n    def call(self, x): return x * self.k\nmine = Mine()\nmine.k = 3", {}, 3),
        ("    def call(self, x): return x * (2 if isinstance(x.shape, tuple) else 3)", {}, 3),
        (
            "    def __init__(self, k, **more): super().__init__(**more); self.k = 2 * k\n"
            "    def get_config(self): return {'k': self.k}\n"
            "    def call(self, x): return x * self.k\nmine = Mine(3)",
            {"k": 6},
            6,
        ),
    ],
)
def test_what_a_config_does_not_show(project, text, config, factor):
    file = project.custom(**config)
    gives(project.open(f"class Mine(Layer):\n{text}", file, keras_version="2.15.0"), X * factor)


def test_a_value_that_build_computes_of_a_weight_is_refused(project):
    text = """
        class Mine(Layer):
            def build(self, shape): self.twice = self.add_weight('gain', shape[1:]) * 2
            def call(self, x): return x * self.twice
    """
    file = project.custom({"gain:0": GAIN})
    refusal(file, "initial value", code=project.write(text), keras_version="2.15.0")


def test_a_built_in_layer_under_another_epsilon_is_refused(project):
    text = "keras.backend.set_epsilon(0.5)\nEND = None" + MODEL + "\nmodel.add(Normalization(-1, 0.0, 0.01))"
    file = project.store("w.h5", {"dense": {"kernel:0": KERNEL, "bias:0": BIAS}, "normalization": {}})
    refusal(file, "epsilon", kind=UnsupportedError, code=project.write(text))


def test_a_weight_that_two_layers_hold_is_stored_twice(project):
    dense = {"dense/kernel:0": KERNEL, "dense/bias:0": BIAS}
    text = """
        class Tied(Layer):
            def __init__(self, other):
                super().__init__()
                self.other = other
            def call(self, x): return x @ tf.transpose(self.other.kernel)
        model = Sequential([first := Dense(3, input_dim=2), Tied(first)])
    """
    gives(project.open(text, project.store("w.h5", {"dense": dense, "tied": dense})), LINEAR @ KERNEL.T)


def test_a_subclassed_model_first_in_a_sequential_without_a_shape(project):
    text = """
        class Block(Model):
            def call(self, x): return x * 2
        model = Sequential([Block(), Dense(3)])
    """
    file = project.store("w.h5", {"block": {}, "dense": {"kernel:0": KERNEL, "bias:0": BIAS}})
    gives(project.open(text, file, input_shapes=[[None, 2]]), X * 2 @ KERNEL + BIAS)


def test_a_layer_that_cannot_be_added_is_not_left_out(project):
    text = "class Odd(Layer):\n    def __call__(self, x): raise ValueError\nEND = None" + MODEL
    code = project.write(text + "\ndef grow():\n    model.add(Odd())\ngrow()")
    refusal(project.weights, "cannot be added", code=code)


@pytest.mark.parametrize(("given", "factor"), [("3", 3), ("(2, 3)", 3), ("((1, 2), (3, 4))", 4)])
def test_a_subclass_reads_its_padding_in_pairs(project, given, factor):
    text = f"""
        class Mine(Layer):
            def call(self, x): return x * ZeroPadding2D({given}).padding[1][1]
    """
    gives(project.open(text, project.custom()), X * factor)


NET = """
class Net(Model):
    def __init__(self):
        super().__init__()
        self.first, self.last = {}, Dense(3)
    def call(self, x): return self.last({})
"""


def test_an_input_layer_among_the_attributes(project):
    text = NET.format("InputLayer((2,))", "self.first(x)")
    gives(project.open(text, input_shapes=[[None, 2]]), LINEAR)


@pytest.mark.parametrize(("end", "build"), [("model = Net()", None), ("", None), ("", "Net()")])
def test_a_random_value_that_was_drawn_once_is_refused(project, end, build):
    code = project.write(NET.format("tf.random.normal([2])", "x + self.first") + end)
    refusal(project.weights, "never saved", code=code, build=build, input_shapes=[[None, 2]])


def test_a_count_of_calls_is_unknown(project):
    text = """
        class Mine(Layer):
            def __init__(self, **more): super().__init__(**more); self.step = 0
            def call(self, x):
                {}
                self.step += 1
                return x * {}
    """
    refusal(project.custom(), "how often", code=project.write(text.format("pass", "self.step")))
    gives(project.open(text.format("pass", 2), project.custom()), X * 2)
    gives(project.open(text.format("self.step = 2", "self.step"), project.custom()), X * 3)


def test_a_merge_with_a_function_of_its_own(project):
    text = """
        class Blend(Add):
            def _merge_function(self, pair): return 0.25 * pair[0] + pair[1]
        x = Input([2])
        model = Model(x, Dense(3)(Blend()([x, x])))
    """
    file = project.store("w.h5", {"blend": {}, "dense": {"kernel:0": KERNEL, "bias:0": BIAS}})
    gives(project.open(text, file), 1.25 * X @ KERNEL + BIAS)


def test_the_last_call_of_a_nested_model(project):
    text = """
        x, inner = Input([2]), Sequential([Activation('tanh', input_shape=[2])])
        inner(inner(x))
        model = Model(x, Dense(3)(inner.get_output_at(-1)))
    """
    file = project.store("w.h5", {"sequential": {}, "dense": {"kernel:0": KERNEL, "bias:0": BIAS}})
    gives(project.open(text, file), np.tanh(np.tanh(X)) @ KERNEL + BIAS)
