"""How a CSV or TSV file is laid out: its delimiter, its header, and where its data starts and ends."""

import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from kerasimport.data.choices import DELIMITERS
from kerasimport.data.delimiters import Wanted, find_delimiter
from kerasimport.data.headers import Top
from kerasimport.data.records import Row, Splitter
from kerasimport.data.text_files import TextFile
from kerasimport.errors import DataError

_SAMPLE = 50  # Lines that hold something.
_EXCEL_HINT = re.compile(r'"?sep=([,;|\t])"?\s*')


@dataclass(frozen=True)
class TableOptions:
    """What the user said about a table. None leaves it to be worked out."""

    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None
    columns: tuple[str, ...] = ()
    encoding: str | None = None
    quotes: bool | None = None
    skip_first: int | None = None  # Lines.
    skip_last: int | None = None  # Rows.
    drop: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    truth: str | None = None

    @property
    def aside(self) -> tuple[str, ...]:
        """The columns that are no input, unless `columns` asks for them."""
        return (*self.drop, *self.keep, *([] if self.truth is None else [self.truth]))


@dataclass(frozen=True)
class Layout:
    file: TextFile
    splitter: Splitter
    skipped: int  # The lines that are never split.
    first_line: int  # Of the data.
    skip_last: int
    titles: Sequence[Row]
    header: list[str] | None
    header_line: int
    filled: tuple[int, ...]  # The columns that hold something, in the header or the first rows.

    @property
    def path(self) -> Path:
        return self.file.path

    @property
    def divided(self) -> str:
        name = next(name for name, mark in DELIMITERS.items() if mark == self.splitter.delimiter)
        if name == "none":
            return "one column"
        return f"cells divided by {name + 's' if len(name) > 1 else repr(name)}"

    def records(self, left_out: Counter[str] | None = None) -> Iterator[Row]:
        """The rows of data. `left_out` counts the other lines, by what they are."""
        left_out = Counter() if left_out is None else left_out
        held: deque[Row] = deque()
        for record in self._filled_span(left_out):
            held.append(record)
            if len(held) > self.skip_last:
                yield held.popleft()
        left_out["last row"] += len(held)

    def describe(self, left_out: Counter[str]) -> str:
        header = f"a header on line {self.header_line}" if self.header is not None else "no header"
        counts = Counter({"title line": self.skipped + sum(title.lines for title in self.titles)}) + left_out
        dropped = ", ".join(f"{count:,} {what}{'s' * (count > 1)}" for what, count in counts.items())
        return f"{self.divided}, {header}, " + (f"left out {dropped}" if dropped else "no lines left out")

    def _filled_span(self, left_out: Counter[str]) -> Iterator[Row]:
        """An empty row between two others is a row of missing values."""
        first_empty, empties = None, 0
        for record in self.splitter.records(self.file.numbered(self.skipped)):
            if not record.is_empty:
                if first_empty:
                    yield from [first_empty._replace(cells=[""] * len(record.cells))] * empties
                    first_empty, empties = None, 0
                if record.line >= self.first_line:
                    yield record
            elif record.is_blank or record.line < self.first_line:
                left_out["blank line" if record.is_blank else "empty row"] += 1
            else:
                first_empty, empties = first_empty or record, empties + 1
        left_out["empty row"] += empties


def find_layout(file: TextFile, options: TableOptions, wanted: Wanted, chosen: Sequence[int]) -> Layout:
    """`chosen` are the columns that the user picked by number."""
    path, skipped = file.path, options.skip_first or 0
    lines = _first_lines(file, skipped)
    delimiter = options.delimiter
    if lines and (hint := _EXCEL_HINT.fullmatch(lines[0][1])):
        delimiter, skipped, lines = delimiter or hint[1], lines[0][0], lines[1:]
    delimiter = delimiter or find_delimiter(lines, wanted, options.decimal, options.header)
    splitter = Splitter(str(path), delimiter, not wanted.text, None, options.quotes, file.is_csv)
    records = splitter.records(file.numbered(skipped))
    rows = list(islice((record for record in records if not record.is_empty), _SAMPLE))
    if len(rows) < _SAMPLE and options.skip_last:
        rows = rows[: -options.skip_last]
    if not rows:
        raise DataError(f"{path} holds no rows of data.")
    top = Top(str(path), rows, delimiter, wanted, options.header, chosen)
    start = top.count_titles() if options.skip_first is None else 0
    header = top.names(start)
    data = rows[start + (header is not None) :]
    if not data:
        raise DataError(f"{path} holds no rows of data.")
    # Within the usual width, so that an error blames the line that is odd.
    table = [header or [], *(record.cells for record in data)]
    filled = {column for cells in table for column, cell in enumerate(cells[: top.width]) if cell.strip()}
    return Layout(
        file,
        replace(splitter, width=top.width, has_writer=any(map(splitter.shows_writer, rows))),
        skipped,
        data[0].line,
        options.skip_last or 0,
        rows[:start],
        header,
        rows[start].line,
        tuple(sorted(filled or {0})),
    )


def _first_lines(file: TextFile, skipped: int) -> list[tuple[int, str]]:
    lines = list(islice((each for each in file.numbered(skipped) if each[1].strip(" \t\r\n,;|")), _SAMPLE))
    for number, line in lines:
        if "\0" in line:
            file.check(line, number)
    return lines
