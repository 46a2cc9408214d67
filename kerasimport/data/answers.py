"""Turns results into what a person asks for: named columns, the best classes, and ids beside them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kerasimport.data.accuracy import Confusion, class_folders, tally_of_column, tally_of_folders
from kerasimport.data.classes import ClassScores
from kerasimport.data.inputs import Feed
from kerasimport.data.outputs import Results
from kerasimport.data.rows import Rows
from kerasimport.errors import DataError, UsageError
from kerasimport.ir import NDArray, Tensor
from kerasimport.ir.network import unique_name


@dataclass(frozen=True)
class Answers:
    """`tally` is complete once all the results have been taken."""

    classes: ClassScores | None = None
    top: int | None = None
    tally: Confusion | None = None
    note: str = ""

    @classmethod
    def of(
        cls, results: Mapping[str, Tensor], feed: Feed, labels: Sequence[str] | None, top: int | None
    ) -> "Answers":
        truth = next((rows.truth for rows in feed.rows.values() if rows.truth), None)
        classes = ClassScores.among(results, labels) if labels or top or truth else None
        if classes and (top or truth):
            classes.require_choice()
            top = top and min(top, classes.count)
        if classes and truth:
            return cls(classes, top, tally_of_column(truth, classes))
        folders = next((class_folders(rows.names) for rows in feed.rows.values() if rows.names), None)
        if not folders:
            return cls(classes, top)
        try:
            classes = classes or ClassScores.among(results, None)
            classes.require_choice()
            return cls(classes, top, tally_of_folders(folders, classes))
        except UsageError:  # The model is no classifier.
            return cls(classes, top)
        except DataError as error:  # Folders may stand for anything, so they are no reason to stop.
            return cls(classes, top, note=f"No accuracy is reported. {error}")

    def applied_to(self, results: Results) -> Results:
        if (classes := self.classes) is None:
            return results
        place, top = results.names.index(classes.result), self.top

        def batches() -> Iterator[list[NDArray]]:
            for batch in map(list, results.batches):
                if top or self.tally:
                    numbers, scores = classes.best(batch[place], top or 1)
                if self.tally:
                    self.tally.add(numbers[:, 0])
                if top:
                    pairs = zip(classes.spelled(numbers).T, scores.T, strict=True)
                    batch[place : place + 1] = [column for pair in pairs for column in pair]
                yield batch

        if not top:
            columns = {classes.result: classes.labels[-classes.units :]} if classes.labels else {}
            return replace(results, batches=batches(), columns=columns)
        ranks = [f"_{rank}" for rank in range(1, top + 1)] if top > 1 else [""]
        names = list(results.names)
        others = names[:place] + names[place + 1 :]
        names[place : place + 1] = [
            unique_name(w + rank, others) for rank in ranks for w in ("class", "score")
        ]
        return replace(results, names=names, batches=batches())


def with_kept(results: Results, feed: Feed) -> Results:
    """The kept columns of a table, in front. They keep their names, and a result gives way."""
    kept: Mapping[str, Rows] = next((rows.kept for rows in feed.rows.values() if rows.kept), {})
    if not kept:
        return results

    def batches() -> Iterator[list[NDArray]]:
        cells = [(cell for block in column.blocks() for cell in block) for column in kept.values()]
        for batch in results.batches:
            count = len(batch[0]) if results.rows else len(next(iter(kept.values())))
            yield [*(np.fromiter(column, object, count) for column in cells), *batch]

    names = list(kept)
    for name in results.names:
        names.append(unique_name(name, names))
    renamed = dict(zip(results.names, names[len(kept) :], strict=True))
    columns = {renamed[name]: each for name, each in results.columns.items()}
    return replace(results, names=names, batches=batches(), columns=columns)
