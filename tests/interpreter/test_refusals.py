"""What a Lambda may not do, and what the user can supply."""

import builtins
import marshal

import numpy as np
import pytest
from recorded_bytecode import (
    VERSIONS,
    X,
    architecture,
    function,
    layer,
    load,
    marshalled,
    run_on_vector,
)

import kerasimport
from kerasimport import KerasImportError, interpreter, ops
from kerasimport.errors import LimitError
from kerasimport.interpreter.bytecode.inference import infer
from kerasimport.loading import examine


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("refused_file", "builtin open"),
        ("refused_import", r"os\.system"),
        ("refused_with", "`with` block"),
        ("refused_try", "`try` block"),
        ("refused_dunder", "__class__"),
        ("refused_tensor_branch", "a branch depends on a tensor's value"),
    ],
)
def test_a_function_that_would_write_a_file_is_refused_and_writes_nothing(
    version, name, words, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(KerasImportError, match=words) as caught:
        load(function(version, name))
    assert caught.value.exit_status == 4
    assert not list(tmp_path.iterdir())


def test_nothing_is_unmarshalled_or_evaluated(monkeypatch):
    saved = function("3.11", "locals")
    expected = run_on_vector(saved)  # Which also does the imports.
    with monkeypatch.context() as patch:
        for module, name in [
            (marshal, "loads"),
            (builtins, "exec"),
            (builtins, "eval"),
            (builtins, "compile"),
        ]:
            patch.delattr(module, name)
        infer.cache_clear()
        got = run_on_vector(saved)
    np.testing.assert_array_equal(got, expected)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("refused_endless", "steps"),
        ("refused_recursion", "nests calls"),
        ("refused_power", "bits"),
        ("refused_repetition", "steps"),
        ("refused_doubling", "nests values"),
    ],
)
def test_steps_sizes_and_nesting_are_bounded(name, words):
    with pytest.raises(LimitError, match=words):
        load(function("3.12", name))


def test_marshalled_data_is_bounded():
    doubling = ()
    for _ in range(30):
        doubling = (doubling, doubling)
    nested = b")\x01" * 5000 + b"N"
    for code in (marshal.dumps(doubling), nested, b"\xe3" * 100_000):
        with pytest.raises(LimitError):
            load(function("3.6", "arithmetic", code))


def test_one_error_lists_the_unsaved_globals_of_every_layer():
    saved = function("3.7", "refused_globals")
    with pytest.raises(KerasImportError) as caught:
        kerasimport.load(architecture(layer(saved, "first"), layer(saved, "second")))
    assert (
        str(caught.value).count("--define helper=VALUE --define SCALE=VALUE --define backend_module=VALUE")
        == 2
    )


@pytest.mark.parametrize("helper", [ops.square, "tf.square", "keras.backend.square"])
def test_defines_supply_values_modules_and_functions(helper):
    defines = {"helper": helper, "SCALE": 4, "backend_module": "keras.backend"}
    got = run_on_vector(function("3.9", "refused_globals"), defines)
    np.testing.assert_allclose(got, X**2 / 4 + np.tanh(X), rtol=1e-6)


def test_a_dotted_define_supplies_one_attribute():
    defines = {"helper": ops.square, "SCALE": "np.pi", "backend_module.tanh": ops.exp}
    got = run_on_vector(function("3.9", "refused_globals"), defines)
    np.testing.assert_allclose(got, X**2 / np.pi + np.exp(X), rtol=1e-6)


def test_a_function_saved_by_name_is_asked_for():
    saved = {"module": "builtins", "class_name": "function", "config": "halve"}
    with pytest.raises(KerasImportError, match="--define halve="):
        load(saved)
    np.testing.assert_allclose(load(saved, defines={"halve": lambda x: x / 2}).predict(X[None])[0], X / 2)
    with pytest.raises(KerasImportError, match=r"given for 'halve' fails.*kerasimport.ops"):
        load(saved, defines={"halve": lambda x: x.numpy()})


def test_refused_layers_show_their_source():
    names = ["refused_file", "refused_globals", "refused_with"]
    layers = examine(architecture(*(layer(function("3.8", name), name) for name in names))).lowering.layers
    assert [each.source for each in layers] == [
        "lambda x: (open('written.txt', 'w').write('x'), x)[1]",
        "lambda x: helper(x) / SCALE + backend_module.tanh(x)",
        "def f(...): ...  # names open, write",
    ]


def test_bytecode_is_not_among_the_shown_settings():
    (shown,) = examine(architecture(layer(function("3.11", "refused_globals")))).lowering.layers
    assert shown.settings["function"] == "<bytecode>"


def test_the_wrapper_of_a_tensorflow_function_is_explained():
    code = marshalled("3.6", "refused_with").replace(b"\x04open", b"\x0cOpDispatcher")
    with pytest.raises(KerasImportError, match="saved only a wrapper"):
        load(function("3.6", "refused_with", code))


def test_names_in_the_source_stay_on_one_line():
    code = marshalled("3.6", "refused_globals").replace(b"SCALE", b"\x1b[2J\n")
    source = interpreter.describe(interpreter.read_function(function("3.6", "refused_globals", code)))[
        "source"
    ]
    assert source == r"lambda x: helper(x) / \x1b[2J\n + backend_module.tanh(x)"


def test_an_activation_that_is_a_lambda_by_name_only_is_explained():
    saved = {"class_name": "Activation", "config": {"name": "a", "activation": "<lambda>"}}
    with pytest.raises(KerasImportError, match="activation is a lambda"):
        kerasimport.load(architecture(saved))
