"""Binds a checkpoint's variables by following its object graph, whose edges are Python attributes."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from kerasimport.binding.scope import Scope, Variable
from kerasimport.binding.store import (
    WeightStore,
    describe,
    first_difference,
    list_tensors,
    misfit,
    pair_in_order,
)
from kerasimport.errors import UnsupportedError
from kerasimport.formats.blobs import blaming
from kerasimport.formats.tensorflow.checkpoint import Checkpoint
from kerasimport.formats.tensorflow.protobuf import Message
from kerasimport.formats.tensors import StoredTensor

_GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"
# Edges that repeat others, or that lead to what only training and `adapt` need.
_ASIDE = re.compile(
    r"(non_)?(trainable_)?variables|keras_api|layers|regularization_losses|signatures|_?states|_?seed"
    r"|.*(optimizer|metric|tracker|_generator|_rng|_counts|_documents|capture_|layer_with_weights-).*"
    r"|loss_scale|save_counter"
)
# A layer may leave these undeclared, since its config can hold the same.
_OPTIONAL = ("idf_weights", "summary")


@dataclass(eq=False)
class Trackable:
    """A Python object: a layer, a list, a variable or a table."""

    number: int
    children: dict[str, Trackable] = field(default_factory=dict, repr=False)
    keys: dict[str, str] = field(default_factory=dict)  # The checkpoint's key for each of its values.
    variable: StoredTensor | None = None

    def child(self, attribute: str) -> Trackable | None:
        """Releases differ in which attributes are private."""
        bare = attribute.lstrip("_")
        return next(
            (self.children[key] for key in (attribute, bare, f"_{bare}") if key in self.children), None
        )

    def layers(self) -> list[Trackable]:
        found: list[Trackable] = []
        while layer := self.children.get(f"layer-{len(found)}"):
            found.append(layer)
        return list(dict.fromkeys(found))

    def own_variables(self) -> dict[str, StoredTensor]:
        """By attribute, with those that it keeps in lists."""
        found = {}
        for name, child in self.children.items():
            members = {f"{name}/{key}": member for key, member in child.children.items() if key.isdecimal()}
            for key, member in {} if _ASIDE.fullmatch(name) else ({name: child} | members).items():
                if member.variable:
                    found[key] = member.variable
        return found

    def variables(self) -> list[StoredTensor]:
        """Its own and those of its parts."""
        found, seen, pending = [], set(), [self]
        while pending:
            node = pending.pop()
            if node not in seen:
                seen.add(node)
                found += [node.variable] if node.variable else []
                pending += [part for name, part in node.children.items() if not _ASIDE.fullmatch(name)][::-1]
        return found


Vocabularies = Callable[[Trackable, Scope], list[str] | list[int] | None]


class ObjectStore(WeightStore):
    def __init__(self, checkpoint: Checkpoint, vocabularies: Vocabularies) -> None:
        if _GRAPH_KEY not in checkpoint:
            raise UnsupportedError(
                f"{checkpoint.label} is a TensorFlow 1 checkpoint, which does not say which layer a variable "
                "belongs to. Save the weights from Keras, with save_weights('weights.h5')."
            )
        self._vocabularies = vocabularies
        with blaming(checkpoint.label):
            self._root = _read_graph(checkpoint)
        # tf.train.Checkpoint(model=...) puts the model one step down.
        models = [child for child in self._root.children.values() if child.layers()]
        if not self._root.layers() and len(models) == 1:
            self._root = models[0]
        self._layers: dict[Scope, dict[Scope, Trackable]] = {}

    def tensors(self) -> list[StoredTensor]:
        return self._root.variables()

    def peek(self, scope: Scope) -> list[StoredTensor]:
        node = self._node_of(scope)
        return node.variables() if node else []

    def vocabulary(self, scope: Scope) -> list[str] | list[int] | None:
        node = self._node_of(scope)
        return self._vocabularies(node, scope) if node else None

    def bind(self, model: Scope) -> dict[str, StoredTensor]:
        scopes = list(_converted(model))
        nodes = {scope: self._node_of(scope) or Trackable(-1) for scope in scopes}
        for scope in scopes:
            if scope.is_model and not self._layers_of(scope, nodes[scope]):
                raise misfit(_explain_count(scope, nodes[scope]))
        bound: dict[str, StoredTensor] = {}
        for scope in scopes:
            bound |= _bind_by_attribute(scope, nodes[scope])
        named = {tensor.name for tensor in bound.values()}
        for scope in scopes:
            if rest := [weight for weight in scope.variables if weight.path not in bound]:
                bound |= _bind_in_order(scope, rest, nodes[scope], named)
        accounted = {tensor.name for tensor in bound.values()}
        accounted.update(t.name for scope in model.walk() if not scope.converted for t in self.peek(scope))
        for layer in model.children:
            surplus = [
                t for t in self.peek(layer) if t.name not in accounted and not t.name.endswith(_OPTIONAL)
            ]
            if surplus:
                raise misfit(f"{describe(layer)} does not take {list_tensors(surplus)}")
        return bound

    def _node_of(self, scope: Scope) -> Trackable | None:
        if scope.parent is None:
            return self._root
        node = self._node_of(scope.parent)
        if node and not scope.attribute:
            return self._layers_of(scope.parent, node).get(scope)
        for attribute in scope.attribute.split("/"):
            node = node and (node.child(attribute) or _in_sequential(node, attribute))
        return node

    def _layers_of(self, model: Scope, node: Trackable) -> dict[Scope, Trackable]:
        """Empty if the counts differ. A Sequential's InputLayer may be on one side only."""
        if model not in self._layers:
            ours, theirs = model.children, node.layers()
            if ours[0].is_node and (len(ours) > len(theirs) or theirs[0].variables()):
                ours = ours[1:]
            self._layers[model] = dict(zip(ours, theirs, strict=True)) if len(ours) == len(theirs) else {}
        return self._layers[model]


def _explain_count(model: Scope, node: Trackable) -> str:
    ours = [(layer, [w.shape for scope in layer.walk() for w in scope.variables]) for layer in model.children]
    theirs = [tensors for layer in node.layers() if (tensors := layer.variables())]
    counts = f"{describe(model)} has {len(ours)} layers, but the file has {len(node.layers())}"
    return counts + first_difference([pair for pair in ours if pair[1]], theirs)


def _in_sequential(node: Trackable, attribute: str) -> Trackable | None:
    """A converter may reach into a Sequential as "block/layers/0"."""
    if attribute != "layers" or not node.layers():
        return None
    return Trackable(-1, {str(number): layer for number, layer in enumerate(node.layers())})


def _converted(scope: Scope) -> Iterator[Scope]:
    if scope.converted:
        yield scope
        for child in scope.children:
            yield from _converted(child)


def _bind_by_attribute(scope: Scope, node: Trackable) -> dict[str, StoredTensor]:
    variables = node.own_variables() if scope.variables else {}
    if inner := node.child("lookup_layer"):  # TextVectorization's weights are its lookup's.
        variables |= inner.own_variables()
    weights = [weight for weight in scope.variables if weight.name in variables]
    return pair_in_order(scope, weights, [variables[weight.name] for weight in weights])


def _bind_in_order(
    scope: Scope, weights: list[Variable], node: Trackable, taken: set[str]
) -> dict[str, StoredTensor]:
    """For a custom layer's weights, whose attributes its converter need not know."""
    free = {tensor.name: tensor for tensor in node.own_variables().values() if tensor.name not in taken}
    # A SavedModel lists each layer's weights in Keras's order; a bare checkpoint does not.
    listed = node.children.get("variables", Trackable(-1)).children.values()
    ordered = [item.variable for item in listed if item.variable and item.variable.name in free]
    if len(ordered) == len(free):
        return pair_in_order(scope, sorted(weights, key=lambda weight: not weight.trainable), ordered)
    return pair_in_order(scope, weights, list(free.values()))


def _read_graph(checkpoint: Checkpoint) -> Trackable:
    """From a TrackableObjectGraph, whose first node is the root."""
    saved = list(Message(checkpoint.tensor(_GRAPH_KEY, "the object graph").read().item()).messages(1))
    nodes = [Trackable(number) for number in range(len(saved))]
    for node, message in zip(nodes, saved, strict=True):
        node.children = {edge.text(2): nodes[edge.number(1)] for edge in message.messages(1)}
        node.keys = {value.text(1): value.text(3) for value in message.messages(2)}
    # A key is the shortest path to its variable, such as `variables/3`. One through the layers says more.
    paths, pending, names = {nodes[0]: ""}, [nodes[0]], set()
    for node in pending:
        for attribute, child in node.children.items():
            if child not in paths and not _ASIDE.fullmatch(attribute):
                paths[child] = f"{paths[node]}/{attribute}".lstrip("/")[-500:]
                pending.append(child)
        if key := node.keys.get("VARIABLE_VALUE"):
            name = paths[node] if paths[node] not in names else f"{node.number}/{paths[node]}"
            names.add(name)
            node.variable = checkpoint.tensor(key, name)
    return nodes[0]
