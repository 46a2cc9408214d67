"""Branches whose condition is not known: both sides are replayed, and what they leave is joined."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from kerasimport import dialects, ops
from kerasimport.dialects import control
from kerasimport.dialects.tensor_lists import TensorList
from kerasimport.errors import ShapeError, UnsupportedError
from kerasimport.interpreter.program import NOTHING
from kerasimport.interpreter.source.heap import Region
from kerasimport.interpreter.source.objects import RaisedError
from kerasimport.interpreter.source.semantics import SourceSemantics
from kerasimport.interpreter.source.unknowns import BlockedError, Unknown
from kerasimport.interpreter.values import DottedName
from kerasimport.ir import Size, Tensor

Condition: TypeAlias = Unknown | Tensor
_REACH = ("continue", "break", "return")


@dataclass(frozen=True)
class Exit:
    """A block is left early: always, or only `when` a condition holds."""

    kind: str
    value: object = None
    when: Condition | None = None


Side: TypeAlias = Callable[[], Exit | None]


def decide(python: SourceSemantics, value: object) -> bool | Condition:
    try:
        return python.truth(value)
    except BlockedError as error:
        return error.unknowns[0]
    except (UnsupportedError, ShapeError) as error:
        value = python.resolved(value)
        if isinstance(value, Size) or (isinstance(value, Tensor) and set(value.shape) <= {1}):
            return ops.reshape(ops.cast(value, bool), ())  # AutoGraph makes a branch of the graph of it.
        return python.unknown(str(error), value)


def fork(python: SourceSemantics, condition: Condition, if_true: Side, if_false: Side) -> Exit | None:
    """A side that raises did not run, since the model came to be."""
    place = python.place
    (first, one), (second, other) = _tried(python, if_true), _tried(python, if_false)
    python.place = place
    if isinstance(first, RaisedError) or isinstance(second, RaisedError):
        ending, side = (second, other) if isinstance(first, RaisedError) else (first, one)
        if isinstance(ending, RaisedError):
            raise ending
        one = other = side
        first = second = ending
    python.heap.join(one, other, lambda a, b: either(python, condition, a, b))
    for container, _ in (one.changed | other.changed).values():
        python.heap.spoil(container, _depending(python, condition, "it is changed"))
    return first if first is second else _joined(python, condition, first, second)


def _tried(python: SourceSemantics, side: Side) -> tuple[Exit | RaisedError | None, Region]:
    try:
        return python.heap.trial(side)
    except RaisedError as error:
        if error.kind is None:
            raise
        return error, Region()


def _joined(python: SourceSemantics, condition: Condition, a: Exit | None, b: Exit | None) -> Exit | None:
    exits = [each for each in (a, b) if each]
    kind = max((each.kind for each in exits), key=_REACH.index)
    whens = [bool(each) if not each or each.when is None else each.when for each in (a, b)]
    when = either(python, condition, *whens)
    if any(each.kind != kind for each in exits):
        when = _depending(python, condition, "the way out of a loop is chosen")
    values = [each.value for each in exits if each.kind == kind]
    value = either(python, condition, values[0], values[-1])
    return Exit(kind, value, when if isinstance(when, Unknown | Tensor) else None)


def either(python: SourceSemantics, condition: Condition, a: object, b: object) -> object:
    """The value that is `a` where the condition holds, and `b` elsewhere."""
    if same(a, b):
        return a
    by_items = (tuple, list) if isinstance(condition, Tensor) else (tuple,)  # A list may be changed later.
    if isinstance(a, by_items) and type(a) is type(b) and len(a) == len(b):
        items = [either(python, condition, x, y) for x, y in zip(a, b, strict=True)]
        return tuple(items) if isinstance(a, tuple) else python.heap.born(items)
    if isinstance(condition, Unknown):
        return _depending(python, condition, "it is chosen", a, b)
    try:
        sides = carried(python, a), carried(python, b)
        if isinstance(sides[0], Tensor) and isinstance(sides[1], Tensor) and sides[0].dtype != sides[1].dtype:
            dtype = sides[1].dtype if isinstance(a, int | float) else sides[0].dtype
            sides = ops.cast(sides[0], dtype), ops.cast(sides[1], dtype)
        return control.cond(python.context, condition, lambda: sides[:1], lambda: sides[1:])[0]
    except (UnsupportedError, ShapeError) as error:
        return python.unknown("" if isinstance(error, BlockedError) else str(error), a, b, condition)


def carried(python: SourceSemantics, value: object) -> control.Carried:
    """A value as a graph's branch or loop holds it."""
    if isinstance(value, TensorList):
        return value
    x: Tensor = dialects.call(python.context, "tf.convert_to_tensor", [python.for_table(value)], {})
    return x


def same(a: object, b: object) -> bool:
    if a is b or a is NOTHING or b is NOTHING or type(a) is not type(b):
        return a is b
    if isinstance(a, Unknown) and isinstance(b, Unknown):
        return a.key == b.key
    if isinstance(a, tuple) and isinstance(b, tuple):
        return len(a) == len(b) and all(map(same, a, b))
    return isinstance(a, int | float | str | Tensor | Size | DottedName | np.generic) and bool(a == b)


def _depending(python: SourceSemantics, condition: Condition, what: str, *values: object) -> Unknown:
    if isinstance(condition, Tensor):
        return python.unknown(f"{what} under a condition on a tensor, which is not supported", condition)
    unknown = python.unknown("", condition, *values)
    unknown.parents = (condition,)  # What to ask for is the condition: the rest shows once that is known.
    return unknown
