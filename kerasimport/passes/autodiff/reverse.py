"""Reverse-mode differentiation: one rule per op, applied from the last node to the first."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from kerasimport import ops
from kerasimport.errors import UnsupportedError
from kerasimport.ir import Graph, Node, Tensor, in_layer
from kerasimport.support.registry import Registry

Derivative: TypeAlias = Callable[..., Iterable[Tensor | None]]
RULES = Registry[Derivative]()
# Registers `function(back, op, *operands)`. It gives each operand's gradient, or None where that is zero.
# A gradient may keep the result's shape where the operand was broadcast to it.
rule = RULES.register


@dataclass(frozen=True)
class Backward:
    """What a rule knows of its node: the results, and the gradients that have arrived at them."""

    node: Node
    gradients: Sequence[Tensor | None]

    @property
    def y(self) -> Tensor:
        return self.node.outputs[0]

    @property
    def g(self) -> Tensor:
        return or_zeros(self.gradients[0], self.y)


def backpropagate(
    seeds: Sequence[tuple[Tensor, Tensor | None]], sources: Sequence[Tensor]
) -> list[Tensor | None]:
    """The gradient at each of `sources`, given those at some later tensors. None where it is zero."""
    nodes = Graph(sources, [y for y, _ in seeds]).nodes
    active = {x for x in sources if x.dtype.kind == "f"}
    for node in nodes:
        if not active.isdisjoint(node.inputs):
            active.update(y for y in node.outputs if y.dtype.kind == "f")
    found: dict[Tensor, Tensor] = {}

    def arrive(x: Tensor, gradient: Tensor | None) -> None:
        if gradient is not None and x in active:
            gradient = ops.cast(_unbroadcast(gradient, x), x.dtype)
            found[x] = found[x] + gradient if x in found else gradient

    for y, seed in seeds:
        arrive(y, seed)
    for node in reversed(nodes):
        back = Backward(node, [found.get(y) for y in node.outputs])
        if all(gradient is None for gradient in back.gradients) or active.isdisjoint(node.inputs):
            continue
        if type(node.op) not in RULES:
            raise UnsupportedError(f"Layer {node.layer!r} has no gradient.")
        with in_layer(node.layer):
            gradients = RULES[type(node.op)](back, node.op, *node.inputs)
            for x, gradient in zip(node.inputs, gradients, strict=True):
                arrive(x, gradient)
    return [found.get(x) for x in sources]


def or_zeros(gradient: Tensor | None, x: Tensor) -> Tensor:
    return ops.zeros(x.shape, x.dtype) if gradient is None else gradient


def _unbroadcast(gradient: Tensor, x: Tensor) -> Tensor:
    gradient = ops.sum(gradient, range(gradient.ndim - x.ndim))
    spread = [axis for axis, size in enumerate(x.shape) if size == 1 and gradient.shape[axis] != 1]
    return ops.reshape(ops.sum(gradient, spread, keepdims=True), x.shape)
