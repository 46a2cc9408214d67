import numpy as np
import pytest

import kerasimport
from kerasimport import passes, verify
from kerasimport.check.comparison import compare
from kerasimport.check.tolerance import Tolerance
from kerasimport.ir import Graph

NAN, INF = np.nan, np.inf


def judge(got, expected, **tolerance):
    return compare("y", ("a", "b"), np.array(got), np.array(expected), **tolerance)


@pytest.fixture
def passes_as(sequential, tmp_path):
    """Whether a model that gives its input back passes, if `stored` is stored for `x`."""

    def check(x, stored, **tolerance):
        model = kerasimport.load(sequential([len(x)], ("Activation", {"activation": "linear"})))
        np.savez(tmp_path / "s.npz", input_0=[x], output_0=[stored])
        return verify(model, tmp_path / "s.npz", **tolerance).passed

    return check


@pytest.mark.parametrize("scale", [1e-9, 1, 1e6])
def test_the_default_tolerance_scales_with_each_element(passes_as, scale):
    x = np.array([1.0, -1e-5]) * scale
    assert passes_as(x, x * (1 + 5e-5))
    assert not passes_as(x, x * [1 + 2e-4, 1])
    assert not passes_as(x, x * [1, 1 + 2e-4])


@pytest.mark.parametrize(
    ("got", "expected", "passed"),
    [
        ([NAN, 1.0], [0.0, 1.0], False),
        ([0.0, 1.0], [NAN, 1.0], False),
        ([NAN, 1.0], [NAN, 1.0], True),
        ([INF, 1.0], [INF, 1.0], True),
        ([-INF, 1.0], [INF, 1.0], False),
        ([[1.0], [1.0]], [1.0, 1.0], False),
        ([2**60], [2**60 + 1], False),
        (["a"], [1.0], False),
    ],
)
def test_what_no_tolerance_excuses(got, expected, passed):
    assert judge(got, expected, atol=1e30).passed is passed


def test_an_infinite_reference_does_not_widen_the_tolerance(passes_as):
    assert passes_as([INF, 1.0], [INF, 1.0])
    assert not passes_as([INF, 1.1], [INF, 1.0])


def test_rtol_is_per_element_and_a_small_one_tightens_the_default(passes_as):
    assert judge([1010.0, 1.01], [1000.0, 1.0], rtol=0.02, atol=0).passed
    assert not judge([1010.0, 1.1], [1000.0, 1.0], rtol=0.02, atol=0).passed
    assert not passes_as([1.00001], [1.0], rtol=1e-9)
    assert not passes_as([1e6, 1.0], [1e6, 2.0], rtol=1e-3)


def test_the_worst_element_and_the_passing_tolerance():
    result = judge([[0.0, 1.0], [2.5, 3.1]], [[0.0, 1.0], [2.0, 3.0]], atol=0.01)
    assert (result.index, result.got, result.expected, result.passing_atol) == ((1, 0), 2.5, 2.0, 0.5)


@pytest.mark.parametrize("value", [-1, NAN, INF])
def test_a_tolerance_that_means_nothing_is_refused(value):
    with pytest.raises(kerasimport.KerasImportError, match="atol must be"):
        Tolerance(atol=value)


@pytest.mark.parametrize(("index", "passed"), [(1, True), (2, False)])
def test_an_argmax_may_differ_only_where_scores_tie(sequential, tmp_path, index, passed):
    argmax = kerasimport.converts("Argmax", mask="drop")(lambda layer, x: kerasimport.ops.argmax(x, -1))
    model = kerasimport.load(sequential([3], ("Argmax", {})), converters=[argmax])
    np.savez(tmp_path / "s.npz", input_0=[[0.5, 0.4999999, 0.1]], output_0=[index])
    assert verify(model, tmp_path / "s.npz").passed is passed


@pytest.mark.parametrize(("shift", "passed"), [(0, True), (0.02, False)])
def test_rounding_that_the_model_magnifies_is_no_failure(sequential, tmp_path, shift, passed):
    """Adding 8192 and taking it off again leaves float32 about three digits."""
    up, down = (("Rescaling", {"scale": 1.0, "offset": offset}) for offset in (8192.0, -8192.0))
    model = kerasimport.load(sequential([40], up, ("ReLU", {}), down))
    x = np.random.default_rng(0).uniform(0, 1, (2, 40)).astype("float32")
    np.savez(tmp_path / "s.npz", input_0=x, output_0=x + shift)
    report = verify(model, tmp_path / "s.npz")
    assert report.outputs[0].error > 2e-4
    assert report.passed is passed
    assert not verify(model, tmp_path / "s.npz", atol=1e-4).passed


@pytest.mark.parametrize(("policy", "passed"), [("mixed_float16", True), ("float32", False)])
@pytest.mark.filterwarnings("ignore::kerasimport.KerasImportWarning")
def test_keras_in_16_bits_is_held_to_a_wider_tolerance(sequential, tmp_path, policy, passed):
    dtype = {"class_name": "Policy", "config": {"name": policy}}
    model = kerasimport.load(sequential([2], ("ReLU", {"dtype": dtype})))
    np.savez(tmp_path / "s.npz", input_0=[[1.0, 2.0]], output_0=[[1.002, 2.0]])
    assert verify(model, tmp_path / "s.npz").passed is passed


def test_a_step_that_goes_the_other_way_in_float64_widens_nothing(sequential, tmp_path):
    """1 + 1e-8 is above the threshold in float64 alone."""
    nudge = ("Rescaling", {"scale": 1.0, "offset": 1e-8})
    model = kerasimport.load(sequential([2], nudge, ("ThresholdedReLU", {"theta": 1.0})))
    np.savez(tmp_path / "s.npz", input_0=[[1.0, 2.0]], output_0=[[0.0, 2.01]])
    assert not verify(model, tmp_path / "s.npz").passed


def test_a_faulty_rewrite_does_not_count_as_rounding(sequential, tmp_path, monkeypatch):
    def faulty(graph):
        return Graph(graph.inputs, [y * 1.003 for y in graph.outputs])

    monkeypatch.setattr(passes, "PASSES", (*passes.PASSES, faulty))
    model = kerasimport.load(sequential([2], ("ReLU", {})))
    np.savez(tmp_path / "s.npz", input_0=[[1.0, 2.0]], output_0=[[1.0, 2.0]])
    assert not any(each.passed for each in verify(model, tmp_path / "s.npz").outputs)
