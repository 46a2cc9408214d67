"""Runs a batch in chunks of rows that fit the cache, so that working memory does not grow with the batch."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from functools import lru_cache

import numpy as np

from kerasimport.ir import Dim, Graph, NDArray
from kerasimport.ir.primitives import Activation, Constant, Conv, Loop, MatMul, Recurrent, constant_value
from kerasimport.ir.rows import rows_interact
from kerasimport.ir.sizes import least, product, substitute, symbols_in
from kerasimport.passes.specialize import bind_sizes
from kerasimport.runtime.cpu.blocks import cost_per_element, even_slices
from kerasimport.runtime.cpu.device import CpuDevice
from kerasimport.runtime.cpu.memory import prepare_memory
from kerasimport.runtime.cpu.threads import for_each, using_threads
from kerasimport.runtime.program import Executable

# In elements of the largest tensor. More rows make a loop's steps, or the reading of large kernels, cost
# little more, so models with those get larger chunks.
_SMALL, _CHUNK, _LARGE_CHUNK = 2**16, 2**19, 2**21


class CpuRunner:
    def __init__(self, graph: Graph, threads: int | None = None) -> None:
        self._program, self._threads = Executable(graph, CpuDevice()), threads
        self._inputs, self._divisible = graph.inputs, bool(graph.inputs) and not rows_interact(graph)
        self._loops = any(isinstance(node.op, Recurrent | Loop) for node in graph.nodes)
        kernels = [node.inputs[1] for node in graph.nodes if isinstance(node.op, Conv | MatMul)]
        weights = sum(value.size for value in map(constant_value, kernels) if value is not None)
        self._chunk = _LARGE_CHUNK if self._loops else min(max(weights // 2, _CHUNK), _LARGE_CHUNK)
        computed = {y.shape for node in graph.nodes if not isinstance(node.op, Constant) for y in node.types}
        self._volumes = set(map(product, computed))
        self._largest = lru_cache(64)(self._largest_tensor)
        self._mostly_products = _mostly_products(graph)
        prepare_memory(threads)

    def as_array(self, value: object) -> NDArray:
        return np.asarray(value)

    def __call__(self, inputs: Sequence[NDArray], states: int = 0) -> list[NDArray]:
        elements = self._largest(tuple([x.shape for x in inputs]))
        rows = len(inputs[0]) if self._divisible else 1
        # BLAS's threads wake much sooner than ours, but can only multiply.
        leave_to_blas = self._threads is None and (elements < _SMALL or (rows == 1 and self._mostly_products))
        threading = nullcontext(1) if leave_to_blas else using_threads(self._threads)
        with np.errstate(all="ignore"), threading as threads:
            chunks = self._chunks(rows, elements, threads)
            if len(chunks) < 2:
                return [np.array(y, order="C") for y in self._program(inputs)]
            outputs: dict[int, NDArray] = {}

            def run(chunk: slice) -> None:
                for number, part in enumerate(self._program([x[chunk] for x in inputs])):
                    if number not in outputs:  # `setdefault` settles a race between threads.
                        outputs.setdefault(number, np.empty((rows, *part.shape[1:]), part.dtype))
                    outputs[number][chunk] = part

            for_each(run, chunks)
            return [outputs[number] for number in range(len(outputs))]

    def _chunks(self, rows: int, elements: int, threads: int) -> list[slice]:
        count = math.ceil(elements / self._chunk)
        if count > 1 or (elements >= _SMALL and not self._loops):
            count = math.ceil(count / threads) * threads
        return even_slices(rows, count)

    def _largest_tensor(self, shapes: tuple[tuple[int, ...], ...]) -> int:
        if any(0 in shape for shape in shapes):
            return 0
        sizes = bind_sizes(self._inputs, shapes)
        volumes = [substitute(volume, sizes) for volume in self._volumes]
        return max((volume for volume in volumes if isinstance(volume, int)), default=0)


def _mostly_products(graph: Graph) -> bool:
    """Whether more time goes into matrix products than into activations, at some usual size."""
    balance: Dim = 0
    for node in graph.nodes:
        match node.op:
            case Conv():
                cost = product(node.inputs[1].shape[:-1])
            case MatMul():
                cost = node.inputs[0].shape[-1]
            case Activation() as op:
                cost = -cost_per_element(op)
            case _:
                continue
        work = cost * product(node.types[0].shape)
        balance += substitute(work, dict.fromkeys(symbols_in(work), 256))
    return least(balance) >= 0
