"""What flows along the edges of a trace, beside tensors and lists of them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeAlias

from kerasimport.dialects.tensor_lists import TensorList
from kerasimport.errors import UnsupportedError
from kerasimport.ir import Tensor
from kerasimport.ops import Vocabulary

_MOST_NAMED = 20
_HINTS = {
    "XlaCallModule": "It holds a program that JAX compiled. Open the .keras file instead",
}


@dataclass(frozen=True)
class Failure:
    """Stands for a value that cannot be computed. It matters only if a result needs it."""

    cause: str = ""
    unknown: frozenset[tuple[str, str]] = frozenset()  # Ops that the table lacks, and where each is.

    @classmethod
    def among(cls, values: Iterable[object]) -> "Failure | None":
        failures = [value for value in values if isinstance(value, Failure)]
        if len(failures) < 2:
            return failures[0] if failures else None
        causes = [failure.cause for failure in failures if failure.cause]
        return cls("".join(causes[:1]), frozenset().union(*(failure.unknown for failure in failures)))

    def __str__(self) -> str:
        places = dict(sorted(self.unknown, reverse=True))
        named = [f"{op:.60}" + f" (in {places[op]:.100})" * bool(places[op]) for op in sorted(places)]
        listed = f"its trace has ops that are not supported: {', '.join(named[:_MOST_NAMED])}" * bool(named)
        return ". ".join(filter(None, [listed, *map(_HINTS.get, sorted(places)), self.cause]))


class FailedTraceError(UnsupportedError):
    def __init__(self, failure: Failure) -> None:
        super().__init__(str(failure))
        self.failure = failure


class UnmatchedTraceError(UnsupportedError):
    """No trace is known to be that of one call of a layer. The whole model's may still serve."""


@dataclass(eq=False)
class VariableCell:
    """A resource variable. Its value is declared as a weight when it is first read."""

    name: str
    declare: Callable[[], Tensor]
    stored: Tensor | None = None
    assigned: Tensor | Failure | None = None

    def read(self) -> Tensor | Failure:
        if self.assigned is not None:
            return self.assigned
        self.stored = self.declare() if self.stored is None else self.stored
        return self.stored


@dataclass(eq=False)
class LookupTable:
    """Each key's id in `vocabulary` is its row in `values`, counted from 1."""

    vocabulary: Vocabulary | None = None
    values: Tensor | None = None


@dataclass(frozen=True)
class Asset:
    """A file in the SavedModel's own folder."""

    read: Callable[[], bytes]


Value: TypeAlias = Tensor | TensorList | VariableCell | LookupTable | Asset | Failure
