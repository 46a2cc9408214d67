"""Products that sum over axes, all lowered to matrix products so that BLAS runs them."""

import re
from collections.abc import Iterable, Sequence

from kerasimport.errors import ShapeError, UnsupportedError
from kerasimport.ir import Dim, Tensor
from kerasimport.ir.arguments import as_ints
from kerasimport.ir.arithmetic import promote
from kerasimport.ir.sizes import product
from kerasimport.ir.types import normalize_axis
from kerasimport.ops import reduction
from kerasimport.ops.shaping import expand_dims, reshape, transpose

# Axes under an ellipsis get labels that no equation can hold.
_ELLIPSIS_LABELS = "".join(chr(0x3B1 + offset) for offset in range(24))


def einsum(equation: str, *operands: Tensor) -> Tensor:
    """numpy's `einsum`, without repeated labels in one operand."""
    terms, result = _parse(str(equation), [operand.ndim for operand in operands])
    (x, *others), labels = promote(*operands), terms[0]
    for place, other in enumerate(others, 1):
        x, labels = _contract(x, labels, other, terms[place], result + "".join(terms[place + 1 :]))
    x, labels = _sum_out(x, labels, result)
    return transpose(x, [labels.index(label) for label in result])


def batch_dot(a: Tensor, b: Tensor, axes: int | Sequence[int]) -> Tensor:
    """Keras's `batch_dot`: for each row, sum over one axis of each operand. Two vectors give (batch, 1)."""
    left, right = list("abcdefgh"[: a.ndim]), list("ajklmnop"[: b.ndim])
    for labels, axis in zip((left, right), as_ints(axes, 2), strict=True):
        if normalize_axis(axis, len(labels)) == 0:
            raise ShapeError("batch_dot cannot sum over the batch axis")
        labels[axis] = "z"
    result = "".join(left + right[1:]).replace("z", "")
    y = einsum(f"{''.join(left)},{''.join(right)}->{result}", a, b)
    return expand_dims(y, 1) if y.ndim == 1 else y


def _parse(equation: str, ranks: list[int]) -> tuple[list[str], str]:
    given, arrow, result = equation.replace(" ", "").partition("->")
    terms = given.split(",")
    if len(terms) != len(ranks) or not re.fullmatch(r"(?:[a-zA-Z,]|\.\.\.)*", given + result):
        raise ShapeError(f"{equation!r} is no einsum equation for {len(ranks)} operands")
    hidden = [rank - len(term) + 3 if "..." in term else 0 for term, rank in zip(terms, ranks, strict=True)]
    spread = _ELLIPSIS_LABELS[: max(*hidden, 0)]
    terms = [term.replace("...", spread[len(spread) - n :]) for term, n in zip(terms, hidden, strict=True)]
    if not arrow:
        result = "..." + "".join(sorted(c for c in given if c.isalpha() and given.count(c) == 1))
    result = result.replace("...", spread)
    if [len(term) for term in terms] != ranks or not set(result) <= set("".join(terms)):
        raise ShapeError(f"the equation {equation!r} does not fit operands of rank {ranks}")
    if any(len(set(term)) != len(term) for term in [*terms, result]):
        raise UnsupportedError(f"the equation {equation!r} repeats a label within one term")
    return terms, result


def _sum_out(x: Tensor, labels: str, needed: str) -> tuple[Tensor, str]:
    axes = [axis for axis, label in enumerate(labels) if label not in needed]
    return reduction.sum(x, axes), "".join(label for label in labels if label in needed)


def _contract(a: Tensor, left: str, b: Tensor, right: str, needed: str) -> tuple[Tensor, str]:
    a, left = _sum_out(a, left, needed + right)
    b, right = _sum_out(b, right, needed + left)
    shared = [label for label in needed if label in left and label in right]
    shared = list(dict.fromkeys(shared))
    summed = [label for label in left if label in right and label not in shared]
    rows = [label for label in left if label not in right]
    columns = [label for label in right if label not in left]

    def sizes(x: Tensor, labels: str, group: Iterable[str]) -> list[Dim]:
        return [x.shape[labels.index(label)] for label in group]

    def arranged(x: Tensor, labels: str, groups: list[list[str]]) -> Tensor:
        moved = transpose(x, [labels.index(label) for group in groups for label in group])
        return reshape(moved, [product(sizes(x, labels, group)) for group in groups])

    outer = [[label] for label in shared]
    # Against a plain matrix the rows need no merging, which spares two reshapes.
    row_groups = [[label] for label in rows] if rows and not shared else [rows]
    y = arranged(a, left, [*outer, *row_groups, summed]) @ arranged(b, right, [*outer, summed, columns])
    shape = [*y.shape[: len(shared)], *sizes(a, left, rows), *sizes(b, right, columns)]
    return reshape(y, shape), "".join(shared + rows + columns)
