import json

import pytest
from click.testing import CliRunner

from kerasimport.cli import main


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
