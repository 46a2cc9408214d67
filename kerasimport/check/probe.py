"""Runs the unchanged model on one batch, and judges other results against it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kerasimport.check.comparison import SHARES, Comparison, Tolerance, compare, scale_of
from kerasimport.engines import open_runner
from kerasimport.feeding import arrange, zero_states
from kerasimport.importer.policies import policy_name
from kerasimport.ir import Graph, NDArray, Tensor
from kerasimport.ir.primitives import ArgReduce, Cast, Identity, Reshape
from kerasimport.model import Model
from kerasimport.passes import bind_weights, optimize
from kerasimport.passes.dtypes import change_dtype

_NOISE_MARGIN = 8  # Two float32 runs each carry their own rounding, and one batch only samples it.
_WIDEST_SHARE = 1e-2


class Probe:
    """`sources` holds the inputs, then the states. Each tensor is computed once."""

    def __init__(
        self, model: Model, sources: Sequence[NDArray], engine: Mapping[str, Any] | None = None
    ) -> None:
        self.model, self.network, self.sources = model, model._network, list(sources)
        self.options = {"engine": "numpy", **(engine or {})}
        self.notes: list[str] = []
        self._values = dict(zip(self.network.sources, sources, strict=True))
        self._exact: dict[Tensor, NDArray] = {}

    @property
    def engine(self) -> str:
        return str(self.options["engine"])

    @property
    def inputs(self) -> list[NDArray]:
        return self.sources[: len(self.network.inputs)]

    @property
    def rows(self) -> str:
        count = len(np.atleast_1d(self.sources[0]))
        return f"{count} row{'s' * (count != 1)}"

    def fetch(self, tensors: Iterable[Tensor], graph: Graph | None = None) -> list[NDArray]:
        """The tensors' values. `graph`, if given, is the optimised graph to just these tensors."""
        tensors = list(tensors)
        if missing := [tensor for tensor in tensors if tensor not in self._values]:
            wanted = missing if graph is None else tensors
            runner = open_runner(graph or self.model._graph(wanted), **self.options)
            self._values.update(zip(wanted, map(np.asarray, runner(self.sources)), strict=True))
        return [self._values[tensor] for tensor in tensors]

    def judge(
        self,
        name: str,
        tensor: Tensor,
        pair: tuple[str, str],
        got: NDArray,
        expected: NDArray,
        tolerance: Tolerance,
    ) -> Comparison:
        """Compare two values of `tensor`, allowing for ties and for rounding that the model magnifies."""
        result = compare(name, *pair, got, expected, tolerance)
        if result.passed or result.index is None:
            return result
        if got.dtype.kind in "iuf" and (ties := self._ties(tensor, got, expected, tolerance)):
            self.notes.append(f"In {name!r}, {ties} of {got.size} indices differ where the scores tie.")
            return Comparison(name, *pair, True, error=0.0, atol=0.0, rtol=0.0)
        # The noise of another engine may be its fault, and so excuses nothing.
        if result.error is None or not tolerance.is_default or self.engine != "numpy":
            return result
        if result.error <= (widest := _WIDEST_SHARE * scale_of(expected)):
            noise = self._rounding_noise(tensor)
            # A larger change is a step function that went the other way, which says nothing of the rest.
            if noise <= widest and result.error <= (atol := min(_NOISE_MARGIN * noise, widest)):
                self.notes.append(
                    f"Rounding alone moves {name!r} by {noise:.1e}, as a run in float64 shows, so its "
                    "tolerance is wider."
                )
                return replace(result, passed=True, atol=atol)
        return result

    def _ties(self, tensor: Tensor, got: NDArray, expected: NDArray, tolerance: Tolerance) -> int:
        """How many indices of an argmax differ, if in each case the two scores agree; else 0."""
        while isinstance(tensor.node.op, Identity | Cast | Reshape):
            tensor = tensor.node.inputs[0]
        op = tensor.node.op
        if not isinstance(op, ArgReduce) or tensor.node.inputs[0].dtype.kind != "f":
            return 0
        scores = np.moveaxis(self.fetch(tensor.node.inputs)[0], op.axis, -1)
        scores = scores.reshape(-1, scores.shape[-1])
        picks = np.stack([got.ravel(), expected.ravel()], axis=1)
        if len(picks) != len(scores) or not np.isin(picks, np.arange(scores.shape[1])).all():
            return 0
        ours, theirs = np.take_along_axis(scores, picks.astype(int), axis=1).T
        tied = np.abs(ours - theirs) <= tolerance.absolute(scores)
        return int((got != expected).sum()) if tied.all() else 0

    def _rounding_noise(self, tensor: Tensor) -> float:
        if tensor not in self._exact:
            # One run serves every tensor that has been asked for so far.
            tensors = list(dict.fromkeys([*self._values, tensor]))
            graph = bind_weights(self.network.graph(tensors), self.model._stored_weights())
            # Optimised like the float32 run, so that a faulty rewrite cannot count as rounding.
            graph = optimize(change_dtype(graph, np.dtype("float64")))
            sources = [x.astype(wide.dtype) for x, wide in zip(self.sources, graph.inputs, strict=True)]
            self._exact = dict(zip(tensors, open_runner(graph, "numpy")(sources), strict=True))
        rounded, exact = self.fetch([tensor])[0], self._exact[tensor]
        if rounded.shape != exact.shape:
            return 0.0
        with np.errstate(invalid="ignore"):
            differences = np.abs(rounded - exact)
        return float(differences.max(initial=0, where=np.isfinite(differences)))


def probe_on(model: Model, inputs: Mapping[str, Any], engine: Mapping[str, Any] | None = None) -> Probe:
    """A probe on these inputs, from which a stateful model starts at zero."""
    arrays = arrange(inputs, model.inputs)
    return Probe(model, [*arrays, *zero_states(model._network, arrays)], engine)


def policy_share(model: Model, *, against_keras: bool) -> float:
    """The default tolerance, as a share of the largest value, for the coarsest numbers that are involved."""
    names = {y.dtype.name for y in model.outputs.values()}
    for layer in model.layers:
        quantised, _, floats = (policy_name(layer.config.get("dtype")) or "").rpartition("_from_")
        # Keras's 16-bit layers run in float32 here, on every engine. Quantised ones round here too.
        names |= {quantised, floats.removeprefix("mixed_") if against_keras else ""}
    return max(SHARES.get(name, SHARES["float32"]) for name in names)
