"""The shapes of symbolic tensors, which are worked out only if the source asks for them."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace

from kerasimport.errors import InternalError, KerasImportError, LimitError, UnsupportedError
from kerasimport.importer.calls import Calls
from kerasimport.importer.diagnostics import AbandonedError
from kerasimport.importer.part import Part
from kerasimport.importer.resolvers import Resolvers
from kerasimport.interpreter.source.machine import SourceReplay
from kerasimport.interpreter.source.unknowns import BlockedError, Unknown
from kerasimport.ir import BATCH, Size, Tensor, TensorType
from kerasimport.ir.arithmetic import as_dtype
from kerasimport.ir.primitives import Input
from kerasimport.ir.sizes import symbol
from kerasimport.ir.types import FLOAT32
from kerasimport.scripts.entries import Entries, numbered
from kerasimport.scripts.graphs import calls_towards, sources_of
from kerasimport.scripts.objects import INPUT, LayerCall, Record, Symbolic
from kerasimport.scripts.session import Session
from kerasimport.spec.calls import with_named_arguments
from kerasimport.spec.layers import CallSpec, GraphSpec, LayerSpec, ModelSpec
from kerasimport.support.structures import leaves, replace_leaves

# Opens a session on a lowering's calls, and takes back all that it did to the source's objects.
Lowerer = Callable[[Entries], AbstractContextManager[Callable[[Calls], Session]]]


class ShapeProbe:
    def __init__(self, machine: SourceReplay, record: Record, lowerer: Lowerer) -> None:
        self._machine, self._python, self._record, self._lowerer = machine, machine.python, record, lowerer
        self._results: dict[LayerCall, object] = {}  # Tensors, or an Unknown.
        self._masks: dict[Tensor, Tensor] = {}
        self._doubts: dict[LayerCall, tuple[Unknown, ...]] = {}  # The unknown sizes of the inputs before it.

    def value_of(self, x: Symbolic) -> object:
        """A tensor of its type, or a structure of those."""
        for call in calls_towards(x, known=self._results):
            before = (doubt for source in sources_of(call) for doubt in self._doubts[source])
            self._doubts[call] = tuple(dict.fromkeys(before))
            self._results[call] = self._input(call) if call.layer.kind == INPUT else self._called(call)
        if isinstance(result := self._results[x.call], Unknown):
            raise BlockedError(result)
        if x.index is None:
            return result
        if x.index >= len(tensors := leaves(result, Tensor)):
            raise UnsupportedError(f"the {x.call.layer.cls.name} gives {len(tensors)} tensors only")
        return tensors[x.index]

    def parts_of(self, x: Symbolic) -> object:
        """`x` itself if it is one tensor, and else its tensors in their structure."""
        if x.index is not None or isinstance(result := self.value_of(x), Tensor):
            return x
        return replace_leaves(numbered(result), int, lambda number: replace(x, index=number))

    def static(self, x: Symbolic, value: object) -> object:
        """Something that was read off its type, with what Keras has for an open size."""

        def size(n: Size) -> object:
            doubts = self._doubts[x.call] if n != BATCH else ()
            return self._python.derived(str(n), *doubts) if doubts else None

        return replace_leaves(value, Size, size)

    def _input(self, call: LayerCall) -> object:
        settings = self._python.resolved(call.layer.settings)
        shape, dtype = settings["batch_input_shape"], settings["dtype"]
        if not isinstance(shape, list | tuple) or not isinstance(dtype, str | None):
            return self._python.unknown("the shape of this input is not given", shape, dtype)
        self._doubts[call] = tuple(leaves(shape[1:], Unknown))
        open_sizes = [BATCH, *(symbol(f"input{call.layer.serial}_{axis}") for axis in range(1, len(shape)))]
        sizes = [
            int(n) if isinstance(n, int | float) else each for n, each in zip(shape, open_sizes, strict=False)
        ]
        return Input("probe", TensorType(as_dtype(dtype or "float32"), tuple(sizes)))()

    def _called(self, call: LayerCall) -> object:
        python, record = self._python, self._record
        entries = Entries(self._machine, record)
        root = LayerSpec("probe", "Functional", {}, graph=GraphSpec((), [], []))
        resolvers = Resolvers((), record.writer, {})
        calls = Calls(ModelSpec(root, record.writer), None, resolvers, {}, python.context.limits, Part())
        try:
            args, kwargs = replace_leaves(
                python.mapped([call.args, call.kwargs], lambda x: x), Symbolic, self.value_of
            )
            for x in leaves([args, kwargs], Tensor):
                calls.masks.set(x, self._masks.get(x))
            if not call.layer.is_custom and not call.layer.has_graph:
                args, kwargs = vars(with_named_arguments(CallSpec(args, kwargs), call.layer.kind)).values()
            with self._lowerer(entries) as session:
                resolvers.source = session(calls)
                scope = calls.scopes.add(
                    entries.spec(call.layer, call.layer.auto_name), calls.scopes.add(root)
                )
                result = calls.call(scope, FLOAT32, args, kwargs)
        except AbandonedError:
            return self._failure(call, next(iter(calls.diagnostics.problems.values())).error)
        except (InternalError, LimitError):
            raise
        except KerasImportError as error:
            return self._failure(call, error)
        self._masks |= {y: mask for y in leaves(result, Tensor) if (mask := calls.masks.of(y)) is not None}
        return result

    def _failure(self, call: LayerCall, error: KerasImportError) -> Unknown:
        causes = error.unknowns if isinstance(error, BlockedError) else self._doubts[call]
        reason = (
            ""
            if causes
            else f"the shape behind the {call.layer.cls.name} of {call.layer.place} is unknown: {error}"
        )
        return replace(self._python.unknown(reason, *causes), is_tensor=True)
