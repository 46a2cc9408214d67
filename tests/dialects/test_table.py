"""What the fixtures cannot show: refusals, warnings, bounds, and sizes that stay symbolic."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from contexts import context_of, load_around

from kerasimport import KerasImportError, KerasImportWarning, dialects, ops
from kerasimport.dialects import canonical, known_value, operate
from kerasimport.errors import LimitError, UnsupportedError
from kerasimport.ir import BATCH, TensorType
from kerasimport.ir.primitives import Input
from kerasimport.ir.sizes import symbol
from kerasimport.ops.image import METHODS

TIME = symbol("time")
X = Input("x", TensorType(np.dtype("float32"), (BATCH, TIME, 4)))()


@pytest.fixture
def warned():
    return []


@pytest.fixture
def context(warned):
    return replace(context_of("2.2.4-tf"), warn=warned.append)


@pytest.fixture
def call(context):
    return lambda function, *args, **kwargs: dialects.call(context, function, args, kwargs)


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("tensorflow.keras.backend.sum", "K.sum"),
        ("tensorflow.python.keras.backend.sum", "K.sum"),
        ("K.tf.nn.relu", "tf.nn.relu"),
        ("tf.compat.v1.nn.relu", "tf.nn.relu"),
        ("tf.compat.v1.where", "tf1.where"),
        ("numpy.pi", "np.pi"),
        ("theano.tensor.nnet", "T.nnet"),
        ("np.load", None),
        ("tf.io.write_file", None),
        ("os.system", None),
        ("Tensor.astype", None),
    ],
)
def test_paths_lead_to_one_name(path, name):
    assert canonical(path) == name


@pytest.mark.parametrize(
    ("function", "args", "kwargs", "words"),
    [
        ("tf.linalg.svd", [X], {}, "tf.linalg.svd"),
        ("tf.linalg.diag", [X], {"k": 1}, "'k' of tf.linalg.diag"),
        ("tf.nn.embedding_lookup", [X, [0]], {"max_norm": 1}, "max_norm=1"),
        ("keras.ops.where", [X > 0], {}, "one argument"),
        ("tf.reshape", [X, ops.cast(X[0, 0], "int32")], {}, "depends on a tensor's values"),
        ("tf.unstack", [X], {"axis": 1}, "unknown size time"),
        ("tf.cast", [X, "qint8"], {}, "qint8"),
        ("tf.cast", [X, "(999999,999999)f8"], {}, "dtype"),
        ("np.sum", [[1, 2]], {"out": np.zeros(())}, "'out'"),
        ("np.nonzero", [X], {}, "depends on a tensor's values"),
        ("tf.nn.moments", [ops.cast(X, "int32"), [1]], {}, "in tf.nn.moments, only floats"),
        ("tf.sin", [X], {"context": None}, "'context'"),
    ],
)
def test_refusals_name_the_cause(call, function, args, kwargs, words):
    with pytest.raises(UnsupportedError, match=words):
        call(function, *args, **kwargs)


@pytest.mark.parametrize(
    ("function", "args"),
    [
        ("np.zeros", [(10**5, 10**5)]),
        ("np.arange", [10**9]),
        ("np.eye", [10**4]),
        ("np.tile", [np.ones(1000), 10**5]),
        ("np.outer", [np.ones(10**4), np.ones(10**4)]),
        ("np.array", [[[[0] * 1000] * 1000] * 1000]),
        ("tf.zeros", [(10**6, 10**6)]),
        ("tf.split", [ops.zeros([10**6]), 10**6]),
    ],
)
def test_constants_are_bounded(call, function, args):
    with pytest.raises(LimitError):
        call(function, *args)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("size", [(10**7, 2), (2, 10**12), (TIME * 10**7, 2)], ids=str)
def test_a_huge_resizing_is_refused_before_any_work(call, method, size):
    for function in ("tf.image.resize", "keras.ops.image.resize"):
        with pytest.raises(LimitError, match=f"limit for {method} resizing"):
            call(function, X[..., None], size, method, antialias=False)


def test_weights_of_a_resizing_are_bounded(call):
    with pytest.raises(LimitError, match="lanczos3"):
        call("keras.ops.image.resize", ops.zeros([1, 10**5, 1, 1]), (10**5, 1), "lanczos3")


def test_an_activation_loads_no_other_family():
    config = {"name": "gate", "activation": "tanh", "batch_input_shape": [None, 1]}
    layer = {"class_name": "Activation", "config": config}
    saved = json.dumps({"class_name": "Sequential", "config": [layer]})
    code = f"import sys, kerasimport; kerasimport.load({saved.encode()}); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "dialects.activations" in loaded
    assert "dialects.elementwise" not in loaded


def test_backends_are_doubted_only_where_they_disagree():
    def agreed(context):
        for name, *args in [
            ("clip", X, 0, 1),
            ("cast", X, "int32"),
            ("arange", 0, 1, 0.25),
            ("vstack", [X, X]),
        ]:
            dialects.call(context, f"keras.ops.{name}", args, {})
        operate(context, "//", X, 2.0)
        dialects.call(context, "np.arange", [0, 2.1, 0.3], {})

    def multiply_by_flags(context):
        assert operate(context, "*", X, X > 0).dtype == "float32"

    assert not load_around(agreed, "3.16.0").warnings
    with pytest.warns(KerasImportWarning, match="--backend jax"):
        load_around(lambda context: dialects.call(context, "keras.ops.clip", [X, X, 1], {}), "3.16.0")
    with pytest.warns(KerasImportWarning, match="Assumed: JAX"):
        load_around(multiply_by_flags, "3.16.0")


def test_an_order_of_arguments_is_doubted_only_if_both_fit(call, warned):
    assert call("tf.gather", X, [0], None, 2).shape == (BATCH, TIME, 1)
    assert not warned
    call("tf.image.resize", X[..., None], (2, 2), "nearest", True)
    assert "Assumed: TensorFlow 1" in warned[0]


def test_operators_on_arrays_are_bounded(context):
    with pytest.raises(LimitError):
        operate(context, "+", np.ones((10**4, 1)), np.ones(10**4))


def test_shape_arithmetic_comes_back_as_sizes(call, context):
    shape = call("tf.shape", X)
    assert known_value(shape[1] * 2 + shape[-1]) == 2 * TIME + 4
    assert known_value(call("tf.concat", [shape[:2], [2, 2]], 0)) == [BATCH, TIME, 2, 2]
    assert known_value(call("tf.reduce_prod", shape[1:])) == 4 * TIME
    assert known_value(call("tf.cast", operate(context, "/", shape[1], 2), "int32")) == TIME // 2
    assert call("math.ceil", operate(context, "/", TIME, 3)) == (TIME + 2) // 3
    assert call("np.prod", X.shape[1:]) == 4 * TIME
    assert operate(context, ">", TIME, 0) is True


def test_inexact_arithmetic_on_a_size_is_not_taken_for_exact(call):
    length = call("tf.cast", call("tf.shape", X)[1], "float32")
    assert known_value(call("tf.cast", length * 0.7, "int32")) is None
    assert known_value(length > 3) is None


def test_python_2_divides_integers_downwards(context):
    assert operate(context, "/2", TIME, 2) == TIME // 2
    assert operate(context, "/2", np.int64(-7), 2) == -4
    assert operate(context, "/2", np.float32(-7), 2) == -3.5


def test_normal_noise_is_its_mean_and_warns(call, context, warned):
    noise = context.settle(call("K.random_normal", (2,), mean=1.5))
    assert known_value(noise) == [1.5, 1.5]
    assert len(warned) == 1 and "deterministic" in warned[0]


def test_a_uniform_draw_is_refused_only_if_it_counts(call, context, warned):
    noisy = call("K.dropout", X, 0.5) + call("K.random_uniform", X.shape)
    assert context.settle(call("K.in_train_phase", noisy, X)) is X
    assert not warned
    with pytest.raises(KerasImportError, match="random draw"):
        context.settle(call("K.in_train_phase", noisy, X, training=True))


def test_a_guessed_tensorflow_warns_only_where_it_matters(call, warned):
    call("tf.where", X > 0, X, -X)
    assert not warned
    call("tf.where", X[:, 0, 0] > 0, X, -X)
    assert "Assumed: TensorFlow 1" in warned[0]


def test_a_list_is_one_index_per_axis_in_tensorflow_but_not_in_numpy(context):
    assert operate(context, "[]", X, [0, 1]).shape == (4,)
    assert operate(context, "[]", np.ones((3, 3, 4)), [0, 1]).shape == (2, 3, 4)
