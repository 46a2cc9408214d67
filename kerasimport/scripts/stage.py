"""What all the stand-ins for Keras share in one replay: its record, its probe, and the lowering under way."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from kerasimport import ops
from kerasimport.dialects.known import as_sizes
from kerasimport.errors import UnsupportedError
from kerasimport.importer.calls import Calls
from kerasimport.interpreter.source.machine import SourceReplay
from kerasimport.ir import BATCH, Tensor
from kerasimport.ir.sizes import symbol
from kerasimport.ir.types import FLOAT32
from kerasimport.scripts.definitions import Definitions
from kerasimport.scripts.entries import Entries
from kerasimport.scripts.graphs import calls_towards, layers_of
from kerasimport.scripts.objects import INPUT, SEQUENTIAL, Example, KerasObject, Record, Symbolic
from kerasimport.scripts.probing import ShapeProbe
from kerasimport.scripts.session import Session
from kerasimport.scripts.tracking import held_by, tracked_by
from kerasimport.support.structures import leaves, replace_leaves


class Stage:
    def __init__(self, machine: SourceReplay, record: Record) -> None:
        self.machine, self.record, self._python = machine, record, machine.python
        self.definitions = Definitions(machine, record)
        self.probe = ShapeProbe(machine, record, self._probing)
        self.session: Session | None = None

    @contextmanager
    def lowering(self, entries: Entries) -> Iterator[Callable[[Calls], Session]]:
        """Gives what opens a session on a lowering's calls."""

        def open_session(calls: Calls) -> Session:
            self.session = Session(self.machine, self.record, entries, self.definitions, calls)
            return self.session

        outer, made = self.session, len(self.record.made)
        try:
            yield open_session
        finally:
            self.session = outer
            del self.record.made[made:]

    @contextmanager
    def _probing(self, entries: Entries) -> Iterator[Callable[[Calls], Session]]:
        heap = self._python.heap
        with heap.back_at(heap.mark()), self.lowering(entries) as open_session:
            yield open_session

    def shape_of(self, value: object) -> object:
        """Of a symbolic tensor, or of each in a structure."""

        def shape(x: Symbolic) -> object:
            return self.probe.static(x, replace_leaves(self.probe.value_of(x), Tensor, lambda y: y.shape))

        if not leaves(value := self._python.mapped(value, lambda each: each), Symbolic):
            raise self._python.misuse(value)
        return replace_leaves(value, Symbolic, shape)

    def shape_behind(self, layer: KerasObject, examples: object) -> object:
        """`compute_output_shape`, from a call on zeros."""
        if not (session := self.session):
            raise UnsupportedError("compute_output_shape is supported only within a layer")

        def zeros(example: Example) -> Tensor:
            sizes = enumerate(self._python.items(example.shape))
            shape = [(symbol(f"open{axis}") if axis else BATCH) if n is None else n for axis, n in sizes]
            return ops.zeros(as_sizes(self._python.for_table(shape)), FLOAT32)

        with session.parts.unrecorded():
            x = replace_leaves(examples, Example, zeros)
            result = (
                session.call_base(layer, [x], {})
                if layer.is_custom and layer.kind != "Layer"
                else session.call(layer, [x], {})
            )
        return replace_leaves(result, Tensor, lambda y: y.shape)

    def layers_in(self, model: KerasObject) -> list[KerasObject]:
        """As `model.layers`."""
        python = self._python
        if model.kind == SEQUENTIAL:
            return [
                layer
                for layer in python.items(model.layers)
                if isinstance(layer, KerasObject) and layer.kind != INPUT
            ]
        if model.has_graph:
            for unknown in self.machine.unknowns_in([model.inputs, model.outputs]):
                raise python.misuse(unknown)
            return layers_of(model, model.inputs, model.outputs)
        tracked = tracked_by(model, python, self.record.writer)
        return [held.value for held in tracked if isinstance(held.value, KerasObject)]

    def all_within(self, layer: KerasObject) -> list[KerasObject]:
        """Every layer in it, at any depth."""
        found, seen = [layer], {layer}
        for each in found:
            self._python.budget.spend(1)
            inner = [held.value for held in held_by(each, self._python)]
            inner += [call.layer for call in calls_towards(each.outputs)] + leaves(each.settings, KerasObject)
            fresh = dict.fromkeys(x for x in inner if isinstance(x, KerasObject) and x not in seen)
            seen.update(fresh)
            found += fresh
        return found[1:]
