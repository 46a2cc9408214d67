"""Runs the unchanged model on one batch."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from kerasimport.engines import open_runner
from kerasimport.feeding import arrange, zero_states
from kerasimport.ir import Graph, NDArray, Tensor
from kerasimport.model import Model


class Probe:
    """`sources` holds the inputs, then the states. Each tensor is computed once, unless it is `known`."""

    def __init__(
        self,
        model: Model,
        sources: Sequence[NDArray],
        engine: Mapping[str, Any] | None = None,
        *,
        known: Mapping[Tensor, NDArray] | None = None,
        is_random: bool = False,
    ) -> None:
        self.model, self.network, self.sources = model, model._network, list(sources)
        self.options = {"engine": "numpy", **(engine or {})}
        self.is_random = is_random
        self.notes: list[str] = []
        self._values = dict(zip(self.network.sources, sources, strict=True)) | dict(known or {})

    @property
    def engine(self) -> str:
        return str(self.options["engine"])

    @property
    def inputs(self) -> list[NDArray]:
        return self.sources[: len(self.network.inputs)]

    @property
    def rows(self) -> int:
        return len(np.atleast_1d(self.sources[0]))

    def fetch(self, tensors: Iterable[Tensor], graph: Graph | None = None) -> list[NDArray]:
        """The tensors' values. `graph`, if given, is the optimised graph to just these tensors."""
        tensors = list(tensors)
        if missing := [tensor for tensor in tensors if tensor not in self._values]:
            wanted = missing if graph is None else tensors
            runner = open_runner(graph or self.model._graph(wanted), **self.options)
            self._values.update(zip(wanted, map(np.asarray, runner(self.sources)), strict=True))
        return [self._values[tensor] for tensor in tensors]

    def on_rows(self, rows: Sequence[int]) -> "Probe":
        """A probe on these rows. One past the last is the first again."""
        sources = [x.take(rows, axis=0, mode="wrap") for x in self.sources]
        return Probe(self.model, sources, self.options, is_random=self.is_random)


def probe_on(model: Model, inputs: Any, engine: Mapping[str, Any] | None = None) -> Probe:
    """A probe on what `predict` takes, from which a stateful model starts at zero."""
    arrays = arrange(inputs, model.inputs)
    return Probe(model, [*arrays, *zero_states(model._network, arrays)], engine)


def count_rows(count: int) -> str:
    return f"{count:,} row{'s' * (count != 1)}"
