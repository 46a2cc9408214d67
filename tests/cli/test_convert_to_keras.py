"""`convert -o new.keras`: what may be replaced, and the check by reading back and in real Keras."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from kerasimport.export.keras3.entries import EntryWriter

WRITE = "convert model.h5 -o new.keras"
NEW = Path("new.keras")


@pytest.mark.parametrize(("options", "path"), [("-o new.keras", "new.keras"), ("--to keras", "model.keras")])
def test_the_suffix_or_the_option_chooses(command, causal, options, path):
    before = set(Path().iterdir())
    result = command(f"convert model.h5 {options} --check expected.npz")
    assert set(Path().iterdir()) - before == {Path(path)}
    assert "read back vs stored" in result.stdout
    assert zipfile.ZipFile(path).namelist() == ["metadata.json", "config.json", "model.weights.h5"]


@pytest.mark.parametrize(
    "options",
    ["--to keras -o new.h5", "--to keras -o new.kers", "--to onnx -o new.keras", "--to keras --streaming"],
)
def test_options_that_do_not_fit_write_nothing(command, causal, options):
    before = set(causal.iterdir())
    command(f"convert model.h5 {options}", status=2)
    assert set(causal.iterdir()) == before


def test_the_same_model_gives_the_same_bytes(command, copy_case):
    copy_case("k224_nesting")
    command(f"{WRITE} --no-check")
    first = NEW.read_bytes()
    again = [sys.executable, "-m", "kerasimport", *WRITE.split(), "--no-check"]
    subprocess.run(again, env=os.environ | {"PYTHONHASHSEED": "7"}, check=True)
    assert NEW.read_bytes() == first


def test_only_an_unchanged_file_of_ours_is_replaced(command, causal):
    command(f"{WRITE} --no-check")
    with zipfile.ZipFile(NEW, "a") as archive:
        archive.writestr("notes.txt", "trained")
    changed = NEW.read_bytes()
    command(f"{WRITE} --no-check", status=2)
    assert NEW.read_bytes() == changed
    command(f"{WRITE} --no-check --force")
    assert NEW.read_bytes() != changed


def test_the_source_is_never_replaced(command, copy_case):
    source = copy_case("k3_recurrent_layers") / "model.keras"
    before = source.read_bytes()
    command("convert model.keras --to keras --force", status=2)
    assert source.read_bytes() == before


def test_a_wrong_file_is_not_written(command, causal, monkeypatch):
    weights = EntryWriter.weights
    monkeypatch.setattr(
        EntryWriter, "weights", lambda self: ((k, w if w is None else w * 1.01) for k, w in weights(self))
    )
    command(WRITE, status=1)
    assert not NEW.exists()


def test_states_are_checked(command, copy_case):
    copy_case("k215_stateful_layers")
    assert "state_0_next" in command(WRITE).stdout


@pytest.mark.parametrize("name", ["k215_digits", "k215_stateful_layers"])
def test_real_keras_runs_it(command, copy_case, name):
    keras = pytest.importorskip("keras")
    copy_case(name)
    result = command(f"{WRITE} --python", sys.executable)
    assert "Keras 3 vs numpy" in result.stdout
    assert f"Keras {keras.__version__} on {keras.backend.backend()}" in result.stdout
