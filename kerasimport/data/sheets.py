"""Reads one sheet of an Excel workbook as the lines of a CSV file, so that all tables follow one rule."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from kerasimport.data.arrays import listed
from kerasimport.data.rows import reading
from kerasimport.data.text_files import TextFile
from kerasimport.errors import DataError, UnsupportedError

SHEET_SUFFIXES = (".xlsx", ".xlsm")
_MOST_ROWS = 2**20  # Excel's own limit.


@dataclass(frozen=True)
class SheetLines(TextFile):
    """A line for each row, so that a line's number is the row's. Its cells are divided by commas."""

    rows: Sequence[tuple[str, int]] = ()  # Each with the count of its cells, up to the last filled one.
    width: int = 0

    def numbered(self, skipped: int = 0) -> Iterator[tuple[int, str]]:
        for number, (text, count) in islice(enumerate(self.rows, 1), skipped, None):
            yield number, f"{text}{',' * (self.width - count if count else 0)}\n"


def read_sheet(path: Path, name: str | None, decimal: str | None) -> SheetLines:
    """Numbers are spelled with the `decimal` mark of the cells that hold numbers as text."""
    rows, gaps = [], set()
    with _workbook(path, computed=True) as book:
        title = _chosen(book, path, name)
        for cells in _rows_of(book[title], path):
            texts = [_spelled(cell.value, decimal or ".") for cell in cells]
            while texts and not texts[-1]:
                texts.pop()
            rows.append((",".join(texts), len(texts)))
            gaps |= {
                c.coordinate for c in cells if c.value is None and c.data_type == "n" and hasattr(c, "row")
            }
    if gaps:
        _refuse_uncomputed(path, title, gaps)
    width = max((count for _, count in rows), default=0)
    return SheetLines(Path(f"{path}:{name}") if name else path, "utf-8", None, rows, width)


@contextmanager
def _workbook(path: Path, computed: bool) -> Iterator[Any]:
    try:
        import openpyxl
    except ImportError as error:
        raise UnsupportedError(f"Reading {path} needs openpyxl: pip install 'kerasimport[excel]'.") from error
    # openpyxl has no class for a damaged file, and parses as the rows are taken.
    with reading(path, Exception), warnings.catch_warnings(action="ignore"), path.open("rb") as file:
        book = openpyxl.load_workbook(file, read_only=True, data_only=computed, keep_links=False)
        with closing(book):
            yield book


def _rows_of(sheet: Any, path: Path) -> Iterator[Sequence[Any]]:
    sheet.reset_dimensions()  # Some writers state too few, and openpyxl would stop there.
    for number, cells in enumerate(sheet.iter_rows()):
        if number == _MOST_ROWS:
            raise DataError(f"{path} has more rows than a sheet can.")
        yield cells


def _chosen(book: Any, path: Path, name: str | None) -> str:
    titles: list[str] = [sheet.title for sheet in book.worksheets]
    if name is None:
        shown = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        found = [s.title for s in shown if any(c.value is not None for row in _rows_of(s, path) for c in row)]
    else:
        found = [title for title in titles if title.casefold() == name.casefold()]
    if len(found) == 1:
        return str(found[0])
    if name is not None:
        raise DataError(f"{path} has no sheet {name!r}. Its sheets are {listed(titles)}.")
    if not found:
        raise DataError(f"{path} holds no rows of data.")
    raise DataError(f"{path} has the sheets {listed(found)}. Name one, as {path}:SHEET.")


def _refuse_uncomputed(path: Path, title: str, gaps: set[str]) -> None:
    with _workbook(path, computed=False) as book:
        for cell in (cell for cells in _rows_of(book[title], path) for cell in cells):
            if cell.data_type == "f" and cell.coordinate in gaps:
                raise DataError(
                    f"{path}, cell {cell.coordinate}, holds a formula without its result. Open the file in a "
                    "spreadsheet, and save it again."
                )


def _spelled(value: object, decimal: str) -> str:
    match value:
        case None:
            return ""
        case bool():
            text = str(value).upper()
        case float():
            text = repr(value).removesuffix(".0").replace(".", decimal)
        case _:
            text = str(value).removesuffix(" 00:00:00" * (not isinstance(value, str)))
    is_plain = not any(mark in text for mark in ',"\r\n')
    return text if is_plain else '"' + text.replace('"', '""') + '"'
