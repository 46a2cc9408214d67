"""A cell that the user's source defines."""

from dataclasses import dataclass

from kerasimport import Layer, Tensor, ops
from kerasimport.errors import UnsupportedError


@dataclass(frozen=True)
class CustomCell:
    rnn: Layer
    cell: Layer
    first_states: list[Tensor]
    constants: list[Tensor]

    @property
    def state_shapes(self) -> list[ops.Shape]:
        return [state.shape[1:] for state in self.first_states]

    def step(self, x: Tensor, states: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        y, *after = ops.tensors_in(
            self.cell(x, states, **{"constants": self.constants} if self.constants else {})
        )
        if len(after) != len(states):
            raise UnsupportedError(f"its cell must give one output and {len(states)} states")
        return y, after

    def run(
        self, x: Tensor, states: list[Tensor], mask: Tensor | None, reverse: bool, hold: bool
    ) -> tuple[Tensor, list[Tensor]]:
        repeats = mask is not None and hold and not self.rnn.get("unroll")
        return ops.rnn(
            self.step, x, states, mask, reverse, hold, repeats and self.rnn.writer.repeats_state_when_masked
        )
