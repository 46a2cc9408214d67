"""Splits the lines of a table into records of cells. A quoted cell may span lines; a stray quote does not."""

import csv
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from kerasimport.data.numbers import looks_like_data
from kerasimport.errors import DataError

_LONGEST_CELL = 2**30  # It may hold a whole document.
_PLAINLY_ROWS = 200  # So many lines with the full count of cells are no part of one cell.
_limit_lock = threading.Lock()


class Row(NamedTuple):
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
    has_writer: bool = False  # Whether other rows show that a CSV writer set the quotes.

    def records(self, lines: Iterable[tuple[int, str]]) -> Iterator[Row]:
        source = iter(lines)
        ahead: deque[tuple[int, str]] = deque()
        while numbered := ahead.popleft() if ahead else next(source, None):
            number, line = numbered
            if '"' not in line or self.quotes is False:
                yield Row(number, self._literal(line), line)
                continue
            taken = [numbered]
            cells = self._quoted(self._following(taken, ahead, source))
            span = [text for _, text in taken]
            is_plain = len(span) == 1 or self.quotes
            if cells is not None and (is_plain or not self._are_rows(span, cells, number)):
                yield Row(number, cells, "".join(span), len(span))
                continue
            cells = self._literal(line)
            if self.width and (self.quotes or len(cells) > self.width > 1):
                raise DataError(f"{self.label}, line {number}: bad quoting. Close the quote, or double it.")
            yield Row(number, cells, line)
            ahead.extendleft(reversed(taken[1:]))

    def shows_writer(self, record: Row) -> bool:
        """Whether quotes protect a delimiter, a quote or a line's end in it, as no stray quote does."""
        if record.cells == self._literal(record.text):
            return False
        if record.lines > 1:
            return not self._are_full(record.text.splitlines(), len(record.cells))
        is_all_quoted = record.text.count('"') >= 2 * len(record.cells) > 2
        return is_all_quoted or any(self.delimiter in cell or '"' in cell for cell in record.cells)

    def _following(
        self, taken: list[tuple[int, str]], ahead: deque[tuple[int, str]], source: Iterator[tuple[int, str]]
    ) -> Iterator[str]:
        """The line in `taken` and then the next ones, each noted there as the parser asks for it."""
        yield taken[0][1]
        while numbered := ahead.popleft() if ahead else next(source, None):
            taken.append(numbered)
            is_long = len(taken) == _PLAINLY_ROWS and self.width != 1 and not self.quotes
            if is_long and self._are_full([text for _, text in taken], len(self._literal(taken[0][1]))):
                return
            yield numbered[1]

    def _literal(self, line: str) -> list[str]:
        return line.split() or [""] if self.delimiter == " " else line.rstrip("\r\n").split(self.delimiter)

    def _quoted(self, lines: Iterator[str]) -> list[str] | None:
        """The first record's cells, or None if its quotes are not those of a CSV writer."""
        if self.delimiter == " ":  # R's write.table puts a backslash before a quote within a text.
            lines = (line.strip(" ").replace('\\"', '""') for line in lines)
        trims = self.trims or self.delimiter == " "
        with _limit_lock:  # The limit is the whole process's, and must end up as it was.
            usual = csv.field_size_limit(_LONGEST_CELL)
            try:
                return next(csv.reader(lines, delimiter=self.delimiter, skipinitialspace=trims, strict=True))
            except csv.Error:
                return None
            finally:
                csv.field_size_limit(usual)

    def _are_full(self, lines: list[str], likely_width: int) -> bool:
        return {len(self._literal(line)) for line in lines if line.strip()} == {self.width or likely_width}

    def _are_rows(self, span: list[str], cells: list[str], number: int) -> bool:
        """Whether the lines between two quotes are rows of their own, rather than the one row `cells`."""
        if not self._are_full(span, len(cells)):
            return False
        rows = [self._literal(line) for line in span if line.strip()]
        if len(rows[0]) == 1:
            if self.width and not (self.trusts_quotes or self.has_writer):
                raise DataError(
                    f"{self.label}, lines {number} to {number + len(span) - 1}, may be one quoted text, or "
                    "several texts with stray quotes. Pass --quotes or --no-quotes."
                )
            return False
        if self.delimiter == "\t":
            return True
        if self.has_writer or any('"' in cell for cell in cells):
            return False
        # A text's own commas give the full count by chance, but not numbers in the same columns.
        others = [column for column in zip(*rows, strict=True) if not column[0].startswith('"')]
        kinds = [{looks_like_data(cell) for cell in column if cell.strip()} for column in others]
        is_prose = any(self.delimiter + mark in "".join(span[1:]) for mark in ' "') and self.delimiter in ",;"
        return {True, False} not in kinds and ({True} in kinds or not is_prose)
