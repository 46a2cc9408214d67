"""Makes one variable of a weight that several models share, and that the config so repeats."""

from collections import defaultdict
from collections.abc import Container, Mapping
from dataclasses import replace

import numpy as np

from kerasimport.binding.scope import Scope
from kerasimport.formats.tensors import StoredTensor
from kerasimport.importer.info import LayerInfo
from kerasimport.ir import Node, Tensor
from kerasimport.ir.network import Network
from kerasimport.ir.primitives import Parameter
from kerasimport.spec.writer import Writer

_MOST_NAMESAKES = 256  # Comparing with more would take quadratic time.


def find_aliases(
    model: Scope, paths: Container[str], stored: Mapping[str, StoredTensor], writer: Writer
) -> dict[str, str]:
    """For each further path of a weight, its first. Only `paths` count, and `stored` may be empty."""
    originals: dict[object, list[Scope]] = defaultdict(list)
    aliases: dict[str, str] = {}
    # Keras marks a shared layer in only some of its places, and in none of them within a wrapper.
    marked = {scope.identity for scope in model.walk() if _mark(scope) is not None}
    for scope in model.walk():
        # Bidirectional copies the layer that it is given, and a converter's own sublayers are not saved.
        is_copy = scope.attribute.startswith(("forward", "backward")) or "name" not in _config(scope)
        if is_copy or scope.is_model or not scope.converted or not (weights := scope.declared()):
            continue
        if not all(weight.path in paths for weight in weights):
            continue
        alike = originals[scope.identity, tuple((weight.name, weight.shape) for weight in weights)]
        same = (
            other
            for other in alike[:_MOST_NAMESAKES]
            if _is_same(other, scope, stored, _is_marked(other, scope, marked), writer)
        )
        if original := next(same, None):
            for ours, first in zip(weights, original.declared(), strict=True):
                aliases.setdefault(ours.path, aliases.get(first.path, first.path))
        else:
            alike.append(scope)
    return aliases


def captured_aliases(
    layers: tuple[LayerInfo, ...],
    stored: Mapping[str, StoredTensor],
    captured: Container[str],
    found: Container[str],
) -> dict[str, str]:
    """For each weight that a trace captures and that a converted layer has too, its path there."""
    weights = [w for layer in layers for w in layer.weights if w.path in stored and w.path not in found]
    owners = {(id(stored[w.path]), w.dtype): w.path for w in weights if w.path not in captured}
    traced = {w.path: (id(stored[w.path]), w.dtype) for w in weights if w.path in captured}
    return {path: owners[key] for path, key in traced.items() if key in owners}


def _config(scope: Scope) -> Mapping[str, object]:
    config = scope.spec.saved.get("config")
    return config if isinstance(config, dict) and "trainable" in config else {}


def _mark(scope: Scope) -> object:
    return scope.spec.saved.get("shared_object_id")


def _is_marked(first: Scope | None, second: Scope | None, marked: Container[tuple[str, ...]]) -> bool:
    """Of a shared model, Keras marks the model alone, and not the layers in it."""
    while first and second and first is not second and first.identity == second.identity:
        if first.identity in marked:
            return True
        first, second = first.parent, second.parent
    return False


def _is_same(
    first: Scope, second: Scope, stored: Mapping[str, StoredTensor], is_marked: bool, writer: Writer
) -> bool:
    if None not in (_mark(first), _mark(second)) and _mark(first) != _mark(second):
        return False
    paths = [(a.path, b.path) for a, b in zip(first.declared(), second.declared(), strict=True)]
    if not all(a in stored and b in stored for a, b in paths):
        return is_marked
    pairs = [(stored[a], stored[b]) for a, b in paths]
    if all(a is b for a, b in pairs):
        return True
    if not (is_marked or first.attribute or second.attribute) and writer.marks_shared_layers:
        return False
    # An .h5 file repeats the tensors in each model that has the layer.
    return all(a.name == b.name and np.array_equal(a.read(), b.read()) for a, b in pairs)


def tied_network(network: Network, aliases: Mapping[str, str]) -> Network:
    variables: dict[str, Tensor] = {}

    def tie(node: Node, inputs: tuple[Tensor, ...]) -> Tensor | tuple[Tensor, ...]:
        if not isinstance(node.op, Parameter):
            return node.op.apply(*inputs)  # Anew, so that the layers keep their order.
        path = aliases.get(node.op.path, node.op.path)
        return variables.setdefault(path, Parameter(path, node.op.type)())

    return network.rewrite(tie)


def tied_layers(layers: tuple[LayerInfo, ...], aliases: Mapping[str, str]) -> tuple[LayerInfo, ...]:
    """Each weight stands once, with the first layer that has it, so that it counts once."""
    further: dict[str, list[str]] = defaultdict(list)
    for alias, path in aliases.items():
        further[path].append(alias)
    owners = {weight.path: layer.name for layer in layers for weight in layer.weights}
    tied = []
    for layer in layers:
        own = [replace(w, aliases=tuple(further[w.path])) for w in layer.weights if w.path not in aliases]
        first = [{"shared_with": owners[aliases[w.path]]} for w in layer.weights if w.path in aliases]
        tied.append(replace(layer, weights=tuple(own), settings=layer.settings | dict(*first[:1])))
    return tuple(tied)
