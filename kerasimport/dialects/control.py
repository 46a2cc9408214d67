"""Branches and loops as a file's code has them, in the fastest form that means the same."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

from kerasimport import ops
from kerasimport.dialects.context import Context
from kerasimport.dialects.found import FoundSizes
from kerasimport.dialects.known import known_value
from kerasimport.dialects.tensor_lists import TensorList
from kerasimport.dialects.trips import Trip
from kerasimport.dialects.values import MOST_PARTS
from kerasimport.errors import ShapeError, UnsupportedError
from kerasimport.ir import Operand, Tensor, sizes
from kerasimport.ir.primitives import Input
from kerasimport.ops.control import as_flag, branch

Carried: TypeAlias = Tensor | TensorList
Condition: TypeAlias = Callable[[list[Carried]], Operand]
Body: TypeAlias = Callable[[list[Carried]], Sequence[Carried]]
Branch: TypeAlias = Callable[[], Sequence[Carried]]


def cond(context: Context, predicate: Operand, if_true: Branch, if_false: Branch) -> list[Carried]:
    """As `ops.cond`, but a known predicate calls one branch only, and the branches' sizes may differ."""
    flag = as_flag(predicate)
    if (decided := known_value(flag)) is not None:
        return list(if_true() if decided else if_false())

    def side(taken: Tensor, function: Branch) -> list[Carried]:
        given: list[Carried] = []

        def run() -> list[Tensor]:
            given.extend(function())
            return context.settle(_tensors(given))

        tensors = branch(taken, run)
        return _holding(given, tensors)

    first, second = side(flag, if_true), side(~flag, if_false)
    if list(map(type, first)) != list(map(type, second)):
        raise ShapeError("the two branches give different kinds of result")
    first, second = list(map(_shaped_like, first, second)), list(map(_shaped_like, second, first))
    pairs = zip(_tensors(first), _tensors(second), strict=True)
    return _holding(first, [_either(context, flag, a, b) for a, b in pairs])


def _either(context: Context, flag: Tensor, a: Tensor, b: Tensor) -> Tensor:
    if a.shape == b.shape:
        return ops.where(flag, a, b)
    if a.ndim != b.ndim:
        raise UnsupportedError("values decide between two branches whose results differ in rank")
    found, pairs = FoundSizes(context), list(zip(a.shape, b.shape, strict=True))
    room = [sizes.maximum(m, n) for m, n in pairs]
    shape = [m if m == n else found.size(ops.where(flag, m, n)) for m, n in pairs]
    a, b = (ops.pad(x, [(0, most - n) for most, n in zip(room, x.shape, strict=True)]) for x in (a, b))
    either = ops.where(flag, ops.reshape(a, room), ops.reshape(b, room))
    return found.keep(ops.reshape(either[*map(slice, shape)], shape))


def while_loop(
    context: Context, condition: Condition, body: Body, values: Sequence[Carried]
) -> list[Carried]:
    """As `ops.while_loop`, with tensor lists. `body` may be called several times.

    A loop that only counts becomes a scan. One that no graph's loop can hold, since its shapes change or it
    needs its counter as a size, is unrolled if its condition is known at import.
    """
    if known_value(as_flag(condition(list(values)))) is False:
        return list(values)
    try:
        return _looped(context, condition, body, list(values))
    except (UnsupportedError, ShapeError):
        current = list(values)
        for _ in range(min(MOST_PARTS, context.limits.loop_trips) + 1):
            goes_on = known_value(as_flag(condition(list(current))))
            if goes_on is None:
                break
            if not goes_on:
                return current
            current = [_folded(value) for value in body(current)]
        raise


def _looped(context: Context, condition: Condition, body: Body, values: list[Carried]) -> list[Carried]:
    if any(isinstance(value, TensorList) for value in values):  # A trip tells their shapes, and which grow.
        values = list(map(_shaped_like, values, body(_placeholders(values))))
    trip = _trace(context, condition, body, values)
    holders = [place for place, value in enumerate(values) if _tensors([value])]
    growing = {
        number: (place, value)
        for number, place in enumerate(holders)
        if isinstance(value := values[place], TensorList) and value.grows and not trip.keeps(number)
    }
    if not growing:
        return _holding(values, trip.run(context.limits))
    counters = {number: trip.counter_that_writes(number) for number in growing}
    roomy = list(values)
    for number, (place, grown) in growing.items():
        if trip.bound is None or (counter := counters[number]) is None:
            raise UnsupportedError("a list of tensors grows in a loop, and no counter bounds its length")
        roomy[place] = grown.resized(sizes.maximum(grown.size, trip.starts[counter] + trip.bound))
    last = _trace(context, condition, body, roomy).run(context.limits)
    for number, (_, grown) in growing.items() if not trip.only_counts else ():
        found = FoundSizes(context)
        length = found.size(ops.maximum(last[counters[number] or 0], grown.size))
        last[number] = found.keep(ops.reshape(last[number][:length], (length, *last[number].shape[1:])))
    return _holding(roomy, last)


def _trace(context: Context, condition: Condition, body: Body, values: list[Carried]) -> Trip:
    before = _placeholders(values)
    flag, after = as_flag(condition(list(before))), body(list(before))
    if list(map(type, after)) != list(map(type, before)) or len(_tensors(after)) != len(_tensors(before)):
        raise ShapeError("a loop's body gives other kinds of value than it takes")
    context.settle([flag, _tensors(after)])
    return Trip(_tensors(values), _tensors(before), flag, _tensors(after))


def _tensors(values: Sequence[Carried]) -> list[Tensor]:
    held = [value.items if isinstance(value, TensorList) else value for value in values]
    return [x for x in held if x is not None]


def _holding(values: Sequence[Carried], tensors: Sequence[Tensor]) -> list[Carried]:
    """`values`, with `tensors` in place of their own."""
    remaining = iter(tensors)

    def refilled(value: Carried) -> Carried:
        if isinstance(value, Tensor):
            return next(remaining)
        return value if value.items is None else replace(TensorList.of(next(remaining)), grows=value.grows)

    return list(map(refilled, values))


def _placeholders(values: Sequence[Carried]) -> list[Carried]:
    return _holding(values, [Input("step", x.type)() for x in _tensors(values)])


def _shaped_like(value: Carried, other: Carried) -> Carried:
    if isinstance(value, TensorList) and isinstance(other, TensorList) and other.items is not None:
        return replace(value.shaped(other.items.shape[1:]), grows=value.grows or other.grows)
    return value


def _folded(value: Carried) -> Carried:
    """A counter as a constant, so that telling its value does not take longer with every trip."""
    if isinstance(value, Tensor) and isinstance(number := known_value(value), int):
        return ops.constant(number, value.dtype)
    return value
