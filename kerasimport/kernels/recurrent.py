"""The three RNN cells. All directions share one loop, and the inputs are projected before it."""

from collections.abc import Callable
from functools import partial

from kerasimport.ir import NDArray
from kerasimport.ir.primitives import Cell, Direction, Recurrent
from kerasimport.kernels.elementwise import activation
from kerasimport.kernels.reduction import as_rows
from kerasimport.kernels.table import Namespace, kernel

# From a step's projected inputs and the states, to the next states. Arrays are (direction, batch, ...).
Step = Callable[[NDArray, list[NDArray]], list[NDArray]]


@kernel(Recurrent)
def recurrent(xp: Namespace, op: Recurrent, *inputs: NDArray) -> tuple[NDArray, ...]:
    x, mask, directions = op.unpack(inputs)
    projected = xp.stack([_in_step_order(_project(op.cell, x, each), each) for each in directions], 1)
    kept = None if mask is None else xp.stack([_in_step_order(mask[..., None], d) for d in directions], 1)
    states = [xp.stack(state) for state in zip(*(each.states for each in directions), strict=True)]
    step = _step(xp, op.cell, directions)
    outputs = xp.empty((len(projected) * op.sequences, *states[0].shape), x.dtype)
    for time, item in enumerate(projected):
        after = step(item, states)
        if kept is not None:
            after = [xp.where(kept[time], *pair) for pair in zip(after, states, strict=True)]
        states = after
        if op.sequences:
            outputs[time] = states[0]
    if op.sequences and kept is not None:
        outputs = xp.where(xp.cumsum(kept, axis=0) > 0 if op.hold else kept, outputs, 0)
    results = []
    for number, reverse in enumerate(op.reverse):
        sequence = outputs[:: -1 if reverse else 1, number].swapaxes(0, 1)
        results += [sequence] * op.sequences + [state[number] for state in states]
    return tuple(results)


def _project(cell: Cell, x: NDArray, direction: Direction[NDArray]) -> NDArray:
    y = as_rows(x) @ direction.kernel
    y += direction.bias[0] if cell.reset_after else direction.bias
    return y.reshape(*x.shape[:2], y.shape[-1])


def _in_step_order(sequence: NDArray, direction: Direction[NDArray]) -> NDArray:
    return sequence.swapaxes(0, 1)[:: -1 if direction.reverse else 1]


def _step(xp: Namespace, cell: Cell, directions: list[Direction[NDArray]]) -> Step:
    weights = xp.stack([each.recurrent_kernel for each in directions])
    units = weights.shape[1]
    act, gate = partial(activation, xp, cell.activation), partial(activation, xp, cell.gate_activation)

    def simple(x: NDArray, states: list[NDArray]) -> list[NDArray]:
        return [act(x + states[0] @ weights)]

    def lstm(x: NDArray, states: list[NDArray]) -> list[NDArray]:
        total = states[0] @ weights
        total += x
        gates = gate(total)  # A fourth more work than needed, but one call on contiguous memory.
        c = gates[..., units : 2 * units] * states[1]
        c += gates[..., :units] * act(total[..., 2 * units : 3 * units])
        return [gates[..., 3 * units :] * act(c), c]

    def gru(x: NDArray, states: list[NDArray]) -> list[NDArray]:
        (h,) = states
        seen = h @ weights + bias if cell.reset_after else h @ weights[..., : 2 * units]
        gates = gate(x[..., : 2 * units] + seen[..., : 2 * units])
        update, reset = gates[..., :units], gates[..., units:]
        late = slice(2 * units, None)
        memory = reset * seen[..., late] if cell.reset_after else (reset * h) @ weights[..., late]
        return [update * h + (1 - update) * act(x[..., late] + memory)]

    bias = xp.stack([each.bias[1:] for each in directions]) if cell.reset_after else None
    return {"simple": simple, "lstm": lstm, "gru": gru}[cell.kind]
