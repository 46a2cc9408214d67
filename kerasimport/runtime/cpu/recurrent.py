"""The usual LSTMs and GRUs, with few numpy calls per step: at small sizes, their overhead is all the cost.

Arrays are (gate, direction, batch, units), so that each gate is one contiguous run. Each row's kept steps
move to its front, so that the loop knows no mask, and ends with the longest row.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from kerasimport.ir import NDArray
from kerasimport.ir.primitives import Activation, Cell, Recurrent
from kerasimport.runtime.cpu.threads import ahead

_ROWS_PROJECTED = 384  # At once. No other row's mask changes a product's shape, on which rounding depends.

# Runs some steps, given each one's projected inputs, the h before it, and the place for the h after it.
Steps = Callable[[Iterator[tuple[NDArray, NDArray, NDArray]]], None]


def is_usual(cell: Cell) -> bool:
    has_gates = cell.kind != "simple" and cell.gate_activation.function in ("sigmoid", "hard_sigmoid")
    return has_gates and cell.activation == Activation("tanh")


class GateWeights:
    """A cell's weights by gate, the candidate last. The gates' are negated for a sigmoid's 1 + exp(-x)."""

    def __init__(self, cell: Cell, *weights: NDArray) -> None:
        units, order = len(weights[1]), [3, 0, 1, 2] if cell.kind == "lstm" else [0, 1, 2]
        sign = -1 if cell.gate_activation.function == "sigmoid" else 1
        signs = np.array([sign] * (cell.gates - 1) + [1], weights[0].dtype)[:, None, None, None]

        def by_gate(matrices: Sequence[NDArray]) -> NDArray:
            split = np.stack(matrices).reshape(len(matrices), -1, cell.gates, units)
            return np.ascontiguousarray(split.transpose(2, 0, 1, 3)[order] * signs)

        biases = by_gate(weights[2::3])
        self.late_bias = biases[-1, :, 1:].copy()  # A GRU's that is added before the reset.
        if cell.reset_after:
            biases[:-1, :, 0] += biases[:-1, :, 1]
        self.kernels = np.concatenate([by_gate(weights[::3]), biases[:, :, :1]], 2)
        self.recurrent = by_gate(weights[1::3])


def recurrent(op: Recurrent, weights: GateWeights, *inputs: NDArray) -> tuple[NDArray, ...]:
    x, mask, directions = op.unpack(inputs)
    (batch, steps, _), rows = x.shape, np.arange(len(x))
    lengths = np.full(batch, steps) if mask is None else mask.sum(1)
    ends = sorted(set(lengths.tolist()))
    projected = itertools.chain.from_iterable(
        ahead(_projections(x, mask, op.reverse, weights.kernels, ends[-1]))
    )
    history = np.empty((ends[-1] + 1, len(directions), *directions[0].states[0].shape), x.dtype)
    history[0] = [each.states[0] for each in directions]
    work = np.empty((5, *history.shape[1:]), x.dtype)  # The gates, then an LSTM's c.
    work[4] = [each.states[-1] for each in directions]
    run = (_lstm if op.cell.kind == "lstm" else _gru)(op.cell, weights, work)
    moments, last_c = zip(projected, history, history[1:], strict=False), np.empty_like(work[4])
    for start, end in itertools.pairwise([0, *ends]):
        run(itertools.islice(moments, end - start))
        np.copyto(last_c, work[4], where=(lengths == end)[:, None])

    states, results = [history[lengths, :, rows].swapaxes(0, 1), last_c][: op.cell.states], []
    history[0] = 0  # What a step without an output shows.
    for number, direction in enumerate(directions):
        way = -1 if direction.reverse else 1
        if op.sequences and mask is None:
            results.append(history[1:, number][::way].swapaxes(0, 1))
        elif op.sequences and mask is not None:
            seen = mask[:, ::way].cumsum(1)[:, ::way]
            results.append(history[seen if op.hold else seen * mask, number, rows[:, None]])
        results += [state[number] for state in states]
    return tuple(results)


def _projections(
    x: NDArray, mask: NDArray | None, reverse: Sequence[bool], kernels: NDArray, longest: int
) -> Iterator[Callable[[], NDArray]]:
    """For each block of steps, the job that gives their projected inputs."""
    (batch, steps, features), (gates, count, _, units) = x.shape, kernels.shape
    clocks = [np.arange(steps)[:: -1 if backwards else 1] for backwards in reverse]
    kept = np.ones((batch, steps), bool) if mask is None else mask
    times = np.stack([clock[np.argsort(~kept[:, clock], kind="stable").T] for clock in clocks])

    def project(items: NDArray) -> NDArray:
        rows = items.reshape(count, -1, features + 1)
        if batch > 1:
            return np.moveaxis(np.reshape(rows @ kernels, (gates, count, -1, batch, units)), 2, 0)
        projected = np.empty((rows.shape[1], gates, count, 1, units), x.dtype)  # Each step is one run.
        np.matmul(rows, kernels, projected[..., 0, :].transpose(1, 2, 0, 3))
        return projected

    block = max(_ROWS_PROJECTED // batch, 1) if batch > 1 else min(max(longest, 1), _ROWS_PROJECTED)
    for start in range(0, longest, block):
        part = times[:, start : start + block]
        items = np.empty((*part.shape, features + 1), x.dtype)
        items[..., :-1], items[..., -1] = x[np.arange(batch), part], 1
        yield partial(project, items)


def _gate(op: Activation, sums: NDArray) -> tuple[Callable[[], object], np.ufunc]:
    """What turns the sums into gates in place, and the function that lets a value through those."""
    one, zero, slope, middle = (np.array(number, sums.dtype) for number in (1, 0, op.alpha, op.beta))
    exp, add, multiply = np.exp, np.add, np.multiply
    if op.function == "sigmoid":
        return lambda: add(exp(sums, sums), one, sums), np.divide
    return lambda: add(multiply(sums, slope, sums), middle, sums).clip(zero, one, sums), multiply


def _lstm(cell: Cell, weights: GateWeights, work: NDArray) -> Steps:
    sums, leave, enter_and_forget = work[:4], work[0], work[1:3]
    candidate, candidate_and_c, c = work[3], work[3:], work[4]
    open_gates, through = _gate(cell.gate_activation, work[:3])
    matmul, add, tanh, kernel = np.matmul, np.add, np.tanh, weights.recurrent

    def run(moments: Iterator[tuple[NDArray, NDArray, NDArray]]) -> None:
        for item, before, h in moments:
            add(matmul(before, kernel, sums), item, sums)
            open_gates()
            tanh(candidate, candidate)
            through(candidate_and_c, enter_and_forget, candidate_and_c)
            through(tanh(add(c, candidate, c), h), leave, h)

    return run


def _gru(cell: Cell, weights: GateWeights, work: NDArray) -> Steps:
    sums, gates, (update, reset, candidate, spare) = work[:3], work[:2], work[:4]
    open_gates, through = _gate(cell.gate_activation, gates)
    matmul, add, kernel, one = np.matmul, np.add, weights.recurrent, np.ones((), work.dtype)
    early, late, late_bias = kernel[:2], kernel[2], np.repeat(weights.late_bias, work.shape[2], 1)

    def run(moments: Iterator[tuple[NDArray, NDArray, NDArray]]) -> None:
        for item, before, h in moments:
            matmul(before, kernel, sums) if cell.reset_after else matmul(before, early, gates)
            add(gates, item[:2], gates)
            open_gates()
            if cell.reset_after:
                through(add(candidate, late_bias, candidate), reset, candidate)
            else:
                matmul(through(before, reset, spare), late, candidate)
            np.tanh(add(candidate, item[2], candidate), candidate)
            np.multiply(candidate, np.subtract(one, through(one, update, spare), spare), candidate)
            add(through(before, update, h), candidate, h)

    return run
