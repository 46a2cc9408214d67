"""Finds seeded inputs on which a model's outputs vary, by trying several kinds and scales."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

import numpy as np

from kerasimport.check.heads import Head, head_of
from kerasimport.check.input_ranges import STANDARD, input_ranges
from kerasimport.check.input_uses import uses_in
from kerasimport.check.probe import Probe, with_term_sizes
from kerasimport.check.random_sizes import batch_sizes, work_per_row, workable_sizes
from kerasimport.check.random_values import Distribution, draw
from kerasimport.errors import DataError
from kerasimport.importer.lowered import LoweredModel
from kerasimport.ir import Graph, NDArray, Tensor
from kerasimport.ir.rows import rows_interact
from kerasimport.limits import Limits
from kerasimport.passes.specialize import resolve
from kerasimport.runtime.engines import open_runner
from kerasimport.support.frozen import frozen

_SIZES_TRIED = 4
_WORK = 4 * 10**9  # Multiply-adds for all rows together: about a tenth of a second.
_MOST_ROWS = 8  # Of one kind.
_KINDS_FOR_ANY_MODEL = 3
_LIVELY = 0.5

_PICTURES = [Distribution("signed picture"), Distribution("picture"), Distribution("picture", 255)]
_SCALED = [Distribution("normal", fit="scaling"), Distribution("uniform", fit="scaling")]
_FITTED = {"scaling": _SCALED, "weights": [Distribution("normal", fit="weights")]}
_USUAL = [
    Distribution("normal"),
    Distribution("uniform"),
    Distribution("tame"),
    Distribution("bits"),
    Distribution("normal", 0.1),
]
# These reach clips, thresholds and epsilons that usual values leave alone.
_OUTLYING = [
    Distribution("normal", 5, "scaling"),
    Distribution("normal", 0.003, "scaling"),
    Distribution("normal", 25, "scaling"),
]
_LAST_RESORTS = [
    Distribution(pattern, scale) for scale in (1e-2, 1e2, 1e-4, 1e4) for pattern in ("normal", "uniform")
]


@frozen
class _Trial:
    kind: Distribution
    sources: list[NDArray]
    results: list[NDArray]
    liveliness: float  # From 0 to 1, or -1 if some result is not finite.


def random_probe(
    model: LoweredModel,
    tensors: Sequence[Tensor],
    limits: Limits,
    *,
    graph: Graph | None = None,
    sizes: Mapping[str, int] | None = None,
    seed: int = 0,
    random_states: bool = False,
    working_range_only: bool = False,
    most_rows: int | None = None,
) -> Probe:
    """A probe that has computed `tensors` on random inputs, to finite values if any inputs give those.

    Rows of several kinds share its batch, if the model allows that and `sizes` leaves the batch open.
    With `most_rows`, it takes the best kind alone.
    """
    graph = graph or model.graph(tensors)
    search = _Search(graph, tensors, len(graph.inputs) if random_states else len(model.inputs), seed)
    for fixed in batch_sizes(graph, sizes or {}):
        is_free = "batch" not in fixed and not rows_interact(graph)
        can_mix = is_free and most_rows is None
        for found in islice(workable_sizes(graph, fixed, limits), _SIZES_TRIED):
            affordable = _WORK // work_per_row(graph, found)
            if is_free:
                found["batch"] = min(max(affordable // len(search.kinds), 2), most_rows or _MOST_ROWS)
            if trials := list(search.trials(found, affordable // found["batch"], can_mix)):
                chosen = _chosen(trials, working_range_only)
                return _probe_of(model, tensors, chosen if can_mix else chosen[:1])
    raise DataError(
        f"Cannot make random inputs for {model.origin.label}: {search.obstacle}. Give real inputs, or sizes "
        "that work with --input-shape; `convert --no-check` needs neither."
    )


class _Search:
    """The first `drawn` of the graph's inputs are random, and the rest zero."""

    def __init__(self, graph: Graph, tensors: Sequence[Tensor], drawn: int, seed: int) -> None:
        self._graph, self._drawn, self._seed = graph, drawn, seed
        self._runner, self._uses = open_runner(with_term_sizes(graph)), uses_in(graph)
        self._heads = [head_of(tensor) for tensor in tensors]
        self._ranges = {
            "none": [STANDARD] * len(graph.inputs),
            "scaling": input_ranges(graph, through_weights=False),
            "weights": input_ranges(graph, through_weights=True),
        }
        self.obstacle = "no size fits every layer"
        self.kinds = self._likely_kinds()

    def _likely_kinds(self) -> list[Distribution]:
        telling = {fit for fit, ranges in self._ranges.items() if not all(r.is_standard for r in ranges)}
        scaled, weighted = (kinds * (fit in telling) for fit, kinds in _FITTED.items())
        pictures = _PICTURES * any(x.ndim == 4 for x in self._graph.inputs)
        if pictures and scaled:
            pictures = [Distribution("signed picture", fit="scaling"), *reversed(pictures)]
        is_remote = any(each.is_remote for each in self._ranges["weights"])
        plain = [*weighted, *_USUAL] if is_remote else [*_USUAL, *weighted]
        return [*pictures, *scaled, *plain, *_OUTLYING]

    def trials(self, sizes: Mapping[str, int], affordable: int, can_mix: bool) -> Iterator[_Trial]:
        """The likely kinds, as many as are cheap. Others are tried only until one gives lively results."""
        best = -1.0
        for number, kind in enumerate([*self.kinds, *_LAST_RESORTS]):
            is_wanted = can_mix and number < min(affordable, len(self.kinds))
            is_too_dear = number >= max(affordable, _KINDS_FOR_ANY_MODEL) and best >= 0
            if not is_wanted and (best >= _LIVELY or is_too_dear):
                return
            sources = self._sources(kind, sizes, np.random.default_rng([self._seed, number]))
            try:
                results = [np.asarray(y) for y in self._runner(sources)]
            except DataError as error:
                self.obstacle = str(error).removesuffix(".")
                continue
            outputs = results[: len(self._heads)]
            is_finite = all(np.isfinite(y).all() for y in [*sources, *outputs] if y.dtype.kind == "f")
            liveliness = float(np.mean(list(map(_liveliness, self._heads, outputs)))) if is_finite else -1.0
            best = max(best, liveliness)
            yield _Trial(kind, sources, results, liveliness)

    def _sources(
        self, kind: Distribution, sizes: Mapping[str, int], rng: np.random.Generator
    ) -> list[NDArray]:
        return [
            draw(rng, x, resolve(x.shape, sizes), self._uses[x], kind, into)
            if number < self._drawn
            else np.zeros(resolve(x.shape, sizes), x.dtype)
            for number, (x, into) in enumerate(zip(self._graph.inputs, self._ranges[kind.fit], strict=True))
        ]


def _liveliness(head: Head | None, values: NDArray) -> float:
    """1 for results that vary with the inputs and do not saturate, down to 0 for constant ones."""
    rows = np.atleast_1d(values)
    if not rows.size:
        return 0.0
    rows = rows.reshape(len(rows) if len(rows) > 1 else rows.size, -1)
    if rows.dtype.kind != "f" or len(rows) == 1:
        return float(len(rows) == 1 or (rows != rows[:1]).any())
    rows = rows.astype(np.float64)
    sizes = np.abs(rows).max(axis=0)
    if not sizes.any():
        return 0.0
    varying = min(20 * float(np.mean(np.ptp(rows, axis=0)[sizes > 0] / sizes[sizes > 0])), 1.0)
    if head is None or not head.is_bounded:
        return varying
    return varying * (0.1 + 0.9 * float(np.mean(head.distance_to_end(rows).max(axis=1) > 0.01)))


def _chosen(trials: Sequence[_Trial], working_range_only: bool) -> list[_Trial]:
    """The first lively trial or else the liveliest, and then the others that are of use."""
    best = max(trials, key=lambda trial: min(trial.liveliness, _LIVELY))
    others = [t for t in trials if t is not best and t.liveliness >= 0 and t.kind not in _LAST_RESORTS]
    if working_range_only:
        others = [t for t in others if t.liveliness >= _LIVELY and t.kind.is_like(best.kind)]
    return [best, *others]


def _probe_of(model: LoweredModel, tensors: Sequence[Tensor], trials: Sequence[_Trial]) -> Probe:
    def joined(batches: list[list[NDArray]]) -> list[NDArray]:
        return [np.concatenate(parts) if len(parts) > 1 else parts[0] for parts in zip(*batches, strict=True)]

    sources, results = joined([each.sources for each in trials]), joined([each.results for each in trials])
    probe = Probe(model, sources, is_random=True)
    probe.keep(tensors, results)
    return probe
