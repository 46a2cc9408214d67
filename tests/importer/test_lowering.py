"""A spec lasts: lowering it changes nothing, so it can be lowered again, whole or in part."""

import pickle

import numpy as np
import pytest
from cases import Case

from kerasimport.importer.lowering import Supplements, lower
from kerasimport.importer.part import Part
from kerasimport.runtime.engines import open_runner


def lowered(spec, inputs=None, outputs=None):
    return lower(spec, None, Supplements(), Part.of(inputs, outputs), "the model")


def run(model, network, inputs):
    return open_runner(model.lowered.bound(network.graph()))([np.asarray(x, "float32") for x in inputs])


@pytest.mark.parametrize("name", ["k215_digits", "k215_daily_causal_stack", "k1th_convolutions"])
def test_lowering_can_be_repeated(name):
    case = Case(name)
    model = case.load()
    spec, before = model.lowered.spec, pickle.dumps(model.lowered.spec.root)
    for _ in range(2):
        again = lowered(spec)
        assert [layer.name for layer in again.layers] == [layer.name for layer in model.layers]
        case.check(run(model, again.network, case.inputs))
    assert pickle.dumps(spec.root) == before


def test_the_parts_of_a_spec_make_up_the_whole():
    case = Case("k215_digits")
    model = case.load()
    front = lowered(model.lowered.spec, outputs=["pool"])
    back = lowered(model.lowered.spec, inputs=["pool"])
    assert front.layers[-1].name == "pool"
    case.check(run(model, back.network, run(model, front.network, case.inputs)))
