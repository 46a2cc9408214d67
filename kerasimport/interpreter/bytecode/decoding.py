"""Turns bytecode into a Program as one Python version means it, if that version can have written it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kerasimport.errors import LimitError, UnsupportedError
from kerasimport.interpreter.bytecode.marshalled import BACKSLASH, SLASH, CodeObject, MisreadError, Reader
from kerasimport.interpreter.bytecode.opcodes import opcodes_of
from kerasimport.interpreter.bytecode.translation import Translator
from kerasimport.interpreter.program import JUMPS, Instruction, Program, Version
from kerasimport.interpreter.values import MOST_OBJECTS

_STAR, _DOUBLE_STAR, _GENERATOR = 0x04, 0x08, 0x20
_FIRST_WITH_ARGUMENT = 90  # Up to Python 3.5, the opcodes below it are one byte long.
_STATEMENTS = {
    "a `with` block": ("SETUP_WITH", "BEFORE_WITH", "LOAD_SPECIAL"),
    "a `try` block": ("SETUP_EXCEPT", "SETUP_FINALLY", "PUSH_EXC_INFO"),
    "a class definition": ("BUILD_CLASS", "LOAD_BUILD_CLASS"),
    "an assignment to a global": ("STORE_GLOBAL",),
    "an assignment to an attribute": ("STORE_ATTR",),
}


class RawInstruction(NamedTuple):
    """An instruction as Python wrote it. Its extended arguments and caches lie between `start` and `end`."""

    name: str
    arg: int
    start: int
    end: int


class Decoder:
    """Decodes a code object and those inside it, as one of the versions that `reader` serves."""

    def __init__(self, reader: Reader, version: Version) -> None:
        self.reader, self.version = reader, version
        self.has_dead_code = False
        self._programs: dict[CodeObject, Program] = {}

    def program(self, code: CodeObject) -> Program:
        if code not in self._programs:
            self._programs[code] = self._decode(code)
        return self._programs[code]

    def _decode(self, code: CodeObject) -> Program:
        natives = list(self._split(code))
        self._check_line_table(code)
        present = {native.name for native in natives}
        for statement, names in _STATEMENTS.items():
            if present.intersection(names):
                raise UnsupportedError(f"its function holds {statement}, which is not supported")
        instructions = self._translate(code, natives)
        live = _reachable(instructions)
        _check_returns(instructions, live)
        _check_keywords(instructions, live)
        # Compilers leave a few jumps and a `return None` behind a return.
        self.has_dead_code |= any(
            op not in ("jump", "return", "pop", "leave_loop") and (op, arg) != ("constant", None)
            for index, (op, arg, _) in enumerate(instructions)
            if index not in live
        )
        size = sum(arg.size if isinstance(arg, Program) else 1 for _, arg, _ in instructions) + 1
        _check_size(size)
        star, double_star = bool(code.flags & _STAR), bool(code.flags & _DOUBLE_STAR)
        if code.positional + code.keyword_only + star + double_star + code.free > len(code.variables):
            raise MisreadError
        return Program(
            code.name, code.variables, code.positional, code.keyword_only, star, double_star, code.free,
            bool(code.flags & _GENERATOR), instructions, size,
        )  # fmt: skip

    def _translate(self, code: CodeObject, natives: Sequence[RawInstruction]) -> tuple[Instruction, ...]:
        translator = Translator(code, self.version, self._constant)
        instructions, indices = translator.prologue(), {}
        for native in natives:
            indices[native.start] = len(instructions)
            try:
                instructions += translator.translate(native.name, native.arg, native.end)
            except IndexError:
                raise MisreadError from None
            _check_size(len(instructions))
        if any(op in JUMPS and arg not in indices for op, arg, _ in instructions):
            raise MisreadError
        return tuple(
            each._replace(arg=indices[each.arg]) if each.op in JUMPS else each for each in instructions
        )

    def _constant(self, value: object) -> object:
        return self.program(value) if isinstance(value, CodeObject) else value

    def _split(self, code: CodeObject) -> Iterator[RawInstruction]:
        table, data = opcodes_of(self.version), code.bytecode
        start = position = extension = 0
        while position < len(data):
            opcode = self._opcode(data, position)
            if opcode not in table:
                raise MisreadError
            name, caches = table[opcode]
            width = 1 if self.version >= (3, 6) else 2 * (opcode >= _FIRST_WITH_ARGUMENT)
            after = position + 1 + width
            operand = data[position + 1 : after]
            self.reader.suspect(operand, code.offset + position + 1)
            arg = extension << 8 * width | int.from_bytes(operand, "little")
            position = after + 2 * caches
            if position > len(data) or any(data[after:position]) or arg >= 2**31:
                raise MisreadError
            extension = arg if name == "EXTENDED_ARG" else 0
            if name != "EXTENDED_ARG":
                yield RawInstruction(name, arg, start, position)
                start = position

    def _opcode(self, data: bytes, position: int) -> int:
        """Where a slash is an opcode too, the backslash has caches (3.14), or is not for functions (3.13)."""
        if not self.reader.repairing or data[position] != SLASH:
            return data[position]
        has_cache = data[position + 2 : position + 4] == b"\0\0"
        return SLASH if SLASH in opcodes_of(self.version) and not has_cache else BACKSLASH

    def _check_line_table(self, code: CodeObject) -> None:
        """3.10 counts jumps in other units than 3.9, and alone has a line table that spans all the code."""
        if (3, 8) <= self.version <= (3, 10):
            steps = code.line_table[::2]
            lost = (BACKSLASH - SLASH) * steps.count(SLASH) if self.reader.repairing else 0
            short = len(code.bytecode) - sum(steps)
            # Earlier, only dropped statements bring a table to the end, and a body's first step is empty.
            fits = short <= lost if self.version == (3, 10) else short > 0 or steps[:1] == b"\0"
            if short < 0 or not fits:
                raise MisreadError


def _reachable(instructions: Sequence[Instruction]) -> dict[int, int]:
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


def _check_size(instructions: int) -> None:
    if instructions > MOST_OBJECTS:
        raise LimitError(f"its function has over {MOST_OBJECTS:,} instructions")


def _check_returns(instructions: Sequence[Instruction], depths: dict[int, int]) -> None:
    """Only the iterators of loops may lie under a result. This tells 3.5's BUILD_MAP from 3.4's."""
    loop_ends: list[int] = []
    for index, (op, arg, _) in enumerate(instructions):
        while loop_ends and loop_ends[-1] <= index:
            loop_ends.pop()
        if op == "next":
            loop_ends.append(arg if arg > index or not loop_ends else loop_ends[-1])
        elif op == "return" and depths.get(index, 0) > 1 + len(loop_ends):
            raise MisreadError


def _check_keywords(instructions: Sequence[Instruction], depths: dict[int, int]) -> None:
    """A keyword is a constant text. This tells where 3.5 and 3.4 put what follows `*` in a call."""
    starts: dict[int, Instruction] = {}  # By depth, the instruction that began the latest value there.
    for index, depth in sorted(depths.items()):
        op, shape, _ = starts[depth] = instructions[index]
        if op == "call" and shape.star and shape.pairs:
            keyword = starts.get(depth - shape.size + shape.slots + shape.star_first)
            if keyword is None or keyword.op != "constant" or not isinstance(keyword.arg, str):
                raise MisreadError
