"""The interpreter's own form of a function: instructions for one small stack machine.

A front end makes a Program, whatever it reads. It must keep every index in range, and give the stack the same
depth on each path to an instruction. Which values meet there is checked as the program is replayed.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, Final, NamedTuple, TypeAlias, TypeVar

T = TypeVar("T")
Version: TypeAlias = tuple[int, int]  # Of Python.


class Nothing(Enum):
    """What stands in an unbound variable, and in the spare slot of a call."""

    NOTHING = None


NOTHING: Final = Nothing.NOTHING

# The ops whose `arg` is the index of an instruction.
JUMPS = frozenset({"jump", "jump_if", "jump_unless", "next", "enter_loop"})
_ENDS = frozenset({"jump", "return", "raise", "break"})
# How many values an op takes from the stack and leaves on it, where that is fixed.
_EFFECTS = {
    **dict.fromkeys(["constant", "global", "load", "load_cell", "take"], (0, 1)),
    **dict.fromkeys(["delete", "make_cell", "jump", "enter_loop", "leave_loop", "break"], (0, 0)),
    **dict.fromkeys(["pop", "store", "store_cell", "jump_if", "jump_unless", "return"], (1, 0)),
    **dict.fromkeys(["attribute", "unary", "iterate", "function", "yield"], (1, 1)),
    **dict.fromkeys(["binary", "in_place", "import"], (2, 1)),
    **dict.fromkeys(["next", "import_from"], (1, 2)),
    "store_item": (3, 0),
    "delete_item": (2, 0),
}


class CallShape(NamedTuple):
    """What a call finds on the stack, from the bottom up."""

    slots: int  # The callee, any spare slot, and the arguments' values.
    pairs: int = 0  # Keywords, each as a name and a value.
    names: bool = False  # A tuple that names the last of the slots.
    star: bool = False
    double_star: bool = False
    star_first: bool = False  # Python 3.5 puts what follows `*` under the pairs.

    @property
    def size(self) -> int:
        return self.slots + 2 * self.pairs + self.names + self.star + self.double_star

    def split(self, values: Sequence[T]) -> tuple[list[T], list[T], list[T | Nothing]]:
        """The callee with its arguments; the pairs; and the names with what follows `*` and `**`."""
        rest = list(values[self.slots :])
        if self.star_first:
            rest.insert(2 * self.pairs, rest.pop(0))
        last = iter(rest[2 * self.pairs :])
        slots = [value for value in values[: self.slots] if value is not NOTHING]
        return slots, rest[: 2 * self.pairs], [next(last) if present else NOTHING for present in self[2:5]]


class Instruction(NamedTuple):
    op: str
    arg: Any = None  # By the op: a constant, a name, an operator, an index or a CallShape.
    number: int = 0  # How many values it takes or gives, or how deep in the stack it reaches.

    @property
    def effect(self) -> tuple[int, int]:
        """How many values it takes from the stack, and how many it leaves."""
        match self.op:
            case "build" | "concatenate":
                return self.number, 1
            case "copy":
                return self.number, self.number + 1
            case "swap":
                return self.number, self.number
            case "collect":
                return self.number + 1 + (self.arg == "item"), self.number
            case "unpack":
                return 1, self.number
            case "attach":
                return self.number + 1, 1
            case "raise":
                return self.number, 0
            case "call":
                return self.arg.size, 1
        return _EFFECTS[self.op]

    def successors(self, index: int) -> list[int]:
        return [index + 1] * (self.op not in _ENDS) + [self.arg] * (self.op in JUMPS)


@dataclass(frozen=True)
class Program:
    name: str
    variables: tuple[str, ...]  # Arguments first, free variables last.
    positional: int
    keyword_only: int
    star: bool
    double_star: bool
    free: int
    is_generator: bool
    instructions: tuple[Instruction, ...]
    size: int = field(default=0, compare=False)  # The instructions, with those of inner functions.

    @property
    def parameters(self) -> tuple[str, ...]:
        """Those that can be given by keyword."""
        return self.variables[: self.positional + self.keyword_only]

    @property
    def free_variables(self) -> tuple[str, ...]:
        return self.variables[len(self.variables) - self.free :]

    def walk(self) -> Iterator[Program]:
        yield self
        for instruction in self.instructions:
            if isinstance(instruction.arg, Program):
                yield from instruction.arg.walk()
