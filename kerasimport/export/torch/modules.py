"""Ops for those of PyTorch's modules that are several of the IR's."""

from kerasimport.ir import Op, TensorType
from kerasimport.ir import primitives as p
from kerasimport.ir.training import Statistics

_TANH, _SIGMOID = p.Activation("tanh"), p.Activation("sigmoid")


class Linear(Op):
    """Operands: x, a stored matrix, and optionally a bias."""

    def infer(self, x: TensorType, kernel: TensorType, bias: TensorType | None = None) -> TensorType:
        return p.MatMul().infer(x, kernel)


class PerChannel(Op):
    """Operands: x, then weights that are vectors over `axes`."""

    axes: tuple[int, ...]

    def infer(self, x: TensorType, *weights: TensorType) -> TensorType:
        return x


class BatchNorm(PerChannel):
    """Its weights are the mean, the variance, the scale and the offset."""

    statistics: Statistics


class GroupNorm(PerChannel):
    """Its weights are the scale and the offset."""

    groups: int
    epsilon: float


class PRelu(PerChannel):
    pass


def has_module(cell: p.Cell) -> bool:
    """Whether nn.RNN, nn.GRU or nn.LSTM computes this cell, in training too."""
    if cell.kind == "simple":
        return not cell.dropout and cell.activation in (_TANH, p.Activation("relu"))
    is_usual = (cell.activation, cell.gate_activation) == (_TANH, _SIGMOID)
    return not cell.dropout and is_usual and (cell.kind == "lstm" or cell.reset_after)
