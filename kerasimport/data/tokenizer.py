"""Turns text into numbers as a saved `keras.preprocessing.text.Tokenizer` did."""

import json
import math
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from kerasimport.errors import BadFileError, DataError, UsageError, owning_bugs
from kerasimport.ir import NDArray
from kerasimport.support.pointers import refuse_pointer

MATRIX_MODES = ("binary", "count", "freq", "tfidf")
SIDES = ("pre", "post")


class Tokenizer:
    """The file at `path` holds what Keras's `Tokenizer.to_json()` gave."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._read(Path(path))

    @owning_bugs("reading a tokenizer")
    def _read(self, path: Path) -> None:
        refuse_pointer(path)
        try:
            saved = json.loads(path.read_bytes())
            # Many scripts wrote `json.dump(tokenizer.to_json(), file)`, which encodes it twice.
            self._configure((json.loads(saved) if isinstance(saved, str) else saved)["config"])
        except OSError as error:
            raise BadFileError(f"Cannot read {path}: {error.strerror}.") from error
        except (KeyError, TypeError, ValueError, OverflowError, RecursionError) as error:
            reason = f"it has no {error}" if isinstance(error, KeyError) else error
            raise BadFileError(f"{path} is not what Keras's Tokenizer.to_json() writes: {reason}.") from error

    def _configure(self, config: dict[str, Any]) -> None:
        self._indices = _counts(config, "word_index")
        self._documents_with = {int(index): n for index, n in _counts(config, "index_docs").items()}
        self._documents = int(_setting(config, "document_count", int, float))
        self._limit = int(_setting(config, "num_words", int, float, type(None)) or 0)
        self._lower = bool(_setting(config, "lower", int))
        self._by_character = bool(_setting(config, "char_level", int))
        self._separator: str = _setting(config, "split", str)
        filters = _setting(config, "filters", str, list, type(None)) or ""
        self._filters = {} if self._by_character else str.maketrans(dict.fromkeys(filters, self._separator))
        if not (self._separator or self._by_character):
            raise ValueError("its 'split' is empty")
        if not (0 <= self._limit < 2**40 and 0 <= self._documents < 2**63):
            raise ValueError("its 'num_words' or its 'document_count' is impossible")
        if not self._indices:
            raise ValueError("it was never fitted")
        self._columns = self._limit or len(self._indices) + 1
        token = config.get("oov_token")
        self._unknown = self._indices[token] if isinstance(token, str) else None
        if token is not None and self._unknown is None:
            # JSON turned a key such as True into the word "true". The token was always numbered first.
            self._unknown, self._columns = 1, self._limit or max(self._indices.values()) + 1
            self._indices = {word: index for word, index in self._indices.items() if index != 1}

    def texts_to_sequences(self, texts: Iterable[str]) -> list[list[int]]:
        """The indices of each text's words."""
        if isinstance(texts, str):
            raise DataError("Pass a list of texts, not one text: [text].")
        texts = list(texts)  # What the caller's own generator raises is no bug of ours.
        with owning_bugs("tokenizing"):
            found = ([self._index(word) for word in self._words(text)] for text in texts)
            return [[index for index in indices if index is not None] for indices in found]

    def texts_to_padded(
        self,
        texts: Iterable[str],
        maxlen: int | None = None,
        *,
        padding: str = "pre",
        truncating: str = "pre",
    ) -> NDArray:
        """`texts_to_sequences`, then Keras's `pad_sequences`. `maxlen` defaults to the longest."""
        _check_choice("padding", padding, SIDES)
        _check_choice("truncating", truncating, SIDES)
        if maxlen is not None and not (isinstance(maxlen, Integral) and maxlen >= 1):
            raise UsageError(f"maxlen must be at least 1, and a whole number, not {maxlen!r}.")
        sequences = self.texts_to_sequences(texts)
        length = maxlen or max(map(len, sequences), default=0)
        with owning_bugs("tokenizing"):
            table = np.zeros((len(sequences), length), np.int32)
            for row, sequence in zip(table, sequences, strict=True):
                kept = sequence[-length:] if truncating == "pre" else sequence[:length]
                start = length - len(kept) if padding == "pre" else 0
                row[start : start + len(kept)] = kept
        return table

    def texts_to_matrix(self, texts: Iterable[str], mode: str = "binary") -> NDArray:
        """A row for each text and a column for each word. `mode` is binary, count, freq or tfidf."""
        _check_choice("mode", mode, MATRIX_MODES)
        sequences = self.texts_to_sequences(texts)
        with owning_bugs("tokenizing"):
            matrix = np.zeros((len(sequences), self._columns))
            for row, sequence in zip(matrix, sequences, strict=True):
                for index, count in Counter(sequence).items():
                    if index < self._columns:
                        row[index] = self._weigh(mode, index, count, len(sequence))
        return matrix

    def _words(self, text: str) -> Iterable[str]:
        if not isinstance(text, str):
            raise DataError(f"A tokenizer takes texts, but got {text!r:.40}.")
        text = text.lower() if self._lower else text
        if self._by_character:
            return text
        return filter(None, text.translate(self._filters).split(self._separator))

    def _index(self, word: str) -> int | None:
        index = self._indices.get(word)
        return self._unknown if index is None or 0 < self._limit <= index else index

    def _weigh(self, mode: str, index: int, count: int, length: int) -> float:
        if mode == "tfidf":
            rarity = 1 + self._documents / (1 + self._documents_with.get(index, 0))
            return (1 + math.log(count)) * math.log(rarity)
        return {"binary": 1, "count": count, "freq": count / length}[mode]


def _setting(config: dict[str, Any], key: str, *kinds: type) -> Any:
    if not isinstance(config[key], kinds):
        raise ValueError(f"its {key!r} is {config[key]!r:.40}")
    return config[key]


def _counts(config: dict[str, Any], key: str) -> dict[str, int]:
    """A table of whole numbers, which Keras stores as JSON inside the JSON."""
    table = json.loads(_setting(config, key, str))
    if not isinstance(table, dict) or not all(type(n) is int and 0 <= n < 2**31 for n in table.values()):
        raise ValueError(f"its {key!r} is no table of whole numbers")
    return table


def _check_choice(name: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise UsageError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")
