"""Keras's way from texts to rows of numbers, for `Tokenizer` and for the drop-in's alike."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from kerasimport.data.choices import MATRIX_MODES, SIDES
from kerasimport.errors import DataError, UsageError
from kerasimport.ir import NDArray

PUNCTUATION = '!"#$%&()*+,-./:;<=>?@[\\]^_`{|}~\t\n'
Text: TypeAlias = str | list[str]  # A list has been split already.


@dataclass(eq=False, repr=False)
class WordIndex:
    """The attributes are Keras's, so that its pickles and the code that changes them fit."""

    num_words: int | None = None
    filters: Iterable[str] = PUNCTUATION
    lower: bool = True
    split: str = " "
    char_level: bool = False
    oov_token: object = None
    analyzer: Callable[[str], list[str]] | None = None
    document_count: int = 0
    word_index: dict[object, int] = field(default_factory=dict)
    index_docs: dict[int, int] = field(default_factory=dict)
    # Before `index_word` came, rare words were dropped despite an `oov_token`, and characters not lowered.
    is_early: bool = False
    reads_bytes: bool = False  # As on Python 2. A word then has a letter for each byte of its UTF-8.

    def texts_to_sequences(self, texts: Iterable[Text]) -> list[list[int]]:
        limit, numbers = self.num_words or math.inf, self.word_index
        unknown = None if self.oov_token is None else numbers.get(self.oov_token)
        rare = None if self.is_early else unknown
        found = ([numbers.get(word) for word in self.words_of(text)] for text in texts)
        kept = ([unknown if n is None else n if n < limit else rare for n in each] for each in found)
        return [[n for n in each if n is not None] for each in kept]

    def texts_to_matrix(self, texts: Iterable[Text], mode: str = "binary") -> NDArray:
        return self.sequences_to_matrix(self.texts_to_sequences(texts), mode)

    def sequences_to_matrix(self, sequences: Sequence[Sequence[int]], mode: str = "binary") -> NDArray:
        check_choice("mode", mode, MATRIX_MODES)
        if not (self.num_words or self.word_index) or (mode == "tfidf" and not self.document_count):
            raise UsageError("The Tokenizer has seen no texts. Call fit_on_texts first.")
        matrix = np.zeros((len(sequences), int(self.num_words or len(self.word_index) + 1)))
        for row, sequence in zip(matrix, sequences, strict=True):
            for index, count in Counter(sequence).items():
                if index < len(row):
                    row[index] = self._weigh(mode, index, count, len(sequence))
        return matrix

    def words_of(self, text: Text) -> Iterable[str]:
        lowers = self.lower and not (self.is_early and (self.char_level or isinstance(text, list)))
        if isinstance(text, list):
            return [word.lower() for word in text] if lowers else text
        if not isinstance(text, str):
            raise DataError(f"A tokenizer takes texts, but got {text!r:.40}.")
        if self.analyzer and not self.char_level:
            return self.analyzer(text)
        if self.reads_bytes:
            data = text.encode(errors="surrogatepass")
            text, lowers = (data.lower() if lowers else data).decode("latin-1"), False
        if self.char_level:
            return text.lower() if lowers else text
        return text_to_word_sequence(text, self.filters, lowers, self.split)

    def _weigh(self, mode: str, index: int, count: int, length: int) -> float:
        if mode == "tfidf":
            rarity = 1 + self.document_count / (1 + self.index_docs.get(index, 0))
            return (1 + math.log(count)) * math.log(rarity)
        return {"binary": 1, "count": count, "freq": count / length}[mode]


def in_todays_names(state: Mapping[str, object]) -> dict[str, object]:
    """The attributes of a pickled Tokenizer of any release."""
    today = {"num_words": state.get("nb_words"), "is_early": "index_word" not in state}
    return today | {"char_level": False, "oov_token": None, "analyzer": None, **state}


def text_to_word_sequence(
    input_text: str, filters: Iterable[str] = PUNCTUATION, lower: bool = True, split: str = " "
) -> list[str]:
    divided = (input_text.lower() if lower else input_text).translate(dict.fromkeys(map(ord, filters), split))
    return list(filter(None, divided.split(split)))


def pad_sequences(
    sequences: Iterable[ArrayLike],
    maxlen: int | None = None,
    dtype: DTypeLike = "int32",
    padding: str = "pre",
    truncating: str = "pre",
    value: object = 0.0,
) -> NDArray:
    """A row for each sequence, of `maxlen` steps or as many as the longest has."""
    check_choice("padding", padding, SIDES)
    check_choice("truncating", truncating, SIDES)
    rows = [np.asarray(each, dtype) for each in sequences]
    if not all(row.ndim for row in rows):
        raise DataError("pad_sequences takes a list of sequences. Pass one as [sequence].")
    if len(steps := {row.shape[1:] for row in rows if len(row)} or {()}) > 1:
        raise DataError(f"The sequences' steps differ in shape: {', '.join(map(str, sorted(steps)))}.")
    length = max(map(len, rows), default=0) if maxlen is None else maxlen
    table = np.full((len(rows), length, *steps.pop()), value, dtype)
    for padded, row in zip(table, rows, strict=True):
        if count := min(len(row), length):
            kept = row[-count:] if truncating == "pre" else row[:count]
            padded[slice(-count, None) if padding == "pre" else slice(count)] = kept
    return table


def check_choice(name: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise UsageError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")
