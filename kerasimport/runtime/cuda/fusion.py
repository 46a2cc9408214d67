"""Merges a bias, a residual and an activation into one pass over memory."""

from dataclasses import replace

from kerasimport.ir import Graph, Node, Tensor
from kerasimport.ir.primitives import Activation, Binary, Conv, ConvTranspose, Elementwise
from kerasimport.runtime.cuda.arguments import ACTIVATIONS, LINEAR
from kerasimport.runtime.cuda.table import fits_kernels, is_float32


class Finish(Elementwise):
    """`activation(x + bias + residual)`. Operands: x, then those of the other two that it has."""

    bias: bool = False
    residual: bool = False
    activation: Activation = LINEAR


class DepthwiseConv(Conv):
    """A convolution with a group for each channel, and the activation after it."""

    activation: Activation = LINEAR


def fuse(graph: Graph) -> Graph:
    def rule(node: Node, inputs: tuple[Tensor, ...]) -> Tensor | None:
        if not fits_kernels(node) or not is_float32(node) or not node.types[0].shape:
            return None
        # Only a result that nothing else reads may be merged away.
        private = [x for old, x in zip(node.inputs, inputs, strict=True) if graph.uses[old] == 1]
        match node.op:
            case Conv(window, groups) if groups > 1 and inputs[1].shape[-2] == 1 and _has_plain_bias(node):
                return DepthwiseConv(window, groups)(*inputs)
            case Conv() | ConvTranspose() if len(inputs) == 3:
                y, bias = node.op(*inputs[:2]), inputs[2]
                return Finish(bias=True)(y, bias) if _has_plain_bias(node) else y + bias
            case Activation(function) if function in ACTIVATIONS:
                return _activate(node.op, inputs[0], bool(private))
            case Binary("add"):
                return _add(inputs, node.types[0].shape, private)
        return None

    return graph.rewrite(rule)


def _has_plain_bias(conv: Node) -> bool:
    """Whether its bias, if any, has one number for each filter, and so needs no broadcasting."""
    return all(bias.shape == conv.types[0].shape[-1:] for bias in conv.inputs[2:])


def _activate(activation: Activation, x: Tensor, is_private: bool) -> Tensor:
    op = x.node.op
    if is_private and isinstance(op, Finish | DepthwiseConv) and op.activation == LINEAR:
        return replace(op, activation=activation)(*x.node.inputs)
    return Finish(activation=activation)(x)


def _add(inputs: tuple[Tensor, ...], shape: tuple[object, ...], private: list[Tensor]) -> Tensor | None:
    orders = [(x, other) for x, other in (inputs, inputs[::-1]) if x.shape == shape]
    for x, other in orders:
        op = x.node.op
        is_open = x in private and isinstance(op, Finish) and op == Finish(bias=True)
        if is_open and other.shape == shape:
            return Finish(bias=True, residual=True)(*x.node.inputs, other)
    for x, other in orders:
        if other.shape == (*[1] * (other.ndim - 1), shape[-1]):
            return Finish(bias=True)(x, other)
        if other.shape == shape:
            return Finish(residual=True)(x, other)
    return None
