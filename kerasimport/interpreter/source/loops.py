"""Loops: run in full, cut short where they serve no model, or made loops of the graph as AutoGraph does."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from typing import TypeVar

from kerasimport import ops
from kerasimport.dialects import control
from kerasimport.dialects.tensor_lists import TensorList
from kerasimport.errors import UnsupportedError
from kerasimport.interpreter.program import NOTHING
from kerasimport.interpreter.source.branches import Exit, Side, carried, decide, fork, same
from kerasimport.interpreter.source.heap import Table
from kerasimport.interpreter.source.protocol import SourceMachine
from kerasimport.interpreter.source.unknowns import BlockedError, Unknown
from kerasimport.ir import Size, Tensor

T = TypeVar("T")
MOST_IDLE_STEPS = 3000
_MOST_IDLE_TRIPS = 4  # That do something unknown.
_MOST_UNROLLED = 32
PATIENCE = "patience"  # The one option of what a loop that was cut short leaves unknown.


class Looping:
    """One run of one loop. `otherwise` is its `else`."""

    def __init__(self, machine: SourceMachine, body: Side, otherwise: Side) -> None:
        self._machine, self._python, self._body, self._otherwise = machine, machine.python, body, otherwise
        self._place = machine.python.place

    def over(self, items: object, bind: Callable[[object], object]) -> Exit | None:
        python = self._python
        items = python.settled(items)
        if isinstance(items, Tensor) and items.ndim and not self._unrolls(items, bind):
            return self._along(items, bind)
        try:
            iterator = python.iterate(items)
        except UnsupportedError as error:
            doubt = python.unknown("" if isinstance(error, BlockedError) else str(error), items)
            return self._perhaps(doubt, lambda: bind(python.unknown("", doubt)))
        return self._run(self._trips(iterator, bind), lambda doubt: bind(python.unknown("", doubt)))

    def _along(self, sequence: Tensor, bind: Callable[[object], object]) -> Exit | None:
        python, length = self._python, ops.constant(sequence.shape[0], "int32")
        state: Table = {"next": ops.constant(0, "int32")}

        def step() -> None:
            bind(python.operate("[]", sequence, state["next"]))
            python.heap.write(state, "next", python.operate("+", state["next"], 1))

        return self._in_graph(lambda: python.operate("<", state["next"], length), step)

    def _unrolls(self, items: Tensor, bind: Callable[[object], object]) -> bool:
        if not isinstance(items.shape[0], int) or items.shape[0] <= _MOST_UNROLLED:
            return isinstance(items.shape[0], int)
        with self._machine.tracing():
            _, region = self._python.heap.trial(lambda: (bind(items[0]), self._body()))
        return bool(region.changed)  # No graph's loop holds a list of Python's.

    def _trips(self, iterator: Iterator[object], bind: Callable[[object], object]) -> Iterator[bool]:
        while (item := self._python.advance(iterator)) is not NOTHING:
            bind(item)
            yield True

    def as_long_as(self, test: Callable[[], object]) -> Exit | None:
        trips = (decide(self._python, test()) for _ in count())
        return self._run(trips, lambda _: test(), test)

    def _run(
        self,
        trips: Iterator[bool | Unknown | Tensor],
        prepare: Callable[[Unknown], object],
        test: Callable[[], object] | None = None,
    ) -> Exit | None:
        machine, python = self._machine, self._python
        key, was_patient = hash((self._place, PATIENCE)), machine.is_patient
        machine.is_patient = was_patient or key in python.solved
        last_use, idle_trips = python.budget.spent, 0
        try:
            for goes_on in trips:
                if isinstance(goes_on, Tensor) and test:
                    return self._in_graph(test, lambda: None)
                if isinstance(goes_on, Unknown):
                    return self._perhaps(goes_on, partial(prepare, goes_on))
                if goes_on is False:
                    break
                before = machine.progress, machine.trainings, python.doubts
                ending = self._body()
                if ending and ending.kind != "continue":
                    return self._after_exit(ending, trips, prepare, test)
                if machine.progress != before[0] and machine.trainings == before[1]:
                    last_use, idle_trips = python.budget.spent, 0
                idle_trips += python.doubts != before[2]
                is_idle = python.budget.spent - last_use > MOST_IDLE_STEPS or idle_trips > _MOST_IDLE_TRIPS
                if is_idle and not machine.is_patient:
                    doubt = Unknown(key, self._place, "this loop is too long", options=(PATIENCE,))
                    return self._perhaps(doubt, partial(prepare, doubt))
        finally:
            machine.is_patient = was_patient
        return self._otherwise()

    def _after_exit(
        self,
        ending: Exit,
        trips: Iterator[bool | Unknown | Tensor],
        prepare: Callable[[Unknown], object],
        test: Callable[[], object] | None,
    ) -> Exit | None:
        leaves = ending if ending.kind == "return" else None
        if isinstance(when := ending.when, Unknown):
            return self._perhaps(when, lambda: prepare(when)) or leaves
        if when is None:
            return leaves

        def go_on() -> Exit | None:
            return self._in_graph(test, lambda: None) if test else self._run(trips, prepare)

        return fork(self._python, when, lambda: leaves and replace(leaves, when=None), go_on)

    def _perhaps(self, doubt: Unknown, prepare: Callable[[], object]) -> Exit | None:
        """Any number of further trips. A second shows what depends on the changes of the first."""
        python, ending = self._python, None

        def trip() -> Exit | None:
            prepare()
            left = self._body()
            return left if left and left.kind == "return" else None

        for _ in range(2):
            python.place, before = self._place, python.heap.overwritten
            ending = fork(python, doubt, trip, lambda: None) or ending
            if python.heap.overwritten == before:
                break
        return fork(python, doubt, self._otherwise, lambda: None) or ending

    def _in_graph(self, test: Callable[[], object], prepare: Callable[[], object]) -> Exit | None:
        """A trial tells which variables a trip changes. The graph's loop carries those."""
        python, heap = self._python, self._python.heap
        flags: Table = {"stopped": ops.constant(False)}

        def trip() -> None:
            prepare()
            if (ending := self._body()) and ending.kind != "continue":
                if ending.kind == "return":
                    raise UnsupportedError("a `return` in a loop on tensors is not supported")
                heap.write(flags, "stopped", True if ending.when is None else ending.when)

        with self._machine.tracing():
            _, region = heap.trial(trip)
        slots = [w for w in region.writes.values() if w.old is not NOTHING and _can_carry(w.old)]

        def read() -> list[control.Carried]:
            return [carried(python, leaf) for table, key, *_ in slots for leaf in _flat(table[key])]

        def write(values: Sequence[control.Carried]) -> None:
            remaining = iter(values)
            for table, key, old, _ in slots:
                heap.write(table, key, python.mapped(old, lambda _: next(remaining)))

        def flag(values: list[control.Carried]) -> Tensor:
            write(values)
            goes_on, stopped = carried(python, test()), carried(python, flags["stopped"])
            if not isinstance(goes_on, Tensor) or not isinstance(stopped, Tensor):
                raise UnsupportedError("a loop's condition is no tensor")
            return goes_on & ~stopped if any(slot.table is flags for slot in slots) else goes_on

        def next_values(values: list[control.Carried]) -> list[control.Carried]:
            write(values)
            trip()
            return read()

        def traced(function: Callable[[list[control.Carried]], T]) -> Callable[[list[control.Carried]], T]:
            return lambda values: heap.trial(partial(function, values))[0]

        python.place = self._place
        doubt = python.unknown("a loop on tensors changes it, and it is no tensor before", ops.constant(0))
        for write_ in region.writes.values():
            if not _can_carry(write_.old) and not same(write_.old, write_.new):
                heap.write(write_.table, write_.key, doubt)
        for container, _ in region.changed.values():
            heap.spoil(container, doubt)
        with self._machine.tracing():
            write(control.while_loop(python.context, traced(flag), traced(next_values), read()))
        return self._otherwise()


def _flat(value: object) -> list[object]:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else None
    return [value] if items is None else [leaf for item in items for leaf in _flat(item)]


def _can_carry(value: object) -> bool:
    return all(isinstance(leaf, Tensor | TensorList | Size | int | float) for leaf in _flat(value))
