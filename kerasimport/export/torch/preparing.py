"""Rewrites a graph so that each thing for which PyTorch has a module is one node. Weights stay weights."""

from collections.abc import Sequence
from dataclasses import replace

from kerasimport import ops
from kerasimport.export.torch.layers import LayerTree
from kerasimport.export.torch.weights import stored_weights
from kerasimport.ir import Graph, Node, Op, Tensor, TensorType, in_layer
from kerasimport.ir import primitives as p
from kerasimport.ir.graph import as_tuple
from kerasimport.ir.primitives.shaping import is_zero
from kerasimport.ir.sizes import product
from kerasimport.ir.training import Noise, Statistics
from kerasimport.ops.normalization import batch_norm_operands
from kerasimport.passes.constants import evaluate
from kerasimport.passes.decompose import decompose
from kerasimport.passes.padding import fold_padding
from kerasimport.passes.simplify import shortcut

_TANH, _SIGMOID = p.Activation("tanh"), p.Activation("sigmoid")


class Linear(Op):
    """Operands: x, a stored matrix, and optionally a bias."""

    def infer(self, x: TensorType, kernel: TensorType, bias: TensorType | None = None) -> TensorType:
        return p.MatMul().infer(x, kernel)


class BatchNorm(Op):
    """Operands: x, then the mean, the variance, the scale and the offset as vectors over `axes`."""

    axes: tuple[int, ...]
    statistics: Statistics

    def infer(self, x: TensorType, *weights: TensorType) -> TensorType:
        return x


def prepare(graph: Graph, layers: LayerTree) -> Graph:
    graph = decompose(graph, lambda node: isinstance(node.op, p.Interpolate) and node.op.method == "cubic")
    graph = _simplified(_for_training(graph, layers), layers)
    graph = _with_directions_settled(_with_biases(fold_padding(graph)), layers)
    return _simplified(graph, layers)


def has_module(cell: p.Cell) -> bool:
    """Whether nn.RNN, nn.GRU or nn.LSTM computes this cell, in training too."""
    if cell.kind == "simple":
        return not cell.dropout and cell.activation in (_TANH, p.Activation("relu"))
    is_usual = (cell.activation, cell.gate_activation) == (_TANH, _SIGMOID)
    return not cell.dropout and is_usual and (cell.kind == "lstm" or cell.reset_after)


def _for_training(graph: Graph, layers: LayerTree) -> Graph:
    def rule(node: Node, inputs: tuple[Tensor, ...]) -> Tensor | Sequence[Tensor] | None:
        match node.op:
            case p.Identity(Statistics() as statistics):
                if layers.never_trains(node.layer):
                    statistics = replace(statistics, momentum=None)
                return _batch_norm(inputs[0], statistics) or inputs
            case p.Identity(Noise()) if layers.never_trains(node.layer):
                return inputs
            case p.Identity(Noise(lasts=True) as noise):
                (x,) = inputs
                return x * p.Identity(replace(noise, lasts=False))(ops.ones(x.shape, x.dtype))
            case p.Recurrent(cell) as op if cell.dropout and layers.never_trains(node.layer):
                return replace(op, cell=replace(cell, dropout=0.0)).apply(*inputs)
        return None

    return graph.rewrite(rule)


def _batch_norm(y: Tensor, statistics: Statistics) -> list[Tensor]:
    """Nothing where the statistics are not stored ones."""
    if (operands := batch_norm_operands(y)) is None:
        return []
    x, mean, *_ = operands
    shape = (1,) * (x.ndim - mean.ndim) + mean.shape
    axes = tuple(axis for axis, size in enumerate(shape) if size != 1) or (max(x.ndim - mean.ndim, 0),)
    fits = (
        x.shape == y.shape
        and x.ndim >= max(mean.ndim, 2)
        and all(x.shape[a] == shape[a] for a in axes if a < x.ndim)
    )
    is_alike = all(each.shape == mean.shape or p.constant_value(each) is not None for each in operands[2:])
    if not (fits and mean.ndim and is_alike and all(map(stored_weights, operands[1:3]))):
        return []
    vectors = [ops.reshape(ops.broadcast_to(each, mean.shape), [-1]) for each in operands[1:]]
    return [BatchNorm(axes, statistics)(x, *vectors)]


def _simplified(graph: Graph, layers: LayerTree) -> Graph:
    """Layers share no results, which would tie their code together. An Identity that stays ends a call."""
    made: dict[object, tuple[Tensor, ...]] = {}
    read_inside = {x for node in graph.nodes for x in node.inputs if x.node.layer in layers.chain(node.layer)}

    def rule(node: Node, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        op, layer = node.op, node.layer
        if isinstance(op, p.Identity) and op.in_training:
            return op.apply(*inputs)
        ends_a_call = isinstance(op, p.Identity) and layers.is_called_again(layer)
        ends_a_call = ends_a_call and (layers.is_model(layer) or node.outputs[0] not in read_inside)
        if (key := (layer, op, inputs)) not in made:
            results = evaluate(op, inputs)
            if not (results or ends_a_call or isinstance(op, p.StopGradient)):
                results = shortcut(op, inputs)
            made[key] = as_tuple(results or op.apply(*inputs))
        return made[key]

    return graph.rewrite(rule)


def _with_biases(graph: Graph) -> Graph:
    def rule(node: Node, inputs: tuple[Tensor, ...]) -> Tensor | None:
        if isinstance(node.op, p.MatMul) and inputs[1].ndim == 2 and stored_weights(inputs[1]):
            return Linear()(*inputs) if inputs[1].dtype.kind == "f" else None
        if node.op != p.Binary("add") or not stored_weights(inputs[1]):
            return None
        (y, bias), old = inputs, node.inputs[0]
        inner = y
        if isinstance(y.node.op, p.Reshape) and isinstance(old.node.op, p.Reshape) and graph.uses[old] == 1:
            inner, old = y.node.inputs[0], old.node.inputs[0]
        op, operands = inner.node.op, inner.node.inputs
        is_own = graph.uses[old] == 1 and inner.node.layer == node.layer
        if not (is_own and isinstance(op, Linear | p.Conv | p.ConvTranspose) and len(operands) == 2):
            return None
        is_per_unit = bias.shape == y.shape[y.ndim - bias.ndim :] and product(bias.shape) == inner.shape[-1]
        return ops.reshape(op(*operands, ops.reshape(bias, [-1])), y.shape) if is_per_unit else None

    return graph.rewrite(rule)


def _with_directions_settled(graph: Graph, layers: LayerTree) -> Graph:
    """The halves of a Bidirectional become one node where one module runs them. Any other runs forwards."""
    waiting: dict[object, Node] = {}
    partners: dict[Node, Node] = {}
    for node in graph.nodes:
        if isinstance(op := node.op, p.Recurrent) and has_module(op.cell) and not op.masked:
            x, _, (direction,) = op.unpack(node.inputs)
            parent = layers.parent(node.layer)
            key = parent, op.cell, x, direction.recurrent_kernel.shape, is_zero(direction.bias)
            is_plain = all(map(is_zero, direction.states)) and stored_weights(direction.kernel)
            if is_plain and not layers.is_model(parent) and not direction.reverse:
                waiting[key] = node
            elif is_plain and key in waiting and _needs_no_input(node.inputs[1:]):
                partners[waiting.pop(key)] = node
    joined: dict[Node, tuple[Tensor, ...]] = {}

    def rule(node: Node, inputs: tuple[Tensor, ...]) -> Sequence[Tensor] | None:
        if not isinstance(op := node.op, p.Recurrent) or node in joined:
            return joined.get(node)
        if other := partners.get(node):
            with in_layer(layers.parent(node.layer)):
                results = replace(op, reverse=(False, True)).apply(*inputs, *other.inputs[1:])
            joined[other] = results[len(node.types) :]
            return results[: len(node.types)]
        if op.reverse != (True,):
            return None
        flipped = [ops.flip(x, 1) for x in inputs[: 1 + op.masked]]
        y, *states = replace(op, reverse=(False,)).apply(*flipped, *inputs[1 + op.masked :])
        return [ops.flip(y, 1), *states]

    return graph.rewrite(rule)


def _needs_no_input(tensors: Sequence[Tensor]) -> bool:
    return all(
        is_zero(x) or stored_weights(x.node.inputs[0] if isinstance(x.node.op, p.Reduce) else x)
        for x in tensors
    )
