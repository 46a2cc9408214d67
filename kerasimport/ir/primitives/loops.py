"""Ops that run a graph again and again."""

from kerasimport.ir.graph import Graph
from kerasimport.ir.nodes import Op
from kerasimport.ir.sizes import Shape
from kerasimport.ir.types import TensorType


class Loop(Op):
    """`body` has an input for each operand. The first `carries` pass from each trip to the next."""

    body: Graph
    carries: int


class While(Loop):
    """Runs `body` as long as the first carry, a scalar flag, is true. More than `most_trips` are an error.

    Operands: the carries, then values that every trip reads. The body gives the next carries, and the op
    gives the last.
    """

    most_trips: int

    def infer(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        return inputs[: self.carries]

    def spans(self, *inputs: TensorType) -> Shape:
        return ()
