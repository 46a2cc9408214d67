"""Numbers as people and spreadsheets spell them."""

import re
from collections.abc import Iterable
from decimal import Decimal

_TRUTH = {"true": "1", "false": "0"}
_PLAIN = re.compile(
    r"[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d{1,4})?|nan|inf|infinity)", re.ASCII | re.IGNORECASE
)
# One mark before three digits: 1,234 is either a little over one or a little over a thousand.
_TWO_READINGS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_SPACED = re.compile(r"[+-]?[1-9]\d{0,2}(?:[\u00a0\u202f'\u2019]\d{3})+(?:[.,]\d*)?")
_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}(?:\.\d{3})+(?:,\d*)?"),
}
_OTHER_MARK = {".": ",", ",": "."}
_MISSING = re.compile(r"n/?a|n\.a\.|null|none|missing|unknown|[?-]+|#(n/?[av]|[A-Z/0]+[!?])", re.IGNORECASE)


def plain_number(cell: str, decimal: str, trust_groups: bool = True) -> str | None:
    """`cell` as Python spells it, or None if it is no number with this decimal mark.

    Without `trust_groups`, one that would be another number with the other mark is none either.
    """
    text = cell.strip().replace("\u2212", "-")
    if _SPACED.fullmatch(text):
        text = re.sub(r"[^\d.,+-]", "", text)
    if _OTHER_MARK[decimal] in text:
        if not _GROUPED[decimal].fullmatch(text) or (has_two_readings(text) and not trust_groups):
            return None
        text = text.replace(_OTHER_MARK[decimal], "")
    text = text.replace(",", ".")
    return text if _PLAIN.fullmatch(text) else _TRUTH.get(text.lower())


def whole_number(text: str) -> int | None:
    """The exact value of a plain number, if it is whole and fits 64 bits."""
    value = Decimal(text)
    return int(value) if value.is_finite() and abs(value) < 2**63 and value == int(value) else None


def has_two_readings(cell: str) -> bool:
    return bool(_TWO_READINGS.fullmatch(cell.strip().replace("\u2212", "-")))


def proven_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark of the first cell that is a number with one mark and not with the other."""
    for cell in cells:
        if "." in cell or "," in cell:
            marks = [mark for mark in ".," if plain_number(cell, mark)]
            if len(marks) == 1:
                return marks[0]
    return None


def looks_like_data(cell: str) -> bool:
    """Whether `cell` is a value, a missing one or a mistyped one, as opposed to a column's name."""
    text = cell.strip()
    unlettered = text[:1] != "#" and any(c.isdigit() for c in text) and not any(c.isalpha() for c in text)
    return unlettered or bool(plain_number(text, ".") or plain_number(text, ",") or _MISSING.fullmatch(text))
