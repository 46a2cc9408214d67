"""Supplying converters, and the scaffold. The fixtures compare the documented ones with Keras."""

import ast
import json
import pydoc
import re
import sys
import types

import pytest
from cases import FOLDER, Case
from recorded_bytecode import X, architecture, function, layer

import kerasimport
from kerasimport import KerasImportError, converts, ops
from kerasimport.inspection.scaffold import scaffold
from kerasimport.loading import LoadOptions, examine

DOUBLING = "from kerasimport import converts\n\n@converts('Scale')\ndef scale(layer, x):\n    return x * 2\n"


def custom(class_name="Scale", name="scale", **entry):
    return architecture({"class_name": class_name, "config": {"name": name}, **entry})


def factor(model, converters=()):
    return float(kerasimport.load(model, converters=converters).predict(X[None])[0, 0] / X[0])


def scaling(by, *classes, **target):
    return converts(*classes, **target)(lambda layer, x: x * by)


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "my layers.py"
    path.write_text(DOUBLING)
    return path


def test_every_form_of_converters(file):
    module = types.ModuleType("mine")
    module.CONVERTERS = [scaling(4, "Scale")]
    assert factor(custom(), scaling(3, "Scale")) == 3
    assert factor(custom(), file) == factor(custom(), str(file)) == 2
    assert factor(custom(), module) == 4
    assert factor(custom(), [file, [module]]) == 4
    assert factor(custom(), [scaling(5, layer="scale"), file]) == 5


def test_converters_do_not_leak_into_another_load(file):
    factor(custom(), file)
    assert not [name for name in sys.modules if "kerasimport_supplied" in name]
    with pytest.raises(KerasImportError, match="but not its code"):
        factor(custom())
    assert factor(custom("Identity"), scaling(3, "Identity")) == 3
    assert factor(custom("Identity")) == 1


def test_a_converter_replaces_a_lambda_that_cannot_be_read():
    model = architecture(layer(function("3.8", "refused_file")))
    assert factor(model, scaling(7, layer="f")) == 7
    assert not kerasimport.load(model, converters=scaling(7, layer="f")).warnings


@pytest.mark.parametrize(
    "model", [custom("Mine>Identity"), custom("Identity", module=None, registered_name="Identity")]
)
def test_somebody_s_own_class_is_not_taken_for_keras_s(model):
    with pytest.raises(KerasImportError, match="a custom layer"):
        factor(model)
    assert factor(model, scaling(3, "Identity")) == 3


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("x = 1\ndef (", "fails at line 2: SyntaxError"),
        ("\n\nimport no_such_module", "fails at line 3: ModuleNotFoundError"),
        ("def scale(layer, x): ...", "holds no converter"),
        (DOUBLING.replace("x * 2", "y"), r"fails at .*my layers.py, line 5: NameError"),
        (DOUBLING.replace("x * 2", "x + x[:, :3]"), r"\(.*my layers.py, line 5\)"),
        (DOUBLING.replace("layer, x", "x"), r"my layers.py, line 3: TypeError"),
        (DOUBLING.replace("('Scale')", ""), "line 3.*Say what the function converts"),
    ],
)
def test_a_broken_file_is_blamed_by_line(file, text, words):
    file.write_text(text)
    with pytest.raises(KerasImportError, match=words):
        factor(custom(), file)


def test_wrong_kinds_of_converters_are_explained(tmp_path):
    with pytest.raises(KerasImportError, match=r"absent\.py cannot be read"):
        factor(custom(), tmp_path / "absent.py")
    with pytest.raises(KerasImportError, match="decorated with"):
        factor(custom(), {"Scale": abs})


def install(folder, package, source):
    (folder / f"{package}.py").write_text(source)
    (info := folder / f"{package}-1.dist-info").mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[kerasimport.converters]\nlayers = {package}\n")


def test_entry_points(tmp_path, monkeypatch):
    install(tmp_path, "doubling_layers", DOUBLING)
    install(tmp_path, "other_layers", DOUBLING.replace("'Scale'", "'Contested'"))
    install(tmp_path, "rival_layers", DOUBLING.replace("'Scale'", "'Contested'"))
    monkeypatch.syspath_prepend(tmp_path)
    assert factor(custom()) == 2
    assert factor(custom(), scaling(3, "Scale")) == 3
    with pytest.raises(KerasImportError, match="other_layers and rival_layers both"):
        factor(custom("Contested"))


def test_a_broken_entry_point_stops_only_the_loads_that_need_one(tmp_path, monkeypatch):
    install(tmp_path, "broken_layers", "1 / 0")
    monkeypatch.syspath_prepend(tmp_path)
    assert factor(custom("Identity")) == 1
    with pytest.raises(KerasImportError, match=r"'broken_layers' cannot be loaded.*ZeroDivisionError"):
        factor(custom())


@pytest.mark.parametrize("name", ["k215_custom_layers_h5", "k3_custom_layers_keras"])
def test_the_scaffold_lists_what_is_missing_and_raises_until_finished(name, file):
    path = Case(name).path
    text = scaffold(examine(path).lowering)
    for wanted in (
        '"AttentionPooling"',
        '"TransformerBlock"',
        '"Sampling"',
        'activation="soft_gate"',
        'layer="rnn"',
    ):
        assert f"@converts({wanted})" in text
    assert 'layer["units"] is 3' in text
    assert re.search(r"weight\(.*\(4, 3\)\).*\n.*weight\(.*\(3,\)\).*\n.*weight\(.*\(3, 1\)\)", text)
    file.write_text(text)
    with pytest.raises(KerasImportError, match=r"line \d+: NotImplementedError"):
        kerasimport.load(path, converters=file)


CONTAINERS = [name.name for name in sorted(FOLDER.glob("k*_custom_layers_*"))]


def finished_scaffold(case):
    """The block's `sublayer` lines as they are written, with what only its code knows."""
    text = scaffold(examine(case.path).lowering).partition("def transformer_block")[2].partition("raise")[0]
    lines = re.findall(r"\w+ = (layer\.sublayer\(.*)\)", text)
    more = ["", ", activation='relu'", "", ", epsilon=1e-6", ", epsilon=1e-6"]
    parts = ", ".join(f"{line}{rest})" for line, rest in zip(lines, more, strict=True))
    return (
        "from kerasimport import converts\n"
        "@converts('TransformerBlock', inert=('width', 'heads', 'hidden', 'rate'))\n"
        f"def block(layer, x):\n    attention, hidden, output, first, second = {parts}\n"
        "    x = first(x + attention(x, x))\n    return second(x + output(hidden(x)))\n"
    )


@pytest.mark.parametrize("name", CONTAINERS)
@pytest.mark.filterwarnings("ignore:.*draws a sample")
def test_the_scaffolds_sublayers_bind_and_a_wrong_name_lists_the_stored_ones(name, file):
    case = Case(name)
    converters, text = [FOLDER.parent / "documented_converters.py", file], finished_scaffold(case)
    file.write_text(text)
    case.check(kerasimport.load(case.path, converters=converters).predict(case.inputs))
    if case.path.suffix != ".h5":  # Which goes by order.
        file.write_text(text.replace('sublayer("attention"', 'sublayer("atention"'))
        with pytest.raises(KerasImportError, match=r"under 'atention'.*/attention/.*/norms/"):
            kerasimport.load(case.path, converters=converters)


def test_ops_say_what_was_meant():
    for theirs, ours in {
        "reduce_sum": "sum",
        "dot": "matmul",
        "concat": "concatenate",
        "sofmax": "softmax",
    }.items():
        with pytest.raises(AttributeError, match=rf"Did you mean ops\.{ours}\b"):
            getattr(ops, theirs)
    with pytest.raises(KerasImportError, match=r"write ops\.arange\(12\)"):
        ops.arange(0, 12)
    assert [name for name in ops.__all__ if getattr(getattr(ops, name), "__name__", "") == "<lambda>"] == []
    assert "exp(x: " in pydoc.plain(pydoc.render_doc(ops.exp))


@pytest.mark.parametrize("name", ['a")\nimport os #', "'\"\\", "class", "层\r\u2028\x1b[0m", "ops", "9"])
def test_names_from_the_file_stay_text_in_the_scaffold(name, file):
    model = architecture({"class_name": name, "config": {"name": name, name: name}})
    text = scaffold(examine(model).lowering)
    tree = ast.parse(text)
    assert [type(node) for node in tree.body] == [ast.Expr, ast.ImportFrom, ast.FunctionDef]
    assert [type(node) for node in tree.body[2].body] == [ast.Raise]
    assert tree.body[2].decorator_list[0].args[0].value == name
    assert text.isascii()


def test_a_subclassed_model_is_explained():
    with pytest.raises(KerasImportError, match="subclassed Model"):
        kerasimport.load(json.dumps({"class_name": "Net", "config": {}, "keras_version": "2.15.0"}).encode())


@pytest.mark.parametrize(
    ("class_name", "given", "spelled_out"),
    [
        ("SimpleRNN", {"units": 2}, {"activation": "tanh"}),
        ("GRU", {"units": 2}, {"activation": "tanh", "recurrent_activation": "sigmoid", "reset_after": True}),
        ("MaxPooling1D", {}, {"pool_size": 2}),
    ],
)
def test_a_declared_sublayer_takes_the_defaults_of_keras(class_name, given, spelled_out):
    declared = {"class_name": class_name, "config": given}
    converter = converts("Scale")(lambda layer, x: layer.sublayer("inner", declared)(x[..., None]))
    inner = examine(custom(), LoadOptions(converters=converter)).lowering.layers[-1]
    assert (inner.class_name, inner.settings) == (class_name, inner.settings | spelled_out)


def as_keras_3_saves_in_h5(class_name, **config):
    """Without `module`, and for a class whose config lacks `trainable`."""
    x = {"class_name": "__keras_tensor__", "config": {"keras_history": ["x", 0, 0]}}
    first = {"class_name": "InputLayer", "name": "x", "config": {"batch_shape": [None, 4]}}
    calls = [{"args": [x], "kwargs": {}}]
    second = {"class_name": class_name, "config": {"name": "y", **config}, "inbound_nodes": calls}
    graph = {"layers": [first, second], "input_layers": ["x", 0, 0], "output_layers": ["y", 0, 0]}
    return json.dumps({"class_name": "Functional", "config": graph, "keras_version": "3.16.0"}).encode()


def test_a_layer_without_trainable_is_not_taken_for_an_op():
    assert factor(as_keras_3_saves_in_h5("Scale"), scaling(3, "Scale")) == 3
    bins = kerasimport.load(as_keras_3_saves_in_h5("Discretization", bin_boundaries=[0, 3]))
    assert bins.predict(X[None]).tolist() == [[1, 0, 1, 2]]
    dropout = kerasimport.load(as_keras_3_saves_in_h5("SpatialDropout1D", rate=0.3))
    assert dropout.predict(X[None]).tolist() == X[None].tolist()
