"""Which sublayers and variables Keras finds in a layer's attributes, and in what order."""

from collections.abc import Iterator
from typing import NamedTuple

from kerasimport.interpreter.source.semantics import SourceSemantics
from kerasimport.scripts.objects import MODEL, KerasObject, Weight
from kerasimport.spec.writer import Writer

_DEEPEST = 8


class Held(NamedTuple):
    keys: tuple[str, ...]  # The attribute, and the places in the lists and dicts below it.
    route: tuple[str, ...]  # The same, as a .keras file names the innermost of those.
    value: KerasObject | Weight

    @property
    def attribute(self) -> str:
        return "/".join(self.keys)


def held_by(layer: KerasObject, python: SourceSemantics, sorts_dicts: bool = False) -> list[Held]:
    """In the order of the attributes' last assignments."""

    def within(value: object, keys: tuple[str, ...], route: tuple[str, ...]) -> Iterator[Held]:
        if isinstance(value, KerasObject | Weight):
            yield Held(keys, route, value)
        elif isinstance(value, list | tuple | dict) and len(keys) < _DEEPEST:
            python.budget.spend(len(value) // 16)
            pairs = list(value.items() if isinstance(value, dict) else enumerate(value))
            inner = [key for key, item in pairs if isinstance(item, list | tuple | dict)]
            own = route or keys
            if sorts_dicts and isinstance(value, dict):
                pairs.sort(key=lambda pair: (pair[0], "") if isinstance(pair[0], int) else (0, str(pair[0])))
            for key, item in pairs:
                if isinstance(item, KerasObject | Weight):
                    yield Held((*keys, str(key)), own, item)
                elif isinstance(item, list | tuple | dict):
                    container = "container" + f"_{inner.index(key)}" * bool(inner.index(key))
                    yield from within(item, (*keys, str(key)), (*own, container))

    names = sorted(layer.names, key=lambda name: layer.assigned.get(name, 0))
    return [held for name in names for held in within(layer.names[name], (name,), ())]


def tracked_by(layer: KerasObject, python: SourceSemantics, writer: Writer) -> list[Held]:
    """Each once, as `layer.layers` and the lists of weights have them."""
    writer = writer.undoubted
    held = held_by(layer, python, sorts_dicts=not writer.tracks_as_added)

    def when(each: Held) -> int:
        """It came with an assignment, or else was put into a list or a dict later."""
        later = max(layer.assigned.get(each.keys[0], 0), getattr(each.value, "stored_at", 0))
        return layer.first_held.get(each.value, later)

    if writer.tracks_as_added:
        held.sort(key=when)
    if not writer.tracks_containers:
        held = [each for each in held if len(each.keys) == 1]
    if not writer.tracks_sublayers and layer.kind != MODEL:
        return []
    return _first_of_each(held)


def _first_of_each(held: list[Held]) -> list[Held]:
    first: dict[object, Held] = {}
    for each in held:
        first.setdefault(each.value, each)
    return list(first.values())
