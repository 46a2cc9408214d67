"""No test accepts an InternalError. `--sample N` runs one test in N, always the same ones."""

import json
import os
import shutil
import zlib

import h5py
import numpy as np
import pytest
from cases import FOLDER
from click.testing import CliRunner

from kerasimport.cli import main
from kerasimport.errors import InternalError

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Tests import ONNX Runtime themselves.


def pytest_addoption(parser):
    parser.addoption("--sample", type=int, default=1, metavar="N", help="run one test in N")


def pytest_collection_modifyitems(config, items):
    items[:] = [item for item in items if zlib.crc32(item.nodeid.encode()) % config.getoption("sample") == 0]


@pytest.fixture(autouse=True)
def bugs(monkeypatch):
    """Each InternalError that is made, even one that is caught. A test that plants a bug takes it out."""
    made = []
    monkeypatch.setattr(InternalError, "__init__", lambda error, *_: made.append(error))
    yield made
    if made:
        raise made[0]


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
    import onnxruntime

    return lambda path: onnxruntime.InferenceSession(str(path), providers=["CPUExecutionProvider"])


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs the command line in a scratch folder, and asserts its exit status."""
    monkeypatch.chdir(tmp_path)

    def invoke(*arguments, status=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return invoke


@pytest.fixture
def architecture(tmp_path):
    """Writes a model of (class, name, sources, config) entries. Its outputs are the layers that none uses."""

    def write(shape, *entries, dtype="float32"):
        first = {"name": "x", "batch_input_shape": [None, *shape], "dtype": dtype}
        layers = [{"class_name": "InputLayer", "name": "x", "config": first, "inbound_nodes": []}]
        for kind, name, sources, config in entries:
            calls = [[[source, 0, 0, {}] for source in sources]]
            layers.append(
                {"class_name": kind, "name": name, "config": {"name": name} | config, "inbound_nodes": calls}
            )
        used = {source for entry in entries for source in entry[2]}
        outputs = [[entry[1], 0, 0] for entry in entries if entry[1] not in used]
        config = {"name": "model", "layers": layers, "input_layers": [["x", 0, 0]], "output_layers": outputs}
        saved = {
            "class_name": "Functional",
            "config": config,
            "keras_version": "2.15.0",
            "backend": "tensorflow",
        }
        path = tmp_path / "model.json"
        path.write_text(json.dumps(saved))
        return path

    return write
