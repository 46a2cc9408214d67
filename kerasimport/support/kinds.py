"""Whether a value from a file is of the kind that an annotation names."""

from numbers import Integral, Real
from types import NoneType, UnionType
from typing import get_args, get_origin

_WIDER: dict[type, type] = {int: Integral, float: Real}
_WORDS: dict[object, str] = {int: "a whole number", float: "a number", str: "a text", NoneType: "nothing"}


def conforms(value: object, kind: object) -> bool:
    """As files are written: an int serves as a float, a tuple as a list, and a number as a flag."""
    if type(value) is kind:
        return True
    origin, parts = get_origin(kind), get_args(kind)
    if origin is UnionType:
        return any(conforms(value, part) for part in parts)
    if origin is list:
        return isinstance(value, list | tuple) and all(conforms(item, parts[0]) for item in value)
    if origin is dict:
        return isinstance(value, dict) and all(all(map(conforms, item, parts)) for item in value.items())
    if kind is bool:
        return isinstance(value, int | None)
    return not isinstance(kind, type) or isinstance(value, _WIDER.get(kind, kind))


def spell(kind: object) -> str:
    origin, parts = get_origin(kind), get_args(kind)
    if origin is UnionType:
        return " or ".join(map(spell, parts))
    if origin:
        return f"a {origin.__name__}" + f" whose items are each {spell(parts[-1])}" * (parts[-1] in _WORDS)
    return _WORDS.get(kind) or f"a {getattr(kind, '__name__', kind)}".lower()
