"""Records inputs, activations and outputs, from the executor or from the real Keras."""

import json
import os
import shutil
import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np

from kerasimport.check.probe import Probe
from kerasimport.check.stored import Stored, without_objects
from kerasimport.errors import KerasImportWarning, UnsupportedError, UsageError
from kerasimport.ir import NDArray
from kerasimport.ir.types import STRING
from kerasimport.spec.releases import MULTI_BACKEND, TF_KERAS
from kerasimport.version import VERSION

_SCRIPT = Path(__file__).with_name("keras_recorder.py")
_LINES_SHOWN = 5


def record_executor(probe: Probe, *, activations: bool) -> Stored:
    network = probe.network
    layers = network.activations if activations else {}
    return Stored(
        dict(zip(network.inputs, probe.inputs, strict=True)),
        dict(zip(network.outputs, probe.fetch(network.outputs.values()), strict=True)),
        dict(zip(layers, probe.fetch(layers.values()), strict=True)),
        recorded_by=f"kerasimport {VERSION}",
    )


def record_keras(
    probe: Probe, python: str, model: Path, weights: Path | None, *, activations: bool
) -> Stored:
    """Let the Keras of the interpreter `python` load the model, which runs any code that the file holds."""
    if (interpreter := shutil.which(python)) is None:
        raise UsageError(f"{python} is no program. Give the path of a Python interpreter that has Keras.")
    network, release = probe.network, probe.model.origin.writer.release
    job = {
        "model": os.path.abspath(model),
        "weights": weights and os.path.abspath(weights),
        "packages": ["tf_keras", "tensorflow.keras", "keras"]
        if release in TF_KERAS
        else ["keras", "tensorflow.keras"],
        "layers": list(network.activations) if activations else [],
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
            results = [_with_objects(archive[f"arr_{number}"]) for number in range(len(archive.files))]
    outputs, layers = results[: facts["outputs"]], results[facts["outputs"] :]
    if len(outputs) != len(network.outputs):
        raise UnsupportedError(
            f"Keras gives {len(outputs)} outputs, but the model has {len(network.outputs)}."
        )
    author = f"Keras {facts['version']} on {facts['backend']}"
    messages = facts["warnings"]
    if not facts["version"].startswith(f"{max(release.version[0], 1)}.") or (
        release in MULTI_BACKEND and facts["backend"] != release.backend
    ):
        messages.append(f"{release} wrote the model, and {author} may compute other numbers than that did.")
    for message in messages:
        warnings.warn(message, KerasImportWarning, stacklevel=2)
    return Stored(
        dict(zip(network.inputs, probe.inputs, strict=True)),
        dict(zip(network.outputs, outputs, strict=True)),
        dict(zip(facts["layers"], layers, strict=True)),
        recorded_by=author,
    )


def _run(command: list[str], folder: Path, environment: dict[str, str]) -> None:
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
    except OSError as error:
        raise UsageError(f"Cannot start {command[0]}: {error.strerror}.") from error
    if done.returncode or not (folder / "facts.json").exists():
        failure = folder / "failure.txt"
        text = failure.read_text(encoding="utf-8") if failure.exists() else done.stderr
        lines = text.strip().splitlines() or [f"It ended with the status {done.returncode}."]
        shown = lines[:_LINES_SHOWN] if failure.exists() else lines[-_LINES_SHOWN:]
        raise UnsupportedError(
            "\n  ".join(
                [f"{command[0]} could not run the model with Keras:", *(line[:300] for line in shown)]
            )
        )


def _with_objects(array: NDArray) -> NDArray:
    return array.astype(STRING) if array.dtype.kind == "U" else array
