"""Gradients of loops, and of the ops that are differentiated through their parts."""

from kerasimport import ops
from kerasimport.ir import Op, Tensor
from kerasimport.ir.primitives import Identity, Interpolate, LayerNorm, Recurrent, Repeat, Scan, While
from kerasimport.ops.recurrence import scan
from kerasimport.passes.autodiff.reverse import Backward, backpropagate, or_zeros, rule
from kerasimport.passes.autodiff.rules.elementwise import Gradients
from kerasimport.passes.decompose import DECOMPOSITIONS


@rule(Interpolate, LayerNorm, Recurrent, Repeat)
def through_parts(back: Backward, op: Op, *inputs: Tensor) -> Gradients:
    operands = [Identity()(x) for x in inputs]  # One tensor may be several of the operands.
    parts = DECOMPOSITIONS[type(op)](op, *operands)
    return backpropagate(list(zip(parts, back.gradients, strict=True)), operands)


@rule(Scan)
def through_time(back: Backward, op: Scan, *inputs: Tensor) -> Gradients:
    """Run forwards again to keep each step's carries, then backwards through the steps."""
    count, stepped = op.carries, op.carries + op.sequences
    firsts, sequences, invariants = inputs[:count], inputs[count:stepped], inputs[stepped:]
    given = [or_zeros(g, y) for g, y in zip(back.gradients, back.node.outputs, strict=True)]

    def forwards(carries: list[Tensor], items: list[Tensor]) -> tuple[tuple[Tensor, ...], list[Tensor]]:
        return op.body.rewrite(inputs=[*carries, *items, *invariants]).outputs[:count], carries

    def backwards(carries: list[Tensor], items: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        operands = [Identity()(x) for x in (*items[:stepped], *invariants)]
        results = op.body.rewrite(inputs=operands).outputs
        found = backpropagate(list(zip(results, [*carries[:count], *items[stepped:]], strict=True)), operands)
        gradients = [or_zeros(g, x) for g, x in zip(found, operands, strict=True)]
        sums = zip(carries[count:], found[stepped:], strict=True)
        totals = [total if g is None else total + g for total, g in sums]
        return [*gradients[:count], *totals], gradients[count:stepped]

    _, before = scan(forwards, firsts, sequences, op.reverse)
    totals = [*given[:count], *(ops.zeros(x.shape, x.dtype) for x in invariants)]
    last, steps = scan(backwards, totals, [*before, *sequences, *given[count:]], not op.reverse)
    return [*last[:count], *steps, *last[count:]]


@rule(While)
def through_trips(back: Backward, op: While, *inputs: Tensor) -> Gradients:
    """Go backwards through the trips. No tensor can hold them all, so each is reached anew from the start."""
    firsts, invariants = inputs[: op.carries], inputs[op.carries :]
    floats = [place for place, x in enumerate(inputs) if x.dtype.kind == "f"]
    carried = [place for place in floats if place < op.carries]

    def forwards(values: list[Tensor]) -> list[Tensor]:
        return [values[0] + 1, *op.body.rewrite(inputs=[*values[1:], *invariants]).outputs]

    def backwards(values: list[Tensor]) -> list[Tensor]:
        trip, so_far = values[0] - 1, dict(zip(floats, values[1:], strict=True))
        _, *before = ops.while_loop(lambda v: v[0] < trip, forwards, [0, *firsts], op.most_trips)
        operands = [Identity()(x) for x in (*before, *invariants)]
        results = op.body.rewrite(inputs=operands).outputs
        found = backpropagate([(results[place], so_far[place]) for place in carried], operands)
        new = {place: or_zeros(found[place], inputs[place]) for place in floats}
        return [trip, *(g if place in carried else so_far[place] + g for place, g in new.items())]

    trips = ops.while_loop(lambda v: v[1], forwards, [0, *firsts], op.most_trips)[0]
    given = [or_zeros(back.gradients[place] if place in carried else None, inputs[place]) for place in floats]
    _, *last = ops.while_loop(lambda v: v[0] > 0, backwards, [trips, *given], op.most_trips)
    return [last[floats.index(place)] if place in floats else None for place in range(len(inputs))]
