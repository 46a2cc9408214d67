"""Finds the first layer whose output an export does not compute.

Exporters rename, fuse and transpose, so layers are looked for by value among all of the file's tensors.
A layer that is missing, though a later one is found, was merely fused into that one.
"""

from bisect import bisect
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import permutations

import numpy as np

from kerasimport.check.comparison import Comparison, compare
from kerasimport.check.judging import Claim, Judge
from kerasimport.check.probe import Probe
from kerasimport.check.tolerance import Tolerance, finite, largest, own_allowance
from kerasimport.ir import Graph, NDArray, Tensor
from kerasimport.ir.primitives import Activation, Binary, Identity, Reshape, Transpose
from kerasimport.passes.margins import Corners, corners_read

_SAMPLE = 256
_MOST_AXES = 5
_NEIGHBOURS = 3
_LONGEST_FOLD = 4


def first_missing_layer(
    subject: str,
    probe: Probe,
    wrong: Sequence[Tensor],
    tensors: Sequence[NDArray],
    tolerance: Tolerance,
    notes: list[str],
) -> Comparison | None:
    """The first layer on the way to the `wrong` outputs that differs from the file's `tensors`."""
    network, pair = probe.network, (subject, probe.engine)
    index = _Index(tensors, corners_read(network.graph(wrong)))
    layers = _layers_before(probe, wrong)
    claims = [
        Claim(name, y, got, expected)
        for (name, y), expected in zip(layers.items(), probe.fetch(layers.values()), strict=True)
        if (got := index.find(y, expected)) is not None
    ]
    # Whether the file has a layer at all does not depend on how strict the user is.
    usual = Judge(probe, pair, Tolerance(precision=tolerance.precision), claims).comparisons()
    asked = usual if tolerance.is_default else Judge(probe, pair, tolerance, claims).comparisons()
    present = {a.name: b for a, b in zip(usual, asked, strict=True) if a.passed or b.passed}
    # A constant result says nothing of the layers before it.
    found = [y for name, y, _, values in claims if name in present and values.min() != values.max()]
    cleared = set(Graph(network.sources, found).nodes)
    suspects = [name for name, y in layers.items() if name not in present and y.node not in cleared]
    # A layer of whose shape the file has nothing, such as a padding, is likelier fused than wrong.
    shaped = {claim.name for claim in claims}
    suspect = next((name for name in suspects if name in shaped), None)
    for name in layers:
        if name in present and not present[name].passed:
            return present[name]
        if name == suspect:
            later = {name: layers[name] for name in suspects[suspects.index(name) :][:_LONGEST_FOLD]}
            return _as_folded(subject, probe, later, index, tolerance, notes)
    absence = "has no tensor of its shape in the file"
    return Comparison(suspects[0], *pair, False, absence) if suspects else None


def _layers_before(probe: Probe, outputs: Sequence[Tensor]) -> dict[str, Tensor]:
    """The layers that can be looked for, each under its first name."""
    on_the_way = set(probe.network.graph(outputs).nodes)
    names: dict[Tensor, str] = {}
    for name, y in in_running_order(probe.network.activations).items():
        if y.node in on_the_way and y.dtype.kind != "O" and not _only_reorders(y, names):
            names.setdefault(y, name)
    return {name: y for y, name in names.items()}


def _as_folded(
    subject: str,
    probe: Probe,
    layers: dict[str, Tensor],
    index: "_Index",
    tolerance: Tolerance,
    notes: list[str],
) -> Comparison | None:
    """The first of `layers`. If the file has only what the next ones make of it, those are its figures."""
    claims: list[Claim] = []
    for (name, y), expected in zip(layers.items(), probe.fetch(layers.values()), strict=True):
        got = index.find(y, expected, among_all=True)
        if got is None or (claims and not _only_rescales(y, claims[-1].tensor)):
            break
        claims.append(Claim(name, y, got, expected))
    best = min(
        claims, key=lambda c: np.abs(finite(c.got) - finite(c.expected)).mean() / (largest(c.expected) or 1)
    )
    if best is not claims[0]:
        notes.append(
            f"The file computes {claims[0].name!r} and {best.name!r} as one, so the figures are the latter's."
        )
    atol: NDArray | float | None = tolerance.atol
    if atol is None:  # That rounding does not explain it is known already.
        atol = own_allowance(best.tensor, best.expected, probe.term_size(best.tensor), tolerance.precision)
    pair = (subject, probe.engine)
    result = compare(claims[0].name, pair, best.got, best.expected, atol, tolerance.rtol or 0)
    return None if result.passed else result


class _Index:
    """The file's tensors by size, and in the order of a number that no layout changes."""

    def __init__(self, tensors: Sequence[NDArray], corners: Corners) -> None:
        self._corners = corners
        self._marks: dict[int, list[float]] = defaultdict(list)
        self._by_size: dict[int, list[NDArray]] = defaultdict(list)
        marked = [(_mark(x), x) for x in tensors if x.dtype.kind != "O"]
        for mark, x in sorted(marked, key=lambda pair: pair[0]):
            self._marks[x.size].append(mark)
            self._by_size[x.size].append(x)

    def find(self, y: Tensor, expected: NDArray, among_all: bool = False) -> NDArray | None:
        """The file's version of a layer. A margin that our export does not compute counts as right."""
        is_cut = y in self._corners and not self._by_size[expected.size]
        whole = expected.copy() if is_cut else expected
        part = whole[:, *map(slice, self._corners[y])] if is_cut else whole
        got = nearest(part, self._by_size[part.size] if among_all else self._near(part))
        if got is None or not is_cut:
            return got
        part[...] = got
        return whole

    def _near(self, values: NDArray) -> list[NDArray]:
        place = bisect(self._marks[values.size], _mark(values))
        return self._by_size[values.size][max(place - _NEIGHBOURS, 0) : place + _NEIGHBOURS]


def _mark(values: NDArray) -> float:
    """Unlike a sum or a norm, this tells normalised tensors apart."""
    numbers = finite(values)
    return float((np.arcsinh(numbers) + 2 * np.log1p(np.abs(numbers))).sum())


def in_running_order(layers: dict[str, Tensor]) -> dict[str, Tensor]:
    return dict(sorted(layers.items(), key=lambda item: item[1].node.serial))


def _only_reorders(y: Tensor, layers: Collection[Tensor]) -> bool:
    """Such a layer, like Flatten, may hold its elements in any order in the file."""
    while isinstance(y.node.op, Identity | Reshape | Transpose):
        y = y.node.inputs[0]
        if y in layers:
            return True
    return False


def _only_rescales(y: Tensor, x: Tensor) -> bool:
    """Whether `y` is made of `x` by steps that an exporter can fold into the weights before them."""
    while y != x:
        op = y.node.op
        if not isinstance(op, Identity | Reshape | Transpose | Binary) and op != Activation("linear"):
            return False
        y = y.node.inputs[0]
    return True


def nearest(expected: NDArray, candidates: Sequence[NDArray]) -> NDArray | None:
    """The candidate that comes closest in any layout, in that layout."""
    if not expected.size:
        return None
    cells = np.random.default_rng(0).integers(expected.size, size=_SAMPLE)
    places = np.unravel_index(cells, expected.shape or (1,))
    sample = np.atleast_1d(expected)[places].astype(np.float64)

    def distance(view: NDArray) -> float:
        with np.errstate(invalid="ignore"):
            return float(np.nan_to_num(np.abs(np.atleast_1d(view)[places] - sample), posinf=1e30).sum())

    is_float = expected.dtype.kind == "f"
    alike = [x for x in candidates if x.size == expected.size and (x.dtype.kind == "f") == is_float]
    return min((view for x in alike for view in _layouts(x, expected.shape)), key=distance, default=None)


def _layouts(x: NDArray, shape: tuple[int, ...]) -> Iterator[NDArray]:
    """The views of `x` that have this shape."""
    yield x.reshape(shape)
    x, wanted = x.squeeze(), tuple(size for size in shape if size != 1)
    for order in permutations(range(x.ndim)) if x.ndim <= _MOST_AXES else ():
        if tuple(x.shape[axis] for axis in order) == wanted:
            yield x.transpose(order).reshape(shape)
