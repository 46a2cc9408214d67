"""Goes through a model's calls. After a failure it goes on wherever the inputs are known."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from kerasimport.binding.scope import Scope
from kerasimport.errors import BadFileError
from kerasimport.importer.activations import activation_of
from kerasimport.importer.diagnostics import AbandonedError
from kerasimport.importer.javascript import JavaScriptMasks
from kerasimport.importer.layer import Importer, Layer
from kerasimport.importer.loops import LOOP_DOUBT, lambdas_from_loops
from kerasimport.importer.part import Part
from kerasimport.importer.resolvers import Resolvers
from kerasimport.importer.schedule import CallId, schedule
from kerasimport.ir import DType, Tensor, TensorType
from kerasimport.ir.primitives import Input
from kerasimport.ir.types import BOOL, FLOAT32
from kerasimport.spec.calls import with_named_arguments
from kerasimport.spec.layers import GraphSpec, Ref
from kerasimport.support.structures import leaves, replace_leaves


class Walk:
    def __init__(self, importer: Importer, resolvers: Resolvers, part: Part) -> None:
        self.stand_ins: dict[str, Tensor] = {}  # For the starts of the part that cannot be computed.
        # How many calls of a layer came before one that was abandoned. Later ones would get its number.
        self.sound_calls: dict[Scope, int] = {}
        self._importer, self._resolvers, self._part = importer, resolvers, part
        self._javascript = JavaScriptMasks(importer.masks) if importer.writer.keeps_masks_in_force else None
        self._entered: set[Scope] = set()

    def through(self, model: Scope, graph: GraphSpec, inputs: list[Tensor], dtype: DType = FLOAT32) -> object:
        """The model's outputs, in their structure."""
        layers, problems = self._importer.scopes.parts[model], self._importer.diagnostics.problems
        results = dict(zip(leaves(graph.inputs, Ref), inputs, strict=False))
        specs, converted = {layer.name: layer for layer in graph.layers}, set[CallId]()
        self._entered.add(model)

        def resolve(ref: Ref) -> Tensor:
            if ref in results:
                return results[ref]
            if (ref.layer, ref.call) in converted:
                raise BadFileError(
                    f"The config refers to output {ref.index} of {ref.layer!r}, which has none."
                )
            return self._stand_in(layers[ref.layer], ref)

        for (name, number), needed in (self._javascript.schedule if self._javascript else schedule)(graph):
            scope, known_problems = layers[name], len(problems)
            call = specs[name].calls[number]
            if not scope.spec.applies_function and self._resolvers.takes_as_built_in(scope):
                call = with_named_arguments(call, scope.class_name)
            try:
                args, kwargs = replace_leaves([call.args, call.kwargs], Ref, resolve)
                outputs = leaves(self._call(model, scope, dtype, args, kwargs), Tensor)
            except AbandonedError:
                outputs = self._abandon(scope)
                # What only a loss or a metric needs never blocks a load.
                while not needed and len(problems) > known_problems:
                    problems.popitem()
            results |= {Ref(name, number, index): y for index, y in enumerate(outputs)}
            converted.update([(name, number)] if outputs else [])
        self._review(layers, graph)
        return replace_leaves(graph.outputs, Ref, resolve)

    def _call(
        self, model: Scope, scope: Scope, dtype: DType, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> object:
        def convert(mask: Mapping[str, Tensor]) -> object:
            return self._importer.call(scope, dtype, args, {**kwargs, **mask})

        if self._javascript is None:
            return convert({})
        opens = model.class_name == "Sequential" and scope in model.children[1:2]
        with self._importer.diagnostics.blaming(scope, leaves(args, Tensor)):
            return self._javascript.call(scope.spec, args, convert, opens)

    def _abandon(self, scope: Scope) -> list[Tensor]:
        """Give up one call. A model in which the part starts goes on from there, and may have outputs."""
        graph, results = scope.spec.graph, self._importer.results
        if graph and self._part.starts_within(scope.path) and scope not in self._entered:
            with suppress(AbandonedError):
                results[scope].append(leaves(self.through(scope, graph, []), Tensor))
                return results[scope][-1]
        self._check_without_inputs(scope)
        for each in scope.walk():
            self.sound_calls.setdefault(each, len(results[each]))
        scope.converted = any(results[each] for each in (scope.walk() if graph else [scope]))
        return []

    def _check_without_inputs(self, scope: Scope) -> None:
        """Find what can be found wrong with a layer that cannot be called, so that one error lists it all."""
        importer, spec = self._importer, scope.spec
        if spec.is_input or scope.path in importer.diagnostics.problems:
            return
        layer, parts = Layer(importer, scope, FLOAT32), importer.scopes.parts[scope]
        with suppress(AbandonedError), importer.diagnostics.blaming(scope):
            is_stack = spec.class_name == "StackedRNNCells" and layer.is_built_in
            if not (spec.graph or is_stack) and (check := self._resolvers.for_layer(scope).check):
                check(layer)
            for key, saved in spec.config.items():
                if key in ("activation", "recurrent_activation") and (function := activation_of(saved)):
                    self._resolvers.for_activation(function)
                elif key in ("layer", "cell") and isinstance(saved, dict) and not parts:
                    layer.sublayer(key, saved)
        for part in parts.values():
            self._check_without_inputs(part)

    def _stand_in(self, scope: Scope, ref: Ref) -> Tensor:
        """An input for the output of an abandoned call, if the part starts there."""
        name, masks = f"{scope.path}:{ref.index}" if ref.index else scope.path, self._importer.masks
        if name not in self._part.starts or len(scope.spec.calls) != 1:
            raise AbandonedError
        if name not in self.stand_ins:
            x = self.stand_ins[name] = self._part.stand_in(name, ref.shape, ref.dtype)
            if masks or any(map(_makes_mask, self._importer.scopes.listed)):
                # Whoever reads it depends on more than the part's inputs, and so is refused.
                masks.set(x, Input(f"the mask of {name}", TensorType(BOOL, x.shape[:-1]))())
        return self.stand_ins[name]

    def _review(self, layers: Mapping[str, Scope], graph: GraphSpec) -> None:
        """What only the model as a whole shows."""
        diagnostics, sources = self._importer.diagnostics, {}
        for name, doubt in graph.doubts.items():
            diagnostics.warn(layers[name], doubt)
        for name, scope in layers.items():
            if not (scope.spec.calls or scope.spec.is_input or scope.spec.made):
                scope.converted = False
            if scope.class_name == "Lambda" and "source" in diagnostics.shown[scope]:
                sources[name] = str(diagnostics.shown[scope]["source"])
        if len(sources) > 1 and self._importer.writer.undoubted.keeps_values_of_loops:
            for name in lambdas_from_loops(graph, sources, self._importer.defines):
                diagnostics.warn(layers[name], LOOP_DOUBT)


def _makes_mask(scope: Scope) -> bool:
    return scope.class_name == "Masking" or bool(scope.spec.config.get("mask_zero"))
