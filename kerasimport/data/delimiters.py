"""Works out what divides the cells of a table."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from kerasimport.data.choices import ONE_COLUMN
from kerasimport.data.numbers import looks_like_data, plain_number
from kerasimport.data.records import Row, Splitter

_CANDIDATES = "\t;,| "  # The likelier first, where two fit alike. Numbers may hold a comma.
_QUOTED_WORDS = re.compile(r'(?:(?:"(?:\\"|[^"])*"|[^\s"]+)(?: +|\s*$))+')


@dataclass(frozen=True)
class Wanted:
    """What the model and the user ask of a table."""

    names: Sequence[str]  # They prove a header by standing in it.
    named_by_user: bool
    text: bool  # Whether the data may be words.
    one_column: bool  # Whether a single column is all that it needs to have.

    def are_named_in(self, record: Row) -> bool:
        cells = {cell.strip().lstrip("# ").casefold() for cell in record.cells}
        return bool(self.names) and {name.lstrip("# ").casefold() for name in self.names} <= cells


def usual_width(records: Sequence[Row]) -> int:
    """The commonest count of cells. Titles are mostly shorter than rows, so a tie goes to the larger."""
    counts = Counter(len(record.cells) for record in records)
    return max(counts, key=lambda width: (counts[width], width), default=1)


def find_delimiter(
    lines: Sequence[tuple[int, str]], wanted: Wanted, decimal: str | None, header: bool | None
) -> str:
    """From the first lines of the file."""
    tables = {
        mark: [each for each in Splitter("", mark, not wanted.text).records(lines) if not each.is_empty]
        for mark in (ONE_COLUMN, *_CANDIDATES)
    }
    headers = tables[ONE_COLUMN][: None if wanted.named_by_user else 1]
    if wanted.one_column and any(wanted.are_named_in(each) and each.text[0] != "\t" for each in headers):
        return " " if _has_labels(tables[" "], wanted) else ONE_COLUMN
    fitting = [mark for mark in _CANDIDATES if _divides(mark, tables[mark], wanted, decimal, header)]
    return max(fitting, key=lambda mark: _fit(mark, tables[mark], wanted), default=ONE_COLUMN)


def _fit(mark: str, records: list[Row], wanted: Wanted) -> tuple[float, ...]:
    width = usual_width(records[len(records) // 2 :])
    rows = [record for record in records if len(record.cells) == width]
    cells = [cell for record in rows for cell in record.cells if cell.strip()]
    numbers = sum(bool(plain_number(cell, ".") or plain_number(cell, ",")) for cell in cells)
    is_named = any(map(wanted.are_named_in, records))
    # A space also stands within the cells of a table that something else divides.
    return (
        is_named,
        mark != " " or _has_labels(records, wanted),
        len(rows) / len(records),
        -sum(cell.count('"') % 2 for cell in cells) / len(cells),
        numbers / len(cells),
    )


def _divides(mark: str, records: list[Row], wanted: Wanted, decimal: str | None, header: bool | None) -> bool:
    rows = [record for record in records if wanted.text or not record.text.startswith("# ")] or records
    below = rows[len(rows) // 2 :]  # Clear of any titles.
    if 2 * sum(len(record.cells) > 1 for record in below) <= len(below):
        return False
    if mark == " ":
        return not (wanted.text or wanted.one_column) or _has_labels(records, wanted)
    if not wanted.one_column or any(map(wanted.are_named_in, records)):
        return True
    if wanted.text:
        return not _is_within_texts(mark, records, header)
    return not (mark == "," and _are_decimal_commas(records, decimal))


def _has_labels(records: list[Row], wanted: Wanted) -> bool:
    """Whether it is as R's write.table writes: with spaces between quoted words, or behind numbered rows."""
    rows = records[1:] or records
    if not all(len(record.cells) > 1 and _QUOTED_WORDS.fullmatch(record.text.lstrip()) for record in rows):
        return False
    if all(re.search(r'^"|( "|" )', record.text) and '"' in records[0].text for record in rows):
        return all(cell == cell.strip(",;") for record in rows for cell in record.cells[:1])
    return not wanted.text and len(records[0].cells) == 1 and are_numbered(rows)


def are_numbered(rows: Sequence[Row], first: int = 1) -> bool:
    return all(record.cells[0].strip() == str(n) for n, record in enumerate(rows, first))


def _is_within_texts(mark: str, records: list[Row], header: bool | None) -> bool:
    """Whether `mark` belongs to the texts of a single column."""
    width = usual_width(records[len(records) // 2 :])
    first = next(place for place, record in enumerate(records) if len(record.cells) > 1)
    rows = [record for record in records[first:] if len(record.cells) == width]
    columns = zip(*(record.cells for record in rows[1:] or rows), strict=True)
    if any(all(map(looks_like_data, column)) or not any(column) for column in columns):
        return False
    is_ragged = len(rows) < len(records) - first
    is_prose = all(f"{mark} " in record.text for record in rows)
    is_alone = first > 0 and len(rows) == 1
    return is_ragged or is_prose or is_alone or (mark == "|" and (first > 0 or header is False))


def _are_decimal_commas(records: list[Row], decimal: str | None) -> bool:
    """One column of them looks like two of whole numbers, unless a header of one name says otherwise."""
    if decimal:
        return decimal == ","
    start = next((place for place, record in enumerate(records) if looks_like_data(record.cells[0])), 0)
    is_headed = start > 0 and len(records[start - 1].cells) == 1
    return is_headed and all(len(row.cells) == 1 or plain_number(row.text, ",") for row in records[start:])
