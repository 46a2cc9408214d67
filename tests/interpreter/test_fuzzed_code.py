"""Any code gives a result or a refusal."""

import pytest
from interpreter.fuzzing import TARGETS, outcome


@pytest.mark.parametrize("target", TARGETS)
def test_mutations(target):
    assert {outcome(target, seed) for seed in range(60)} == {"passed", "refused"}
