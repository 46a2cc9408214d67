"""Sizes that are unknown until the inputs arrive.

An unknown size is a polynomial over symbols such as `batch`, with floor division, minimum and maximum as
further atoms. Each back end can therefore compute every shape from the shapes of the inputs alone.

A formula may use an earlier one several times, as a skip connection does. So formulas share their atoms, and
nothing here walks one as a tree: that would take time exponential in the model's depth.
"""

from __future__ import annotations

import hashlib
import math
import operator
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, reduce
from typing import Literal, TypeAlias, cast
from weakref import WeakValueDictionary

from kerasimport.errors import LimitError, ShapeError

_LONGEST_TEXT = 120  # A longer atom goes by a digest of its text.
# Real models stay far below both. They stop a file that squares a size again and again.
_MOST_FACTORS, _LARGEST_VALUE = 2000, 2**256
_MOST_JOINED = 64
_MOST_RIVALS = 8  # A maximum of more stays whole inside another, since every pair is compared.

Kind: TypeAlias = Literal["symbol", "floordiv", "max", "min"]


@dataclass(frozen=True, order=True)
class Atom:
    """A factor that polynomial arithmetic cannot open. Its text is its identity."""

    text: str
    kind: Kind = field(compare=False)
    operands: tuple[Dim, ...] = field(compare=False)
    least: float = field(compare=False)
    symbols: frozenset[str] = field(compare=False)

    def __reduce__(self) -> tuple[object, ...]:
        return _atom, (self.text, self.kind, self.operands, self.least)


_ATOMS: WeakValueDictionary[tuple[str, float], Atom] = WeakValueDictionary()

Terms: TypeAlias = Mapping[tuple[Atom, ...], int]


@dataclass(frozen=True, repr=False)
class Size:
    """An unknown size. Arithmetic gives a plain int wherever the unknowns cancel."""

    terms: tuple[tuple[tuple[Atom, ...], int], ...]

    def __add__(self, other: Dim) -> Dim:
        return sum_of([self, other]) if isinstance(other, int | Size) else NotImplemented

    def __mul__(self, other: Dim) -> Dim:
        if isinstance(other, int):
            return Size(tuple([(atoms, factor * other) for atoms, factor in self.terms])) if other else 0
        if not isinstance(other, Size):
            return NotImplemented
        product: Counter[tuple[Atom, ...]] = Counter()
        for left, a in self.terms:
            for right, b in other.terms:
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


def symbol(name: str, least: int = 1) -> Size:
    """A size that is known by its name, which must be an identifier."""
    return _alone(_atom(name, "symbol", (), least))


def _atom(text: str, kind: Kind, operands: tuple[Dim, ...], least: float) -> Atom:
    """The one object for this atom, so that a pickle holds it once."""
    if kind != "symbol" and len(text) > _LONGEST_TEXT:
        text = f"size_{hashlib.blake2b(text.encode(), digest_size=8).hexdigest()}"
    inner = [name for size in operands for name in symbols_in(size)]
    symbols = frozenset([text] if kind == "symbol" else inner)
    return _ATOMS.setdefault((text, least), Atom(text, kind, operands, least, symbols))


def _alone(atom: Atom) -> Size:
    return Size((((atom,), 1),))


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


def known(sizes: Iterable[Dim]) -> tuple[int, ...]:
    """Sizes among which the caller has ruled out unknown ones."""
    return cast(tuple[int, ...], tuple(sizes))


def symbols_in(size: Dim) -> set[str]:
    return {name for atom in _factors(size) for name in atom.symbols}


def new_atoms(size: Dim, done: Container[object]) -> Iterator[Atom]:
    """The atoms in `size` that are not `done`, each after those inside it. The caller adds each to `done`."""
    pending = _factors(size)
    while pending:
        if pending[-1] in done:
            pending.pop()
        elif inner := [atom for part in pending[-1].operands for atom in _factors(part) if atom not in done]:
            pending += inner
        else:
            yield pending.pop()


def substitute(size: Dim, values: Mapping[str, Dim]) -> Dim:
    """Put `values` in place of the symbols that they name."""
    if isinstance(size, int):
        return size
    if name := symbol_name(size):
        return values.get(name, size)
    # Only its own symbols: a model may have thousands of inputs, each with others.
    known = _substituted_atoms(frozenset((name, values[name]) for name in symbols_in(size) if name in values))

    def evaluate(polynomial: Dim) -> Dim:
        terms = _terms(polynomial).items()
        return sum_of(factor * product(map(known.__getitem__, atoms)) for atoms, factor in terms)

    for atom in new_atoms(size, known):
        operands = [evaluate(operand) for operand in atom.operands]
        if any(isinstance(operand, int) and abs(operand) > _LARGEST_VALUE for operand in operands):
            raise LimitError("a size grows beyond all bounds")
        if atom.kind == "symbol":
            known[atom] = values.get(atom.text, _alone(atom))
        elif atom.kind == "floordiv":
            known[atom] = _floor_divide(*operands)
        else:
            known[atom] = _extreme(atom.kind, operands)
    return evaluate(size)


@lru_cache(32)
def _substituted_atoms(values: frozenset[tuple[str, Dim]]) -> dict[Atom, Dim]:
    """What is known for these values. A pass asks for every node's sizes, and each builds on earlier ones."""
    return {}


def sum_of(sizes: Iterable[Dim]) -> Dim:
    """In one pass, where `sum` would copy the terms so far for each size."""
    total: dict[tuple[Atom, ...], int] = {}
    for size in sizes:
        for atoms, factor in _terms(size).items():
            total[atoms] = total.get(atoms, 0) + factor
    return _polynomial(total)


def joined_size(sizes: Sequence[Dim]) -> Dim:
    """Their sum. Among many unknowns, each half is closed into one atom, to keep later formulas short."""
    if len({size for size in sizes if isinstance(size, Size)}) <= _MOST_JOINED:
        return sum_of(sizes)
    halves = map(joined_size, (sizes[: len(sizes) // 2], sizes[len(sizes) // 2 :]))
    return sum_of(_quotient_atom(n, 1, least(n)) if isinstance(n, Size) else n for n in halves)


def product(sizes: Iterable[Dim]) -> Dim:
    return reduce(operator.mul, sizes, 1)


def least(size: Dim) -> float:
    """A lower bound, which may be minus infinity."""
    total = 0.0
    for atoms, factor in _terms(size).items():
        if atoms and (factor < 0 or (len(atoms) > 1 and any(atom.least < 0 for atom in atoms))):
            return -math.inf
        try:
            total += factor * math.prod(atom.least for atom in atoms)
        except OverflowError:
            raise LimitError("a size grows beyond all bounds") from None
    return total


def maximum(*sizes: Dim) -> Dim:
    return _extreme("max", sizes)


def minimum(*sizes: Dim) -> Dim:
    return _extreme("min", sizes)


def ceil_divide(size: Dim, divisor: int) -> Dim:
    return (size + (divisor - 1)) // divisor


def _terms(size: Dim) -> Terms:
    return dict(size.terms) if isinstance(size, Size) else {(): size}


def _factors(size: Dim) -> list[Atom]:
    return [atom for atoms in _terms(size) for atom in atoms]


def _polynomial(terms: Terms) -> Dim:
    kept = tuple(sorted(term for term in terms.items() if term[1]))
    if not any(atoms for atoms, _ in kept):
        return sum(factor for _, factor in kept)
    if sum(len(atoms) for atoms, _ in kept) > _MOST_FACTORS:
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
    return _alone(_atom(f"({above}//{below})", "floordiv", (size, divisor), low))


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


def _extreme(kind: Kind, sizes: Iterable[Dim]) -> Dim:
    sign = 1 if kind == "max" else -1
    kept: list[Dim] = []
    for size in sizes:
        atom = lone_atom(size)
        is_open = atom and atom.kind == kind and len(atom.operands) <= _MOST_RIVALS
        for rival in atom.operands if atom and is_open else [size]:
            if not any(_never_negative((other - rival) * sign) for other in kept):
                kept = [other for other in kept if not _never_negative((rival - other) * sign)] + [rival]
    if len(kept) == 1:
        return kept[0]
    kept.sort(key=str)
    low = (max if kind == "max" else min)(map(least, kept))
    return _alone(_atom(f"{kind}({','.join(map(str, kept))})", kind, tuple(kept), low))


def _never_negative(size: Dim) -> bool:
    """Also sees that `n - 2*(n//2)` is not, so a pooled and upsampled size does not nest in a maximum."""
    if isinstance(size, int) or least(size) >= 0:
        return least(size) >= 0
    divisors = {atom: atom.operands[1] for atom in _factors(size) if atom.kind == "floordiv"}
    steps = {atom: divisor for atom, divisor in divisors.items() if isinstance(divisor, int)}
    scale = math.lcm(*steps.values())
    bound: Dim = 0  # Of `size * scale`, with each quotient at its worst.
    for atoms, factor in size.terms:
        if len(atoms) == 1 and (step := steps.get(atoms[0])):
            bound += (atoms[0].operands[0] - (step - 1) * (factor > 0)) * (factor * scale // step)
        else:
            bound += _polynomial({atoms: factor * scale})
    return scale < 2**32 and least(bound) > -scale
