"""Finds the titles and the header above a table's data. A line is left out only if it cannot be data."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise, takewhile

from kerasimport.data.delimiters import Wanted, are_numbered, usual_width
from kerasimport.data.numbers import looks_like_data
from kerasimport.data.records import Row
from kerasimport.errors import DataError

_YEARS = range(1800, 2201)
_QUOTED = re.compile(r'"[^"]*"')


@dataclass(frozen=True)
class Top:
    """The first rows of a table that hold something. Those further down show what data looks like."""

    label: str
    rows: Sequence[Row]
    delimiter: str
    wanted: Wanted
    header: bool | None  # The user's word.
    chosen: Sequence[int]  # The columns that the user picked by number, if any.

    @cached_property
    def width(self) -> int:
        rows = [row for row in self.rows if not row.text.startswith("# ")] or self.rows
        if self.wanted.text:
            return usual_width(rows[1:] or rows)
        with_values = [row for row in rows if any(map(looks_like_data, row.cells))]
        return usual_width(with_values or rows)

    @cached_property
    def numeric(self) -> list[int]:
        """The columns that mostly hold numbers. In a single column of texts, a number is a text too."""
        if self.wanted.text and self.width == 1:
            return []
        full = [row.cells[: self.width] for row in self.rows if len(row.cells) >= self.width]
        columns = zip(*full[len(full) // 2 :], strict=True)
        kinds = [[looks_like_data(cell) for cell in column if cell.strip()] for column in columns]
        return [place for place, each in enumerate(kinds) if any(each) and 2 * sum(each) >= len(each)]

    def count_titles(self) -> int:
        # Among single texts, the input's name may just be one of them.
        may_name = self.rows if self.wanted.named_by_user or self.width > 1 else self._title_and_header
        named = next((n for n, row in enumerate(may_name) if self.wanted.are_named_in(row)), None)
        is_below_data = any(self._is_data(row) and not self._is_prose(row) for row in self.rows[:named])
        if self.header is not False and named is not None and not is_below_data:
            return named
        count = next(n for n, row in enumerate(self.rows) if not self._is_title(row, self.rows[n + 1 :]))
        if self.header and not (count or self.numeric) and len(self._title_and_header) > 1:
            raise self._doubt(self.rows[0], "may be a title, or the header", "--skip-first 1 or 0")
        if self._may_be_texts(count):
            options = f"--skip-first {self.rows[count].line - 1}, or --delimiter none"
            raise self._doubt(self.rows[count - 1], "may be a title, or one of a column of texts", options)
        return count

    def names(self, start: int) -> list[str] | None:
        """The columns' names, if the row at `start` is a header."""
        row, below = self.rows[start], self.rows[start + 1 :]
        if not (self._is_header(row, below) if self.header is None else self.header):
            return None
        names = ["", *row.cells] if self._leaves_labels_unnamed(row, below) else self._names_in(row)
        named = _extent(names)
        widest = max((_extent(each.cells[: self.width]) for each in below), default=0)
        if below and (named > self.width or len(names) < widest):
            raise DataError(
                f"{self.label}, line {row.line}, names {named} column{'s' * (named > 1)}, but the lines "
                f"below it have {self.width} cells. Mend the header, or pass --delimiter. If it is a title, "
                f"pass --skip-first {row.line}."
            )
        return [name.strip() for name in names]

    # What one row looks like

    def _names_in(self, row: Row) -> list[str]:
        """numpy's savetxt marks its header as a comment."""
        first, *others = row.cells
        return others if first == "#" and self.delimiter == " " else [first.removeprefix("# "), *others]

    def _in_numeric_columns(self, cells: Sequence[str]) -> tuple[list[str], list[str]]:
        """The values there, and the words."""
        found = [cells[n].strip() for n in self.numeric if n < len(cells) and cells[n].strip()]
        return list(filter(looks_like_data, found)), [cell for cell in found if not looks_like_data(cell)]

    def _is_data(self, row: Row) -> bool:
        values, words = self._in_numeric_columns(row.cells)
        return len(row.cells) >= self.width and bool(values) and not words

    def _is_all_names(self, row: Row) -> bool:
        names = self._names_in(row)
        has_width = self.width - 1 <= len(names) and _extent(names) <= self.width
        is_filled = sum(map(bool, names)) >= min(len(names) - (not names[0]), 2) if names else False
        return has_width and is_filled and not self._in_numeric_columns(names)[0]

    def _is_prose(self, row: Row) -> bool:
        """Whether its delimiters are a sentence's commas, unlike those of the rows below."""
        text, last = (_QUOTED.sub("q", each.text) for each in (row, self.rows[-1]))
        spaced, text = f"{self.delimiter} ", text.rstrip(f"{self.delimiter}\r\n")
        return 0 < text.count(spaced) == text.count(self.delimiter) and spaced not in last

    def _leaves_labels_unnamed(self, header: Row, below: Sequence[Row]) -> bool:
        """Whether each row starts with a label that the header does not name, as from R's write.table."""
        if {len(row.cells) for row in below} != {len(header.cells) + 1}:
            return False
        if all(row.text.startswith('"') for row in (header, *below)):
            return True
        is_plain = self.delimiter != "," and not any(" " in name.strip() for name in header.cells)
        are_words = 0 not in self.numeric and len({row.cells[0] for row in below}) == len(below)
        return is_plain and (are_numbered(below) or (are_words and header.filled > 1))

    # Titles

    @property
    def _title_and_header(self) -> Sequence[Row]:
        """The first row and, if a blank line or its look suggests that it is the header, the second."""
        gaps = [_are_apart(*pair) for pair in pairwise(self.rows[:3])]
        second = self.rows[1:2]
        are_phrases = [" " in row.text.strip() for row in self.rows]
        is_lone_word = are_phrases[:2] == [True, False] and 2 * sum(are_phrases) > len(are_phrases)
        is_name = len(self.rows) > 2 and (is_lone_word or any(map(self.wanted.are_named_in, second)))
        return self.rows[: 2 if gaps == [True, False] or (self.header and self.width == 1 and is_name) else 1]

    def _may_be_texts(self, titles: int) -> bool:
        """Whether the titles may be the top of a single column, whose later texts hold the delimiter."""
        if self.numeric or not (self.wanted.text and self.wanted.one_column) or titles <= bool(self.header):
            return False
        return not _are_apart(self.rows[titles - 1], self.rows[titles])

    def _is_title(self, row: Row, below: Sequence[Row]) -> bool:
        if not (below and self.numeric):
            return bool(below) and self._is_title_above_texts(row, below)
        values, words = self._in_numeric_columns(row.cells)
        is_remark = row.text.startswith("# ") and (not values or 0 in self.numeric)
        may_be_id = len(row.cells) == self.width and not is_remark and (values or not words)
        if row.text.startswith("#") and not may_be_id:
            has_width = len(self._names_in(row)) == self.width
            return not (has_width and self._is_all_names(row) and self._is_data(below[0]))
        above_data = takewhile(lambda each: not self._is_data(each), below)
        has_header_below = self.header is not False and any(map(self._is_all_names, above_data))
        if self._is_short(row) or _extent(row.cells) > self.width:
            may_belong = self._may_be_cut_row(row) or self._leaves_labels_unnamed(row, below)
            return has_header_below or not may_belong
        is_phrase = self.width == 1 and not values and " " in row.text.strip()
        is_dated = bool(values) and row.cells[0].strip() in words
        is_sentence = self._is_prose(row) or is_phrase or is_dated
        is_apart = not values and _are_apart(row, below[0])
        return (has_header_below or (self.header is False and not values)) and (is_sentence or is_apart)

    def _is_title_above_texts(self, row: Row, below: Sequence[Row]) -> bool:
        if len(row.cells) < self.width:
            return not self._leaves_labels_unnamed(row, below)
        return bool(self.header) and below[0].filled > 1 and (self._is_short(row) or self._is_prose(row))

    def _is_short(self, row: Row) -> bool:
        """A spreadsheet pads a title with empty cells."""
        return len(row.cells) < self.width or (_extent(row.cells) == 1 and self.rows[-1].filled > 1)

    def _may_be_cut_row(self, row: Row) -> bool:
        """For a line of the wrong length with no header below it, which an error must then blame."""
        if _extent(row.cells) == 1:
            return looks_like_data(row.cells[0]) or (len(row.cells) >= self.width and 0 not in self.numeric)
        if self.delimiter == " ":
            return all(map(looks_like_data, row.cells))
        values, words = self._in_numeric_columns(row.cells)
        return not self._is_prose(row) or bool(values and not words)

    # The header

    def _is_header(self, row: Row, below: Sequence[Row]) -> bool:
        is_named = self.wanted.are_named_in(row) or self._names_chosen(row)
        if is_named or self._leaves_labels_unnamed(row, below):
            return True
        values, words = self._in_numeric_columns(self._names_in(row))
        numbering = self._numbering(row, below)
        if _has_empty_corner(row, below):  # As pandas writes a header above its row labels.
            has_row_numbers = are_numbered(below, 0) or are_numbered(below)
            if numbering or has_row_numbers or row.cells[1:] == [*map(str, range(row.filled))]:
                return True
            if not words and all(value.isdecimal() for value in values):
                raise self._doubt(row, "may be data, or a header above row labels")
        if numbering:
            raise self._doubt(row, f"may be data, or {numbering}")
        if self.wanted.text and not self.numeric:
            raise self._doubt(row, "may be a text, or a header")
        if not self.numeric:
            return not any(map(looks_like_data, row.cells))
        if values and words:
            raise self._doubt(row, f"holds both a value ({values[0]!r:.40}) and a word ({words[0]!r:.40})")
        return bool(words)

    def _names_chosen(self, row: Row) -> bool:
        """Whether the user's numbers are names in it, such as years, since they are no columns' places."""
        are_places = all(0 <= column < self.width for column in self.chosen)
        return not are_places and {str(n + 1) for n in self.chosen} <= set(map(str.strip, row.cells))

    def _numbering(self, row: Row, below: Sequence[Row]) -> str | None:
        """What the row's numbers may name, if they look unlike those of the rows below."""
        filled = [n for n, cell in enumerate(row.cells) if cell.strip()]
        numeric = [n for n in filled if n in self.numeric]
        chosen = [n for n in self.chosen if n in numeric] or numeric
        for columns in (filled, chosen, numeric if len(numeric) > 1 else chosen):
            ours, *theirs = ([_whole(each.cells, n) for n in columns] for each in (row, *below))
            # One cell is like a year by chance too often to ask as much of the rows below as for several.
            alike = len(theirs) / 2 if len(ours) > 1 else 1
            if _are_years(ours) and below and sum(map(_are_years, theirs)) < alike:
                return "a header of years"
            is_unlike = ours not in theirs and sum(map(_count_up, theirs)) < max(alike, 1)
            counts_from_zero = len(ours) > 1 and ours[0] == 0 and is_unlike
            is_alone_whole = ours[:1] == [int(len(ours) > 1)] and below and {None} == {*chain(*theirs)}
            if _count_up(ours) and (counts_from_zero or is_alone_whole):
                return "the column numbers that pandas writes as a header"
        return None

    def _doubt(self, row: Row, doubt: str, options: str = "--header or --no-header") -> DataError:
        return DataError(f"{self.label}, line {row.line}, {doubt}. Pass {options}.")


def _extent(cells: Sequence[str]) -> int:
    """The count of cells up to the last that holds something."""
    return max((place for place, cell in enumerate(cells, 1) if cell.strip()), default=0)


def _has_empty_corner(row: Row, below: Sequence[Row]) -> bool:
    """Whether only its first cell is empty, and that of no row below."""
    are_labelled = bool(below) and all(each.cells[0].strip() for each in below)
    return are_labelled and not row.cells[0] and row.filled == len(row.cells) - 1


def _are_apart(row: Row, following: Row) -> bool:
    return following.line > row.line + row.lines


def _whole(cells: Sequence[str], column: int) -> int | None:
    text = cells[column].strip() if column < len(cells) else ""
    return int(text) if re.fullmatch(r"[0-9]{1,9}", text) else None


def _are_years(numbers: Sequence[int | None]) -> bool:
    return bool(numbers) and all(number in _YEARS for number in numbers)


def _count_up(numbers: Sequence[int | None]) -> bool:
    first = next(iter(numbers), None)
    return first is not None and numbers == list(range(first, first + len(numbers)))
