import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

from kerasimport.cli import COMMANDS
from kerasimport.export.onnx.model import OnnxModel
from kerasimport.workflows import conversion

CHECKED = "convert model.h5 --check inputs_and_outputs.h5"


def alter_prediction(by=1e-3):
    with h5py.File("inputs_and_outputs.h5", "r+") as file:
        file["predictions/classes"][1, 4, 2] += by


def test_a_checked_file_gives_what_keras_gave(command, causal, session):
    report = command(CHECKED).stdout
    assert "numpy vs stored" in report
    assert "ONNX vs stored" in report
    with np.load("expected.npz") as stored:
        (y,) = session("model.onnx").run(None, {"conv_input": stored["input_0"]})
        np.testing.assert_allclose(y, stored["output_0"], atol=1e-6)


@pytest.mark.parametrize("by", [1e-3, np.nan])
def test_one_altered_prediction_fails_and_writes_nothing(command, causal, by):
    alter_prediction(by)
    before = set(causal.iterdir())
    result = command(CHECKED, status=1)
    assert "[1, 4, 2]" in result.stdout
    assert "was not written" in result.stderr
    assert set(causal.iterdir()) == before


def test_the_printed_tolerance_does_pass(command, causal):
    alter_prediction()
    advice = command(CHECKED, status=1).stdout.partition("would pass with ")[2].partition(".\n")[0]
    command(f"{CHECKED} {advice}")
    assert Path("model.onnx").exists()


def test_failure_and_ctrl_c_leave_an_earlier_file_alone(command, causal, monkeypatch):
    command("convert model.h5 --no-check --opset 13")
    earlier = Path("model.onnx").read_bytes()
    before = set(causal.iterdir())
    alter_prediction()
    command(CHECKED, status=1)

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(conversion, "check_file", interrupt)
    assert "Interrupted" in command("convert model.h5", status=130).stderr
    assert Path("model.onnx").read_bytes() == earlier
    assert set(causal.iterdir()) == before


@pytest.mark.parametrize("name", ["model.h5", "inputs_and_outputs.h5"])
def test_no_input_is_overwritten(command, causal, name):
    before = Path(name).read_bytes()
    assert "also an input" in command(f"{CHECKED} -o {name}", status=2).stderr
    assert Path(name).read_bytes() == before


def test_the_random_check_says_what_it_shows(command, digits):
    first = command("convert model.h5").stdout
    assert "checks the export and not the import" in first
    assert command("convert model.h5").stdout == first


def test_the_random_check_catches_a_wrong_export(command, digits, monkeypatch):
    import onnx

    def faulty_save(exported, path, save=OnnxModel.save):
        save(exported, path)
        model = onnx.load(path)
        next(node for node in model.graph.node if node.op_type == "Relu").op_type = "Abs"
        onnx.save(model, path)

    monkeypatch.setattr(OnnxModel, "save", faulty_save)
    assert "The first layer that differs, ONNX vs numpy" in command("convert model.h5", status=1).stdout
    assert not Path("model.onnx").exists()


def test_an_invalid_export_is_our_bug(command, digits, monkeypatch, bugs):
    monkeypatch.setattr(OnnxModel, "save", lambda _, path: path.write_bytes(b"no protobuf"))
    command("convert model.h5", status=5)
    assert "cannot load the model" in str(bugs.pop().__cause__)
    assert not Path("model.onnx").exists()


@pytest.mark.parametrize("option", ["--input-shape=image={},8,8,1", "--limit=layers={}"])
def test_a_number_of_too_many_digits(command, digits, option):
    command("convert model.h5", option.format("9" * 5000), status=2)


def test_without_onnxruntime_it_checks_what_it_can(command, causal, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    result = command(CHECKED)
    assert "numpy vs stored" in result.stdout
    assert "not checked" in result.stderr
    assert "[cpu]" in result.stderr
    assert "Passed" not in command("convert model.h5 -o random.onnx").stdout
    assert Path("random.onnx").read_bytes() == Path("model.onnx").read_bytes()
    alter_prediction()
    command(f"{CHECKED} -o bad.onnx", status=1)


@pytest.mark.parametrize("name", ["missing.h5", "empty.h5", "cut.h5", "case.json", "folder"])
@pytest.mark.parametrize("line", ["convert {}", "convert {} -o out.onnx", "verify {} expected.npz"])
def test_a_bad_model_gets_one_message(command, digits, name, line):
    Path("empty.h5").touch()
    Path("cut.h5").write_bytes(Path("model.h5").read_bytes()[:5000])
    Path("folder").mkdir()
    result = command(line.format(name), status=3)
    assert result.stderr.startswith("Error: ")
    assert name in result.stderr
    assert not result.stdout


def test_many_models_keep_their_places_and_outlast_a_bad_one(command, copy_case):
    copy_case("k215_digits", "models/a")
    copy_case("k215_causal_conv1d_k2_s1_d1", "models/c")
    Path("models/b.h5").write_text("no model")
    result = command("convert models -o out", status=3)
    assert "2 ok, 0 failed, 1 with errors" in result.stdout
    assert "check on expected.npz" in result.stdout
    assert sorted(path.as_posix() for path in Path("out").rglob("*.*")) == [
        "out/a/model.onnx",
        "out/c/model.onnx",
    ]
    command("convert models/a/model.h5 models/c/model.h5 --no-check")
    assert Path("models/a/model.onnx").read_bytes() == Path("out/a/model.onnx").read_bytes()


@pytest.mark.parametrize(
    "line",
    [
        "convert model.h5 --no-check --check expected.npz",
        "convert model.h5 other.h5 -o one.onnx",
        "convert model.h5 model.keras",
        "convert model.h5 --limit depth=3",
        "convert model.h5 --define SCALE",
        "convert model.h5 --atol -1",
        "verify model.h5",
    ],
)
def test_wrong_usage(command, digits, line):
    command(line, status=2)
    assert not list(digits.glob("*.onnx"))


def test_names_from_a_file_cannot_steer_the_terminal(command, sequential):
    sequential([2], ("ReLU", {"name": "[bold]\x1b[2Jy"}))
    assert "[bold]\\x1b[2Jy" in command("convert model.h5").stdout


@pytest.mark.parametrize("name", COMMANDS)
def test_each_help_has_an_example(command, name):
    assert f"kerasimport {name} " in command(f"{name} --help").stdout.partition("Example")[2]


def test_help_imports_no_onnx():
    arguments = [sys.executable, "-X", "importtime", "-m", "kerasimport", "--help"]
    done = subprocess.run(arguments, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"onnx", "onnxruntime", "rich"}
