"""`verify --gradients` on models whose gradient is not simply their slope."""

import numpy as np
import pytest
from cases import Case

import kerasimport
from kerasimport.ir.primitives import MatMul
from kerasimport.passes.autodiff.reverse import RULES as GRADIENT_RULES


@pytest.fixture
def masked(sequential, tmp_path):
    dense = ("Dense", {"units": 2, "activation": "tanh"}, [[0.5, -1], [0.25, 2]], [0.1, 0.2])
    model = kerasimport.load(sequential([2, 2], ("Masking", {"mask_value": 0.0}), dense))
    x = np.float32([[[0, 0], [0.3, -0.2]]])
    np.savez(tmp_path / "s.npz", input_0=x, output_0=model.predict(x))
    return model, tmp_path / "s.npz"


def test_a_masked_step_is_a_kink(masked):
    report = kerasimport.verify(*masked, gradients=True)
    assert report.passed
    assert "At 2 more the function has a kink" in str(report)
    assert 0 < max(each.error for each in report.gradients) < 1e-6


def test_a_wrong_rule_fails_beside_a_mask(masked, monkeypatch):
    right = GRADIENT_RULES[MatMul]
    monkeypatch.setitem(GRADIENT_RULES, MatMul, lambda *args: [g * 1.002 for g in right(*args)])
    report = kerasimport.verify(*masked, gradients=True)
    assert [each.name for each in report.gradients if not each.passed] == ["x", "l1/kernel"]


@pytest.mark.parametrize("name", ["k3_masks_through_normalizations", "k215_attention_masks"])
def test_stopped_gradients_and_wholly_masked_rows_are_no_failure(name):
    case = Case(name)
    assert kerasimport.verify(case.load(), case.folder / "expected.npz", gradients=True).passed


def test_a_model_with_nothing_to_differentiate_is_refused(command):
    case = Case("k3_scaling")
    assert "no float input" in command("verify --gradients", case.path, status=4).stderr
