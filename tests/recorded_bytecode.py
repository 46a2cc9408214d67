"""The functions that real interpreters compiled and ran, and models made of them."""

import base64
import json
import warnings
from pathlib import Path

import numpy as np

import kerasimport

FOLDER = Path(__file__).resolve().parents[1] / "fixtures" / "bytecode"
X = np.array([0.5, -1.25, 2.0, 3.5], "float32")  # As in record.py.
VERSIONS = ["2.7", *(f"3.{minor}" for minor in range(4, 15))]
RECORDED = {version: json.loads((FOLDER / f"python{version}.json").read_text()) for version in VERSIONS}


def marshalled(version, name):
    return base64.b64decode(RECORDED[version][name]["function"][0])


def function(version, name, code=None):
    saved = RECORDED[version][name]["function"]
    return saved if code is None else [base64.b64encode(code).decode(), *saved[1:]]


def saved_on_windows(version, name, filename=b"C:\\m.py"):
    """The file name is as long as the one that it replaces."""
    code = marshalled(version, name).replace(b"<stdin>", filename)
    return function(version, name, code.replace(b"\\", b"/"))


def layer(saved, name="f", **config):
    config = {"name": name, "function": saved, "function_type": "lambda", **config}
    return {"class_name": "Lambda", "config": config}


def architecture(*layers):
    first = {"class_name": "InputLayer", "config": {"name": "x", "batch_input_shape": [None, 4]}}
    config = {"name": "model", "layers": [first, *layers]}
    model = {"class_name": "Sequential", "config": config, "keras_version": "2.15.0", "backend": "tensorflow"}
    return json.dumps(model).encode()


def load(saved, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        return kerasimport.load(architecture(layer(saved)), **options)


def run_on_vector(saved, defines=None):
    """The functions were recorded on a vector, so the first Lambda takes the batch's one row."""
    row = layer("row", "row", function_type="function")
    defines = {"row": lambda x: x[0], "batch": lambda x: x[None], **(defines or {})}
    batch = layer("batch", "batch", function_type="function")
    return kerasimport.load(architecture(row, layer(saved), batch), defines=defines).predict(X[None])[0]
