"""Nested lists, tuples and dicts, as Keras uses them for arguments, inputs and outputs."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

T = TypeVar("T")


def leaves(structure: object, kind: type[T]) -> list[T]:
    """Every `kind` in `structure`. Dicts go by sorted key, as in Keras."""
    if isinstance(structure, kind):
        return [structure]
    if isinstance(structure, dict):
        structure = [structure[key] for key in sorted(structure, key=str)]
    elif isinstance(structure, slice):
        structure = [structure.start, structure.stop, structure.step]
    found: list[T] = []
    for item in structure if isinstance(structure, (list, tuple)) else ():
        if isinstance(item, (kind, list, tuple, dict, slice)):  # Most items are plain, and need no call.
            found += leaves(item, kind)
    return found


def replace_leaves(structure: Any, kind: type[T], function: Callable[[T], Any]) -> Any:
    """`structure`, with `function(leaf)` in place of every `kind`."""
    if isinstance(structure, kind):
        return function(structure)
    if isinstance(structure, dict):
        return {key: replace_leaves(value, kind, function) for key, value in structure.items()}
    if isinstance(structure, slice):
        return slice(*replace_leaves([structure.start, structure.stop, structure.step], kind, function))
    if isinstance(structure, (list, tuple)):
        items = [replace_leaves(item, kind, function) for item in structure]
        return tuple(items) if isinstance(structure, tuple) else items
    return structure


def as_names(names: str | Iterable[str] | None) -> list[str]:
    """One name, several or none."""
    return [names] if isinstance(names, str) else list(names or ())
