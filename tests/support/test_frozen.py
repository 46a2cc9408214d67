"""`frozen`, against the dataclass that it stands for."""

from dataclasses import dataclass, field, replace

import pytest

from kerasimport.support.frozen import frozen


@pytest.mark.parametrize("make", [frozen, dataclass(frozen=True)])
def test_equality_hash_and_text(make):
    @make
    class Point:
        x: int
        note: str = field(default="", compare=False, repr=False)

    @make
    class Other(Point):
        pass

    assert Point(1) == Point(1, "a") == replace(Point(2), x=1)
    assert len({Point(1), Point(1, "a"), Point(2), Other(1)}) == 3
    assert Point(1) != (1,)
    assert repr(Point(1, "a")).endswith(".Point(x=1)")
