"""Values that only running the source would give, and the words that say why one is needed."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from kerasimport.errors import UnsupportedError
from kerasimport.interpreter.source.blocks import Place

_MOST_LINES = 20
_LONGEST_ASKED = 40  # Of the calls whose results a user is asked for.


class Transient:
    """A model's spec may point to it, but a pickled model holds nothing of a replay."""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Transient, ()


@dataclass(eq=False, repr=False)
class Unknown(Transient):
    """It goes through whatever is done with it, and is an error only where it reaches a model's numbers."""

    key: int  # The same for the same value in every replay.
    place: Place
    reason: str = ""  # Empty where it is unknown only since its parents are.
    parents: tuple[Unknown, ...] = ()
    text: str = ""  # Its name in `defines`.
    is_tensor: bool = False  # Whether it comes of a tensor or a layer, so that no user could define it.
    is_gap: bool = False  # Whether it comes of a function that is not supported, whatever its arguments.
    options: tuple[object, ...] = ()  # All the values that it can have, if those are few.
    path: str = ""  # The dotted name of something in a module that is not at hand.
    attribute: str = ""  # If it is one of its first parent.
    undo: Callable[[int], float] | None = None  # From its value to that of its one parent.
    pattern: str = "*"  # What is known of a text, as a glob.
    shape: tuple[object, ...] | None = field(default=None)  # Of data that the source reshapes.

    def __repr__(self) -> str:
        return f"<unknown {self.text or self.place}>"

    def ancestry(self, through: Callable[[Unknown], bool] = lambda _: True) -> list[Unknown]:
        found, seen = [self], {self}
        for each in found:
            fresh = [parent for parent in each.parents if parent not in seen] if through(each) else []
            seen.update(fresh)
            found += dict.fromkeys(fresh)
        return found

    @property
    def name(self) -> str:
        """What a user would define. Empty if only its parents have names."""
        if self.is_tensor:
            return ""
        if self.text:
            return re.sub(r"(?<=\.shape)\[[^][]*\]$", "", self.text)
        return ast.unparse(self.place.node) if self.reason and isinstance(self.place.node, ast.Call) else ""


class BlockedError(UnsupportedError):
    """Something needs a value that is unknown. Its message is made only if it is shown."""

    def __init__(self, *unknowns: Unknown, what: str = "it") -> None:
        super().__init__()
        self.unknowns, self.what = unknowns, what

    def __str__(self) -> str:
        lines = list(dict.fromkeys(line for unknown in self.unknowns for line in _explain(unknown)))
        lines[_MOST_LINES:] = [f"and {len(lines) - _MOST_LINES} more"] * (len(lines) > _MOST_LINES)
        return "\n      ".join([f"{self.what} depends on what cannot be read from the source:", *lines])


def _explain(unknown: Unknown) -> Iterator[str]:
    for each in unknown.ancestry(through=lambda each: not each.name):
        if each.name and (each.text or len(each.name) < _LONGEST_ASKED):
            yield f"{each.place}: {_ask(each)}"
            origins = [origin for origin in each.ancestry() if origin.reason]
            yield from (f"  It comes from {_cause(origin)}" for origin in origins[:1])
        elif each.reason:
            yield _cause(each)


def _cause(unknown: Unknown) -> str:
    construct = unknown.place.construct
    return f"{unknown.place}{f', `{construct}`' * bool(construct)}: {unknown.reason.rstrip('.')}."


def _ask(unknown: Unknown) -> str:
    if found := re.fullmatch(r"hp\[(.+)\]", unknown.name):
        value = f"{{{found[1]}: VALUE}}"
        return f'`hp` has no value for {found[1]}. Pass its trial.json as code, or --define "hp={value}".'
    value = "[1, ...]" if unknown.name.endswith(".shape") else "VALUE"
    name = unknown.name[:200]
    return f'`{name}` is unknown. Pass --define "{name}={value}", or defines={{{name!r}: {value}}}.'


def glob_of(pieces: Iterable[object]) -> str:
    """What is known of the text that these pieces make."""
    known = (
        piece if isinstance(piece, str) else piece.pattern if isinstance(piece, Unknown) else "*"
        for piece in pieces
    )
    return re.sub(r"\*+", "*", "".join(known))[-200:]
