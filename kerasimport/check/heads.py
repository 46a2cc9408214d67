"""The last activation of an output: what stands before it, where it is flat, and which class it chooses."""

import numpy as np

from kerasimport.ir import NDArray, Op, Tensor
from kerasimport.ir import primitives as p
from kerasimport.support.frozen import frozen

_RANGES = {"sigmoid": (0, 1), "hard_sigmoid": (0, 1), "tanh": (-1, 1), "softsign": (-1, 1), "softmax": (0, 1)}
_KEEP_ELEMENTS = (p.Identity, p.StopGradient, p.Reshape, p.Transpose, p.Cast)
_NEAR_THE_END = 1e-3
_UNDERFLOW = 1e-30


@frozen
class Head:
    """An op that can give one result for many operands, and so can hide that they are wrong."""

    function: str
    result: Tensor

    @property
    def operand(self) -> Tensor:
        return self.result.node.inputs[0]

    @property
    def is_bounded(self) -> bool:
        return self.function in _RANGES

    @property
    def is_choice(self) -> bool:
        return isinstance(self.result.node.op, p.ArgReduce)

    def distance_to_end(self, values: NDArray) -> NDArray:
        """How far each result of a bounded function lies from the nearer end of its range."""
        low, high = _RANGES[self.function]
        return np.asarray(np.minimum(values - low, high - values))

    def hides(self, values: NDArray) -> bool:
        """Whether some element says little about its operand in most rows."""
        match self.result.node.op:
            case p.Softmax():  # A small probability keeps its digits, until it underflows.
                flat = values < _UNDERFLOW
            case p.Activation("relu"):
                flat = values == 0
            case p.Activation("clip", low, high):
                flat = (values <= low) | (values >= high)
            case p.Activation():
                flat = self.distance_to_end(values) < _NEAR_THE_END
            case _:
                return True
        return bool(flat.size and (np.atleast_1d(flat).mean(axis=0) > 0.5).any())


def head_of(tensor: Tensor) -> Head | None:
    while isinstance(tensor.node.op, _KEEP_ELEMENTS) or tensor.node.op == p.Activation("linear"):
        tensor = tensor.node.inputs[0]
    function = _saturating(tensor.node.op)
    return Head(function, tensor) if function and tensor.node.inputs[0].dtype.kind == "f" else None


def heads_of(tensor: Tensor) -> list[Head]:
    """The last activation and, if that is an argmax, the one before it."""
    head = head_of(tensor)
    if head is None:
        return []
    return [head, *filter(None, [head_of(head.operand)])] if head.is_choice else [head]


def class_axis(tensor: Tensor) -> int | None:
    """The axis along which an output is a softmax, if it has one."""
    order = list(range(tensor.ndim))
    while True:
        match tensor.node.op:
            case p.Softmax(axis):
                return order.index(axis)
            case p.Transpose(moved):
                order = [moved[axis] for axis in order]
            case p.Reshape() if tensor.shape[-1:] == tensor.node.inputs[0].shape[-1:]:
                is_last = class_axis(tensor.node.inputs[0]) == tensor.node.inputs[0].ndim - 1
                return order.index(tensor.ndim - 1) if is_last else None
            case p.Identity() | p.StopGradient() | p.Cast() | p.Activation("linear"):
                pass
            case _:
                return None
        tensor = tensor.node.inputs[0]


def _saturating(op: Op) -> str | None:
    match op:
        case p.Softmax(log=False):
            return "softmax"
        case p.Activation(function) if function in (*_RANGES, "relu", "clip"):
            return function
        case p.ArgReduce(function=function):
            return function
    return None
