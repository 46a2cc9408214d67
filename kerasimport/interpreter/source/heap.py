"""Every change that source makes goes through here, so that it can be taken back."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from kerasimport.interpreter.program import NOTHING
from kerasimport.interpreter.source.unknowns import Unknown

T = TypeVar("T")
Table: TypeAlias = dict[Any, object]
Slot: TypeAlias = tuple[int, object]  # A table's id, and a key.
CONTAINERS = (list, dict, set, np.ndarray)


class Write(NamedTuple):
    table: Table
    key: object
    old: object
    new: object


@dataclass
class Region:
    """What one side of a branch did."""

    writes: dict[Slot, Write] = field(default_factory=dict)
    changed: dict[int, tuple[Any, Any]] = field(default_factory=dict)  # Older containers, with their copies.
    born: dict[int, object] = field(default_factory=dict)


class Heap:
    def __init__(self) -> None:
        self.spoiled: dict[int, tuple[object, Unknown]] = {}  # Containers whose contents are not known.
        self.overwritten = 0  # How often a join has made something unknown that was known.
        self._regions: list[Region] = []
        # For each moment, copies of the containers that were changed before the next.
        self._epochs: list[dict[int, tuple[Any, Any]]] = [{}]

    def write(self, table: Table, key: object, value: object, absent: object = NOTHING) -> None:
        """`absent` is what the key stands for while the table lacks it."""
        if self._regions and id(table) not in (region := self._regions[-1]).born:
            first = region.writes.get((id(table), key))
            region.writes[id(table), key] = Write(
                table, key, first.old if first else table.get(key, absent), value
            )
        self._set(table, key, value)

    def _set(self, table: Table, key: object, value: object) -> None:
        self.touch(table)
        if value is NOTHING:
            table.pop(key, None)
        else:
            table[key] = value

    def touch(self, container: object) -> None:
        """Before a change that counts whichever branch makes it."""
        if id(container) not in self._epochs[-1] and len(self._epochs) > 1:
            self._epochs[-1][id(container)] = container, copy(container)

    def mark(self) -> int:
        """The present moment, to come back to."""
        self._epochs.append({})
        return self.now

    @property
    def now(self) -> int:
        return len(self._epochs) - 1

    def value_at(self, moment: int, table: Table, key: object) -> object:
        copies = (epoch[id(table)][1] for epoch in self._epochs[moment:] if id(table) in epoch)
        return next(copies, table).get(key)

    @contextmanager
    def back_at(self, moment: int) -> Iterator[None]:
        """Everything is as it was then. Afterwards it is as it is now, whatever was done meanwhile."""
        now = self.mark()
        for epoch in reversed(self._epochs[moment:now]):
            for container, before in epoch.values():
                self.touch(container)
                _restore(container, before)
        try:
            with self.certainly():
                yield
        finally:
            for epoch in reversed(self._epochs[now:]):
                for container, before in epoch.values():
                    _restore(container, before)
            del self._epochs[now:]

    def born(self, value: T) -> T:
        if self._regions and isinstance(value, CONTAINERS):
            self._regions[-1].born[id(value)] = value
        return value

    def change(self, container: object) -> None:
        """Before a container is changed in place."""
        if not isinstance(container, CONTAINERS):
            return
        self.touch(container)
        region = self._regions[-1] if self._regions else None
        if region and id(container) not in region.born and id(container) not in region.changed:
            region.changed[id(container)] = container, copy(container)

    def spoil(self, container: object, unknown: Unknown) -> None:
        if isinstance(container, CONTAINERS) and id(container) not in self.spoiled:
            self.touch(self.spoiled)
            self.spoiled[id(container)] = container, unknown
            self.overwritten += 1
            if isinstance(container, dict):  # It may be an object's `__dict__`, or a module's.
                self.forget(container, unknown)

    def forget(self, table: Table, unknown: Unknown) -> None:
        """Any of its plain values may have been replaced."""
        for key, value in list(table.items()):
            if isinstance(value, int | float | str | tuple | None) and not str(key).startswith("__"):
                own = Unknown(hash((unknown.key, key)), unknown.place, parents=(unknown,), text=str(key))
                self.write(table, key, own)

    def trial(self, run: Callable[[], T]) -> tuple[T, Region]:
        """Run, and take back what that did to all that was there before."""
        self._regions.append(region := Region())
        try:
            return run(), region
        finally:
            self._regions.pop()
            for container, before in region.changed.values():
                self.touch(container)
                _restore(container, before)
            for table, key, old, _ in region.writes.values():
                self._set(table, key, old)
            if self._regions:
                self._regions[-1].born |= region.born

    def join(self, first: Region, second: Region, either: Callable[[object, object], object]) -> None:
        """Do what the two sides did. A name that only one binds is read only if that one ran."""
        for slot, (table, key, old, _) in (first.writes | second.writes).items():
            a, b = (side.writes[slot].new if slot in side.writes else old for side in (first, second))
            value = b if a is NOTHING else a if b is NOTHING else either(a, b)
            self.overwritten += (
                isinstance(value, Unknown) and old is not NOTHING and not isinstance(old, Unknown)
            )
            self.write(table, key, value)

    @contextmanager
    def certainly(self) -> Iterator[None]:
        """For what happens once, whichever branch first asks for it: an import, or a layer's `build`."""
        regions, self._regions = self._regions, []
        try:
            yield
        finally:
            self._regions = regions


def _restore(container: Any, before: Any) -> None:
    if isinstance(container, np.ndarray):
        np.copyto(container, before) if container.flags.writeable else None
    elif isinstance(container, list):
        container[:] = before
    else:
        container.clear()
        container.update(before)
