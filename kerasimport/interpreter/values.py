"""The values that a replay makes besides plain data and tensors, and the bounds on all of them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from kerasimport.errors import LimitError
from kerasimport.interpreter.program import NOTHING, Program

MOST_STEPS = 200_000
TENSOR_OP_STEPS = 40  # So a function builds 5,000 tensor operations at most.
MOST_OBJECTS = 50_000  # Of one function's code, with every back-reference counted at its full size.
MOST_BITS = 1024
DEEPEST = 32


@dataclass(eq=False)
class ClosureCell:
    """A variable that an inner function shares."""

    value: object = field(default=NOTHING, repr=False)


@dataclass(eq=False)
class Function:
    program: Program = field(repr=False)
    defaults: tuple[object, ...] = field(default=(), repr=False)
    closure: tuple[ClosureCell, ...] = field(default=(), repr=False)
    keyword_defaults: dict[str, object] = field(default_factory=dict, repr=False)


@dataclass(frozen=True)
class DottedName:
    """A module, or something in one, by its dotted path. Nothing is ever imported."""

    path: str


@dataclass(frozen=True)
class Builtin:
    name: str


@dataclass(frozen=True)
class SavedName:
    """A function of which the file holds only the name."""

    name: str
    module: str = ""


@dataclass(eq=False)
class Method:
    owner: object = field(repr=False)
    name: str


@dataclass(eq=False)
class DefinedFunction:
    """A callable that the user gave in `defines`: the only code of others that a replay calls."""

    name: str
    function: Callable[..., object]


class DefinedText(str):
    """Text that the user gave in `defines`. Used as a module or a function, it names one."""

    __slots__ = ()


class UnknownText:
    """Formatted text that is not worked out. It may be printed, raised or given as a `name`."""


class Budget:
    """Bounds the time and the memory of one replay."""

    def __init__(self, steps: int = MOST_STEPS, deepest: int = DEEPEST) -> None:
        self.spent, self._steps, self._depth, self._deepest = 0, steps, 0, deepest

    @property
    def is_spent(self) -> bool:
        return self.spent > self._steps

    def spend(self, steps: int) -> None:
        if self.spent + steps <= self._steps:
            self.spent += max(steps, 0)
        else:
            self.spent += min(steps, self._steps // 16 + 1)  # A script may go on without one huge value.
            raise LimitError(f"its function takes over {self._steps:,} steps")

    @contextmanager
    def deeper(self) -> Iterator[None]:
        """Around a call, or a step of a generator."""
        self._depth += 1
        try:
            if self._depth > self._deepest:
                raise LimitError(f"its function nests calls over {self._deepest} deep")
            yield
        finally:
            self._depth -= 1

    def weigh(self, value: object) -> None:
        """Pay for a walk through `value`. One list may stand in another many times, or in itself."""
        pending = [(value, 0)]
        while pending:
            item, depth = pending.pop()
            if depth > DEEPEST:
                raise LimitError(f"its function nests values over {DEEPEST} deep")
            if isinstance(item, dict):
                item = [*item, *item.values()]
            elif isinstance(item, slice):
                item = item.start, item.stop, item.step
            if isinstance(item, list | tuple | set | frozenset):
                self.spend(len(item))
                pending += [(inner, depth + 1) for inner in item]
            elif isinstance(item, str | bytes | range):
                self.spend(len(item) // (1 if isinstance(item, range) else 64))
