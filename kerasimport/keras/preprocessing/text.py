"""`keras.preprocessing.text`. A Tokenizer that any Keras pickled unpickles as the one here."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from kerasimport.data.tokenizer_files import from_json, json_config
from kerasimport.data.words import PUNCTUATION, Text, WordIndex, in_todays_names, text_to_word_sequence
from kerasimport.keras._names import other_names

__all__ = ["Tokenizer", "text_to_word_sequence", "tokenizer_from_json"]

__getattr__ = other_names(__name__)
__path__: list[str] = []

_SETTINGS = ("num_words", "filters", "lower", "split", "char_level", "oov_token", "document_count")
_TABLES = ("word_counts", "word_docs", "index_docs", "index_word", "word_index")


class KerasTokenizer(WordIndex):
    def __init__(
        self,
        num_words: int | None = None,
        filters: Iterable[str] = PUNCTUATION,
        lower: bool = True,
        split: str = " ",
        char_level: bool = False,
        oov_token: object = None,
        analyzer: Callable[[str], list[str]] | None = None,
        *,
        document_count: int = 0,
        nb_words: int | None = None,
    ) -> None:
        super().__init__(
            nb_words or num_words, filters, lower, split, char_level, oov_token, analyzer, document_count
        )
        self.word_counts: dict[object, int] = {}
        self.word_docs: dict[object, int] = {}
        self.index_word: dict[int, Any] = {}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        vars(self).update(in_todays_names(state))
        vars(self).setdefault("index_word", {number: word for word, number in state["word_index"].items()})

    def fit_on_texts(self, texts: Iterable[Text]) -> None:
        """Number the words of these texts and the earlier ones: the commonest first, then as they came."""
        counts, documents = Counter(self.word_counts), Counter(self.word_docs)
        for words in (list(self.words_of(text)) for text in texts):
            counts.update(words)
            documents.update(set(words))
            self.document_count += 1
        ranked = [self.oov_token] * (self.oov_token is not None) + [word for word, _ in counts.most_common()]
        self.word_counts, self.word_docs = dict(counts), dict(documents)
        self.word_index = {word: number for number, word in enumerate(ranked, 1)}
        self.index_word = {number: word for word, number in self.word_index.items()}
        self.index_docs.update({self.word_index[word]: count for word, count in documents.items()})

    def sequences_to_texts(self, sequences: Iterable[Iterable[int]]) -> list[str]:
        def word(number: int) -> Any:
            is_known = number in self.index_word and not (self.num_words and number >= self.num_words)
            return self.index_word[number] if is_known else self.oov_token

        found = ([word(int(number)) for number in sequence] for sequence in sequences)
        return [" ".join(each for each in words if each is not None) for words in found]

    def get_config(self) -> dict[str, object]:
        settings = {key: getattr(self, key) for key in _SETTINGS}
        return settings | {key: json.dumps(getattr(self, key)) for key in _TABLES}

    def to_json(self, **kwargs: Any) -> str:
        return json.dumps({"class_name": "Tokenizer", "config": self.get_config()}, **kwargs)


KerasTokenizer.__name__ = KerasTokenizer.__qualname__ = "Tokenizer"  # As a pickle names it.
Tokenizer = KerasTokenizer


def tokenizer_from_json(json_string: str | bytes) -> KerasTokenizer:
    tokenizer, index = KerasTokenizer(), from_json(json_string, "The text given to tokenizer_from_json")
    config = json_config(json_string)
    counts = {key: json.loads(config.get(key) or "{}") for key in ("word_counts", "word_docs")}
    words = {number: word for word, number in index.word_index.items()}
    vars(tokenizer).update(vars(index), **counts, index_word=words)
    return tokenizer
