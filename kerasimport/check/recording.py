"""Records inputs, activations and outputs, from the executor or from the real Keras."""

import ast
import json
import os
import shutil
import subprocess
import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kerasimport.check.probe import Probe, probe_on
from kerasimport.check.random_inputs import random_probe
from kerasimport.check.stored import Arrays, Stored, recordings, without_objects, write_stored
from kerasimport.errors import KerasImportWarning, UnsupportedError, UsageError
from kerasimport.importer.lowered import LoweredModel
from kerasimport.ir import NDArray
from kerasimport.ir.types import STRING
from kerasimport.limits import Limits
from kerasimport.spec.releases import MULTI_BACKEND, TF_KERAS
from kerasimport.support.staging import Destination, staged
from kerasimport.version import VERSION

_SCRIPT = Path(__file__).with_name("keras_recorder.py")
_PACKAGES, _TF_KERAS_PACKAGES = ["keras", "tensorflow.keras"], ["tf_keras", "tensorflow.keras", "keras"]
_LINES_SHOWN = 5
_RANDOM_ROWS = 4  # Every activation of each is stored.


@dataclass(frozen=True)
class RandomInputs:
    limits: Limits
    rows: int | None
    seed: int


@dataclass(frozen=True)
class RealKeras:
    """An interpreter, and the files for its Keras to load, which runs any code that they hold."""

    python: str
    model: Path
    weights: Path | None


def record(
    model: LoweredModel,
    inputs: Arrays | RandomInputs,
    destination: Destination,
    keras: RealKeras | None,
    *,
    activations: bool,
) -> Stored:
    kind = recordings(destination.path, from_keras=bool(keras))
    with staged(destination.sparing(*model.origin.files), kind) as scratch:
        if isinstance(inputs, RandomInputs):
            outputs = list(model.network.outputs.values())
            sizes = {"batch": inputs.rows} if inputs.rows else {}
            probe = random_probe(
                model, outputs, inputs.limits, sizes=sizes, seed=inputs.seed, most_rows=_RANDOM_ROWS
            )
        else:
            probe = probe_on(model, inputs)
        network = model.network
        layers = network.activations if activations else {}
        if keras:
            results, found, author = _from_keras(probe, keras, list(layers))
        else:
            results, author = probe.fetch(network.outputs.values()), f"kerasimport {VERSION}"
            found = dict(zip(layers, probe.fetch(layers.values()), strict=True))
        given = dict(zip(network.inputs, probe.inputs, strict=True))
        stored = Stored(given, dict(zip(network.outputs, results, strict=True)), found, recorded_by=author)
        write_stored(stored, scratch)
    return stored


def _from_keras(probe: Probe, keras: RealKeras, wanted: list[str]) -> tuple[list[NDArray], Arrays, str]:
    """The outputs, those of the `wanted` layers that Keras gives, and which Keras that is."""
    if (interpreter := shutil.which(keras.python)) is None:
        raise UsageError(f"{keras.python} is no program. Give the path of a Python that has Keras.")
    network, release = probe.network, probe.model.spec.writer.release
    if (recipe := probe.model.origin.recipe) and "..." in (recipe.build or ""):
        raise UsageError(f"Real Keras needs the arguments of {recipe.build}. Give them with --build.")
    job = {
        "steps": [(path, ast.unparse(node)) for path, node in recipe.steps] if recipe else [],
        "build": recipe and recipe.build,
        "model": os.path.abspath(keras.model),
        "weights": keras.weights and os.path.abspath(keras.weights),
        "packages": _TF_KERAS_PACKAGES if release in TF_KERAS else _PACKAGES,
        "layers": wanted,
    }
    backend = {"KERAS_BACKEND": release.backend} if release in MULTI_BACKEND else {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "job.json").write_text(json.dumps(job), encoding="utf-8")
        np.savez(folder / "inputs.npz", *map(without_objects, probe.inputs))
        # A copy, since a script's own folder comes first on that interpreter's import path.
        _run([os.path.abspath(interpreter), str(shutil.copy(_SCRIPT, folder))], folder, backend | os.environ)
        facts = json.loads((folder / "facts.json").read_text(encoding="utf-8"))
        with np.load(folder / "results.npz") as archive:
            results = [y.astype(STRING) if y.dtype.kind == "U" else y for y in archive.values()]
    outputs, layers = results[: facts["outputs"]], results[facts["outputs"] :]
    if len(outputs) != len(network.outputs):
        raise UnsupportedError(
            f"Keras gives {len(outputs)} outputs, but the model has {len(network.outputs)}."
        )
    author = f"Keras {facts['version']} on {facts['backend']}"
    messages = facts["warnings"]
    is_other_backend = release in MULTI_BACKEND and facts["backend"] != release.backend
    if is_other_backend or not facts["version"].startswith(f"{max(release.version[0], 1)}."):
        messages.append(f"{release} wrote the model, and {author} may compute other numbers than that did.")
    for message in messages:
        warnings.warn(message, KerasImportWarning, stacklevel=2)
    return outputs, dict(zip(facts["layers"], layers, strict=True)), author


def _run(command: list[str], folder: Path, environment: dict[str, str]) -> None:
    try:
        done = subprocess.run(command, cwd=folder, env=environment, input=b"", capture_output=True)
    except OSError as error:
        raise UsageError(f"Cannot start {command[0]}: {error.strerror}.") from error
    if done.returncode or not (folder / "facts.json").exists():
        failure = folder / "failure.txt"
        text = (
            failure.read_text(encoding="utf-8") if failure.exists() else done.stderr.decode(errors="replace")
        )
        lines = text.strip().splitlines() or [f"It ended with the status {done.returncode}."]
        shown = lines[:_LINES_SHOWN] if failure.exists() else lines[-_LINES_SHOWN:]
        heading = f"{command[0]} could not run the model with Keras:"
        raise UnsupportedError("\n  ".join([heading, *(line[:300] for line in shown)]))
