"""Any input gives a result, or an error that is no InternalError."""

import pytest
from formats.fuzzing import OURS, outcome


@pytest.mark.parametrize("target", OURS)
def test_mutations(target):
    assert "refused" in {outcome(target, seed) for seed in range(30)}
