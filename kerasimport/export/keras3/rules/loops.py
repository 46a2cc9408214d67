"""Recurrences. A functional model holds no loop of its own, so one that is no built-in layer is unrolled."""

import numpy as np

from kerasimport import ops
from kerasimport.export.keras3.activations import spell_activation
from kerasimport.export.keras3.pieces import PieceCall, PieceOutput
from kerasimport.export.keras3.sheet import Result, Sheet, rule
from kerasimport.export.weights import weights_in
from kerasimport.ir import Tensor
from kerasimport.ir import primitives as p
from kerasimport.ir.primitives.shaping import is_zero
from kerasimport.ir.training import Noise

_CLASSES = {"simple": "SimpleRNN", "gru": "GRU", "lstm": "LSTM"}
_MOST_UNROLLED = 20_000  # Ops. Keras takes a time to load them that grows with their square.


@rule(p.Recurrent)
def recurrent(sheet: Sheet, op: p.Recurrent, y: Tensor, *operands: Tensor) -> list[Result] | None:
    x, mask, ((reverse, kernel, recurrent_kernel, bias, states),) = op.unpack(operands)
    cell, stock, dtype = op.cell, sheet.stock, str(x.dtype)
    weights = {"kernel": kernel, "recurrent": recurrent_kernel} | ({} if is_zero(bias) else {"bias": bias})
    config = {"activation": spell_activation(cell.activation, dtype)}
    if cell.kind != "simple":
        config["recurrent_activation"] = spell_activation(cell.gate_activation, dtype)
    sources = [weights_in(w) for w in weights.values()]
    is_fixed = all(isinstance(sheet[w], np.ndarray) for w in weights.values() if not weights_in(w))
    if not (all(config.values()) and is_fixed and all(map(stock.loose.isdisjoint, sources))):
        return None
    kept = [name for state in states for name, each in stock.network.states.items() if each == state]
    given = [] if kept or all(map(is_zero, states)) else list(states)
    settings: dict[str, object] = {
        "units": recurrent_kernel.shape[0],
        "use_bias": "bias" in weights,
        "recurrent_dropout": cell.dropout,
        "return_sequences": True,
        "return_state": True,
        "go_backwards": reverse,
        "stateful": bool(kept),
        "dtype": dtype,
    }
    settings |= {"reset_after": cell.reset_after} if cell.kind == "gru" else {}
    match x.node.op:
        case p.Identity(Noise("dropout", rate, (1,))):
            x, settings["dropout"] = x.node.inputs[0], rate
    piece = stock.invented(sheet.path, _CLASSES[cell.kind], {**config, **settings}, weights)
    if kept:
        is_own = [stock.network.new_states[name] for name in kept] == list(y.node.outputs[op.sequences :])
        if not (is_own and isinstance(x.shape[0], int)):
            raise sheet.refusal(
                "Keras 3 keeps states only in its own recurrent layers, for a fixed batch size"
            )
        piece.states = {name: f"/state_{number}" for number, name in enumerate(kept)}
    named: dict[str, object] = {"initial_state": list(map(sheet.unmasked, given))} if given else {}
    use = PieceCall(
        piece, [sheet.unmasked(x)], named | ({} if mask is None else {"mask": sheet.unmasked(mask)})
    )
    last: list[Result] = [PieceOutput(use, n, state.type) for n, state in enumerate(states, 1)]
    if not op.sequences:
        return last
    steps, value = p.Identity()(y), PieceOutput(use, 0, y.type)
    sheet[steps] = value if mask is None else sheet.op("Copy", y, value)  # Some releases hand the mask on.
    if mask is not None and op.hold and (kept or given):
        # Before the first real step, JAX gives the state, and the other backends zeros.
        seen = ops.cumsum(ops.cast(ops.flip(mask, 1) if reverse else mask, "int32"), 1)
        steps = ops.where(seen[..., None] > 0, steps, 0)
    steps = ops.flip(steps, 1) if reverse else steps
    return [steps if mask is None or op.hold else ops.where(mask[..., None], steps, 0), *last]


@rule(p.Scan)
def scan(sheet: Sheet, op: p.Scan, _: Tensor, *operands: Tensor) -> list[Tensor]:
    carries, rest = list(operands[: op.carries]), operands[op.carries :]
    sequences, invariants = rest[: op.sequences], rest[op.sequences :]
    count = sequences[0].shape[1]
    if not isinstance(count, int):
        raise sheet.refusal("its loop must be unrolled, so fix the number of steps with --input-shape")
    if not 0 < count * len(op.body.nodes) <= _MOST_UNROLLED:
        raise sheet.refusal(f"its loop must be unrolled, and {count} steps make too large a model")
    steps = []
    for step in range(count)[:: -1 if op.reverse else 1]:
        outputs = op.body.rewrite(inputs=[*carries, *(x[:, step] for x in sequences), *invariants]).outputs
        carries = list(outputs[: op.carries])
        steps.append(outputs[op.carries :])
    in_order = steps[::-1] if op.reverse else steps
    return [*carries, *(ops.stack(each, 1) for each in zip(*in_order, strict=True))]
