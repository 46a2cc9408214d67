"""Reads the columns of a CSV or TSV file as the rows of a model's inputs."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import numpy as np

from kerasimport.data.arrays import listed
from kerasimport.data.delimiters import Wanted
from kerasimport.data.numbers import has_two_readings, plain_number, proven_mark, whole_number
from kerasimport.data.records import Row
from kerasimport.data.rows import Rows, rows_per_block
from kerasimport.data.table_layout import Layout, TableOptions, find_layout
from kerasimport.data.text_files import TextFile
from kerasimport.data.totals import Totals
from kerasimport.errors import DataError
from kerasimport.ir import DType, NDArray, TensorType
from kerasimport.ir.network import unique_name
from kerasimport.ir.types import STRING, format_shape

TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".dat")
_RANGE = re.compile(r"(\d{1,9})(-(\d{0,9}))?", re.ASCII)
_SIMPLE = {mark: re.compile(rf"[0-9eE+\-{mark}\n]*") for mark in ".,"}
_WIDEST = 10_000
_CELL_COST = 8  # A cell as a Python string takes the memory of this many numbers.


def read_table(file: TextFile, inputs: Mapping[str, TensorType], options: TableOptions) -> list[Rows]:
    """The rows for each of `inputs`. Several inputs take the columns that bear their names."""
    (first, *others), path = inputs.values(), file.path
    named = [column for column in (*options.columns, *options.aside) if not _RANGE.fullmatch(column)]
    takes_one = not (others or options.aside) and all(size == 1 for size in first.shape[1:])
    wanted = Wanted(
        names=named if (named or options.columns) and not others else list(inputs),
        named_by_user=bool(named),
        text=any(expected.dtype == STRING for expected in inputs.values()),
        one_column=takes_one and options.columns in ((), ("1",), ("1-",), ("1-1",), tuple(named[:1])),
    )
    layout = find_layout(file, options, wanted, _numbered(options.columns))
    if others:
        chosen = [[_column_of_input(layout, name)] for name in inputs]
    else:
        chosen = [_choose(layout, options, next(iter(inputs)), first)]
    shapes = [
        _row_shape(layout, len(columns), name, expected)
        for columns, (name, expected) in zip(chosen, inputs.items(), strict=True)
    ]
    kinds = zip(chosen, inputs.values(), strict=True)
    numeric = [column for columns, expected in kinds if expected.dtype != STRING for column in columns]
    left_out: Counter[str] = Counter()
    totals = Totals(layout, sorted(set(layout.filled).difference(*chosen)) if options.skip_last != 0 else [])
    count, decimal = _survey(layout, totals.watch(layout.records(left_out)), numeric, options.decimal)
    totals.refuse(numeric, decimal)
    note = f"Reading {path}: {layout.describe(left_out)}."
    # A model stores no names for its features, so only the user can tell whether their order is right.
    names = [layout.header[column] for column in chosen[0]] if layout.header and not options.columns else []
    note += f" Its columns go in the order {listed(names)}." * (len(names) > 1)

    def texts_of(column: int) -> Rows:
        return Rows(str(path), (count,), _Cells(layout, [column], (), STRING, decimal, options).blocks)

    kept: dict[str, Rows] = {}
    for column in dict.fromkeys(_listed_columns(layout, options.keep)):
        name = "".join((layout.header or [])[column : column + 1]) or f"column_{column + 1}"
        kept[unique_name(layout.file.check(name, layout.header_line), kept)] = texts_of(column)
    truth = None if options.truth is None else texts_of(_one_column(layout, options.truth))
    tables = []
    for columns, shape, expected in zip(chosen, shapes, inputs.values(), strict=True):
        cells = _Cells(layout, columns, shape, expected.dtype, decimal, options)
        tables.append(Rows(str(path), (count, *shape), cells.blocks, note=note, kept=kept, truth=truth))
    return tables


def _numbered(asked: Sequence[str]) -> list[int]:
    """The columns that are asked for by number, as far as a header's look matters."""
    matches = filter(None, map(_RANGE.fullmatch, asked))
    spans = [(int(m[1]), int(m[3] or _WIDEST) if m[2] else int(m[1])) for m in matches]
    return [column for first, last in spans for column in range(first - 1, min(last, _WIDEST))]


def _matches(header: Sequence[str], name: str) -> list[int]:
    """The columns of this name or, if there is none, of this name in another letter case."""
    exact = [column for column, each in enumerate(header) if each == name]
    return exact or [column for column, each in enumerate(header) if each.casefold() == name.casefold()]


def _choose(layout: Layout, options: TableOptions, name: str, expected: TensorType) -> list[int]:
    header, dropped = layout.header or [], _listed_columns(layout, options.drop)
    if options.columns:
        chosen = [column for column in _listed_columns(layout, options.columns) if column not in dropped]
    elif _matches(header, name) and all(size == 1 for size in expected.shape[1:]):
        chosen = [column for column in _columns_called(layout, name) if column not in dropped]
    else:
        # pandas and R write the row labels first, under an empty name.
        unnamed = [0] * (len(layout.filled) > 1 and header[:1] == [""])
        truth = [] if options.truth is None else [_one_column(layout, options.truth)]
        aside = {*unnamed, *dropped, *_listed_columns(layout, options.keep), *truth}
        chosen = [column for column in layout.filled if column not in aside]
    if not chosen:
        raise DataError(f"No column of {layout.path} is left for the model. Name its columns with --columns.")
    return chosen


def _listed_columns(layout: Layout, asked: Sequence[str]) -> list[int]:
    # Under a header of numbers, one list must not be read partly as names and partly as places.
    places = [text for text in asked if text.isdecimal() and 1 <= int(text) <= layout.filled[-1] + 1]
    are_names = set(places) <= set(layout.header or [])
    spans = [text if are_names or text not in places else f"{text}-{text}" for text in asked]
    return [column for text in spans for column in _columns_called(layout, text)]


def _one_column(layout: Layout, text: str) -> int:
    if len(found := _columns_called(layout, text)) > 1:
        raise DataError(f"--truth takes one column, of class names or numbers, but {text} are {len(found)}.")
    return found[0]


def _column_of_input(layout: Layout, name: str) -> int:
    if not _matches(layout.header or [], name):
        raise DataError(
            f"{layout.path} has no column {name!r}. For a model with several inputs, give a file for each, "
            "or one table with a column named after each."
        )
    return _columns_called(layout, name)[0]


def _columns_called(layout: Layout, text: str) -> list[int]:
    """The column of this name, or else of this number, or the range `2-5` or `2-`, counted from 1."""
    header, width = layout.header or [], layout.filled[-1] + 1
    if len(found := _matches(header, text)) > 1:
        raise DataError(f"{layout.path} has several columns {text!r}. Give --columns by number.")
    if found:
        return found
    if match := _RANGE.fullmatch(text):
        first, last = int(match[1]), int(match[3] or width) if match[2] else int(match[1])
        if 1 <= first <= last <= width:
            return list(range(first - 1, last))
    if not text.isascii():
        layout.file.check("".join(header), layout.header_line)
    names = f": {listed(header)}" if header else ", and no header"
    raise DataError(f"{layout.path} has no column {text!r}. It has {width}, counted from 1{names}.")


def _row_shape(layout: Layout, width: int, name: str, expected: TensorType) -> tuple[int, ...]:
    """The shape that one line's cells fill, in row-major order."""
    sizes = expected.shape[1:]
    known = math.prod(size for size in sizes if isinstance(size, int))
    unknown = sum(not isinstance(size, int) for size in sizes)
    needs = f"input {name!r} has the shape {format_shape(expected.shape)}"
    if unknown > 1 or (unknown and width == known and len(sizes) > 1):
        raise DataError(
            f"{layout.path} does not say where one row of the model's input ends: {needs}. "
            "Give an .npy file of that shape."
        )
    if not known or (width % known if unknown else width != known):
        hints = " Pick them with --columns, or leave some out with --drop." * (width > known)
        hints += " If the commas are decimal commas, pass --decimal ,." * (
            layout.splitter.delimiter == "," and known < width <= 2 * known and expected.dtype != STRING
        )
        hints += " If each line is one text, pass --delimiter none." * (expected.dtype == STRING)
        raise DataError(
            f"{layout.path} has {width} column{'s' * (width > 1)}, but {needs}, which takes "
            f"{'a multiple of ' * unknown}{known} in each row.{hints}"
        )
    return tuple(size if isinstance(size, int) else width // known for size in sizes)


def _survey(
    layout: Layout, records: Iterable[Row], numeric: Sequence[int], decimal: str | None
) -> tuple[int, str]:
    """Count the rows, check their widths, and settle the decimal mark, before any work is done."""
    width, count = layout.filled[-1] + 1, 0
    empty = sorted(set(range(width)) - set(layout.filled))
    doubt: tuple[int, str] | None = None
    for line, cells, _, _ in records:
        count += 1
        if len(cells) < width or any(map(str.strip, cells[width:])):
            hint = "--skip-first for a title, or " * (count == 1)
            raise DataError(
                f"{layout.path}, line {line}, has {len(cells)} cells where {width} are expected, as "
                f"{layout.divided}. Mend the line, or pass {hint}--delimiter or --decimal."
            )
        if any(cells[column].strip() for column in empty):
            raise DataError(f"{layout.path}, line {line}, fills a column that is empty in the first rows.")
        if decimal is None and re.search("[.,]", "".join(cells)):
            decimal = proven_mark(cells[column] for column in numeric)
            # Where semicolons divide the cells, a point may well divide the thousands.
            marks = ".," if layout.splitter.delimiter == ";" and width > 1 else ","
            doubtful = (cells[column] for column in numeric if any(m in cells[column] for m in marks))
            doubt = doubt or next(((line, cell) for cell in doubtful if has_two_readings(cell)), None)
    if decimal is None and doubt:
        raise DataError(
            f"{layout.path}, line {doubt[0]}: {doubt[1].strip()} may have a decimal mark or a thousands "
            "separator. Name the decimal mark with --decimal , or --decimal ."
        )
    return count, decimal or "."


@dataclass(frozen=True)
class _Cells:
    """Some columns of a table, as arrays of one dtype."""

    layout: Layout
    columns: Sequence[int]
    shape: tuple[int, ...]
    dtype: DType
    decimal: str
    options: TableOptions

    def blocks(self) -> Iterator[NDArray]:
        records = self.layout.records()
        while block := list(islice(records, rows_per_block([self.layout.filled[-1] + 1, _CELL_COST]))):
            yield self._convert(block).reshape(len(block), *self.shape)

    def _convert(self, block: list[Row]) -> NDArray:
        if self.dtype == STRING:
            check = self.layout.file.check
            return np.array([check(each.cells[n], each.line) for each in block for n in self.columns], STRING)
        cells = [record.cells[column] for record in block for column in self.columns]
        whole = self.dtype.kind in "iu"
        dtype = np.int64 if whole else np.float64
        joined = "\n".join(cells)
        if _SIMPLE[self.decimal].fullmatch(joined):
            texts = joined.replace(",", ".").split("\n")
            if len(texts) == len(cells):
                with suppress(ValueError, OverflowError):  # The slow way names the cell.
                    return np.array(list(map(int if whole else float, texts)), dtype)
        return np.array([self._number(record, n, whole) for record in block for n in self.columns], dtype)

    def _number(self, record: Row, column: int, whole: bool) -> float:
        cell = record.cells[column]
        text = plain_number(cell, self.decimal, trust_groups=self.options.decimal is not None)
        if text and (value := whole_number(text) if whole else float(text)) is not None:
            return value
        self.layout.file.check(cell, record.line)
        if not cell.strip():
            fault = "the cell is empty. Fill it in, with nan if the value is missing"
        elif '"' in cell:
            fault = f"{cell!r:.40} is not a number, and has bad quoting"
        elif text:
            fault = f"{cell!r:.40} is not a whole number that fits the model's {self.dtype} input"
        elif plain_number(cell, ".") or plain_number(cell, ","):
            fault = (
                f"{cell!r:.40} does not go with the decimal mark {self.decimal!r} of the other cells. "
                "Write all numbers one way, or name the mark with --decimal"
            )
        else:
            fault = f"{cell!r:.40} is not a number"
        header = self.layout.header or []
        name = f" ({header[column]!r:.40})" if column < len(header) else ""
        raise DataError(f"{self.layout.path}, line {record.line}, column {column + 1}{name}: {fault}.")
