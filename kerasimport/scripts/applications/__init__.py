"""The common networks of `keras.applications`: scripts build on them, but do not hold their code."""

from collections.abc import Callable

from kerasimport.interpreter.source.objects import Native
from kerasimport.scripts.applications import branching, mobile, stacked
from kerasimport.scripts.applications.sketch import Family, Sketch

FAMILIES: dict[str, Family] = stacked.FAMILIES | branching.FAMILIES | mobile.FAMILIES


def maker(path: str, start: Callable[[str, Family], Sketch]) -> Native | None:
    """The function at this plain path, if it is one of them."""
    name = path.rpartition(".")[2]
    if not path.startswith("keras.applications.") or name not in FAMILIES:
        return None
    return Native(lambda *args, **kwargs: start(path, FAMILIES[name]).model(args, kwargs), name)
