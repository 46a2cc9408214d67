"""The RNN cells. All directions share their launches, and the inputs are projected before the loop."""

from collections.abc import Sequence
from typing import NamedTuple

from kerasimport.ir import NDArray, Node
from kerasimport.ir.primitives import Recurrent
from kerasimport.kernels.reduction import as_rows
from kerasimport.kernels.table import GpuArray, Kernel
from kerasimport.runtime.cuda.arguments import ACTIVATIONS, by_value
from kerasimport.runtime.cuda.context import KernelContext
from kerasimport.runtime.cuda.table import count, tuned
from kerasimport.runtime.cuda.tuned.dense import add_bias
from kerasimport.runtime.cuda.tuned.rows import WARP

# As in recurrent.cu. Up to this width, a block can reread the recurrent weights from cache at every step.
NARROW_UNITS = 128
KINDS = ("simple", "lstm", "gru reset after", "gru reset before")


class Tracks(NamedTuple):
    """The first parameters of `run_cell` and `step_cell`. Those that a cell lacks are None."""

    h: GpuArray
    c: GpuArray
    outputs: GpuArray
    projected: GpuArray
    mask: GpuArray


@tuned(Recurrent)
def recurrent(context: KernelContext, op: Recurrent, node: Node) -> Kernel | None:
    cell, ways = op.cell, len(op.reverse)
    source, _, (first, *others) = op.unpack(node.inputs)
    rows, steps, units = (count((size,)) for size in (*source.shape[:2], first.recurrent_kernel.shape[0]))
    alike = all(other.recurrent_kernel.shape == first.recurrent_kernel.shape for other in others)
    known = {cell.activation.function, cell.gate_activation.function} <= set(ACTIVATIONS)
    if ways > 2 or not alike or not known or ways * rows * units >= 2**31:
        return None
    kind = cell.kind if cell.kind != "gru" else f"gru reset {'after' if cell.reset_after else 'before'}"
    columns, backwards = cell.gates * units, sum(reverse << way for way, reverse in enumerate(op.reverse))
    sizes, functions = (units, columns, rows, steps), (cell.activation, cell.gate_activation)
    recurrence = by_value(KINDS.index(kind), *sizes, backwards, op.hold, *functions)

    def run(*inputs: GpuArray) -> tuple[GpuArray, ...]:
        x, mask, directions = op.unpack(inputs)
        x, projected = as_rows(x), context.result((ways, rows * steps, columns))
        states = [context.result((ways, rows, units)) for _ in range(cell.states)]
        outputs = [context.result((ways, rows, steps, units))] if op.sequences else []
        for way, direction in enumerate(directions):
            context.multiply(x, direction.kernel, projected[way])
            add_bias(context, projected[way], direction.bias[0] if cell.reset_after else direction.bias)
            for state, initial in zip(states, direction.states, strict=True):
                state[way] = initial
        c = states[1] if kind == "lstm" else None
        tracks = Tracks(states[0], c, outputs[0] if outputs else None, projected, context.dense(mask))
        weights = [context.dense(each.recurrent_kernel) for each in directions]
        biases = [context.dense(each.bias[1]) if cell.reset_after else None for each in directions]
        if units <= NARROW_UNITS:
            threads, both = -(-columns // WARP) * WARP, (weights[0], weights[-1], biases[0], biases[-1])
            context.launch_blocks("run_cell", ways * rows, threads, *tracks, *both, recurrence)
        else:
            _step_by_step(context, tracks, weights, biases, steps, kind == "gru reset before", recurrence)
        return tuple(y[way] for way in range(ways) for y in outputs + states)

    return run


def _step_by_step(
    context: KernelContext,
    tracks: Tracks,
    weights: Sequence[GpuArray],
    biases: Sequence[GpuArray],
    steps: int,
    resets_first: bool,
    recurrence: NDArray,
) -> None:
    h, (units, columns) = tracks.h, weights[0].shape
    seen, reset = context.result((*h.shape[:2], columns)), context.result(h.shape)
    early, late = slice(2 * units if resets_first else columns), slice(2 * units, None)
    for step in range(steps):
        for way, (factors, bias) in enumerate(zip(weights, biases, strict=True)):
            context.multiply(h[way], factors[:, early], seen[way, :, early])
            if bias is not None:
                add_bias(context, seen[way], bias)
        if resets_first:
            context.launch("reset_cell", h.size, reset, h, tracks.projected, seen, h.size, step, recurrence)
            for way, factors in enumerate(weights):
                context.multiply(reset[way], factors[:, late], seen[way, :, late])
        context.launch("step_cell", h.size, *tracks, seen, h.size, step, recurrence)
