"""One call of a function: its variables, its stack, and what each instruction does to them."""

from collections.abc import Generator
from typing import Protocol

from kerasimport.errors import UnsupportedError
from kerasimport.interpreter.failures import failure, natively
from kerasimport.interpreter.names import Names
from kerasimport.interpreter.program import NOTHING, CallShape, Instruction, Program
from kerasimport.interpreter.semantics import Semantics
from kerasimport.interpreter.values import ClosureCell, Function, UnknownText


class Machine(Protocol):
    """What the frames of one replay share. It knows every kind of value that has attributes or is called."""

    names: Names

    @property
    def python(self) -> Semantics: ...

    def attribute(self, owner: object, name: str) -> object: ...

    def call(self, callee: object, /, *args: object, **kwargs: object) -> object: ...


class Operations:
    """What the instructions of every front end do with the values on the stack."""

    def __init__(self, machine: Machine) -> None:
        self._machine, self._python = machine, machine.python

    def _results(self, instruction: Instruction, taken: list[object]) -> list[object]:
        """What an instruction leaves on the stack in place of the values that it takes."""
        op, arg, number = instruction
        machine, python = self._machine, self._python
        match op:
            case "attribute":
                return [machine.attribute(taken[0], arg)]
            case "import_from":
                return [taken[0], machine.attribute(taken[0], arg)]
            case "copy":
                return [*taken, taken[0]]
            case "swap":
                taken[0], taken[-1] = taken[-1], taken[0]
                return taken
            case "in_place":
                return [python.update(arg, *taken)]
            case "unary" | "binary":
                return [python.operate(arg, *taken)]
            case "store_item":
                python.store(taken[1], taken[2], taken[0])
            case "delete_item":
                python.delete(*taken)
            case "build":
                return [self._build(arg, taken)]
            case "concatenate":
                whole = self._build("list" if arg == "tuple" else arg, [])
                for part in taken:
                    self._collect(whole, "all", part)
                return [self._build(arg, whole) if isinstance(whole, list) else whole]
            case "collect":
                self._collect(taken[0], arg, *taken[number:])
                return taken[:number]
            case "unpack":
                return self._unpack(python.items(taken[0]), number, arg)[::-1]
            case "iterate":
                return [python.iterate(taken[0])]
            case "function" if isinstance(taken[0], Program):
                return [Function(taken[0])]
            case "attach" if isinstance(taken[-1], Function):
                return [self._attach(taken[-1], arg, taken[:-1])]
            case "call":
                return [self._call(arg, taken)]
            case "raise":
                raise UnsupportedError("its function raises an exception for these inputs")
            case _ if op != "pop":
                raise failure(f"{op} is applied to the wrong kind of value")
        return []

    def _build(self, kind: str, items: list[object]) -> object:
        python = self._python
        match kind:
            case "list":
                return items
            case "tuple" | "slice":
                return python.built(tuple(items) if kind == "tuple" else natively(slice, *items))
            case "set":
                return set(map(python.key, items))
            case "dict":
                return dict(zip(map(python.key, items[::2]), items[1::2], strict=True))
            case "keyed dict":
                return natively(dict, zip(self._keys(items[-1]), items[:-1], strict=True))
            case "text":
                return python.format("{}" * len(items), "{}", "{}", items)
        return UnknownText()

    def _keys(self, keys: object) -> list[object]:
        return list(map(self._python.key, self._python.items(keys)))

    def _collect(self, whole: object, how: str, *added: object) -> None:
        python = self._python
        match whole, how, added:
            case list(), "one" | "all", [part]:
                whole += [part] if how == "one" else python.items(part)
            case set(), "one", [item]:
                whole.add(python.key(item))
            case set(), "all", [part]:
                whole.update(self._keys(list(part) if isinstance(part, set | frozenset) else part))
            case dict(), "item", [key, value]:
                whole[python.key(key)] = value
            case dict(), "all", [dict(part)]:
                python.budget.spend(len(part))
                whole |= part
            case _:
                raise failure(f"a {type(added[0]).__name__} cannot be added to a {type(whole).__name__}")

    def _unpack(self, items: list[object], count: int, starred: int | None) -> list[object]:
        if starred is not None and len(items) >= count - 1:
            end = len(items) - (count - 1 - starred)
            return [*items[:starred], items[starred:end], *items[end:]]
        if len(items) != count:
            raise failure(f"{len(items)} values are unpacked into {count} names")
        return items

    def _attach(self, function: Function, part: str, values: list[object]) -> Function:
        match part:
            case "defaults" | "loose_defaults":
                function.defaults = tuple(self._python.items(values[0] if part == "defaults" else values))
            case "keyword_defaults":
                self._collect(function.keyword_defaults, "all", values[0])
            case "loose_keyword_defaults":
                self._collect(function.keyword_defaults, "all", self._build("dict", values))
            case "closure":
                cells = self._python.items(values[0])
                function.closure = tuple(cell for cell in cells if isinstance(cell, ClosureCell))
        return function

    def _call(self, shape: CallShape, taken: list[object]) -> object:
        slots, pairs, (names, star, double_star) = shape.split(taken)
        keywords: dict[str, object] = {}
        self._collect(keywords, "all", self._build("dict", pairs))
        if names is not NOTHING:
            first = len(slots) - len(self._keys(names))
            self._collect(keywords, "all", self._build("keyed dict", [*slots[first:], names]))
            del slots[first:]
        if star is not NOTHING:
            slots += self._python.items(star)
        if double_star is not NOTHING:
            self._collect(keywords, "all", double_star)
        if not slots or not all(isinstance(name, str) for name in keywords):
            raise failure("a call has no function, or a keyword that is no text")
        return self._machine.call(*slots, **keywords)


class Frame(Operations):
    """For a program that jumps, and keeps its variables in numbered slots."""

    def __init__(self, machine: Machine, program: Program, variables: list[object]) -> None:
        super().__init__(machine)
        self._program, self._variables = program, variables

    def run(self) -> Generator[object, None, object]:
        """Yields what the function yields, and returns what it returns."""
        stack: list[object] = []
        loops: list[tuple[int, int]] = []  # Up to Python 3.7, `break` finds its target and depth here.
        index = 0
        while True:
            self._python.budget.spend(1)
            instruction = self._program.instructions[index]
            op, arg, _ = instruction
            index += 1
            match op:
                case "return":
                    return stack.pop()
                case "yield":
                    yield stack.pop()
                    stack.append(None)
                case "jump":
                    index = arg
                case "jump_if" | "jump_unless":
                    index = arg if self._python.truth(stack.pop()) == (op == "jump_if") else index
                case "next":
                    stack.append(self._python.advance(stack[-1]))
                    if stack[-1] is NOTHING:
                        del stack[-2:]
                        index = arg
                case "enter_loop":
                    loops.append((arg, len(stack)))
                case "leave_loop" | "break" if not loops or (op == "break" and len(stack) < loops[-1][1]):
                    raise failure("it leaves a loop that it is not in")
                case "leave_loop":
                    loops.pop()
                case "break":
                    index, depth = loops.pop()
                    del stack[depth:]
                case _:
                    kept = len(stack) - instruction.effect[0]
                    stack[kept:] = self._results(instruction, stack[kept:])

    def _results(self, instruction: Instruction, taken: list[object]) -> list[object]:
        (op, arg, _), machine, variables = instruction, self._machine, self._variables
        match op:
            case "constant":
                return [arg]
            case "load" | "load_cell":
                value = self._cell(arg).value if op == "load_cell" else variables[arg]
                if value is NOTHING:
                    raise failure(f"{self._program.variables[arg]!r} is read before it is assigned")
                return [value]
            case "take":
                value, variables[arg] = variables[arg], NOTHING
                return [value]
            case "store" | "delete":
                variables[arg] = taken[0] if taken else NOTHING
            case "make_cell":
                variables[arg] = ClosureCell(variables[arg])
            case "store_cell":
                self._cell(arg).value = taken[0]
            case "global":
                return [machine.names.of_global(arg)]
            case "import":
                return [machine.names.of_import(arg, *taken)]
            case _:
                return super()._results(instruction, taken)
        return []

    def _cell(self, slot: int) -> ClosureCell:
        if not isinstance(cell := self._variables[slot], ClosureCell):
            raise failure(f"{self._program.variables[slot]!r} is no variable that functions share")
        return cell
