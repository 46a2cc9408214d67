"""The applications in fixtures/apps, unchanged but for `install()`, give what they gave in real Keras."""

import json
import subprocess
import sys

import pytest
from cases import FOLDER

APPS = FOLDER.parent / "apps"
EXPECTED = sorted(APPS.glob("*/*.expected.json"))
RUNNER = """
import runpy, sys
import kerasimport.keras
if sys.argv[1] == "numpy":
    sys.modules["onnxruntime"] = None
kerasimport.keras.install()
sys.path.insert(0, "..")
from helpers import as_json
ended = {name: runpy.run_path(f"../{name}.py", run_name="__main__") for name in sys.argv[2:]}
print(as_json({name: names["results"] for name, names in ended.items()}))
"""


@pytest.fixture(scope="module")
def results():
    found = {}

    def of(folder, engine):
        if (folder, engine) not in found:
            names = [path.name.partition(".")[0] for path in EXPECTED if path.parent == folder]
            command = [sys.executable, "-B", "-W", "error::UserWarning", "-c", RUNNER, engine, *names]
            found[folder, engine] = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert found[folder, engine].returncode == 0, found[folder, engine].stderr
        return json.loads(found[folder, engine].stdout)

    return of


def flat(value, path=""):
    if not (value and isinstance(value, dict | list)):
        return {path: str(value) if isinstance(value, dict | list) else value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {inner: leaf for key, item in items for inner, leaf in flat(item, f"{path}/{key}").items()}


@pytest.mark.parametrize("engine", ["onnxruntime", "numpy"])
@pytest.mark.parametrize(
    "expected", EXPECTED, ids=lambda path: f"{path.parent.name}-{path.name.partition('.')[0]}"
)
def test_an_application_gives_what_it_gave_in_keras(results, expected, engine):
    got = results(expected.parent, engine)[expected.name.partition(".")[0]]
    wanted = flat(json.loads(expected.read_text()))
    close = {key: pytest.approx(x, rel=2e-5, abs=2e-6) for key, x in wanted.items() if isinstance(x, float)}
    assert flat(got) == wanted | close
