"""`convert --to`: choosing a format, what may be replaced, and the check in the real framework."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from kerasimport.export.torch import writing
from kerasimport.workflows import running

WRITE = "convert model.h5 --to torch -o net --no-check"
CODE, WEIGHTS = Path("net/model.py"), Path("net/model.safetensors")


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("options", "folder"), [("-o net", "net"), ("-o a/b/", "a/b"), ("-o .", "."), ("", "model_torch")]
)
def test_the_folder_holds_code_and_weights(command, digits, options, folder):
    before = contents()
    result = command(f"convert model.h5 --to TORCH --no-check {options}")
    assert contents().keys() - before.keys() == {Path(folder, "model.py"), Path(folder, "model.safetensors")}
    assert str(Path(folder, "model.safetensors")) in result.stderr


@pytest.mark.parametrize(
    "options",
    [
        *(
            "--to torch -o net.onnx",
            "--to torch -o net.pt",
            "--to torch -o model.h5",
            "--to torch -o case.json",
        ),
        *("-o net.py", "--to caffe", "--python python3", "--to torch --no-check --python python3"),
        *("--to torch --opset 13", "--to torch --dtype float16", "--to torch --streaming"),
    ],
)
def test_options_that_do_not_fit_write_nothing(command, digits, options):
    before = set(digits.iterdir())
    command(f"convert model.h5 {options}", status=2)
    assert set(digits.iterdir()) == before


def test_the_same_model_gives_the_same_bytes(command, digits):
    command(WRITE)
    first = CODE.read_bytes(), WEIGHTS.read_bytes()
    elsewhere = [
        "-m",
        "kerasimport",
        "convert",
        digits / "model.h5",
        "--to",
        "torch",
        "--no-check",
        "-o",
        "net",
    ]
    subprocess.run([sys.executable, *elsewhere], env=os.environ | {"PYTHONHASHSEED": "7"}, check=True)
    assert (CODE.read_bytes(), WEIGHTS.read_bytes()) == first
    assert WEIGHTS.stat().st_mode == CODE.stat().st_mode


def edit_code():
    CODE.write_text(CODE.read_text().replace("0.1", "0.2"))


def train_weights():
    """As a careful user would, who keeps the metadata."""
    with safe_open(WEIGHTS, "numpy") as file:
        metadata = file.metadata()
    tensors = load_file(WEIGHTS)
    save_file(tensors | {"digit.bias": tensors["digit.bias"] + np.float32(1)}, WEIGHTS, metadata)


def keep_only_other_weights():
    CODE.unlink()
    WEIGHTS.write_bytes(b"mine")


@pytest.mark.parametrize("change", [edit_code, train_weights, keep_only_other_weights])
def test_only_force_replaces_what_was_changed(command, digits, change):
    command(f"{WRITE} --outputs pool")
    Path("net/train.py").write_text("mine")
    command(WRITE)
    ours = contents()
    change()
    theirs = contents()
    assert "--force" in command(WRITE, status=2).stderr
    assert contents() == theirs
    command(f"{WRITE} --force")
    assert contents() == ours


def test_an_edit_during_the_export_is_kept(command, digits, monkeypatch):
    command(WRITE)
    write = writing.write_module
    monkeypatch.setattr(writing, "write_module", lambda *args: edit_code() or write(*args))
    command(WRITE, status=2)
    assert "0.2" in CODE.read_text()


def test_a_failure_leaves_no_folder(command, digits):
    before = set(digits.iterdir())
    command("convert model.h5 --to torch -o a/b --outputs nothing", status=2)
    assert set(digits.iterdir()) == before


def test_many_models_get_a_folder_each(command, copy_case):
    copy_case("k215_digits", "models/a")
    copy_case("k215_daily_table", "models/b")
    command("convert models --to torch -o out --no-check")
    assert sorted(Path("out").rglob("*.py")) == [Path(f"out/{name}/model_torch/model.py") for name in "ab"]


def test_token_ids_come_with_their_vocabulary(command, copy_case):
    copy_case("k215_text_longest")
    (model,) = Path().glob("model*")
    for _ in range(2):
        command(f"convert {model} --to torch -o net --from-token-ids --no-check")
    assert "[UNK]" in Path("net/model.vocabulary.json").read_text()


def test_without_pytorch_the_report_says_that_nothing_ran(command, digits, monkeypatch):
    monkeypatch.setattr(running, "find_spec", lambda name: None)
    result = command("convert model.h5 --to torch -o net --check expected.npz")
    assert "numpy vs stored" in result.stdout
    assert "PyTorch vs" not in result.stdout
    assert "was not run" in result.stderr
    assert "--python" in result.stderr
    assert CODE.exists()


def test_an_interpreter_without_the_framework_is_an_error(command, digits, tmp_path, monkeypatch):
    (tmp_path / "torch.py").write_text("raise ImportError('none here')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert (
        "none here" in command("convert model.h5 --to torch -o net --python", sys.executable, status=4).stderr
    )
    assert "nowhere" in command("convert model.h5 --to torch -o net --python nowhere", status=4).stderr
    assert not Path("net").exists()


@pytest.mark.parametrize("case", ["k215_digits", "k215_stateful_layers"])
def test_the_check_runs_the_code_in_pytorch(command, copy_case, case):
    torch = pytest.importorskip("torch")
    copy_case(case)
    (model,) = Path().glob("model*")
    report = command(f"convert {model} --to torch -o net --check expected.npz").stdout
    assert "PyTorch vs stored" in report
    assert f"run in PyTorch {torch.__version__}" in report
    assert {path.name for path in Path("net").iterdir()} == {CODE.name, WEIGHTS.name}


@pytest.mark.parametrize(
    ("right", "wrong", "words"),
    [("eps=0.001", "eps=0.1", "is 'norm'"), ("x.flatten(1)", "x.flatten(2)", "could not be computed")],
)
def test_wrong_code_fails_the_check_and_is_not_written(command, digits, monkeypatch, right, wrong, words):
    pytest.importorskip("torch")
    write = writing.write_module

    def spoilt(*args):
        written = write(*args)
        return written._replace(code=written.code.replace(right, wrong))

    monkeypatch.setattr(writing, "write_module", spoilt)
    assert words in command("convert model.h5 --to torch -o net --python", sys.executable, status=1).stdout
    assert not Path("net").exists()


def test_what_stands_before_a_saturated_activation_is_compared(command, sequential):
    pytest.importorskip("torch")
    sequential([3], ("Dense", {"units": 2, "activation": "sigmoid"}, np.full((3, 2), 1e-9), [50, -50]))
    assert "before l0  PyTorch vs numpy" in command("convert model.h5 --to torch -o net").stdout
