"""Gradients of loops, and of the ops that are differentiated through their parts."""

from kerasimport import ops
from kerasimport.ir import Op, Tensor
from kerasimport.ir.primitives import Identity, Interpolate, LayerNorm, Recurrent, Repeat, Scan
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
