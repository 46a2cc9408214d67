"""Binds a checkpoint's variables by following its object graph, whose edges are Python attributes."""

from collections.abc import Iterator

from kerasimport.binding.scope import Scope, Variable
from kerasimport.binding.store import Binding, WeightStore, list_tensors, miscount, misfit, pair_in_order
from kerasimport.errors import BadFileError
from kerasimport.formats.tensors import StoredTensor
from kerasimport.formats.vocabularies import StoredVocabulary
from kerasimport.formats.weights import ObjectGraph, Trackable

# A layer may leave these undeclared, since its config can hold the same.
_OPTIONAL = ("idf_weights", "summary")


class ObjectStore(WeightStore):
    def __init__(self, graph: ObjectGraph) -> None:
        self._root, self._whole, self._tokens_of = graph.root, graph.whole, graph.vocabulary
        self._layers: dict[Scope, dict[Scope, Trackable]] = {}

    def tensors(self) -> list[StoredTensor]:
        return self._whole.variables()

    def peek(self, scope: Scope) -> list[StoredTensor]:
        node = self.node_of(scope)
        return node.variables() if node else []

    def vocabulary(self, scope: Scope) -> StoredVocabulary | None:
        node = self.node_of(scope)
        tokens = self._tokens_of(node, scope.spec) if node else None
        return None if tokens is None else StoredVocabulary(tokens)

    def bind(self, model: Scope) -> Binding:
        if model.is_traced:
            return {}
        traced = {part for scope in model.walk() if scope.is_traced for part in scope.walk()}
        scopes = [scope for scope in model.walk(converted_only=True) if scope not in traced]
        nodes = {scope: self.node_of(scope) or Trackable(-1) for scope in scopes}
        for scope in scopes:
            self.check_part(scope)
            if scope.is_model and not self._layers_of(scope, nodes[scope]):
                raise _miscount(scope, nodes[scope])
        bound: Binding = {}
        for scope in scopes:
            bound |= _bind_by_attribute(scope, nodes[scope])
        named = {tensor.name for tensor in bound.values()}
        for scope in scopes:
            if rest := [weight for weight in scope.variables if weight.path not in bound]:
                bound |= _bind_in_order(scope, rest, nodes[scope], named)
        accounted = {tensor.name for tensor in bound.values()}
        accounted.update(t.name for scope in scopes for t in _beside_layers(scope, nodes[scope]))
        accounted.update(t.name for scope in {*model.walk()} - {*scopes} for t in self.peek(scope))
        for layer in [model] if model.holdings else model.children:
            free = [tensor for tensor in self.peek(layer) if tensor.name not in accounted]
            if surplus := [tensor for tensor in free if not tensor.name.endswith(_OPTIONAL)]:
                raise misfit(f"{layer} does not take {list_tensors(surplus)}")
        return bound

    def node_of(self, scope: Scope) -> Trackable | None:
        if scope.parent is None or scope.is_top:
            return self._root
        node = self.node_of(scope.parent)
        if node and not scope.attribute:
            return self._layers_of(scope.parent, node).get(scope)
        for attribute in scope.attribute.split("/"):
            node = node and _part(node, attribute)
        return node

    def _layers_of(self, model: Scope, node: Trackable) -> dict[Scope, Trackable]:
        """Empty if the counts differ. A Sequential's InputLayer may be on one side only."""
        if model not in self._layers:
            ours, theirs = model.children, node.layers()
            if ours[0].is_node and (len(ours) > len(theirs) or theirs[0].variables()):
                ours = ours[1:]
            self._layers[model] = dict(zip(ours, theirs, strict=True)) if len(ours) == len(theirs) else {}
        return self._layers[model]


def _beside_layers(scope: Scope, node: Trackable) -> Iterator[StoredTensor]:
    """The state of the metrics and optimizers that a layer from source holds."""
    for name, child in node.children.items() if scope.holdings else ():
        is_counts = not child.variable and not any(tensor.shape for tensor in child.variables())
        if (
            scope.holdings
            and name not in scope.holdings.attributes
            and (name in scope.holdings.others or is_counts)
        ):
            yield from child.variables()


def _miscount(model: Scope, node: Trackable) -> BadFileError:
    ours = [(layer, [w.shape for scope in layer.walk() for w in scope.variables]) for layer in model.children]
    theirs = [tensors for layer in node.layers() if (tensors := layer.variables())]
    counts = f"{model} has {len(ours)} layers, but the file has {len(node.layers())}"
    return miscount(counts, [pair for pair in ours if pair[1]], theirs)


def _part(node: Trackable, attribute: str) -> Trackable | None:
    """A converter may reach into a Sequential as "block/layers/0"."""
    layers = {str(number): layer for number, layer in enumerate(node.layers()) if attribute == "layers"}
    return node.child(attribute) or (Trackable(-1, layers) if layers else None)


def _bind_by_attribute(scope: Scope, node: Trackable) -> Binding:
    variables = node.own_variables() if scope.variables else {}
    if inner := node.child("lookup_layer"):  # TextVectorization's weights are its lookup's.
        variables |= inner.own_variables()
    weights = [weight for weight in scope.variables if weight.name in variables]
    return pair_in_order(scope, weights, [variables[weight.name] for weight in weights])


def _bind_in_order(scope: Scope, weights: list[Variable], node: Trackable, taken: set[str]) -> Binding:
    """For a custom layer's weights, whose attributes its converter need not know."""
    free = {tensor.name: tensor for tensor in node.own_variables().values() if tensor.name not in taken}
    # A SavedModel lists each layer's weights in Keras's order; a bare checkpoint does not.
    listed = node.children.get("variables", Trackable(-1)).children.values()
    ordered = [item.variable for item in listed if item.variable and item.variable.name in free]
    if len(ordered) == len(free):
        return pair_in_order(scope, sorted(weights, key=lambda weight: not weight.trainable), ordered)
    return pair_in_order(scope, weights, list(free.values()))
