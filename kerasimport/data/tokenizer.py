"""Turns text into numbers as a saved `keras.preprocessing.text.Tokenizer` did."""

import os
from collections.abc import Iterable
from numbers import Integral
from pathlib import Path

from kerasimport.data.tokenizer_files import read_tokenizer
from kerasimport.data.words import pad_sequences
from kerasimport.errors import DataError, UsageError, owning_bugs
from kerasimport.ir import NDArray


class Tokenizer:
    """The file at `path` holds a pickled Keras Tokenizer, or what its `to_json()` gave. Nothing is run."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        file = Path(path)
        with owning_bugs("reading a tokenizer"):
            self._index = read_tokenizer(file)

    def texts_to_sequences(self, texts: Iterable[str]) -> list[list[int]]:
        """The indices of each text's words."""
        if isinstance(texts, str):
            raise DataError("Pass a list of texts, not one text: [text].")
        texts = list(texts)  # What the caller's own generator raises is no bug of ours.
        if others := [text for text in texts if not isinstance(text, str)]:
            raise DataError(f"A tokenizer takes texts, but got {others[0]!r:.40}.")
        with owning_bugs("tokenizing"):
            return self._index.texts_to_sequences(texts)

    def texts_to_padded(
        self,
        texts: Iterable[str],
        maxlen: int | None = None,
        *,
        padding: str = "pre",
        truncating: str = "pre",
    ) -> NDArray:
        """`texts_to_sequences`, then Keras's `pad_sequences`. `maxlen` defaults to the longest."""
        if maxlen is not None and not (isinstance(maxlen, Integral) and maxlen >= 1):
            raise UsageError(f"maxlen must be at least 1, and a whole number, not {maxlen!r}.")
        sequences = self.texts_to_sequences(texts)
        with owning_bugs("tokenizing"):
            return pad_sequences(sequences, maxlen, padding=padding, truncating=truncating)

    def texts_to_matrix(self, texts: Iterable[str], mode: str = "binary") -> NDArray:
        """A row for each text and a column for each word. `mode` is binary, count, freq or tfidf."""
        sequences = self.texts_to_sequences(texts)
        with owning_bugs("tokenizing"):
            return self._index.sequences_to_matrix(sequences, mode)
