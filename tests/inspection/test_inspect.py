import itertools
import json
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import h5py
import numpy as np
import pytest
from cases import Case

from kerasimport.inspection.summary import Training, read_training

SVG = "{http://www.w3.org/2000/svg}"
HOSTILE = "<script>alert(1)</script>[red]&\x1b[2J\x00\n\u202e"
CONV = {"filters": 2, "kernel_size": 3, "padding": "same", "activation": "relu"}


@pytest.fixture
def facts(cli):
    return lambda *arguments: json.loads(cli("inspect", *arguments, "--json").stdout)


def by_name(facts):
    return {layer["name"]: layer for layer in facts["layers"]}


def test_the_text(cli):
    result = cli("inspect", Case("k215_daily_images").path)
    lines = [" ".join(line.split()) for line in result.stdout.splitlines()]
    assert lines[1:] == [
        "Written by Keras 2.15.0 on tensorflow",
        "Input photo: float32 (?, 7, 6, 3)",
        "Output pool: float32 (?, 2, 2, 2)",
        "Parameters 56 (56 trainable)",
        "",
        "Layer Class Output shape Parameters Window Mode",
        "conv Conv2D (?, 5, 4, 2) 56 3x3 Truncate",
        "pool MaxPooling2D (?, 2, 2, 2) 2x2 /2 Truncate",
        "",
        "Cells that no window reaches:",
        "pool drops the last row of its input",
    ]
    assert result.stderr == ""


def test_resolved_padding(cli, facts, architecture):
    model = architecture([8, None, 1], ("Conv2D", "conv", ["x"], CONV | {"strides": 2}))
    assert by_name(facts(model))["conv"]["window"]["padding"] == [[0, 1], [None, 1]]  # Odd sizes pad 1+1.
    text = cli("inspect", model).stdout
    assert "0+1, ?+1" in text
    assert "drops" not in text


def test_dropped_cells_of_known_and_unknown_sizes(cli, architecture):
    model = architecture([8, None, 1], ("Conv2D", "conv", ["x"], CONV | {"strides": 3, "padding": "valid"}))
    assert "drops the last 2 rows and up to 2 columns of its input" in cli("inspect", model).stdout


def test_nested_layers_and_training(facts):
    pair = facts(Case("k215_daily_pair").path)
    assert [(x["name"], x["dtype"]) for x in pair["inputs"]] == [("age", "float32"), ("group", "int32")]
    assert by_name(pair)["encoder/dense"]["parent"] == "encoder"
    assert by_name(pair)["add"]["inputs"] == ["repeat", "table"]
    assert pair["parameters"] == (3 + 3) + 4 * 3 + (3 * 2 + 2)
    assert pair["training"]["loss"] == {"each": "mse", "peak": "mae"}
    table = facts(Case("k215_daily_table").path)["training"]
    assert (table["loss"], table["optimizer"], table["learning_rate"]) == ("Huber", "SGD", "ExponentialDecay")


def test_other_spellings_of_training():
    function = {"module": "builtins", "class_name": "function", "config": "my_loss"}
    assert read_training({"loss": function, "optimizer": "adam"}) == Training("my_loss", None, "adam", None)
    early = {"loss": "mse", "optimizer": {"name": "SGD", "lr": 0.5}}
    assert read_training(early) == Training("mse", None, "SGD", 0.5)
    assert read_training({"loss": None}) is read_training([]) is None


def test_receptive_fields_against_perturbation(facts):
    case = Case("k215_daily_causal_stack")
    found = facts(case.path)
    x = np.repeat(case.inputs[0][:1], 41, axis=0)
    x[np.arange(40), np.arange(40)] += 1  # Row n has step n disturbed, and the last row none.
    moved = {
        name: abs(y[:-1, -1] - y[-1, -1]).max(1) > 1e-5
        for name, y in case.load().activations(x).items()
        if y.ndim == 3
    }
    for name in ("first", "dilated", "residual", "each", "strided", "by_hand"):
        assert by_name(found)[name]["receptive_field"] == np.ptp(np.flatnonzero(moved[name])) + 1
    assert by_name(found)["late"]["receptive_field"] is None
    assert found["receptive_field"] == {"layer": "by_hand", "steps": 12, "causal": True}


def test_a_stack_that_looks_ahead_is_not_called_causal(facts, architecture):
    model = architecture([9, 1], ("Conv1D", "a", ["x"], CONV), ("Conv1D", "b", ["a"], CONV))
    assert facts(model)["receptive_field"] == {"layer": "b", "steps": 5, "causal": False}


def test_layers_at_fault_are_marked(cli, facts, architecture):
    entries = [
        ("Conv1D", "conv", ["x"], CONV),
        ("Mine", "mine", ["conv"], {}),
        ("Flatten", "flat", ["mine"], {}),
    ]
    model = architecture([4, 1], *entries)
    marked = [line.split()[1] for line in cli("inspect", model).stdout.splitlines() if line.startswith("!")]
    assert marked == ["mine"]
    found = facts(model)
    assert not found["importable"]
    assert [layer["output_shapes"] for layer in found["layers"]] == [[[None, 4, 2]], [], []]
    assert [layer["name"] for layer in found["layers"] if layer["problem"]] == ["mine"]
    assert [y["name"] for y in found["outputs"]] == ["flat"]
    cli("inspect", model, "--plot", "m.svg")
    assert "mine" in "".join(ElementTree.parse("m.svg").find(".//*[@class='fault']").itertext())
    scaffold = cli("inspect", model, "--scaffold").stdout
    assert "Mine" in scaffold
    compile(scaffold, "layers.py", "exec")


def test_a_ragged_input_is_listed_with_a_warning(facts, architecture):
    model = architecture([4], ("Flatten", "flat", ["x"], {}))
    model.write_text(model.read_text().replace('"dtype"', '"ragged": true, "dtype"'))
    found = facts(model)
    assert "ragged" in found["warnings"][0]
    assert [layer["name"] for layer in found["layers"]] == ["flat"]


def test_a_file_whose_graph_cannot_be_read(facts, tmp_path):
    saved = {"class_name": "Mine", "config": {"name": "mine"}, "keras_version": "2.15.0"}
    (tmp_path / "model.json").write_text(json.dumps(saved))
    found = facts(tmp_path / "model.json")
    assert "subclass" in found["problem"]
    assert found["keras_version"] == "2.15.0"


def test_weights_alone_and_weights_that_do_not_fit(cli, facts, architecture):
    shutil.copy(Case("k215_daily_table").path, "weights.h5")
    with h5py.File("weights.h5", "r+") as file:
        del file.attrs["model_config"]
    found = facts("weights.h5")
    assert [array["shape"] for array in found["stored"]] == [[3, 4], [4], [4, 2], [2]]
    assert (found["has_architecture"], found["parameters"]) == (False, 26)
    assert "hidden/kernel" in cli("inspect", "weights.h5").stdout
    assert "no graph to draw" in cli("inspect", "weights.h5", "--plot", "w.svg", status=4).stderr
    model = architecture([4, 1], ("Conv1D", "conv", ["x"], CONV))
    assert "do not fit" in facts(model, "--weights", "weights.h5")["problem"]


def test_hostile_names_stay_text(cli, facts, architecture):
    model = architecture([4], (HOSTILE, HOSTILE, ["x"], {}))
    text = cli("inspect", model).stdout
    assert r"<script>alert(1)</script>[red]&\x1b[2J\x00\n\u202e" in text
    assert all(c.isprintable() or c == "\n" for c in text)
    assert facts(model)["layers"][0]["name"] == HOSTILE
    for target in ("m.svg", "m.html"):
        cli("inspect", model, "--plot", target)
        assert "<script" not in Path(target).read_text()
    assert "<script>alert(1)</script>[red]&" in "".join(ElementTree.parse("m.svg").getroot().itertext())


def test_a_long_residual_network_is_wrapped_without_overlaps(cli, architecture):
    entries, last = [], "x"
    for n in range(30):
        entries += [
            ("Conv1D", f"a{n}", [last], CONV),
            ("BatchNormalization", f"norm{n}", [f"a{n}"], {"axis": -1, "epsilon": 1e-3}),
            ("Conv1D", f"b{n}", [f"norm{n}"], CONV),
            *[("Conv1D", f"side{n}", [last], CONV)] * (n % 2),
            ("Add", f"sum{n}", [f"b{n}", f"side{n}" if n % 2 else last], {}),
        ]
        last = f"sum{n}"
    assert cli("inspect", architecture([8, 2], *entries), "--plot", "m.svg").stdout == ""
    root = ElementTree.parse("m.svg").getroot()
    width, height = int(root.get("width")), int(root.get("height"))
    assert 0.5 < width / height < 2
    assert {entry[1] for entry in entries} <= {text.text for text in root.iter(f"{SVG}text")}

    def offset(group):
        return np.array(group.get("transform")[10:-1].split(), float)

    boxes = []
    for column in root.findall(f"{SVG}g"):
        for card in column.findall(f"{SVG}g"):
            corner = offset(column) + offset(card)
            boxes.append((corner, corner + np.array([card[0].get("width"), card[0].get("height")], float)))
    assert all((low >= 0).all() and (high <= (width, height)).all() for low, high in boxes)
    assert not any((a[0] < b[1]).all() and (b[0] < a[1]).all() for a, b in itertools.combinations(boxes, 2))


def test_the_drawing_shows_nested_models_and_wrapped_layers(cli):
    cli("inspect", Case("k215_daily_pair").path, "--plot", "m.svg")
    texts = {text.text for text in ElementTree.parse("m.svg").iter(f"{SVG}text")}
    assert {"Inside encoder", "dense", "inner", "age", "group", "peak"} <= texts
    assert (
        "must end in .svg or .html"
        in cli("inspect", Case("k215_daily_pair").path, "--plot", "m.png", status=2).stderr
    )


def test_a_layer_that_is_called_on_its_own_result_is_drawn(cli, architecture):
    model = architecture(
        [2], ("Dense", "twice", ["x"], {"units": 2, "activation": "relu"}), ("Flatten", "flat", ["twice"], {})
    )
    saved = json.loads(model.read_text())
    saved["config"]["layers"][1]["inbound_nodes"].append([["flat", 0, 0, {}]])
    saved["config"]["output_layers"] = [["twice", 1, 0]]
    model.write_text(json.dumps(saved))
    cli("inspect", model, "--plot", "m.svg")
    assert "also called on" in Path("m.svg").read_text()


@pytest.mark.parametrize("name", ["inspect", "run"])
def test_help_has_an_example(cli, name):
    assert f"  kerasimport {name} model.h5" in cli(name, "--help").stdout


def test_inspect_imports_nothing_heavy(tmp_path):
    script = (
        "import sys; from kerasimport.cli import main; main(sys.argv[1:], standalone_mode=False); "
        "print(sorted({'onnx', 'onnxruntime', 'dask', 'PIL', 'rich'} & set(sys.modules)))"
    )
    arguments = ["inspect", Case("k215_daily_pair").path, "--plot", tmp_path / "m.html"]
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=True
    )
    assert done.stdout == "[]\n"
