"""Reads single layers of a functional model from traces, and gives the others their masks."""

import math
from collections.abc import Container, Mapping, Sequence
from functools import cached_property, partial

from kerasimport.binding.object_store import ObjectStore
from kerasimport.binding.scope import Scope
from kerasimport.errors import UnsupportedError
from kerasimport.formats.tensorflow.program import SavedProgram, Trace
from kerasimport.formats.tensorflow.values import TensorSpec
from kerasimport.importer.calls import Calls
from kerasimport.importer.converter import Converter
from kerasimport.importer.layer import Layer
from kerasimport.importer.traces.captures import Captures
from kerasimport.importer.traces.crossings import Border, Crossings
from kerasimport.importer.traces.matching import fitted, match, structured, tensor_specs
from kerasimport.importer.traces.tracer import TracedCall, Tracer
from kerasimport.importer.traces.values import FailedTraceError, UnmatchedTraceError, Value
from kerasimport.ir import Tensor
from kerasimport.ir import primitives as p
from kerasimport.support.structures import leaves, replace_leaves

TRACE = "its trace"  # Where a layer's meaning came from.
WHOLE_MODEL = "_default_save_signature"  # tf.keras's trace of `model(inputs, training=False)`.


class TracedLayers:
    """`paths` are those of the layers that are read from traces."""

    def __init__(
        self,
        program: SavedProgram,
        store: ObjectStore,
        paths: Container[str],
        calls: Calls,
        inputs: Mapping[str, Tensor],
    ) -> None:
        self._program, self._store, self._paths, self._calls = program, store, paths, calls
        self._inputs = list(inputs.values())
        self._captures: Captures | None = None
        self._behind_traces: set[Tensor] = set()  # Whose masks no converter knows.
        self._computed: list[
            tuple[Scope, Tensor]
        ] = []  # Outputs that the whole trace need not compute again.

    def converter(self, scope: Scope) -> Converter | None:
        if scope.path not in self._paths:
            return None
        keys = frozenset(scope.spec.config)
        return Converter(partial(self._convert, scope), (), "drop", keys, autocast=False, meaning=TRACE)

    def note(self, scope: Scope, inputs: list[Tensor], outputs: list[Tensor]) -> None:
        if scope.is_traced or self._is_behind_trace(inputs):
            self._behind_traces.update(outputs)
        if (
            len(outputs) == 1
            and outputs[0].dtype.kind != "b"
            and _is_in_model(scope)
            and _calls_of(scope) == 1
        ):
            self._computed.append((scope, outputs[0]))

    def with_mask(self, layer: Layer, scope: Scope, args: list[object], inputs: list[Tensor]) -> list[object]:
        takes_mask = _is_in_model(scope) and not scope.spec.applies_function and scope.path not in self._paths
        if not takes_mask or not self._is_behind_trace(inputs):
            return args
        border = self._border(scope, inputs)
        if len(border.flags) <= sum(x.dtype.kind == "b" for x in inputs):
            return args
        first, *states = inputs
        if len(border.flags) > 1 or _calls_of(scope) > 1 or any(x.ndim >= first.ndim for x in states):
            raise UnsupportedError("it reads masks that only the traces know")
        (mask,) = self._from_whole(border.flags)
        return list(replace_leaves(args, Tensor, lambda x: layer.masked(x, mask) if x == first else x))

    def _convert(self, scope: Scope, layer: Layer, /, *args: object, **kwargs: object) -> object:
        node = self._store.node_of(scope)
        if node is None:
            raise UnmatchedTraceError("the file has no object for it")
        scope.is_traced, inputs = True, leaves([args, kwargs], Tensor)
        self._calls.scopes.listed.difference_update(list(scope.walk())[1:])
        context = layer.backend.context
        if self._captures is None:
            self._tracer = Tracer(self._program.function, self._program.layers_by_name(), context)
            self._captures = Captures(self._program, self._tracer, self._calls.variables, scope)
        self._tracer.context, self._captures.owner = context, scope
        traces = self._program.traces(self._program.children(node.number).get("__call__"))
        border = self._border(scope, inputs + leaves(layer.given_mask, Tensor))
        self._captures.declare_all(node.number)
        layer.show(**describe(self._program, node.number))
        is_plain = not border.flags and not border.passes_flags_within
        results = [leaves(trace.results, TensorSpec) for trace in traces]
        is_delimited = _calls_of(scope) == 1 and len(border.results) == 1 and bool(traces)
        is_delimited &= all(len(specs) == 1 and specs[0].dtype != "bool" for specs in results)
        try:
            if is_plain or not is_delimited:
                mask = self._mask(layer, scope, node.number, border, args, inputs)
                return self._from_own(*match(traces, args, kwargs, mask, layer.training))
        except UnmatchedTraceError:
            if not is_delimited:
                raise
        return structured(traces[0], self._from_whole(border.results, [node.name for node in border.nodes]))

    def _mask(
        self,
        layer: Layer,
        scope: Scope,
        number: int,
        border: Border,
        args: Sequence[object],
        inputs: list[Tensor],
    ) -> object:
        """The argument `mask` of a layer's own trace, in which no mask reaches an inner layer by itself."""
        is_hidden = len(border.flags) > sum(x.dtype.kind == "b" for x in inputs) + (
            layer.given_mask is not None
        )
        if (is_hidden or border.passes_flags_within) and self._has_layers(number):
            raise UnmatchedTraceError("masks reach the layers inside it")
        if layer.given_mask is not None or not is_hidden:
            return layer.given_mask
        if not self._is_behind_trace(inputs):
            return replace_leaves(args[0], Tensor, layer.mask_of) if args else None
        if _calls_of(scope) > 1 or len(border.flags) > 1 or len(leaves(args[:1], Tensor)) != 1:
            raise UnmatchedTraceError("it reads masks that only the traces know")
        return self._from_whole(border.flags)[0]

    def _from_own(self, trace: Trace, operands: list[Value]) -> object:
        assert self._captures is not None
        try:
            outputs = self._tracer.tensors(
                self._tracer.call(trace.function, [*operands, *self._captures.of(trace)])
            )
        except FailedTraceError as error:
            if any(operand is error.failure for operand in operands):
                raise UnmatchedTraceError(str(error)) from None
            raise
        self._captures.settle(outputs)
        return structured(trace, outputs)

    def _from_whole(self, references: list[str], effects: Sequence[str] = ()) -> list[Tensor]:
        assert self._captures is not None
        while self._computed:
            scope, y = self._computed.pop(0)
            if len(results := self._crossings.border(self._name_scope(scope)).results) == 1:
                self._frame.given[results[0]] = y
        outputs = self._tracer.tensors(self._tracer.run(self._frame, references, effects))
        self._captures.settle(outputs)
        return outputs

    def _border(self, scope: Scope, inputs: list[Tensor]) -> Border:
        border = self._crossings.border(self._name_scope(scope))
        if scope.is_traced and not border.nodes and self._crossings.has_masks:
            raise UnmatchedTraceError("the whole model's trace does not show which masks it reads")
        if len(border.numbers) > _calls_of(scope) * sum(x.dtype.kind != "b" for x in inputs):
            raise UnmatchedTraceError("it reads a tensor that is none of its inputs")
        return border

    def _is_behind_trace(self, inputs: list[Tensor]) -> bool:
        """Also through the cast and the reshape with which an inner model fits its inputs."""

        def is_behind(x: Tensor) -> bool:
            while x not in self._behind_traces and isinstance(x.node.op, p.Identity | p.Cast | p.Reshape):
                x = x.node.inputs[0]
            return x in self._behind_traces

        return bool(self._behind_traces) and any(map(is_behind, inputs))

    def _has_layers(self, number: int) -> bool:
        seen, pending = {number}, [number]
        for each in pending:
            pending += (inner := {*self._program.children(each).values()} - seen)
            seen |= inner
        return any(map(self._program.is_keras, pending[1:]))

    def _name_scope(self, scope: Scope) -> str:
        """A config that Keras could not complete lacks a layer's name, which its metadata has."""
        if scope.parent is None:
            return self._crossings.root
        node = self._store.node_of(scope)
        described = self._program.described(node.number) if node and "name" not in scope.spec.config else None
        return f"{self._name_scope(scope.parent)}/{described[0] if described else scope.name}"

    @cached_property
    def _whole(self) -> Trace:
        traces = self._program.traces(self._program.children(0).get(WHOLE_MODEL))
        if not traces or len(tensor_specs(traces[0])) != len(self._inputs):
            raise UnmatchedTraceError("the file has no trace of the whole model that takes its inputs")
        return traces[0]

    @cached_property
    def _crossings(self) -> Crossings:
        return Crossings(self._program.function(self._whole.function), len(self._inputs))

    @cached_property
    def _frame(self) -> TracedCall:
        assert self._captures is not None
        inputs = map(fitted, self._inputs, tensor_specs(self._whole))
        return TracedCall(
            self._program.function(self._whole.function), [*inputs, *self._captures.of(self._whole)]
        )


def describe(program: SavedProgram, number: int) -> dict[str, object]:
    """What `inspect` and the loss need to know of a traced object."""
    children = program.children(number)
    traces = program.traces(children.get("call_and_return_all_conditional_losses"))
    penalties = children.get("regularization_losses")
    adds = any(isinstance(t.results, list) and leaves(t.results[1:], TensorSpec) for t in traces)
    return {"adds_losses": True} if adds or (penalties is not None and program.children(penalties)) else {}


def _is_in_model(scope: Scope) -> bool:
    """Whether only models enclose it, and no wrapper."""
    return not any(each.attribute for each in scope.ancestry())


def _calls_of(scope: Scope) -> int:
    return math.prod(max(len(each.spec.calls), 1) for each in scope.ancestry())
