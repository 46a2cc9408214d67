"""Ops that step along axis 1 of (batch, time, ...) tensors."""

from collections.abc import Sequence
from typing import Generic, Literal, NamedTuple, TypeVar

from kerasimport.errors import ShapeError
from kerasimport.ir.nodes import Op
from kerasimport.ir.primitives.elementwise import Activation
from kerasimport.ir.primitives.loops import Loop
from kerasimport.ir.sizes import Shape
from kerasimport.ir.types import TensorType, check_same_shape, format_shape, same_size
from kerasimport.support.frozen import frozen

T = TypeVar("T")


@frozen
class Cell:
    """LSTM gates are ordered i, f, c, o and GRU gates z, r, h. With `reset_after` the bias has two rows."""

    kind: Literal["simple", "gru", "lstm"]
    activation: Activation
    gate_activation: Activation
    reset_after: bool = False
    dropout: float = 0.0  # Of the state, in training.

    @property
    def gates(self) -> int:
        return {"simple": 1, "gru": 3, "lstm": 4}[self.kind]

    @property
    def states(self) -> int:
        return 2 if self.kind == "lstm" else 1

    @property
    def has_usual_activations(self) -> bool:
        has_usual_gates = self.kind == "simple" or self.gate_activation.function == "sigmoid"
        return self.activation.function == "tanh" and has_usual_gates


class Direction(NamedTuple, Generic[T]):
    reverse: bool
    kernel: T
    recurrent_kernel: T
    bias: T
    states: Sequence[T]


class Recurrent(Op):
    """Runs a cell over one sequence in one direction or in both.

    Operands: x, the mask if `masked`, then each direction's kernel, recurrent kernel, bias and states.
    Results, for each direction: its outputs in the input's order if `sequences`, then its last states.
    A masked step keeps the states. It outputs zeros or, with `hold`, repeats the output before it.
    """

    cell: Cell
    reverse: tuple[bool, ...]
    sequences: bool
    masked: bool = False
    hold: bool = False

    def unpack(self, operands: Sequence[T]) -> tuple[T, T | None, list[Direction[T]]]:
        rest, count = operands[1 + self.masked :], 3 + self.cell.states
        groups = [rest[start : start + count] for start in range(0, len(rest), count)]
        directions = [
            Direction(reverse, group[0], group[1], group[2], group[3:])
            for reverse, group in zip(self.reverse, groups, strict=True)
        ]
        return operands[0], operands[1] if self.masked else None, directions

    def infer(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        x, mask, directions = self.unpack(inputs)
        if x.ndim != 3 or (mask and mask.ndim != 2):
            shapes = " with a mask ".join(format_shape(given.shape) for given in (x, mask) if given)
            raise ShapeError(f"the input must be (batch, time, features), but it is {shapes}")
        if mask:
            check_same_shape(mask.shape, x.shape[:2], "the sizes of the sequence and of its mask")
        results = []
        for direction in directions:
            units = direction.recurrent_kernel.shape[0]
            same_size(x.shape[2], direction.kernel.shape[0], "the features of the input and the kernel")
            for state in direction.states:
                wanted = x.shape[0], units
                check_same_shape(state.shape, wanted, "the sizes of an initial state and of the cell's")
            results += [x.with_shape((*x.shape[:2], units))] * self.sequences
            results += [x.with_shape((x.shape[0], units))] * self.cell.states
        return tuple(results)

    def spans(self, *inputs: TensorType) -> Shape:
        return inputs[0].shape[1:]


class Scan(Loop):
    """Runs `body` once per step, for recurrences that `Recurrent` cannot express.

    Operands: `carries` initial values, `sequences` tensors to step through, then values that every step
    reads whole. The body takes one of each, and gives the next carries and then the step's outputs.
    Results: the last carries, then the outputs stacked on axis 1 in the input's order.
    """

    sequences: int
    reverse: bool = False

    def infer(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        steps = inputs[self.carries].shape[1]
        for size in self.spans(*inputs):
            same_size(steps, size, "the lengths of sequences that are stepped through together")
        outputs = [tensor.type for tensor in self.body.outputs[self.carries :]]
        if not all(y.ndim for y in outputs):
            raise ShapeError("a step's output needs a batch axis")
        return *inputs[: self.carries], *(y.with_shape((y.shape[0], steps, *y.shape[1:])) for y in outputs)

    def spans(self, *inputs: TensorType) -> Shape:
        return tuple(x.shape[1] for x in inputs[self.carries : self.carries + self.sequences])
