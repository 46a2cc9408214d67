"""Rewrites a graph so that each thing for which PyTorch has a module is one node. Weights stay weights."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from kerasimport import ops
from kerasimport.export.layer_tree import LayerTree
from kerasimport.export.torch import idioms
from kerasimport.export.torch.directions import settling_directions
from kerasimport.ir import Graph, Node, Tensor, in_layer
from kerasimport.ir import primitives as p
from kerasimport.ir.graph import Rule, as_tuple
from kerasimport.ir.training import Noise, Statistics
from kerasimport.passes.constants import evaluate
from kerasimport.passes.decompose import DECOMPOSITIONS
from kerasimport.passes.padding import without_padding
from kerasimport.passes.simplify import shortcut


def prepare(graph: Graph, layers: LayerTree) -> Graph:
    graph = _rebuilt(graph, partial(_for_training, layers), _in_layers_order(graph))
    graph = _rebuilt(graph, _simplifying(graph, layers))
    graph = _rebuilt(graph, without_padding)
    graph = _rebuilt(graph, partial(idioms.recognise, graph))
    graph = _rebuilt(graph, partial(idioms.without_folded_steps, graph))
    graph = _rebuilt(graph, settling_directions(graph, layers))
    return _rebuilt(graph, _simplifying(graph, layers))


def _rebuilt(graph: Graph, rule: Rule, order: Sequence[Node] | None = None) -> Graph:
    """Unlike `Graph.rewrite`, this makes every node anew. Old ones would move out of their layers."""
    new = {x: x for x in graph.inputs}
    for node in order or graph.nodes:
        inputs = tuple(new[x] for x in node.inputs)
        with in_layer(node.layer):
            results = rule(node, inputs)
            results = node.op.apply(*inputs) if results is None else as_tuple(results)
        for old, y in zip(node.outputs, results, strict=True):
            new.setdefault(old, y)
    return Graph(graph.inputs, [new[y] for y in graph.outputs])


def _in_layers_order(graph: Graph) -> list[Node]:
    """Cutting moves what needs no input to the front. Here it goes back to where its layer first reads it."""
    computed = {x.node for x in graph.inputs}
    for node in graph.nodes:
        computed.update([node] if node.op.on_host or any(x.node in computed for x in node.inputs) else [])
    places: dict[Node, int] = {}
    for node in reversed(graph.nodes):
        place = places[node] = node.serial if node in computed else places.get(node, node.serial)
        for x in node.inputs:
            wanted = place if x.node.layer == node.layer else x.node.serial
            places[x.node] = min(places.get(x.node, wanted), wanted)
    return sorted(graph.nodes, key=lambda node: (places[node], node.serial))


def _for_training(
    layers: LayerTree, node: Node, inputs: tuple[Tensor, ...]
) -> Tensor | Sequence[Tensor] | None:
    match node.op:
        case p.Identity(Statistics() as statistics):
            if layers.never_trains(node.layer):
                statistics = replace(statistics, momentum=None)
            y = idioms.batch_norm(inputs[0], statistics)
            return inputs if y is None else y
        case p.Identity(Noise()) if layers.never_trains(node.layer):
            return inputs
        case p.Identity(Noise(lasts=True) as noise):
            (x,) = inputs
            return x * p.Identity(replace(noise, lasts=False))(ops.ones(x.shape, x.dtype))
        case p.Recurrent(cell) as op:
            cell = replace(cell, dropout=0.0) if layers.never_trains(node.layer) else cell
            return list(_one_by_one(replace(op, cell=cell), inputs))
        case p.Interpolate(method="cubic") as op:  # Whose kernel is not PyTorch's.
            return DECOMPOSITIONS[p.Interpolate](op, *inputs)
    return None


def _one_by_one(op: p.Recurrent, inputs: tuple[Tensor, ...]) -> Iterator[Tensor]:
    """A node for each direction, with all its outputs."""
    for reverse, *weights, states in op.unpack(inputs)[2]:
        single = replace(op, reverse=(reverse,), sequences=True)
        yield from single.apply(*inputs[: 1 + op.masked], *weights, *states)[not op.sequences :]


def _simplifying(graph: Graph, layers: LayerTree) -> Rule:
    """Layers share no results, which would tie their code together. An Identity that stays ends a call."""
    made: dict[object, tuple[Tensor, ...]] = {}
    read_inside = {x for node in graph.nodes for x in node.inputs if x.node.layer in layers.chain(node.layer)}

    def rule(node: Node, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...] | None:
        op, layer = node.op, node.layer
        if isinstance(op, p.Identity) and op.in_training:
            return None
        ends_a_call = isinstance(op, p.Identity) and layers.is_called_again(layer)
        ends_a_call = ends_a_call and (layers.is_model(layer) or node.outputs[0] not in read_inside)
        if (key := (layer, op, inputs)) not in made:
            is_filled = isinstance(op, p.Broadcast) and not inputs[0].ndim
            results = None if is_filled else evaluate(op, inputs)
            if not (results or ends_a_call or isinstance(op, p.StopGradient)):
                results = shortcut(op, inputs)
            made[key] = results or op.apply(*inputs)
        return made[key]

    return rule
