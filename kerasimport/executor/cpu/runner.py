"""Runs a batch in chunks of rows that fit the cache, so that working memory does not grow with the batch."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from kerasimport.executor.cpu.device import CpuDevice
from kerasimport.executor.cpu.threads import for_each, using_threads
from kerasimport.executor.program import Program
from kerasimport.ir import Graph, NDArray, Size
from kerasimport.ir.primitives import Recurrent, Scan
from kerasimport.ir.rows import rows_interact
from kerasimport.ir.sizes import product, substitute
from kerasimport.passes.specialize import bind_sizes

# The elements of a chunk's largest tensor. A loop's steps cost the same for more rows, so it gets more.
_CHUNK, _CHUNK_WITH_LOOPS = 2**18, 2**21
_SMALLEST_SHARE = 2**15


class CpuRunner:
    def __init__(self, graph: Graph, threads: int | None = None) -> None:
        self._program, self._threads = Program(graph, CpuDevice()), threads
        self._inputs = graph.inputs
        self._divisible = not rows_interact(graph)
        self._loops = any(isinstance(node.op, Recurrent | Scan) for node in graph.nodes)
        self._volumes = {
            size for node in graph.nodes for y in node.types if isinstance(size := product(y.shape), Size)
        }
        self._row_elements = lru_cache(64)(self._largest_row)

    def as_array(self, value: Any) -> NDArray:
        return np.asarray(value)

    def __call__(self, inputs: Sequence[NDArray], states: int = 0) -> list[NDArray]:
        with np.errstate(all="ignore"), using_threads(self._threads) as threads:
            chunks = self._chunks(inputs, threads)
            if len(chunks) < 2:
                return [np.array(y, order="C") for y in self._program(inputs)]
            plan = (
                self._program.plan(tuple(x[chunks[0]].shape for x in inputs))
                if not self._program.stages
                else None
            )
            samples = plan.graph.outputs if plan else self._program([x[:1] for x in inputs])
            outputs = [np.empty((len(inputs[0]), *y.shape[1:]), y.dtype) for y in samples]  # type: ignore[arg-type]

            def run(rows: slice) -> None:
                for output, part in zip(outputs, self._program([x[rows] for x in inputs]), strict=True):
                    output[rows] = part

            for_each(run, chunks)
            return outputs

    def _chunks(self, inputs: Sequence[NDArray], threads: int) -> list[slice]:
        rows = len(inputs[0]) if self._divisible and inputs else 0
        if rows < 2:
            return []
        elements = rows * self._row_elements(tuple(x.shape[1:] for x in inputs))
        count = math.ceil(elements / (_CHUNK_WITH_LOOPS if self._loops else _CHUNK))
        if count > 1 or (elements >= threads * _SMALLEST_SHARE and not self._loops):
            count = math.ceil(count / threads) * threads
        size = math.ceil(rows / count)
        return [slice(start, start + size) for start in range(0, rows, size)]

    def _largest_row(self, shapes: tuple[tuple[int, ...], ...]) -> int:
        sizes = bind_sizes(self._inputs, [(1, *shape) for shape in shapes])
        return max(
            [1, *(size for volume in self._volumes if isinstance(size := substitute(volume, sizes), int))]
        )
