"""Runs a batch in chunks of rows that fit the cache, so that working memory does not grow with the batch."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from functools import cache, lru_cache
from typing import Any

import numpy as np

from kerasimport.executor.cpu.device import CpuDevice
from kerasimport.executor.cpu.threads import for_each, using_threads
from kerasimport.executor.program import Program
from kerasimport.ir import Graph, NDArray
from kerasimport.ir.primitives import Constant, Recurrent, Scan
from kerasimport.ir.rows import rows_interact
from kerasimport.ir.sizes import product, substitute
from kerasimport.passes.specialize import bind_sizes

# In elements of the largest tensor. A loop's steps cost little more for more rows, so its chunks are larger.
_SMALL, _CHUNK, _CHUNK_WITH_LOOPS = 2**16, 2**18, 2**21


class CpuRunner:
    def __init__(self, graph: Graph, threads: int | None = None) -> None:
        self._program, self._threads = Program(graph, CpuDevice()), threads
        self._inputs, self._divisible = graph.inputs, bool(graph.inputs) and not rows_interact(graph)
        self._loops = any(isinstance(node.op, Recurrent | Scan) for node in graph.nodes)
        computed = {y.shape for node in graph.nodes if not isinstance(node.op, Constant) for y in node.types}
        self._volumes = set(map(product, computed))
        self._largest = lru_cache(64)(self._largest_tensor)
        _keep_freed_memory()

    def as_array(self, value: Any) -> NDArray:
        return np.asarray(value)

    def __call__(self, inputs: Sequence[NDArray], states: int = 0) -> list[NDArray]:
        elements = self._largest(tuple([x.shape for x in inputs]))
        alone = elements < _SMALL and self._threads is None
        with np.errstate(all="ignore"), nullcontext(1) if alone else using_threads(self._threads) as threads:
            chunks = self._chunks(len(inputs[0]), elements, threads) if self._divisible else []
            if len(chunks) < 2:
                return [np.array(y, order="C") for y in self._program(inputs)]
            outputs: dict[int, NDArray] = {}

            def run(rows: slice) -> None:
                for number, part in enumerate(self._program([x[rows] for x in inputs])):
                    if number not in outputs:  # `setdefault` settles a race between threads.
                        outputs.setdefault(number, np.empty((len(inputs[0]), *part.shape[1:]), part.dtype))
                    outputs[number][rows] = part

            for_each(run, chunks)
            return [outputs[number] for number in range(len(outputs))]

    def _chunks(self, rows: int, elements: int, threads: int) -> list[slice]:
        count = math.ceil(elements / (_CHUNK_WITH_LOOPS if self._loops else _CHUNK))
        if count > 1 or (elements >= _SMALL and not self._loops):
            count = math.ceil(count / threads) * threads
        size = math.ceil(rows / max(count, 1)) or 1
        return [slice(start, start + size) for start in range(0, rows, size)]

    def _largest_tensor(self, shapes: tuple[tuple[int, ...], ...]) -> int:
        if any(0 in shape for shape in shapes):
            return 0
        sizes = bind_sizes(self._inputs, shapes)
        volumes = [substitute(volume, sizes) for volume in self._volumes]
        return max((volume for volume in volumes if isinstance(volume, int)), default=0)


@cache
def _keep_freed_memory() -> None:
    """Make glibc reuse buffers, rather than give them back and fault their pages in again at every layer.

    It keeps freed blocks of up to the largest size that it has seen freed, if that is below 32 MiB.
    """
    np.empty(31 * 2**20, "uint8")
