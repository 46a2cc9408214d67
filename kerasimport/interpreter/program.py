"""A function as instructions for one small stack machine, whichever Python compiled it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from kerasimport.interpreter.bytecode.marshalled import MisreadError

# What stands in an unbound variable, and in the spare slot of a call from Python 3.11 on.
NOTHING: Any = type("Nothing", (), {"__repr__": lambda self: "nothing"})()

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

    def split(self, values: Sequence[Any]) -> tuple[list[Any], list[Any], Any, Any, Any]:
        """The callee with its arguments, the pairs, the names, and what follows `*` and `**`."""
        end = self.slots + 2 * self.pairs
        if self.star_first:
            values = [
                *values[: self.slots],
                *values[self.slots + 1 : end + 1],
                values[self.slots],
                *values[end + 1 :],
            ]
        rest = iter(values[end:])
        names, star, double_star = (next(rest) if present else NOTHING for present in self[2:5])
        slots = [value for value in values[: self.slots] if value is not NOTHING]
        return slots, list(values[self.slots : end]), names, star, double_star


class Instruction(NamedTuple):
    op: str
    arg: Any = None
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

    def walk(self) -> Iterator[Program]:
        yield self
        for instruction in self.instructions:
            if isinstance(instruction.arg, Program):
                yield from instruction.arg.walk()


def reachable(instructions: Sequence[Instruction]) -> dict[int, int]:
    """The stack's depth before each instruction that can run. Every path to one must agree on it."""
    depths: dict[int, int] = {}
    pending = [(0, 0)]
    while pending:
        index, depth = pending.pop()
        if index >= len(instructions) or depths.get(index, depth) != depth:
            raise MisreadError
        if index in depths:
            continue
        depths[index], instruction = depth, instructions[index]
        takes, leaves = instruction.effect
        if takes > depth:
            raise MisreadError
        after = depth - takes + leaves
        if instruction.op == "next":  # An exhausted iterator leaves the stack.
            pending += [(index + 1, after), (instruction.arg, depth - 1)]
        else:
            pending += [(successor, after) for successor in instruction.successors(index)]
    return depths
