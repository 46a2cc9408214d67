"""One trip of a loop, traced on placeholders, and the loop that repeats it."""

from kerasimport import ops
from kerasimport.dialects.known import known_value
from kerasimport.dialects.tensor_lists import last_write
from kerasimport.errors import ShapeError, UnsupportedError
from kerasimport.ir import Dim, Graph, Size, Tensor, sizes
from kerasimport.ir import primitives as p
from kerasimport.ir.types import format_shape
from kerasimport.limits import Limits
from kerasimport.ops.recurrence import loop_body, scan


class Trip:
    """While `flag` holds of the values `before`, they become those `after`. Values go by their numbers."""

    def __init__(self, firsts: list[Tensor], before: list[Tensor], flag: Tensor, after: list[Tensor]) -> None:
        if not firsts:
            raise UnsupportedError("a loop carries no tensor")
        for old, new in zip(before, after, strict=True):
            changes = [a - b for a, b in zip(old.shape, new.shape, strict=False)]
            if old.ndim != new.ndim or any(isinstance(change, int) and change for change in changes):
                raise ShapeError(
                    f"a loop whose trips the data decides changes a value's shape from "
                    f"{format_shape(old.shape)} to {format_shape(new.shape)}"
                )
        self._firsts, self._before, self._after = firsts, before, after
        self._graph, self._invariants = loop_body(before, [flag, *after])
        # The values that go up by one, and where they start.
        self.starts: dict[int, Dim] = {
            number: start
            for number, (old, new) in enumerate(zip(before, after, strict=True))
            if _counts(old, new) and isinstance(start := known_value(firsts[number]), int | Size)
        }
        bounds = [self._trips_allowed(term) for term in _conjunction(flag)]
        known = [bound for bound in bounds if bound is not None]
        self.bound = sizes.maximum(sizes.minimum(*known), 0) if known else None
        self.only_counts = bool(known) and len(known) == len(bounds)

    def keeps(self, number: int) -> bool:
        return _bare(self._after[number]) == self._before[number]

    def counter_that_writes(self, number: int) -> int | None:
        """For a list's items that a trip writes once, at a counter's place."""
        write = last_write(self._after[number])
        return self._counter(write[1]) if write and write[0] == self._before[number] else None

    def run(self, limits: Limits) -> list[Tensor]:
        # ONNX's Scan needs at least one step.
        if self.only_counts and self.bound is not None and sizes.least(self.bound) >= 1:
            limits.check("loop_trips", int(sizes.least(self.bound)), "The number of a loop's trips")
            return self._scanned(self.bound)
        return ops.while_loop(
            lambda values: self._replay(values)[0],
            lambda values: self._replay(values)[1:],
            self._firsts,
            limits.loop_trips,
        )

    def _replay(self, values: list[Tensor]) -> tuple[Tensor, ...]:
        kept = [self._firsts[number] if self.keeps(number) else x for number, x in enumerate(values)]
        return self._graph.rewrite(inputs=[*kept, *self._invariants]).outputs

    def _scanned(self, trips: Dim) -> list[Tensor]:
        """A list that is only filled, one item a trip, becomes an output of the scan."""
        numbers = range(len(self._firsts))
        filled = [
            number
            for number in numbers
            if (counter := self.counter_that_writes(number)) is not None
            and (self.starts[counter], self._firsts[number].shape[0]) == (0, trips)
            and self._graph.uses[self._before[number]] == 1
        ]
        carried = [n for n in numbers if n not in filled and n not in self.starts and not self.keeps(n)]

        def with_counters(count: Tensor, others: dict[int, Tensor]) -> list[Tensor]:
            counters = {n: ops.cast(count + start, self._firsts[n].dtype) for n, start in self.starts.items()}
            return [(counters | others).get(number, self._firsts[number]) for number in numbers]

        def step(carries: list[Tensor], items: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
            after = self._replay(with_counters(items[0][0], dict(zip(carried, carries, strict=True))))[1:]
            writes = [last_write(after[number]) for number in filled]
            return [after[number] for number in carried], [write[2][None] for write in writes if write]

        last, stacked = scan(step, [self._firsts[number] for number in carried], [ops.arange(trips)[None]])
        results = [*last, *(ops.squeeze(items, 0) for items in stacked)]
        return with_counters(ops.constant(trips), dict(zip([*carried, *filled], results, strict=True)))

    def _counter(self, x: Tensor) -> int | None:
        return next((number for number in self.starts if self._before[number] == _bare(x)), None)

    def _trips_allowed(self, term: Tensor) -> Dim | None:
        """For a term of the condition that is `counter < end`."""
        op = term.node.op
        if not isinstance(op, p.Binary) or op.function not in ("less", "less_equal"):
            return None
        counter, end = self._counter(term.node.inputs[0]), term.node.inputs[1]
        kept = [number for number in range(len(self._firsts)) if self.keeps(number)]
        given = Graph([self._before[number] for number in kept], [end])
        stop = known_value(given.rewrite(inputs=[self._firsts[number] for number in kept]).outputs[0])
        if counter is None or not isinstance(stop, int | Size):
            return None
        return stop - self.starts[counter] + (op.function == "less_equal")


def _bare(x: Tensor) -> Tensor:
    while isinstance(x.node.op, p.Identity):
        x = x.node.inputs[0]
    return x


def _counts(old: Tensor, new: Tensor) -> bool:
    node = _bare(new).node
    if old.ndim or old.dtype.name not in ("int32", "int64") or node.op != p.Binary("add"):
        return False
    return any(_bare(a) == old and known_value(b) == 1 for a, b in (node.inputs, node.inputs[::-1]))


def _conjunction(flag: Tensor) -> list[Tensor]:
    terms, pending = set(), [flag]
    while pending:
        if (term := _bare(pending.pop())) not in terms:
            terms.add(term)
            pending += term.node.inputs if term.node.op == p.Binary("logical_and") else ()
    return [x for x in terms if x.node.op != p.Binary("logical_and") and known_value(x) is not True]
