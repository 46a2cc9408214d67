"""Reads the names of a model's classes: one a line, numbered as by Teachable Machine, or as JSON."""

import json
import re
from pathlib import Path

from kerasimport.data.text_files import Spool, TextFile, inner_suffix
from kerasimport.errors import BadFileError
from kerasimport.support.pointers import refuse_pointer

_NUMBERED = re.compile(r'"?(\d{1,9})"?(?:\s*[:,;|=\t]\s*|[.)]?\s+)(.+)', re.ASCII)
_MOSTLY = 0.9  # Long lists repeat a name or two.


def read_labels(path: Path, encoding: str | None = None) -> list[str]:
    """In the order of the model's units."""
    if path.is_fifo():  # As a shell's <(...) is.
        with path.open("rb") as stream:
            file = TextFile.of(path, encoding, Spool(stream))
    else:
        refuse_pointer(path)
        file = TextFile.of(path, encoding)
    lines = [file.check(line, number) for number, line in file.numbered()]
    text = "".join(lines).strip()
    # A name may start with a bracket too, as in "[noise]".
    if inner_suffix(path) == ".json" or re.match(r'[{\[]\s*["\'{\[]|\{\s*\d', text):
        names = _from_json(text, path)
    else:
        names = _from_lines([name for line in lines if (name := line.strip().rstrip(",;\t "))])
    if not names:
        raise BadFileError(f"{path} holds no labels.")
    return names


def _from_lines(lines: list[str]) -> list[str]:
    matches = [_NUMBERED.fullmatch(line) for line in lines]
    start = next((place for place, match in enumerate(matches) if match and int(match[1]) == 0), len(lines))
    while start and matches[start - 1]:
        start -= 1
    numbered = {int(match[1]): _unquoted(match[2]) for match in matches[start:] if match}
    # What stands above numbered lines is a title or a header. In "0 stars, 1 star, 2 stars", nothing is.
    are_names = len(set(numbered.values())) > max(len(numbered) * _MOSTLY, bool(start))
    if are_names and sorted(numbered) == list(range(len(lines) - start)):
        return [numbered[number] for number in sorted(numbered)]
    return list(map(_unquoted, lines))


def _unquoted(name: str) -> str:
    return name[1:-1].replace('""', '"') if re.fullmatch(r'"([^"]|"")+"', name) else name


def _from_json(text: str, path: Path) -> list[str]:
    try:
        saved = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise BadFileError(f"{path} is no valid JSON ({error}). Mend it, or write one name a line.") from None
    match saved:
        case {"labels": list() | dict() as inner}:  # Teachable Machine's metadata.json.
            saved = inner
    if isinstance(saved, dict):
        saved = _in_order(saved, path)
    if not (isinstance(saved, list) and all(isinstance(name, str | int | float) for name in saved)):
        raise BadFileError(
            f'{path} holds no labels. Write them as ["cat", "dog"], {{"cat": 0, "dog": 1}} or '
            '{"0": "cat", "1": "dog"}, with every number from 0.'
        )
    return list(map(str, saved))


def _in_order(table: dict[str, object], path: Path) -> list[object] | None:
    """From Keras's `class_indices`, from its inverse, or from ImageNet's index, which has pairs."""
    numbers = list(range(len(table)))
    values = {name: re.fullmatch(r"(\d{1,9})(\.0)?", str(n), re.ASCII) for name, n in table.items()}
    by_number = {int(match[1]): name for name, match in values.items() if match}
    forward: list[object] | None = [by_number[n] for n in numbers] if sorted(by_number) == numbers else None
    if set(table) != set(map(str, numbers)) or list(table.values()) == numbers:
        return forward
    inverse = [name[-1] if isinstance(name := table[str(n)], list) and name else name for n in numbers]
    if forward and forward != list(map(str, inverse)):
        raise BadFileError(f"In {path}, the keys or the values may be the names. Write the names as a list.")
    return inverse
