"""ONNX Runtime as an engine, which refuses what the executor refuses."""

from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np

from kerasimport.errors import ShapeError
from kerasimport.ir import Dim, Graph, NDArray
from kerasimport.ir.primitives import Constant, Loop
from kerasimport.ir.sizes import substitute
from kerasimport.passes.index_reports import with_index_reports
from kerasimport.passes.specialize import bind_sizes
from kerasimport.runtime.cpu import CpuRunner
from kerasimport.runtime.options import EngineOptions
from kerasimport.runtime.ort.session import OnnxRunner


class OnnxEngine:
    def __init__(self, graph: Graph, options: EngineOptions) -> None:
        watched, self._sites = with_index_reports(graph)
        self._runner = OnnxRunner.from_graph(watched, options)
        self._graph, self._sizes = graph, _sizes_in(graph)
        self._executor = cache(lambda: CpuRunner(graph, options.threads))
        self._meets_empty_tensor = lru_cache(64)(self._has_empty_axis)

    def as_array(self, value: object) -> NDArray:
        return np.asarray(value)

    def __call__(self, inputs: Sequence[NDArray], states: int = 0) -> list[NDArray]:
        # On an axis of no cells, ONNX Runtime's recurrent kernels end the process, and others guess.
        if self._meets_empty_tensor(tuple([x.shape for x in inputs])):
            return self._executor()(inputs)
        results, count = self._runner(inputs), len(self._graph.outputs)
        for site, report in zip(self._sites, results[count:], strict=True):
            site.check(report)
        return results[:count]

    def _has_empty_axis(self, shapes: tuple[tuple[int, ...], ...]) -> bool:
        given = bind_sizes(self._graph.inputs, shapes)
        try:
            return any(isinstance(n := substitute(size, given), int) and n < 1 for size in self._sizes)
        except ShapeError:  # A size is divided by an empty one.
            return True


def _sizes_in(graph: Graph) -> set[Dim]:
    computed = [y for node in graph.nodes if not isinstance(node.op, Constant) for y in node.outputs]
    bodies = [node.op.body for node in graph.nodes if isinstance(node.op, Loop)]
    return {size for x in [*graph.inputs, *computed] for size in x.shape}.union(*map(_sizes_in, bodies))
