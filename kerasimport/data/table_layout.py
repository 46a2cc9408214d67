"""Works out how a CSV or TSV file is laid out: its delimiter, its header and where its data starts."""

import csv
import re
import statistics
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

from kerasimport.data.numbers import looks_like_data
from kerasimport.data.rows import reading
from kerasimport.errors import DataError

_DELIMITERS = "\t;|,"  # The comma comes last, since numbers may hold it.
_SAMPLE = 50
csv.field_size_limit(2**30)  # A cell may hold a whole document.


@dataclass(frozen=True)
class TableOptions:
    """What the user said about a table. None leaves it to be worked out."""

    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None
    columns: tuple[str, ...] = ()
    encoding: str = "utf-8-sig"


class Record(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Layout:
    path: Path
    encoding: str
    delimiter: str
    text: bool  # Whether cells are read as texts, whose spaces count.
    first_line: int = 0  # Records that end before this line are titles or the header.
    header: list[str] | None = None
    filled: tuple[int, ...] = ()  # The columns that hold something, in the header or the first rows.

    def records(self, strict: bool = True) -> Iterator[Record]:
        """Every record from the first line on that is not blank."""
        with reading(self.path), self.path.open(encoding=self.encoding, newline="") as file:
            lines = map(str.strip, file) if self.delimiter == " " else file
            trim = self.delimiter == " " or not self.text
            reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=trim, strict=strict)
            try:
                for cells in reader:
                    if reader.line_num >= self.first_line and any(map(str.strip, cells)):
                        yield Record(reader.line_num, cells)
            except csv.Error as error:
                raise DataError(f"{self.path}, line {reader.line_num}: bad quoting ({error}).") from error

    def sample(self, strict: bool = True) -> list[Record]:
        return list(islice(self.records(strict), _SAMPLE))


def find_layout(
    path: Path, options: TableOptions, *, names: Collection[str], text: bool, one_column: bool
) -> Layout:
    """`names` prove a header by standing in it. With `text`, the data may be words too."""
    layout = Layout(path, options.encoding, ",", text)
    first = next(layout.records(strict=False), None)
    if first and (hint := re.fullmatch(r"sep=([,;|\t])", ",".join(first.cells))):  # Excel's own convention.
        layout = replace(layout, delimiter=options.delimiter or hint[1], first_line=first.line + 1)
    else:
        layout = replace(layout, delimiter=options.delimiter or _delimiter(layout, options, one_column))
    sample = layout.sample()
    if options.header is not False and not text:
        sample = _without_titles(sample)
    has_header = options.header
    if sample and has_header is None:
        has_header = _is_header(
            path, sample[0], names, text, mixed=bool(options.columns) and _alike(sample[:2])
        )
    if len(sample) <= bool(has_header):
        raise DataError(f"{path} holds no rows of data.")
    # The usual width, so that an error blames the line that is odd.
    width = statistics.mode(len(record.cells) for record in sample[bool(has_header) :])
    filled = {column for _, cells in sample for column, cell in enumerate(cells[:width]) if cell.strip()}
    named = max(column for column, cell in enumerate(sample[0].cells, 1) if cell.strip())
    if has_header and (named > width or len(sample[0].cells) <= max(filled)):
        raise DataError(
            f"{path}, line {sample[0].line}, names {named} columns, but the lines below it have {width} "
            f"cells, divided by {layout.delimiter!r}. Mend the header, or pass --delimiter."
        )
    return replace(
        layout,
        first_line=sample[bool(has_header)].line,
        header=[cell.strip() for cell in sample[0].cells] if has_header else None,
        filled=tuple(sorted(filled)),
    )


def _delimiter(layout: Layout, options: TableOptions, one_column: bool) -> str:
    candidates = _DELIMITERS + " " * (not layout.text and not one_column)
    for delimiter in candidates:
        sample = replace(layout, delimiter=delimiter).sample(strict=False)
        below = sample[len(sample) // 2 :]  # Clear of any titles.
        if 2 * sum(len(record.cells) > 1 for record in below) <= len(below):
            continue
        # One column of decimal commas looks like two of whole numbers, unless its header says otherwise.
        if delimiter == "," and one_column and options.decimal != ".":
            titled = len(sample[0].cells) == 1 and not looks_like_data(sample[0].cells[0])
            if options.decimal == "," or (titled and max(len(record.cells) for record in sample) == 2):
                break
        return delimiter
    return ";"  # A single column, in which a comma belongs to its cell.


def _without_titles(sample: list[Record]) -> list[Record]:
    """Drops leading comments, and lines of one cell above a table that has several columns."""
    for number, (record, following) in enumerate(pairwise(sample)):
        first = next(cell for cell in record.cells if cell.strip())
        if first.startswith("#") and not looks_like_data(first):
            # numpy's savetxt marks the header as a comment too.
            names = [record.cells[0].lstrip("# ") or "#", *record.cells[1:]]
            above_data = any(map(looks_like_data, following.cells)) and not any(map(looks_like_data, names))
            if above_data and len(names) == len(following.cells):
                return [Record(record.line, names), *sample[number + 1 :]]
        elif _count(record) > 1 or _count(sample[-1]) == 1 or looks_like_data(first):
            return sample[number:]
    return sample[-1:]


def _is_header(path: Path, record: Record, names: Collection[str], text: bool, mixed: bool) -> bool:
    """With `mixed`, columns that are not read may hold words beside the numbers."""
    cells = [cell.strip() for cell in record.cells if cell.strip()]
    if names and set(names) <= set(cells):
        return True
    values = [cell for cell in cells if looks_like_data(cell)]
    if len(cells) > 1 and cells == [str(number) for number in range(len(cells))]:
        doubt = "may be data, or the column numbers that pandas writes as a header"
    elif text and not values:
        doubt = "may be a text, or a header"
    elif values and len(values) < len(cells) and not text and not mixed:
        name = next(cell for cell in cells if cell not in values)
        doubt = f"holds both a value ({values[0]!r:.40}) and a word ({name!r:.40})"
    else:
        return not values
    raise DataError(f"{path}, line {record.line}, {doubt}. Pass --header or --no-header.")


def _alike(records: list[Record]) -> bool:
    """Whether the records have their values, and their words, in the same columns."""
    return len({tuple(map(looks_like_data, record.cells)) for record in records}) == 1


def _count(record: Record) -> int:
    return sum(bool(cell.strip()) for cell in record.cells)
