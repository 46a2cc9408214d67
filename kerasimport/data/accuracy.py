"""Compares a model's classes with the true ones, from a table's column or from a folder for each class."""

import os
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

import numpy as np

from kerasimport.data.arrays import listed
from kerasimport.data.classes import NO_CLASS, ClassScores
from kerasimport.data.numbers import plain_number, whole_number
from kerasimport.data.rows import Rows
from kerasimport.errors import DataError
from kerasimport.ir import NDArray
from kerasimport.support.printing import counted, printable

_WIDEST_MATRIX = 50  # Classes.


@dataclass
class Confusion:
    names: Sequence[str]
    truth: NDArray  # Each row's class.
    note: str = ""
    pairs: Counter[tuple[int, int]] = field(default_factory=Counter)  # Of a true and a chosen class.

    def add(self, chosen: NDArray) -> None:
        done = self.pairs.total()
        if len(true := self.truth[done : done + len(chosen)]) != len(chosen):
            raise DataError("The model gives more rows than it gets, so they have no true classes.")
        self.pairs.update(zip(true.tolist(), chosen.tolist(), strict=True))

    def report(self) -> str:
        pairs = Counter({pair: count for pair, count in self.pairs.items() if pair[0] != NO_CLASS})
        right, total = sum(count for (true, chosen), count in pairs.items() if true == chosen), pairs.total()
        unknown = self.pairs.total() - total
        lines = [f"Accuracy: {right / total:.2%}, {right:,} of {counted(total, 'row')}."]
        lines += [f"Not counted: {counted(unknown, 'row')} without a true class."] * bool(unknown)
        return "\n".join([*lines, *filter(None, [self.note]), "", *self._matrix(pairs)])

    def _matrix(self, pairs: Counter[tuple[int, int]]) -> Iterator[str]:
        names = [*map(printable, self.names), "NaN"]
        met = [*range(len(self.names)), *{chosen for _, chosen in pairs if chosen == NO_CLASS}]
        if len(self.names) > _WIDEST_MATRIX:  # Nobody could read it, and most of it is zeros.
            cells = sorted(pairs.items())
            table = [["True", "Predicted", "Rows"], *([names[a], names[b], str(n)] for (a, b), n in cells)]
        else:
            table = [["True \\ predicted", *(names[number] for number in met)]]
            table += [[names[a], *(str(pairs[a, b]) for b in met)] for a in met if a != NO_CLASS]
        first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
        for label, *counts in table:
            yield "  ".join([label.ljust(first), *map(str.rjust, counts, widths)])


def tally_of_column(column: Rows, classes: ClassScores) -> Confusion:
    """Its cells are the labels or the classes' numbers, and not some of each."""
    places: dict[str, int] = {}
    codes = np.fromiter((places.setdefault(c.strip(), len(places)) for b in column.blocks() for c in b), int)
    cells = [cell for cell in places if cell]
    if not cells:
        raise DataError(f"The column of true classes in {column.label} is empty.")
    named = {cell: _named(cell, classes.labels and classes.names) for cell in cells}
    numbered = {cell: _numbered(cell, classes.count) for cell in cells}
    found = named if any(number is not None for number in named.values()) else numbered
    if stray := next((cell for cell in cells if found[cell] is None), None):
        row, numbers = int(np.argmax(codes == places[stray])) + 1, f"numbers from 0 to {classes.count - 1}"
        wanted = f"either the labels ({listed(classes.names)}) or {numbers}" if classes.labels else numbers
        raise DataError(
            f"{column.label}, row {row:,}: {stray!r:.60} is no class. The true classes must be {wanted}."
            + " Give the names, in the model's order, with --labels." * (not classes.labels)
        )
    return Confusion(classes.names, np.array([found.get(cell, NO_CLASS) for cell in places])[codes])


def class_folders(files: Sequence[str]) -> list[str] | None:
    """Each picture's folder, just below the one that they all share. None if one lies right in that."""
    folders = [Path(os.path.abspath(file)).parent.parts for file in files]
    depth = len(list(takewhile(lambda parts: len(set(parts)) == 1, zip(*folders, strict=False))))
    return None if any(len(parts) == depth for parts in folders) else [parts[depth] for parts in folders]


def tally_of_folders(folders: Sequence[str], classes: ClassScores) -> Confusion:
    """Raises if the folders are not those of the classes."""
    names = sorted(set(folders))
    numbers = {name: _named(name, classes.labels and classes.names) for name in names}
    if classes.labels:
        if strays := [name for name in names if numbers[name] is None]:
            raise DataError(f"The folder {strays[0]!r} is not one of the labels.")
        return Confusion(classes.names, np.array([numbers[folder] for folder in folders]))
    # Keras puts "10" before "2", which other code does not.
    is_doubtful = all(map(str.isdecimal, names)) and names != sorted(names, key=int)
    if len(names) != classes.count or is_doubtful:
        raise DataError(
            f"There are {len(names)} folders for {classes.count} classes, and nothing tells which is which. "
            "Name the classes with --labels."
        )
    note = (
        "The classes are taken to be the folders in sorted order, as Keras numbers them. Else pass --labels."
    )
    return Confusion(names, np.searchsorted(names, folders), note)


def _named(text: str, labels: Sequence[str] | None) -> int | None:
    for spelled in (str, _plainly):
        found = [number for number, label in enumerate(labels or ()) if spelled(label) == spelled(text)]
        if len(found) > 1:
            raise DataError(f"Several of the labels are {text!r}, so a true class of that name is not clear.")
        if found:
            return found[0]
    return None


def _plainly(name: str) -> str:
    number, name = _whole(name), unicodedata.normalize("NFC", name)  # A Mac takes accents apart.
    return " ".join(name.casefold().replace("_", " ").split()) if number is None else str(number)


def _numbered(text: str, count: int) -> int | None:
    return number if (number := _whole(text)) is not None and 0 <= number < count else None


def _whole(text: str) -> int | None:
    plain = plain_number(text, ".", trust_groups=False) or plain_number(text, ",", trust_groups=False)
    return whole_number(plain) if plain else None
