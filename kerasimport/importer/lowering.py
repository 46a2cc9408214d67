"""`lower`: from a ModelSpec to the IR, as far as it goes. It changes nothing, and so can be repeated."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import field, replace

from kerasimport.binding.scope import Scope, Variable
from kerasimport.binding.store import WeightStore
from kerasimport.formats.tensors import StoredTensor
from kerasimport.importer.calls import Calls, Tracing
from kerasimport.importer.converter import Converter
from kerasimport.importer.diagnostics import AbandonedError, Problem
from kerasimport.importer.info import LayerInfo
from kerasimport.importer.part import Part
from kerasimport.importer.resolvers import Resolvers, SourceResolver
from kerasimport.importer.shapeless import with_input_shapes
from kerasimport.importer.sharing import captured_aliases, find_aliases, tied_layers, tied_network
from kerasimport.importer.signature import make_inputs, named_refs, ragged_warnings
from kerasimport.ir import Tensor
from kerasimport.ir.network import Network
from kerasimport.ir.primitives import Parameter
from kerasimport.limits import Limits
from kerasimport.spec.layers import ModelSpec
from kerasimport.support.frozen import frozen
from kerasimport.support.structures import leaves

STATEFUL = (
    "The model is stateful: `predict` starts from zero each time, and `model.stream()` carries the state."
)


@frozen
class Supplements:
    """What the user adds to the file."""

    converters: Sequence[Converter] = ()
    defines: Mapping[str, object] = field(default_factory=dict)
    limits: Limits = field(default_factory=Limits)
    source: Callable[[Calls], SourceResolver] | None = None


@frozen
class Lowering:
    spec: ModelSpec  # With the shapes that the file left unsaid.
    network: Network  # It has no outputs if there are problems.
    layers: tuple[LayerInfo, ...]
    scope: Scope
    problems: tuple[Problem, ...]
    warnings: tuple[str, ...]
    captured: Mapping[str, StoredTensor]  # The tensors of the variables that traces read.

    def tied(self, stored: Mapping[str, StoredTensor]) -> "Lowering":
        """With one variable for each weight that has several paths."""
        paths = {weight.path for layer in self.layers for weight in layer.weights}
        aliases = find_aliases(self.scope, paths, stored, self.spec.writer)
        if not (aliases := aliases | captured_aliases(self.layers, stored, self.captured, aliases)):
            return self
        network, layers = tied_network(self.network, aliases), tied_layers(self.layers, aliases)
        return replace(self, network=network, layers=layers)


def lower(
    spec: ModelSpec,
    store: WeightStore | None,
    given: Supplements,
    part: Part,
    label: str,
    tracing: Callable[[Calls, dict[str, Tensor]], Tracing] | None = None,
) -> Lowering:
    """`store` tells what a config leaves unsaid, such as shapes and vocabularies."""
    resolvers = Resolvers(given.converters, spec.writer, given.defines)
    spec, inferred = with_input_shapes(spec, store, resolvers.built_in.is_keras_class)
    calls = Calls(spec, store, resolvers, given.defines, given.limits, part)
    resolvers.source = given.source and given.source(calls)
    root, inputs, outputs = calls.scopes.add(spec.root), make_inputs(spec, label), {}
    calls.tracing = tracing(calls, inputs) if tracing else None
    with suppress(AbandonedError):
        results = leaves(calls.walk.through(root, spec.graph, list(inputs.values())), Tensor)
        outputs = dict(zip(named_refs(spec.graph.outputs), results, strict=True))
    if resolvers.source:
        resolvers.source.finish()
    listed = [scope for scope in root.walk() if scope in calls.scopes.listed]
    states = calls.variables.states
    network = Network(
        inputs,
        outputs,
        states,
        {name: calls.variables.updates.get(state, state) for name, state in states.items()},
        {name: y for scope in listed for name, y in _activations(calls, scope)} | calls.walk.stand_ins,
        {name: mask for name, y in outputs.items() if (mask := calls.masks.of(y)) is not None},
    )
    network = replace(network, marks=calls.sites.marks_in(network.whole_graph()))
    layers = [_describe(calls, scope) for scope in listed]
    problems = tuple(calls.diagnostics.problems.values())
    if part and not (problems and (part.lacking(network) or not (part.ends or outputs))):
        spec, network, problems = replace(spec, training=None), part.of_network(network), ()
        layers = _within(network, layers)
    names = {layer.name for layer in layers}
    warnings = (
        *inferred,
        *ragged_warnings(spec.graph),
        *calls.diagnostics.guesses(spec.writer.release),
        *calls.diagnostics.warnings(lambda path: not part or not names.isdisjoint(_enclosing(path))),
        *[STATEFUL] * bool(network.states),
    )
    return Lowering(spec, network, tuple(layers), root, problems, warnings, calls.variables.captured)


def _activations(calls: Calls, scope: Scope) -> Iterator[tuple[str, Tensor]]:
    """A layer's outputs, unless they exist only inside a loop."""
    if not any(each.attribute.startswith("cell") for each in scope.ancestry()):
        for number, y in enumerate(leaves(calls.results[scope][: calls.walk.sound_calls.get(scope)], Tensor)):
            yield f"{scope.path}:{number}" if number else scope.path, y


def _describe(calls: Calls, scope: Scope) -> LayerInfo:
    assert scope.parent is not None
    siblings, results = calls.scopes.parts[scope.parent], calls.results[scope]
    sources = [ref.layer for call in scope.spec.calls for ref in call.refs if ref.layer in siblings]
    return LayerInfo(
        scope.spec,
        scope.path,
        scope.parent.path or None,
        inputs=tuple(siblings[name].path for name in dict.fromkeys(sources)),
        outputs=tuple(y.type for y in results[0]) if results else (),
        weights=tuple(_own_weights(scope, calls.scopes.listed)),
        settings=calls.diagnostics.shown[scope],
        meaning=calls.diagnostics.meanings.get(scope, ""),
        parts=tuple(_unlisted(calls, scope)),
    )


def _unlisted(calls: Calls, scope: Scope) -> Iterator[LayerInfo]:
    for child in calls.scopes.parts[scope].values():
        if child not in calls.scopes.listed and not child.spec.is_input:
            yield LayerInfo(child.spec, child.path, scope.path, settings=calls.diagnostics.shown[child])
            yield from _unlisted(calls, child)


def _own_weights(scope: Scope, listed: set[Scope]) -> Iterator[Variable]:
    is_frozen = scope.variables and not all(each.spec.trainable for each in scope.ancestry())
    yield from (replace(weight, trainable=False) if is_frozen else weight for weight in scope.variables)
    for child in scope.children:
        if child not in listed and not child.original:
            yield from _own_weights(child, listed)


def _within(network: Network, layers: list[LayerInfo]) -> list[LayerInfo]:
    """The layers that compute something of `network`, with the models around them."""
    nodes = network.whole_graph().nodes
    paths = {node.op.path if isinstance(node.op, Parameter) else node.layer for node in nodes}
    around = {path for each in paths for path in _enclosing(each)}
    return [layer for layer in layers if layer.name in around]


def _enclosing(path: str) -> Iterator[str]:
    while path:
        yield path
        path = path.rpartition("/")[0]
