"""What `model.layers` shows of a layer's border."""

import h5py
import numpy as np
import pytest
from cases import Case, all_cases

from kerasimport import ConvolutionMode

SAME, TRUNCATE = ConvolutionMode.SAME, ConvolutionMode.TRUNCATE
CAUSAL_GRID = [case for case in all_cases() if case.name.startswith("k215_causal_conv1d")]


def modes(name):
    return {layer.name: layer.convolution_mode for layer in Case(name).load().layers}


def test_the_causal_grid_is_whole():
    steps = ("s1_d1", "s1_d2", "s2_d1", "s3_d1")
    assert [case.name[-8:] for case in CAUSAL_GRID] == [f"k{k}_{step}" for k in (2, 3, 4) for step in steps]


@pytest.mark.parametrize("case", CAUSAL_GRID, ids=str)
def test_causal_convolution_and_its_stored_activations(case):
    model = case.load()
    assert [layer.convolution_mode for layer in model.layers] == [ConvolutionMode.CAUSAL, None]
    ours = model.activations(case.inputs, ["conv", "classes"])
    with h5py.File(case.folder / "inputs_and_outputs.h5") as stored:
        for name, values in ours.items():
            np.testing.assert_allclose(values, stored["activations"][name], atol=1e-5)


def test_same_and_valid():
    found = modes("k215_digits")
    assert [found[name] for name in ("conv_1", "pool", "conv_2", "digit")] == [SAME, TRUNCATE, TRUNCATE, None]


def test_transposed_convolution_shows_its_mode():
    assert modes("k215_grouped_convolutions")["conv1d_transpose"] is SAME


def test_theano_borders_are_truncate_with_explicit_padding():
    assert set(modes("k1th_convolutions").values()) == {TRUNCATE}
    assert list(modes("k1tf_convolutions").values()).count(SAME) == 2
