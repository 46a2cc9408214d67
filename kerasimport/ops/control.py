"""Branches and loops that values decide at run time.

Code from a file goes through `dialects.control`, which adds tensor lists, counted loops and unlike shapes.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

from kerasimport.errors import ShapeError
from kerasimport.ir import Graph, Node, Operand, Tensor
from kerasimport.ir.arithmetic import cast, constant
from kerasimport.ir.graph import as_tuple
from kerasimport.ir.primitives import Gather, Input, Pad, Parameter, RangeTo, TakeAlong, While
from kerasimport.ir.sizes import maximum
from kerasimport.ir.types import BOOL, check_same_shape
from kerasimport.limits import Limits
from kerasimport.ops.elementwise import stop_gradient, where
from kerasimport.ops.recurrence import loop_body
from kerasimport.ops.shaping import reshape

Results = TypeVar("Results", Tensor, list[Tensor])


def cond(predicate: Operand, if_true: Callable[[], Results], if_false: Callable[[], Results]) -> Results:
    """What one of two functions gives, by a scalar. Both are computed, and must give the same shapes."""
    flag = as_flag(predicate)
    given: list[Results] = []

    def results_of(function: Callable[[], Results]) -> tuple[Tensor, ...]:
        given.append(function())
        return as_tuple(given[-1])

    first, second = branch(flag, lambda: results_of(if_true)), branch(~flag, lambda: results_of(if_false))
    if len(first) != len(second):
        raise ShapeError(f"one branch gives {len(first)} tensors, and the other {len(second)}")
    for a, b in zip(first, second, strict=True):
        check_same_shape(a.shape, b.shape, "the sizes of the two branches")
    chosen = [where(flag, a, reshape(b, a.shape)) for a, b in zip(first, second, strict=True)]
    return chosen[0] if isinstance(given[0], Tensor) else chosen


def while_loop(
    condition: Callable[[list[Tensor]], Operand],
    body: Callable[[list[Tensor]], Sequence[Operand]],
    values: Sequence[Operand],
    most_trips: int = Limits.loop_trips,
) -> list[Tensor]:
    """Replace `values` by `body(values)` as long as `condition(values)` holds. Their shapes must stay."""
    firsts = [constant(value) for value in values]
    firsts.insert(0, as_flag(condition(list(firsts))))
    before = [Input("step", x.type)() for x in firsts]
    given = body(before[1:])
    if len(given) != len(values):
        raise ShapeError(f"a loop's body takes {len(values)} values, but gives {len(given)}")
    after = [cast(new, old.dtype) for new, old in zip(given, before[1:], strict=True)]
    for new, old in zip(after, before[1:], strict=True):
        check_same_shape(new.shape, old.shape, "the sizes of a loop's value before and after a trip")
    after = [reshape(new, old.shape) for new, old in zip(after, before[1:], strict=True)]
    closed, invariants = loop_body(before, [as_flag(condition(list(after))), *after])
    return list(While(closed, len(firsts), most_trips).apply(*firsts, *invariants)[1:])


def as_flag(value: Operand) -> Tensor:
    return reshape(cast(value, BOOL), ())


def branch(taken: Tensor, function: Callable[[], Sequence[Tensor]]) -> list[Tensor]:
    """Where it is not taken, no index or padding is bad, no loop runs, and no gradient leaves it."""
    start = Input("branch", taken.type)().node.serial
    results = function()
    read, pending = set(), list(results)
    while pending:
        if (x := pending.pop()) not in read:
            read.add(x)
            pending += x.node.inputs if x.node.serial > start else ()
    outer = sorted((x for x in read if x.node.serial < start), key=hash)

    def gated(x: Tensor) -> Tensor:
        return where(taken, x, stop_gradient(x)) if x.dtype.kind == "f" else x

    def rule(node: Node, inputs: tuple[Tensor, ...]) -> Tensor | Sequence[Tensor] | None:
        match node.op:
            case Parameter():
                return gated(node.outputs[0])
            case Gather() | TakeAlong() | RangeTo():
                return node.op(*inputs[:-1], where(taken, inputs[-1], 0))
            case Pad(pads, value):
                return Pad(tuple((maximum(front, 0), maximum(behind, 0)) for front, behind in pads), value)(
                    *inputs
                )
            case While():
                return node.op.apply(inputs[0] & taken, *inputs[1:])
        return None

    return list(Graph(outer, results).rewrite(rule, [gated(x) for x in outer]).outputs)
