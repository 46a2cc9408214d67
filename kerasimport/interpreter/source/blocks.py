"""What source adds to the interpreter's program form: places, and instructions that hold blocks of others.

Bytecode jumps. Source keeps its structure, so that both sides of a branch can be replayed and joined.
"""

import ast
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from kerasimport.interpreter.program import Instruction, Program

Block: TypeAlias = tuple[Instruction, ...]
YIELDED = "<items>"  # The variable that gathers what a generator or a comprehension gives.
LATER = "<later>"  # A builtin that calls a generator function when its first item is wanted.
ROUND_OF_PYTHON_2 = "<round>"  # A builtin that rounds halves away from zero.
_LONGEST_CONSTRUCT = 70


@dataclass(frozen=True)
class Place:
    file: str
    cell: int = 0
    line: int = 0
    column: int = 0
    node: ast.AST | None = field(default=None, compare=False, repr=False)

    @property
    def construct(self) -> str:
        text = ast.unparse(self.node).partition("\n")[0] if self.node else ""
        return text if len(text) <= _LONGEST_CONSTRUCT else f"{text[: _LONGEST_CONSTRUCT - 3]}..."

    def __str__(self) -> str:
        return self.file + f", cell {self.cell}" * bool(self.cell) + f", line {self.line}" * bool(self.line)


class FunctionBody(NamedTuple):
    program: Program
    place: Place
    mentions: frozenset[str]  # Every name and attribute in its body.


class LoopBlock(NamedTuple):
    head: Block  # Binds a `for`'s item, or gives a `while`'s condition.
    body: Block
    otherwise: Block = ()


class Handler(NamedTuple):
    kinds: frozenset[str]
    body: Block

    def takes(self, kind: str) -> bool:
        lookup = kind in ("KeyError", "IndexError") and "LookupError" in self.kinds
        return lookup or not self.kinds.isdisjoint((kind, "Exception", "BaseException"))


class TryBlock(NamedTuple):
    body: Block
    handlers: tuple[Handler, ...]
    otherwise: Block
    last: Block


class Statement(NamedTuple):
    """One of a file's top level."""

    body: Block
    place: Place
    names: frozenset[str]  # Those that it may bind.
