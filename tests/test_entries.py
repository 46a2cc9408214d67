"""At each entry to the library, a bug is ours and a wrong argument is the caller's."""

import itertools
import subprocess
import sys

import pytest
from cases import FOLDER, Case

import kerasimport
from kerasimport.errors import InternalError, KerasImportError

TOKENIZER = FOLDER / "k215_daily_tokens" / "tokenizer.json"
ODD = [None, -1, 1.5, 10**30, "", "x", ",", b"x", [], [[1], [1, 2]], ["x"], {"x": 1}, {1: "x"}, object()]
ENGINE = ["engine", "threads", "device", "precision"]


class Unlendable:
    def __array__(self, *_, **__):
        raise RuntimeError("it tracks its gradient")


@pytest.fixture
def entries(tmp_path, monkeypatch):
    """Each entry, with arguments that work."""
    monkeypatch.chdir(tmp_path)
    case = Case("k215_causal_conv1d_k3_s1_d2")
    model, tokenizer = case.load(), kerasimport.Tokenizer(TOKENIZER)
    x = case.inputs
    y = model.predict(x)
    return {
        "predict": (model.predict, {"x": x}),
        "activations": (model.activations, {"x": x}),
        "stream": (model.stream, {}),
        "step": (model.stream().step, {"chunk": x}),
        "loss": (model.loss, {"x": x, "y": y}),
        "gradients": (model.gradients, {"x": x}),
        "to_onnx": (model.to_onnx, {"path": "model.onnx"}),
        "astype": (model.astype, {"dtype": "float64"}),
        "verify": (kerasimport.verify, {"model": model, "stored": case.path.parent / "expected.npz"}),
        "sequences": (tokenizer.texts_to_sequences, {"texts": ["a cat"]}),
        "padded": (tokenizer.texts_to_padded, {"texts": ["a cat"]}),
        "matrix": (tokenizer.texts_to_matrix, {"texts": ["a cat"]}),
    }


KEYWORDS = {
    "predict": ["x", *ENGINE],
    "activations": ["x", "layers", *ENGINE],
    "stream": ENGINE,
    "step": ["chunk"],
    "loss": ["x", "y", "loss"],
    "gradients": ["y", "loss", "output", "index", "weights"],
    "to_onnx": [
        "path",
        "opset",
        "dtype",
        "input_shapes",
        "inputs",
        "outputs",
        "rename_inputs",
        "inputs_as_nchw",
    ],
    "astype": ["dtype"],
    "verify": ["model", "stored", "onnx", "inputs", "rtol", "limits"],
    "sequences": ["texts"],
    "padded": ["padding"],
    "matrix": ["mode"],
}


@pytest.mark.parametrize("name", KEYWORDS)
def test_a_wrong_argument_is_no_bug_of_ours(entries, bugs, name):
    function, arguments = entries[name]
    with pytest.raises(TypeError, match="unexpected keyword argument 'unheard'"):
        function(**arguments, unheard=1)
    refused = 0
    for keyword, value in itertools.product(KEYWORDS[name], [*ODD, Unlendable()]):
        try:
            function(**arguments | {keyword: value})
        except (KerasImportError, TypeError):
            refused += 1
        assert not bugs, (keyword, value, bugs[0].__cause__)
    assert refused > len(ODD) // 2


@pytest.mark.parametrize("key", ["axis", "label_smoothing", "ignore_class"])
@pytest.mark.parametrize("value", ["x", [1, "x"], {}])
def test_a_wrong_setting_of_a_loss_is_named(entries, key, value):
    loss, arguments = entries["loss"]
    with pytest.raises(kerasimport.errors.UsageError, match=f"The {key} of the loss"):
        loss(**arguments, loss={"class_name": "SparseCategoricalCrossentropy", "config": {key: value}})


@pytest.mark.parametrize("name", KEYWORDS)
def test_a_bug_asks_for_a_report(entries, bugs, monkeypatch, name):
    def fail(*_, **__):
        raise KeyError("planted")

    for place in ("ir.Graph.__init__", "data.words.WordIndex.texts_to_sequences"):
        monkeypatch.setattr(f"kerasimport.{place}", fail)
    function, arguments = entries[name]
    with pytest.raises(InternalError) as caught:
        function(**arguments, **{"threads": 1} if name == "predict" else {})
    assert caught.value.__cause__.args == ("planted",)
    bugs.clear()


def test_importing_changes_nothing_in_the_process():
    code = """
import csv, gc, importlib, os, pkgutil, signal, sys, warnings, numpy, h5py

def state():
    limits = sys.getrecursionlimit(), csv.field_size_limit(), gc.get_threshold(), numpy.geterr()
    return dict(os.environ), list(warnings.filters), limits, signal.getsignal(signal.SIGINT)

gc.disable = gc.set_threshold = gc.freeze = None
before = state()
from kerasimport import *
for name in ("kerasimport", "kerasimport_converters"):
    for module in pkgutil.walk_packages(importlib.import_module(name).__path__, f"{name}."):
        if module.name != "kerasimport.export.torch.library":  # It is only read, as text for written code.
            importlib.import_module(module.name)
assert state() == before
"""
    subprocess.run([sys.executable, "-c", code], check=True)
