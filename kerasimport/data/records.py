"""Splits the lines of a table into records of cells. A quoted cell may span lines; a stray quote does not."""

import csv
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from kerasimport.data.numbers import looks_like_data
from kerasimport.errors import DataError

ONE_COLUMN = "\x1f"  # As a delimiter: a control character that no text holds.
_LONGEST_CELL = 2**30  # It may hold a whole document.
_PLAINLY_ROWS = 200  # So many lines with the full count of cells are no part of one cell.


class Record(NamedTuple):
    line: int
    cells: list[str]
    text: str  # As it stands in the file.
    lines: int = 1

    @property
    def is_empty(self) -> bool:
        return not any(map(str.strip, self.cells))

    @property
    def is_blank(self) -> bool:
        """Whether it is no row at all, as opposed to a row of empty cells."""
        return len(self.cells) < 2 and not self.text.strip()

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


@dataclass(frozen=True)
class Splitter:
    label: str
    delimiter: str
    trims: bool  # Whether spaces before a cell mean nothing, as they do before numbers.
    width: int | None = None  # The count of cells in a row, once that is known.
    quotes: bool | None = None  # Whether quotes enclose cells. None leaves it to each line.
    trusts_quotes: bool = True  # Whether a single column's quotes may be taken at their word.

    def records(self, lines: Iterable[tuple[int, str]]) -> Iterator[Record]:
        source = iter(lines)
        ahead: deque[tuple[int, str]] = deque()
        while numbered := ahead.popleft() if ahead else next(source, None):
            number, line = numbered
            if '"' not in line or self.quotes is False:
                yield Record(number, self._literal(line), line)
                continue
            taken = [numbered]
            cells = self._quoted(self._following(taken, ahead, source))
            span = [text for _, text in taken]
            if cells is not None and (len(span) == 1 or self.quotes or not self._are_rows(span, number)):
                yield Record(number, cells, "".join(span), len(span))
                continue
            cells = self._literal(line)
            if self.width and (self.quotes or len(cells) > self.width > 1):
                raise DataError(f"{self.label}, line {number}: bad quoting. Close the quote, or double it.")
            yield Record(number, cells, line)
            ahead.extendleft(reversed(taken[1:]))

    def _following(
        self, taken: list[tuple[int, str]], ahead: deque[tuple[int, str]], source: Iterator[tuple[int, str]]
    ) -> Iterator[str]:
        """The line in `taken` and then the next ones, each noted there as the parser asks for it."""
        yield taken[0][1]
        while numbered := ahead.popleft() if ahead else next(source, None):
            taken.append(numbered)
            is_long = len(taken) == _PLAINLY_ROWS and self.width != 1 and not self.quotes
            if is_long and self._are_full([text for _, text in taken]):
                return
            yield numbered[1]

    def _literal(self, line: str) -> list[str]:
        return line.split() or [""] if self.delimiter == " " else line.rstrip("\r\n").split(self.delimiter)

    def _quoted(self, lines: Iterator[str]) -> list[str] | None:
        """The first record's cells, or None if its quotes are not those of a CSV writer."""
        if self.delimiter == " ":  # R's write.table puts a backslash before a quote within a text.
            lines = (line.strip(" ").replace('\\"', '""') for line in lines)
        csv.field_size_limit(_LONGEST_CELL)
        trims = self.trims or self.delimiter == " "
        try:
            return next(csv.reader(lines, delimiter=self.delimiter, skipinitialspace=trims, strict=True))
        except csv.Error:
            return None

    def _are_full(self, lines: list[str]) -> bool:
        counts = {len(self._literal(line)) for line in lines if line.strip()}
        return counts == {self.width or len(self._literal(lines[0]))}

    def _are_rows(self, span: list[str], number: int) -> bool:
        """Whether the lines between two quotes are rows of their own, rather than one cell's."""
        if not self._are_full(span):
            return False
        rows = [self._literal(line) for line in span if line.strip()]
        if len(rows[0]) == 1:
            if self.width and not self.trusts_quotes:
                raise DataError(
                    f"{self.label}, lines {number} to {number + len(span) - 1}, may be one quoted text, or "
                    "several texts with stray quotes. Pass --quotes or --no-quotes."
                )
            return False
        # A text's own commas give the full count by chance, but not numbers in the same columns.
        kinds = {tuple(map(looks_like_data, cells)) for cells in rows}
        is_prose = self.delimiter in ",;" and any(f"{self.delimiter} " in line for line in span)
        return len(kinds) == 1 and (any(kinds.pop()) or not is_prose)
