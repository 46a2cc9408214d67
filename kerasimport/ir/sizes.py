"""Sizes that are unknown until the inputs arrive.

An unknown size is a polynomial over symbols such as `batch`, with floor division, minimum and maximum as
further atoms. Each back end can therefore compute every shape from the shapes of the inputs alone.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from kerasimport.errors import LimitError, ShapeError

# Real models stay below a few hundred. The bound keeps evaluation shallow and quick.
_LONGEST_FORMULA = 2000


@dataclass(frozen=True, order=True)
class Atom:
    """A factor that polynomial arithmetic cannot open. Its text is its identity."""

    text: str
    kind: Literal["symbol", "floordiv", "max", "min"] = field(compare=False, default="symbol")
    operands: tuple[Dim, ...] = field(compare=False, default=())
    least: float = field(compare=False, default=1)


Terms: TypeAlias = Mapping[tuple[Atom, ...], int]


@dataclass(frozen=True, repr=False)
class Size:
    """An unknown size. Arithmetic gives a plain int wherever the unknowns cancel."""

    terms: tuple[tuple[tuple[Atom, ...], int], ...]

    def __add__(self, other: Dim) -> Dim:
        if not isinstance(other, int | Size):
            return NotImplemented
        total = Counter(_terms(self))
        total.update(_terms(other))
        return _polynomial(total)

    def __mul__(self, other: Dim) -> Dim:
        if not isinstance(other, int | Size):
            return NotImplemented
        product: Counter[tuple[Atom, ...]] = Counter()
        for left, a in self.terms:
            for right, b in _terms(other).items():
                product[tuple(sorted(left + right))] += a * b
        return _polynomial(product)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other if isinstance(other, int | Size) else NotImplemented

    def __rsub__(self, other: int) -> Dim:
        return -self + other

    def __floordiv__(self, other: Dim) -> Dim:
        return _floor_divide(self, other) if isinstance(other, int | Size) else NotImplemented

    def __rfloordiv__(self, other: int) -> Dim:
        return _floor_divide(other, self)

    def __mod__(self, other: Dim) -> Dim:
        return self - self // other * other

    def __rmod__(self, other: int) -> Dim:
        return other - other // self * self

    def __repr__(self) -> str:
        text = ""
        for atoms, factor in reversed(self.terms):
            number = [str(abs(factor))] if abs(factor) != 1 or not atoms else []
            text += "+-"[factor < 0] + "*".join(number + [atom.text for atom in atoms])
        return text.removeprefix("+")


Dim: TypeAlias = int | Size
Shape: TypeAlias = tuple[Dim, ...]


def symbol(name: str) -> Size:
    """A size of at least 1 that is known by its name, which must be an identifier."""
    return Size((((Atom(name),), 1),))


BATCH = symbol("batch")


def lone_atom(size: Dim) -> Atom | None:
    """The atom that `size` is, if it is nothing more."""
    match size:
        case Size(terms=[([atom], 1)]):
            return atom
    return None


def symbol_name(size: Dim) -> str | None:
    atom = lone_atom(size)
    return atom.text if atom and atom.kind == "symbol" else None


def symbols_in(size: Dim) -> set[str]:
    names: set[str] = set()
    for atoms in _terms(size):
        for atom in atoms:
            names.update([atom.text] if atom.kind == "symbol" else [], *map(symbols_in, atom.operands))
    return names


def substitute(size: Dim, values: Mapping[str, Dim]) -> Dim:
    """Put `values` in place of the symbols that they name."""
    if isinstance(size, int):
        return size
    return sum(
        factor * product(_substitute_atom(atom, values) for atom in atoms) for atoms, factor in size.terms
    )


def product(sizes: Iterable[Dim]) -> Dim:
    total: Dim = 1
    for size in sizes:
        total = total * size
    return total


def least(size: Dim) -> float:
    """A lower bound, which may be minus infinity."""
    total = 0.0
    for atoms, factor in _terms(size).items():
        if atoms and (factor < 0 or (len(atoms) > 1 and any(atom.least < 0 for atom in atoms))):
            return -math.inf
        total += factor * math.prod(atom.least for atom in atoms)
    return total


def maximum(*sizes: Dim) -> Dim:
    return _extreme("max", sizes)


def minimum(*sizes: Dim) -> Dim:
    return _extreme("min", sizes)


def ceil_divide(size: Dim, divisor: int) -> Dim:
    return (size + (divisor - 1)) // divisor


def _terms(size: Dim) -> Terms:
    return dict(size.terms) if isinstance(size, Size) else {(): size}


def _polynomial(terms: Terms) -> Dim:
    kept = tuple(sorted(term for term in terms.items() if term[1]))
    if not any(atoms for atoms, _ in kept):
        return sum(factor for _, factor in kept)
    if sum(len(atom.text) for atoms, _ in kept for atom in atoms) > _LONGEST_FORMULA:
        raise LimitError("the formula for an unknown size grows too long; give the model fixed input sizes")
    return Size(kept)


def _floor_divide(size: Dim, divisor: Dim) -> Dim:
    if divisor == 0:
        raise ShapeError("a size is divided by zero")
    if isinstance(divisor, Size):
        exact = _exact_quotient(size, divisor)
        low = 0 if least(size) >= 0 and least(divisor) > 0 else -math.inf
        return _quotient_atom(size, divisor, low) if exact is None else exact
    if divisor < 0:
        return -size // -divisor
    whole = _polynomial({atoms: factor // divisor for atoms, factor in _terms(size).items()})
    rest = size - whole * divisor
    if isinstance(rest, int):
        return whole
    # (a // m + c) // n is (a + c*m) // (m*n), which keeps a chain of strides flat.
    offset = _terms(rest).get((), 0)
    match lone_atom(rest - offset):
        case Atom(kind="floordiv", operands=[inner, int(step)]):
            return whole + (inner + offset * step) // (step * divisor)
    low = least(rest)
    return whole + _quotient_atom(rest, divisor, low // divisor if math.isfinite(low) else low)


def _quotient_atom(size: Dim, divisor: Dim, low: float) -> Dim:
    below = divisor if isinstance(divisor, int) else f"({divisor})"
    above = size if lone_atom(size) else f"({size})"
    return _polynomial({(Atom(f"({above}//{below})", "floordiv", (size, divisor), low),): 1})


def _exact_quotient(size: Dim, divisor: Size) -> Dim | None:
    """Polynomial long division, or None if it leaves a remainder."""

    def leading(polynomial: Dim) -> tuple[tuple[Atom, ...], int]:
        return max(_terms(polynomial).items(), key=lambda term: (len(term[0]), term[0]))

    quotient: Dim = 0
    below, scale = leading(divisor)
    while size != 0:
        above, factor = leading(size)
        if factor % scale or Counter(below) - Counter(above):
            return None
        term = _polynomial({tuple(sorted((Counter(above) - Counter(below)).elements())): factor // scale})
        quotient, size = quotient + term, size - term * divisor
    return quotient


def _extreme(kind: Literal["max", "min"], sizes: Iterable[Dim]) -> Dim:
    sign = 1 if kind == "max" else -1
    kept: list[Dim] = []
    for size in sizes:
        atom = lone_atom(size)
        for rival in atom.operands if atom and atom.kind == kind else [size]:
            if not any(least((other - rival) * sign) >= 0 for other in kept):
                kept = [other for other in kept if least((rival - other) * sign) < 0] + [rival]
    if len(kept) == 1:
        return kept[0]
    kept.sort(key=str)
    low = (max if kind == "max" else min)(map(least, kept))
    return _polynomial({(Atom(f"{kind}({','.join(map(str, kept))})", kind, tuple(kept), low),): 1})


def _substitute_atom(atom: Atom, values: Mapping[str, Dim]) -> Dim:
    if atom.kind == "symbol":
        return values.get(atom.text, symbol(atom.text))
    operands = [substitute(operand, values) for operand in atom.operands]
    return _floor_divide(*operands) if atom.kind == "floordiv" else _extreme(atom.kind, operands)
