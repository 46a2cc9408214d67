"""Reads a Keras Tokenizer from its JSON, or from its pickle, of which nothing is run."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from kerasimport.data.words import WordIndex, in_todays_names
from kerasimport.errors import BadFileError, UnsupportedError
from kerasimport.formats.blobs import Blob, ReadingState, disk_blob
from kerasimport.formats.damage import damage_in
from kerasimport.formats.pickle_values import (
    ByteText,
    Pairs,
    PickledCall,
    PickledName,
    array_of,
    bytes_of,
    read_pickles,
    walk,
)
from kerasimport.formats.recognise import pickle_in
from kerasimport.limits import Limits
from kerasimport.support.pointers import refuse_pointer

_HOMES = re.compile(r"(keras|tf_keras|tensorflow\w*|kerasimport)[\w.]*[._]preprocessing\.text")
_JSON = "what Keras's Tokenizer.to_json() writes"


def read_tokenizer(path: Path) -> WordIndex:
    refuse_pointer(path)
    with ExitStack() as stack, damage_in(str(path)):
        pickled = pickle_in(disk_blob(path, ReadingState(Limits(), stack)))
        if pickled:
            return _from_pickle(pickled)
        return from_json(path.read_bytes(), str(path), f"{_JSON}, nor an undamaged pickle")


def from_json(text: str | bytes, label: str, expected: str = _JSON) -> WordIndex:
    with _blaming(label, expected):
        config = json_config(text)
        numbers, documents = (json.loads(_setting(config, key, str)) for key in ("word_index", "index_docs"))
        token = config.get("oov_token")
        if not isinstance(token, str | None):
            # JSON turned a key such as True into the word "true". The token was always numbered first.
            numbers = {token: 1} | {word: n for word, n in _counts(numbers, "word_index").items() if n != 1}
        return _checked(config | {"word_index": numbers, "index_docs": documents})


def json_config(text: str | bytes) -> dict[str, Any]:
    saved = json.loads(text)
    # Many scripts wrote `json.dump(tokenizer.to_json(), file)`, which encodes it twice.
    return dict((json.loads(saved) if isinstance(saved, str) else saved)["config"])


def _from_pickle(blob: Blob) -> WordIndex:
    dumped = read_pickles(blob)
    if len(dumped) == 1 and isinstance(dumped[0], str):
        return from_json(dumped[0], blob.label)
    states = [each.state for each in walk(dumped) if isinstance(each, PickledCall) and _is_tokenizer(each)]
    if len(states) != 1 or not isinstance(states[0], Pairs):
        raise BadFileError(
            f"{blob.label} is a pickle of {len(states) or 'no'} Keras Tokenizers, where one is needed. If "
            "you trust it, unpickle it where it was made, and save the one Tokenizer's to_json()."
        )
    state = in_todays_names(states[0].by_text())
    if state["analyzer"] is not None:
        raise UnsupportedError(
            f"The Tokenizer in {blob.label} splits texts with an analyzer of your own, which is never run. "
            "Unpickle it in your program, after kerasimport.keras.install()."
        )
    with _blaming(blob.label, "a whole Keras Tokenizer"):
        config = {key: _number(value) for key, value in state.items()}
        tables = {key: _table(state[key]) for key in ("word_index", "index_docs")}
        is_bytes = any(
            isinstance(word, ByteText) for word in tables["word_index"] if word != state["oov_token"]
        )
        return _checked(config | tables | {"reads_bytes": is_bytes or state.get("reads_bytes")})


def _is_tokenizer(call: PickledCall) -> bool:
    """The protocols before 2 pass the class to a function."""
    maker = call.arguments[0] if call.is_to("_reconstructor") and call.arguments else call.function
    if not (isinstance(maker, PickledName) and isinstance(maker.module, str)):
        return False
    return maker.name == "Tokenizer" and bool(_HOMES.fullmatch(maker.module))


def _table(value: object) -> dict[object, object]:
    match value:
        case Pairs():
            items: list[object] = value
        case PickledCall(arguments=[] | [PickledName()]) if value.is_to("defaultdict", "OrderedDict"):
            items = value.items
        case _:
            raise ValueError("a table in it is no dict")
    return dict(zip(items[::2], map(_number, items[1::2]), strict=True))


def _number(value: object) -> object:
    """Python's for one of numpy's."""
    array = array_of(value) if isinstance(value, PickledCall) and value.is_to("scalar") else None
    if array and re.fullmatch(r"[<>|=](b1|[iu][1248]|f[48])", array.dtype):
        (number,) = np.frombuffer(bytes_of(array.data) or b"", array.dtype)
        return number.item()
    return value


@contextmanager
def _blaming(label: str, expected: str) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, ValueError, OverflowError, RecursionError) as error:
        reason = f"it has no {error}" if isinstance(error, KeyError) else error
        raise BadFileError(f"{label} is not {expected}: {reason}.") from error


def _checked(config: Mapping[str, Any]) -> WordIndex:
    index = WordIndex(
        num_words=int(_setting(config, "num_words", int, float, type(None)) or 0) or None,
        filters="".join(_setting(config, "filters", str, list, type(None)) or ""),
        lower=bool(_setting(config, "lower", int)),
        split=_setting(config, "split", str),
        char_level=bool(_setting(config, "char_level", int)),
        oov_token=config.get("oov_token"),
        document_count=int(_setting(config, "document_count", int, float)),
        word_index=_counts(config["word_index"], "word_index"),
        index_docs={int(n): count for n, count in _counts(config["index_docs"], "index_docs").items()},
        is_early=config.get("is_early") is True,
        reads_bytes=config.get("reads_bytes") is True,
    )
    if not (index.split or index.char_level):
        raise ValueError("its 'split' is empty")
    if not (0 <= (index.num_words or 0) < 2**40 and 0 <= index.document_count < 2**63):
        raise ValueError("its 'num_words' or its 'document_count' is impossible")
    if not index.word_index:
        raise ValueError("it was never fitted")
    if index.oov_token is not None and index.oov_token not in index.word_index:
        raise ValueError("its 'oov_token' is none of its words")
    return index


def _setting(config: Mapping[str, Any], key: str, *kinds: type) -> Any:
    if not isinstance(config[key], kinds):
        raise ValueError(f"its {key!r} is a {type(config[key]).__name__}")
    return config[key]


def _counts(table: object, key: str) -> dict[Any, int]:
    if not isinstance(table, dict) or not all(type(n) is int and 0 <= n < 2**31 for n in table.values()):
        raise ValueError(f"its {key!r} is no table of whole numbers")
    return table
