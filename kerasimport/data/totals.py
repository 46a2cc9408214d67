"""A spreadsheet's last row may sum the others up, under a label in a column that is not read."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from kerasimport.data.numbers import plain_number
from kerasimport.data.records import Row
from kerasimport.data.table_layout import Layout
from kerasimport.errors import DataError

_SUMS = "tota+l[es]?|totaux|totalt|sum|summe|summa|somme|suma|soma|gesamt\\w*|итого|всего|σ|合計|合计|总计"  # noqa: RUF001
_MEANS = "all|overall|average|avg|mean|median|ergebnis|mittelwert|durchschnitt|moyenne|promedio"
_LABEL = r"\W*((grand|sub)[ -]?)?({})( (g[eé]n[eé]ral|result|row))?\W*"
_SUM = re.compile(_LABEL.format(_SUMS), re.IGNORECASE)
_MEAN = re.compile(_LABEL.format(_MEANS), re.IGNORECASE)  # Also the name of a category, if it recurs.
_STATISTIC = re.compile(r"\W*(std|sd|std?\.? ?dev|min|max|minimum|maximum|count)\W*", re.IGNORECASE)
_PERHAPS = re.compile(rf"\b({_SUMS})\b", re.IGNORECASE)  # "Total sales", but also "Total Recall".


@dataclass
class Totals:
    layout: Layout
    unread: Sequence[int]
    _last: Row | None = None  # Above any further statistics.
    _from_end: int = 0
    _unlabelled: int = 0
    _means: Counter[str] = field(default_factory=Counter)

    def watch(self, records: Iterable[Row]) -> Iterator[Row]:
        for record in records:
            yield record  # First, so that one of the wrong length is refused.
            labels = self._labels(record)
            self._from_end += 1
            self._unlabelled += not any(labels)
            if labels and not any(map(_STATISTIC.fullmatch, labels)):
                self._last, self._from_end = record, 1
                self._means.update(filter(_MEAN.fullmatch, labels))

    def refuse(self, numeric: Sequence[int], decimal: str) -> None:
        if self._last is None:
            return
        layout, labels = self.layout, self._labels(self._last)
        found = [label for label in labels if _SUM.fullmatch(label) or self._means[label] == 1]
        perhaps = list(filter(_PERHAPS.search, labels)) if any(labels) else [""] * (self._unlabelled == 1)
        if found or (perhaps and _is_sum(layout, self._last, numeric, decimal)):
            label = (found or perhaps)[0]
            sign = f"is labelled {label!r:.40}" if label else "has no label"
            keep = "keep it with --skip-last 0" if not layout.skip_last else "give it another label"
            raise DataError(
                f"{layout.path}, line {self._last.line}, {sign}, so it may sum up the rows above it. Leave "
                f"it out with --skip-last {layout.skip_last + self._from_end}, or {keep}."
            )

    def _labels(self, record: Row) -> list[str]:
        return [record.cells[column].strip() for column in self.unread]


def _is_sum(layout: Layout, last: Row, numeric: Sequence[int], decimal: str) -> bool:
    def values(record: Row) -> list[float]:
        return [float(plain_number(record.cells[column], decimal) or "nan") for column in numeric]

    sums, count = [0.0] * len(numeric), 0
    for record in layout.records():
        if record.line < last.line:
            sums, count = [a + b for a, b in zip(sums, values(record), strict=True)], count + 1
    pairs = zip(sums, values(last), strict=True)
    return count > 1 and any(sums) and all(math.isclose(a, b, rel_tol=1e-3) for a, b in pairs)
