"""The usual LSTM, with few numpy calls per step: at small sizes, their overhead is all the cost."""

import numpy as np

from kerasimport.ir import NDArray
from kerasimport.ir.primitives import Activation, Cell, Recurrent
from kerasimport.kernels.recurrent import kept_steps, step_results
from kerasimport.runtime.cpu.threads import for_each

USUAL_CELL = Cell("lstm", Activation("tanh"), Activation("sigmoid"))


def lstm(op: Recurrent, *inputs: NDArray) -> tuple[NDArray, ...]:
    """Arrays are (gate, direction, batch, units), so that each gate is one contiguous run."""
    x, mask, directions = op.unpack(inputs)
    (batch, steps, _), units = x.shape, directions[0].recurrent_kernel.shape[0]
    # Gates in the order o, i, f, c. The first three are negated, as a sigmoid divides by 1 + exp(-x).
    order, signs = [3, 0, 1, 2], np.array([-1, -1, -1, 1], x.dtype)[:, None, None]

    def by_gate(weight: NDArray) -> NDArray:
        return np.ascontiguousarray(weight.reshape(-1, 4, units).swapaxes(0, 1)[order] * signs)

    projected = np.empty((4, len(directions), steps, batch, units), x.dtype)

    def project(number: int) -> None:
        direction, rows = directions[number], projected[:, number].reshape(4, steps * batch, units)
        items = x.swapaxes(0, 1)[:: -1 if direction.reverse else 1].reshape(steps * batch, -1)
        np.matmul(items, by_gate(direction.kernel), out=rows)
        rows += by_gate(direction.bias)

    for_each(project, range(len(directions)))
    weights = np.stack([by_gate(each.recurrent_kernel) for each in directions], 1)
    history = np.empty((steps + 1, len(directions), batch, units), x.dtype)
    history[0] = [each.states[0] for each in directions]
    cells = np.empty((5, *history.shape[1:]), x.dtype)  # The gates, then c.
    cells[4] = [each.states[1] for each in directions]
    gates, divisors, leave, enter_forget = cells[:4], cells[:3], cells[0], cells[1:3]
    candidate, candidate_and_c, c = cells[3], cells[3:], cells[4]
    kept = kept_steps(np, mask, directions)
    counts = [1] * steps if kept is None else kept.mean((1, 2, 3)).tolist()
    one = np.ones_like(divisors)
    moments = zip(np.moveaxis(projected, 2, 0), history, history[1:], counts, strict=False)
    for time, (item, before, h, share) in enumerate(moments):
        old_c = c.copy() if share < 1 else c
        np.matmul(before, weights, gates)
        gates += item
        np.exp(divisors, divisors)
        divisors += one
        np.tanh(candidate, candidate)
        candidate_and_c /= enter_forget
        c += candidate
        np.divide(np.tanh(c, h), leave, h)
        if kept is not None and share < 1:
            skipped = ~kept[time]
            np.copyto(h, before, where=skipped)
            np.copyto(c, old_c, where=skipped)
    return step_results(np, op, history[1:], kept, [history[-1], c])
