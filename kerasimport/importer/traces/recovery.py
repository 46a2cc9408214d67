"""Lowers a SavedModel: by converters as far as they go, then by single traces, and at last by the whole."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NoReturn

from kerasimport.binding.object_store import ObjectStore
from kerasimport.binding.opening import OpenedModel
from kerasimport.binding.scope import Scope
from kerasimport.errors import BadFileError, KerasImportError, MissingCodeError, ShapeError, UnsupportedError
from kerasimport.formats.damage import damage_in
from kerasimport.formats.tensorflow.program import SavedProgram, TracedObjects
from kerasimport.importer.diagnostics import Problem
from kerasimport.importer.given_inputs import GivenInputs
from kerasimport.importer.lowering import Lowering, Supplements, lower
from kerasimport.importer.part import Part
from kerasimport.importer.signature import named_refs
from kerasimport.importer.traces.entries import model_function
from kerasimport.importer.traces.layers import WHOLE_MODEL, TracedLayers
from kerasimport.importer.traces.matching import is_for_inference
from kerasimport.importer.traces.preferred import better_traced
from kerasimport.importer.traces.tracer import obstacles
from kerasimport.importer.traces.values import UnmatchedTraceError
from kerasimport.importer.traces.whole import WholeTrace, whole_model
from kerasimport.spec.authorship import identify_writer
from kerasimport.spec.layers import GRAPH_MODELS, LayerSpec, ModelSpec

_UNTRACED = "The folder holds no trace of it either, as after save_traces=False"


def lower_saved_model(
    saved: OpenedModel,
    read_spec: Callable[[], ModelSpec],
    signature: str | None,
    inputs: GivenInputs,
    given: Supplements,
    part: Part,
    label: str,
) -> Lowering:
    if isinstance(saved.weights, TracedObjects) and isinstance(saved.store, ObjectStore):
        return _Recovery(saved.weights.program, saved.store, inputs, given, part, label).lower(
            read_spec, signature
        )
    if signature is not None:
        raise BadFileError(f"{label} lacks the file saved_model.pb, which holds its signatures.")
    return lower(read_spec(), saved.store, given, part, label)


@dataclass(frozen=True)
class _Recovery:
    program: SavedProgram
    store: ObjectStore
    inputs: GivenInputs
    given: Supplements
    part: Part
    label: str

    def lower(self, read_spec: Callable[[], ModelSpec], signature: str | None) -> Lowering:
        with damage_in(self.label):
            if signature is not None:
                return self._whole(None, signature) or self._raise(UnsupportedError("It has no function"))
            spec = None
            try:
                spec = read_spec()
                # A subclass may have a `call` of its own beside its graph.
                own = None if spec.root.class_name in GRAPH_MODELS else self._whole(spec)
                lowering = own or self._by_layers(spec)
            except UnsupportedError as error:
                return self._whole(spec) or self._raise(error)
            is_unmatched = any(
                isinstance(problem.error, UnmatchedTraceError) for problem in lowering.problems
            )
            return (is_unmatched and not self.given.converters and self._whole(spec)) or lowering

    def _raise(self, error: UnsupportedError) -> NoReturn:
        if self.program.described(0):
            key = error.key if isinstance(error, MissingCodeError) else None
            raise MissingCodeError(f"{error} {_UNTRACED}.", key) from error
        raise UnsupportedError(
            f"{self.label} is a SavedModel without a Keras model, a signature or a function."
        )

    def _by_layers(self, spec: ModelSpec) -> Lowering:
        """Each round finds the layers that nothing else defines, and the next reads those from traces."""
        preferred = better_traced(self.program, spec.root)
        traced: dict[str, KerasImportError | None] = {
            path: None for path, layer in preferred if not self._is_supplied(layer, path)
        }
        while True:
            tracing = partial(TracedLayers, self.program, self.store, traced) if traced else None
            lowering = lower(spec, self.store, self.given, self.part, self.label, tracing)
            if not lowering.problems:
                return lowering
            scopes = {scope.path: scope for scope in lowering.scope.walk()}
            if WHOLE_MODEL not in self.program.children(0):
                return replace(lowering, problems=tuple(map(self._untraced, lowering.problems)))
            new = {
                holder.path: problem.error
                for problem in reversed(lowering.problems)
                if (holder := _holder(scopes[problem.layer])).path not in traced
                and isinstance(problem.error, UnsupportedError | ShapeError)
                and not self._is_supplied(scopes[problem.layer].spec, problem.layer)
            }
            if not new:
                found = [self._reported(_holder(scopes[p.layer]), p, traced) for p in lowering.problems]
                return replace(lowering, problems=tuple({p.layer: p for p in found if p}.values()))
            traced |= new

    def _is_supplied(self, layer: LayerSpec, path: str) -> bool:
        """What the user's own converter refuses stays refused."""
        activation = str(layer.config.get("activation"))
        names = {path, layer.name, layer.class_name, layer.class_name.rpartition(">")[2], activation}
        return activation in self.given.defines or any(
            name in names for converter in self.given.converters for _, name in converter.keys
        )

    def _untraced(self, problem: Problem) -> Problem:
        if not isinstance(error := problem.error, MissingCodeError):
            return problem
        if "signatures" in (children := self.program.children(0)) and self.program.children(
            children["signatures"]
        ):
            return replace(problem, error=UnmatchedTraceError(str(error)))
        return replace(problem, error=MissingCodeError(f"{error}. {_UNTRACED}", error.key))

    def _reported(
        self, scope: Scope, problem: Problem, traced: dict[str, KerasImportError | None]
    ) -> Problem | None:
        """A traced layer that was never reached has no problem but the ops that are seen to be lacking."""
        if scope.path not in traced or isinstance(problem.error, UnmatchedTraceError | BadFileError):
            return problem
        cause: object = problem.error
        if not scope.is_traced:
            node = self.store.node_of(scope)
            traces = self.program.traces(self.program.children(node.number).get("__call__")) if node else []
            cause = obstacles(self.program.function, [t.function for t in traces if is_for_inference(t)])
        first = traced[scope.path]
        message = f"{cause}. Without the trace: {first}" if first else str(cause)
        error = (
            MissingCodeError(message, first.key)
            if isinstance(first, MissingCodeError)
            else UnsupportedError(message)
        )
        return replace(problem, layer=scope.path, class_name=scope.class_name, error=error) if cause else None

    def _whole(self, spec: ModelSpec | None, signature: str | None = None) -> Lowering | None:
        program = self.program
        function = model_function(program, signature, list(named_refs(spec.graph.outputs)) if spec else [])
        if function is None:
            return None
        metadata = {} if signature else program.metadata(0)
        version = metadata.get("keras_version")
        writer = identify_writer({}, version if isinstance(version, str) else "2.15.0", "tensorflow", [])
        training = metadata.get("training_config")
        whole = ModelSpec(
            self.inputs.applied_to(whole_model(program, function)),
            writer,
            training if isinstance(training, dict) else None,
        )
        return lower(whole, None, self.given, self.part, self.label, partial(WholeTrace, program, function))


def _holder(scope: Scope) -> Scope:
    """The layer of a model that `scope` is, or is a part of."""
    parts = [each for each in scope.ancestry() if each.attribute]
    return parts[-1].parent or scope if parts else scope
