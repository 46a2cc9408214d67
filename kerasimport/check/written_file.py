"""What the check asks of an export that is ready to run, whatever its format."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from kerasimport.ir import NDArray


class Operand(NamedTuple):
    """What stands before an output's last activations, which `heads_of` names."""

    functions: list[str]
    values: NDArray


class WrittenFile(Protocol):
    """Inputs and outputs are in the file's order and layout, and the states follow them."""

    subject: str  # What the report calls its results.

    def has(self, dtype: str) -> bool:
        """Whether it is known to compute in `dtype`."""

    def __call__(self, inputs: Sequence[NDArray]) -> list[NDArray]:
        """Raises DataError if it cannot run on these."""

    def before_activations(self, inputs: Sequence[NDArray]) -> dict[int, Operand]:
        """By the number of each output that has one. A KerasImportError becomes a warning."""

    def every_tensor(self, inputs: Sequence[NDArray]) -> list[NDArray]:
        """All that it computes, in any order and layout. A KerasImportError becomes a warning."""
