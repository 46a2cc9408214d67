import json
import shutil

import h5py
import numpy as np
import onnxruntime
import pytest
from cases import FOLDER
from click.testing import CliRunner

from kerasimport.cli import main


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Runs a command, given as one line, in a scratch folder. Asserts its exit status."""
    monkeypatch.chdir(tmp_path)
    runner = CliRunner()

    def run(line, *more, status=0):
        result = runner.invoke(main, [*line.split(), *map(str, more)], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture
def copy_case(tmp_path):
    """Copies a fixture's files into the scratch folder, or into a folder inside it."""
    return lambda name, to="": shutil.copytree(FOLDER / name, tmp_path / to, dirs_exist_ok=True)


@pytest.fixture
def causal(copy_case):
    return copy_case("k215_causal_conv1d_k3_s1_d2")


@pytest.fixture
def digits(copy_case):
    return copy_case("k215_digits")


@pytest.fixture
def sequential(tmp_path):
    """Writes a Sequential of (class, config, weights) entries to model.h5. The layers are l0, l1, ..."""

    def write(shape, *entries, dtype="float32", batch=None):
        first = {"name": "x", "batch_input_shape": [batch, *shape], "dtype": dtype}
        layers = [{"class_name": "InputLayer", "config": first}]
        with h5py.File(tmp_path / "model.h5", "w") as file:
            for number, (kind, config, *weights) in enumerate(entries):
                layers.append({"class_name": kind, "config": {"name": f"l{number}", **config}})
                group = file.create_group(f"model_weights/l{number}")
                group.attrs["weight_names"] = [f"w{index}" for index in range(len(weights))]
                group.update({f"w{index}": np.float32(value) for index, value in enumerate(weights)})
            file["model_weights"].attrs["layer_names"] = [f"l{number}" for number in range(len(entries))]
            saved = {"class_name": "Sequential", "config": {"name": "model", "layers": layers}}
            file.attrs.update(model_config=json.dumps(saved), keras_version="2.15.0", backend="tensorflow")
        return tmp_path / "model.h5"

    return write


@pytest.fixture
def session():
    return lambda path: onnxruntime.InferenceSession(str(path), providers=["CPUExecutionProvider"])
