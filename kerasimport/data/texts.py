"""Reads lines of text, and passes texts through a tokenizer."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from kerasimport.data.rows import Rows, rows_per_block
from kerasimport.data.table_layout import TableOptions
from kerasimport.data.text_files import TextFile
from kerasimport.data.tokenizer import Tokenizer
from kerasimport.errors import DataError, UsageError
from kerasimport.ir import BATCH, NDArray, TensorType
from kerasimport.ir.ragged import is_ragged
from kerasimport.ir.types import STRING, format_shape

TEXTS = TensorType(STRING, (BATCH,))
_LINES_PER_BLOCK = 1024
_SAMPLE = 50


def holds_columns(path: Path, options: TableOptions) -> bool:
    """Whether a .txt is a table: so by the user's word, or as spreadsheets and R's write.table save one."""
    if options.columns or options.aside or options.delimiter or options.quotes:
        return True
    lines = (line.strip() for _, line in TextFile.of(path, options.encoding).numbered())
    sample = list(islice(filter(None, lines), _SAMPLE))
    below = sample[1:]
    tabs = {line.count("\t") for line in (below if len(below) > 2 else sample)}  # The first may be a title.
    are_numbered = all(line.startswith(f'"{number}" "') for number, line in enumerate(below, 1))
    return bool(below) and (are_numbered or (len(tabs) == 1 and 0 not in tabs))


def read_lines(path: Path, options: TableOptions) -> Rows:
    """One text for each line. A blank line before the last text is an empty one, to keep in step."""
    file, first = TextFile.of(path, options.encoding), options.skip_first or 0
    if options.header:
        first = next((n for n, line in file.numbered(first) if line.strip()), first + 1)
    total = end = 0
    for total, line in file.numbered():
        end = total if line.strip() else end
    count = end - first - (options.skip_last or 0)

    def blocks() -> Iterator[NDArray]:
        numbered = islice(file.numbered(first), count)
        while lines := list(islice(numbered, _LINES_PER_BLOCK)):
            yield np.array([file.check(line.rstrip("\r\n"), number) for number, line in lines], STRING)

    header = f"a header on line {first}" if options.header else "no header"
    skipped = total - count - bool(options.header)
    left_out = f"{skipped or 'no'} line{'s' * (skipped != 1)} left out"
    note = f"Reading {path}: one text a line, {header}, {left_out}."
    return Rows(str(path), (max(count, 0),), blocks, note=note)


@dataclass(frozen=True)
class Tokenizing:
    """How texts become numbers: as a matrix if `mode` names one, else as padded sequences."""

    tokenizer: Tokenizer
    mode: str = "sequences"
    maxlen: int | None = None
    padding: str = "pre"
    truncating: str = "pre"
    ignores_padding: Callable[[str], bool] = lambda name: False  # Whether the model does, in that input.

    def apply(self, texts: Rows, name: str, expected: TensorType) -> Rows:
        if expected.dtype == STRING or expected.ndim != 2:
            raise UsageError(f"A tokenizer gives a row of numbers, but input {name!r} takes {expected}.")
        if texts.shape[1:] not in ((), (1,)):
            raise DataError(f"{texts.label} has the shape {format_shape(texts.shape)}, not one text a row.")
        if self.mode == "sequences" and is_ragged(expected) and not self.maxlen:
            return self._unpadded(texts)
        if self.mode != "sequences":
            width = self.tokenizer.texts_to_matrix([], self.mode).shape[1]
        elif isinstance(size := self.maxlen or expected.shape[1], int):
            width = size
        elif not self.ignores_padding(name):
            raise UsageError(
                f"Input {name!r} takes any length, and its padding is not masked, so a text's result depends "
                "on how far it is padded. Pass --maxlen with the length used in training."
            )
        else:
            batches = (batch.ravel().tolist() for batch in texts.batches(_LINES_PER_BLOCK))
            width = max(1, *(max(map(len, self.tokenizer.texts_to_sequences(batch))) for batch in batches))

        def blocks() -> Iterator[NDArray]:
            return (self._encode(batch, width) for batch in texts.batches(rows_per_block([width])))

        return replace(texts, shape=(len(texts), width), blocks=blocks)

    def _unpadded(self, texts: Rows) -> Rows:
        def blocks() -> Iterator[NDArray]:
            for batch in texts.batches(1):
                yield self.tokenizer.texts_to_padded(batch.ravel().tolist())

        return replace(texts, shape=(len(texts), next(blocks()).shape[1]), blocks=blocks, ragged=True)

    def _encode(self, batch: NDArray, width: int) -> NDArray:
        texts = batch.ravel().tolist()
        if self.mode != "sequences":
            return self.tokenizer.texts_to_matrix(texts, self.mode)
        return self.tokenizer.texts_to_padded(texts, width, padding=self.padding, truncating=self.truncating)
