"""What a function may need to know of the layer that calls it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NoReturn, TypeVar

from kerasimport.errors import UnsupportedError
from kerasimport.ir import DType, Graph, Tensor
from kerasimport.ir.primitives import Identity
from kerasimport.limits import Limits
from kerasimport.spec.writer import Writer
from kerasimport.support.structures import leaves

T = TypeVar("T")


class ArgumentError(UnsupportedError):
    """A function's refusal of its arguments, to which the table adds the function's name."""


def _refuse_layer(*_call: object) -> NoReturn:
    raise UnsupportedError("a layer can be made only inside another")


@dataclass
class Context:
    """One call of one layer. `writer` answers what the Keras that wrote the file did."""

    writer: Writer
    dtype: DType
    training: bool
    warn: Callable[[str], None]
    limits: Limits = field(default_factory=Limits)
    # From a layer as Keras would save it, and the arguments of its call, to its outputs.
    call_layer: Callable[[dict[str, Any], list[Any], dict[str, Any]], Any] = field(default=_refuse_layer)
    size_numbers: Iterator[int] = field(default_factory=count)  # To name the sizes that the data decides.
    follows_numpy: bool = False  # Within `np.*`, whichever backend the writer had.
    caveats: dict[Tensor, tuple[str, bool]] = field(default_factory=dict)

    def with_caveat(self, x: Tensor, message: str, fatal: bool = False) -> Tensor:
        """`x`, whose use in the layer's result deserves a warning, or a refusal if `fatal`."""
        marked = Identity()(x)
        self.caveats[marked] = message, fatal
        return marked

    def settle(self, result: T) -> T:
        """Raise the caveats that `result` depends on. Those of a discarded training branch do not count."""
        if self.caveats:
            used = Graph((), leaves(result, Tensor)).uses
            for tensor, (message, fatal) in self.caveats.items():
                if tensor in used and fatal:
                    raise UnsupportedError(message)
                if tensor in used:
                    self.warn(message)
        return result

    @property
    def backend_is_guessed(self) -> bool:
        return any(rival.backend != self.writer.release.backend for rival in self.writer.rivals)

    def on_jax(self) -> bool:
        """For a function on which JAX and TensorFlow disagree. Ask only where that changes the numbers."""
        if self.follows_numpy:
            return True
        backend = self.writer.release.backend
        if self.writer.leaves_edge_cases_to_backend and backend not in ("jax", "tensorflow"):
            raise ArgumentError(
                f"Keras's backends disagree on this call, and {backend}'s result is not known"
            )
        return self.writer.computes_with_jax

    def likely_on_jax(self, oddity: str) -> bool:
        """For a call whose result on TensorFlow is so odd that hardly a model there can hold it."""
        if self.backend_is_guessed:
            self.warn(
                f"the file names no backend. Assumed: JAX, since TensorFlow {oddity}. "
                'If it was TensorFlow, pass --backend tensorflow or backend="tensorflow"'
            )
            return True
        return self.on_jax()

    @property
    def surely_on_jax(self) -> bool:
        """For values that TensorFlow rejects or leaves undefined, which are not worth a doubt."""
        return not self.follows_numpy and self.writer.undoubted.computes_with_jax

    def on_tensorflow_1(self, name: str) -> bool:
        """For a function that TensorFlow 2 changed. Ask only where the answer changes the numbers."""
        first = self.writer.runs_tensorflow_1
        if self.writer.may_run_either_tensorflow:
            assumed, other = (1, "2.3.0-tf") if first else (2, "2.1.6-tf")
            self.warn(
                f"{name} differs between TensorFlow 1 and 2, and this Keras ran on both. "
                f"Assumed: TensorFlow {assumed}. If it was the other, pass --keras-version {other}"
            )
        return first
