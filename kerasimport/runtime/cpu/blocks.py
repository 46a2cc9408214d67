"""Cuts an array into blocks that stay in the cache through a kernel's passes, and that threads can share."""

import math

import numpy as np

from kerasimport.ir import NDArray
from kerasimport.ir.primitives import Activation
from kerasimport.kernels.elementwise import activation
from kerasimport.runtime.cpu.threads import thread_share

# Smaller blocks would fit a nearer cache, but lose more than that to threads that wait for the GIL.
BLOCK_ELEMENTS = 2**19
# Work is counted in BLAS's multiply-adds. About this many take as long as one exp or tanh.
TRANSCENDENTAL_COST = 100
WORTH_A_THREAD = 2**23
_SHORTEST_RUN = 8192  # numpy copies shorter ones into a buffer of this size.


def cuts(length: int, elements: int, work: int, block: int = BLOCK_ELEMENTS) -> list[slice]:
    """Even slices of an axis, along which lie `elements` and `work` in all."""
    threads = thread_share.get() if work >= WORTH_A_THREAD else 1
    if threads == 1 and elements <= block:
        return [slice(0, length)]
    return even_slices(length, math.ceil(elements / block / threads) * threads)


def even_slices(length: int, count: int) -> list[slice]:
    count = max(min(count, length), 1)
    return [slice(length * part // count, length * (part + 1) // count) for part in range(count)]


class Finisher:
    """Adds a bias and applies an activation, in place, to blocks of a result that has `rows` in all."""

    def __init__(self, bias: NDArray | None, function: Activation | None, rows: int = 1) -> None:
        self._function, self._bias, self._repeated = function, bias, None
        if bias is not None and rows * bias.size > 2 * _SHORTEST_RUN:
            # numpy pays for every run of its inner loop, so a short bias is laid end to end many times.
            self._repeated = np.tile(bias, math.ceil(_SHORTEST_RUN / bias.size))

    def __call__(self, y: NDArray, columns: slice = slice(None)) -> None:
        if (bias := self._bias) is not None:
            if self._repeated is not None and y.flags.c_contiguous and y.shape[-1] == bias.size:
                flat, run = y.reshape(-1), self._repeated.size
                whole = flat.size - flat.size % run
                runs, rest = flat[:whole].reshape(-1, run), flat[whole:]
                runs += self._repeated
                rest += self._repeated[: rest.size]
            else:
                y += bias[columns]
        if self._function:
            activate(self._function, y, y)


def cost_per_element(op: Activation | None) -> int:
    cheap = op is None or op.function in ("relu", "clip", "leaky_relu", "hard_sigmoid")
    return 0 if cheap else TRANSCENDENTAL_COST


def activate(op: Activation, x: NDArray, out: NDArray) -> None:
    if op.function in ("relu", "clip"):  # `maximum` with a scalar misses numpy's SIMD loop.
        low, high = (0, math.inf) if op.function == "relu" else (op.alpha, op.beta)
        x.clip(low, high, out=out)
    else:
        activation(np, op, x, out)
