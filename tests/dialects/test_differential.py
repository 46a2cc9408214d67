"""Calls that real TensorFlow, JAX, torch and Theano made. fixtures/random_models/table records them."""

import sys
from pathlib import Path

import pytest

from kerasimport.dialects.table import functions
from kerasimport.importer.traces.resource_ops import RESOURCE_OPS

sys.path.append(str(Path(__file__).resolve().parents[2] / "fixtures" / "random_models" / "table"))

import sample
from judging import judge
from run import VARIANTS, entries

CALLS = sample.read()
# No release that fixtures/environments installs has these names.
RENAMED = {
    "K.pack": "K.stack",
    "tf.mul": "tf.multiply",
    "tf.sub": "tf.subtract",
    "tf.pack": "tf.stack",
    "tf.unpack": "tf.unstack",
    "tf.select": "tf1.where",
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_recorded_calls_give_what_keras_gave(variant):
    calls = [call for call in CALLS if call["variant"] == variant]
    judged = [(call, judge(call, open_sizes="shape(" in call["call"])) for call in calls]
    faults = [
        f"{call['call']} on {call['dtype']}: {found.verdict}. {found.reason}"
        for call, found in judged
        if found.verdict not in ("agrees", call["verdict"])
    ]
    assert calls
    assert not faults, "\n".join(faults)


def test_every_entry_has_a_recorded_call():
    called = {entry.replace("trace:", "tf.raw_ops.") for call in CALLS for entry in call["entries"]}
    missing = sorted({*entries()} - called - RENAMED.keys())
    assert not missing, "Give these arguments in templates.py, and record them as docs/functions.md says."


def test_every_op_of_graphs_is_in_a_recorded_trace():
    traced = {entry.removeprefix("trace:") for call in CALLS if "trace" in call for entry in call["entries"]}
    table = {name.rpartition(".")[2] for name in functions() if name.startswith("tf.raw_ops.")}
    assert table | {op for op in RESOURCE_OPS if "TensorList" in op} <= traced


@pytest.mark.parametrize(("old", "new"), RENAMED.items())
def test_an_older_name_is_the_function_that_was_called(old, new):
    assert functions()[old].function is functions()[new].function
