"""Parses source as people leave it: with magics, in Python 2, or with parts that never parsed."""

import ast
import re
import textwrap
import warnings
from dataclasses import dataclass, field

_MOST_REPAIRS = 200  # Each parses the text again.
_MAGIC = re.compile(r"^([ \t]*)(?:[\w, ]+= *)?[!%?][A-Za-z%./?!][^\n]*$|^([ \t]*)[\w.]+\?\??$")
# The magics that bind names, and Python that binds the same.
_BINDING_MAGICS = {
    r"^([ \t]*)%time(?:it)? +": r"\1",
    r"^([ \t]*)%run +(?:-\w+ +)*['\"]?(?:[^'\"\n]*/)?([A-Za-z_]\w*)\.py\b.*": r"\1from \2 import *",
    r"^([ \t]*)%store +-r +(\w+) *$": r"\1\2 = get_ipython()",
    r"^([ \t]*)%(?:run|store +-r)\b.*": r"\1exec(get_ipython())",
}
_PYTHON_CELLS = ("time", "timeit", "capture", "prun", "px")
_PRINT = re.compile(r"(^|[:;])([ \t]*)print\b(?![ \t]*[(=.,)])")
# What only Python 2 reads, and a spelling of the same for Python 3.
_PYTHON2 = {
    r"(except\b[^:]*?), *(\w+) *:": r"\1 as \2:",
    r"(raise +[\w.]+) *,.*": r"\1",
    r"\b(\d+)[lL]\b": r"\1",
    r"(?<![\w.])0+([0-7]+)\b": r"0o\1",
    r"\bur(?=['\"])": "r",
    r"<>": "!=",
    r"`([^`]*)`": r"repr(\1)",
    r"\bexec +(?=[\w'\"]).*": "pass",
    r"lambda *\(([\w, ]*)\) *:": r"lambda \1:",
}
_STATEMENT_START = re.compile(r"(?!(else|elif|except|finally)\b)[A-Za-z_@]")
_BOUND = re.compile(r"^(?:def|class) +(\w+)|^([\w, ]+?) *[-+*/]?=(?!=)", re.MULTILINE)


@dataclass(frozen=True)
class Broken:
    """Lines that do not parse."""

    line: int
    reason: str
    names: tuple[str, ...]  # Those that they seem to bind.


@dataclass
class Parsed:
    parts: list[ast.stmt | Broken] = field(default_factory=list)
    is_python2: bool = False


def parse(text: str, is_cell: bool) -> Parsed:
    """A cell that does not parse never ran. In a file, only the statement that does not is left out."""
    if (magic := re.match(r"\s*%%(\w+)", text)) and magic[1] not in _PYTHON_CELLS:
        return Parsed()
    text = re.sub(r"\r\n?", "\n", text)
    for pattern, spelling in _BINDING_MAGICS.items():
        text = re.sub(pattern, spelling, text, flags=re.MULTILINE)
    lines = (textwrap.dedent(text) if is_cell else text).split("\n")
    parsed, broken = Parsed(is_python2=_has_names_of_python2(text)), list[Broken]()
    for _ in range(_MOST_REPAIRS):
        if not isinstance(tree := _tree(lines), SyntaxError):
            parsed.parts = sorted([*tree.body, *broken], key=_line_of)
            return parsed
        number = min(max(tree.lineno or 1, 1), len(lines)) - 1
        if _without_magics(lines, number) or _untabbed(lines, tree):
            continue
        if _in_python3(lines, number, tree):
            parsed.is_python2 = True
        elif is_cell and "f-string" not in tree.msg:  # Python 3.12 allows more in those.
            return Parsed([Broken(number + 1, tree.msg, ())])
        else:
            broken.append(_cut(lines, number, tree.msg))
    return Parsed([Broken(1, "too much of it does not parse", _bound_in(text))])


def _has_names_of_python2(text: str) -> bool:
    uses = re.search(r"(?m)^[^#\n]*(?<![\w.])(xrange|raw_input)\(|^import cPickle", text)
    return bool(uses) and not re.search(r"import .*(xrange|raw_input)|(xrange|raw_input) *=", text)


def _line_of(part: ast.stmt | Broken) -> int:
    return part.line if isinstance(part, Broken) else part.lineno


def _tree(lines: list[str]) -> ast.Module | SyntaxError:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse("\n".join(lines))
    except SyntaxError as error:
        return error
    except (ValueError, RecursionError, MemoryError) as error:
        return SyntaxError(str(error))


def _without_magics(lines: list[str], number: int) -> bool:
    """`%` may also go on from the line before, so only a line that the parser names is taken for a magic."""
    shell = re.match(r"([ \t]*)(pip3?|conda|cd|ls|pwd|mkdir|cat) +[^=(]", lines[number])
    if not (found := _MAGIC.match(lines[number]) or shell):
        return False
    names = re.match(r"[ \t]*([\w, ]+= *)?", lines[number])
    goes_on = lines[number].endswith("\\")
    lines[number] = f"{found[1] or ''}{(names and names[1]) or ''}get_ipython()"
    while goes_on and (number := number + 1) < len(lines):
        goes_on, lines[number] = lines[number].endswith("\\"), ""
    return True


def _untabbed(lines: list[str], error: SyntaxError) -> bool:
    if not isinstance(error, IndentationError) or not any(re.match(r" *\t", line) for line in lines):
        return False
    lines[:] = [re.sub(r"^[ \t]+", lambda found: found[0].expandtabs(8), line) for line in lines]
    return True


def _in_python3(lines: list[str], number: int, error: SyntaxError) -> bool:
    before = list(lines)
    if "print" in error.msg or _PRINT.search(lines[number]):
        # What follows becomes a tuple's items, over however many lines it goes.
        printing = re.compile(_PRINT.pattern + r"[ \t]*(>>)?")
        lines[:] = [printing.sub(r"\1\2print, ", line) for line in lines]
    for pattern, spelling in _PYTHON2.items() if lines == before else ():
        lines[number] = re.sub(pattern, spelling, lines[number])
    return lines != before


def _cut(lines: list[str], number: int, reason: str) -> Broken:
    """Blank the statement at the top level that holds this line."""
    starts = [place for place, line in enumerate(lines) if _STATEMENT_START.match(line)]
    first = max((place for place in starts if place <= number), default=0)
    end = min((place for place in starts if place > number), default=len(lines))
    names = _bound_in(textwrap.dedent("\n".join(lines[first:end])))
    if not any(lines[first:end]):
        first, end = 0, len(lines)
    lines[first:end] = [""] * (end - first)
    return Broken(number + 1, reason, names)


def _bound_in(text: str) -> tuple[str, ...]:
    return tuple(name for pair in _BOUND.findall(text) for name in re.findall(r"\w+", " ".join(pair)))
