"""One call of a function: its variables, its stack, and what each instruction does to them."""

from __future__ import annotations

from collections.abc import Generator
from typing import TYPE_CHECKING, Any

from kerasimport.errors import UnsupportedError
from kerasimport.interpreter.program import NOTHING, CallShape, Instruction, Program
from kerasimport.interpreter.values import Cell, Function, Message

if TYPE_CHECKING:
    from kerasimport.interpreter.replay import Replay


class Frame:
    def __init__(self, replay: Replay, program: Program, variables: list[Any]) -> None:
        self._replay, self._python = replay, replay.python
        self._program, self._variables = program, variables
        self._stack: list[Any] = []

    def run(self) -> Generator[Any, None, Any]:
        """Yields what the function yields, and returns what it returns."""
        stack, index = self._stack, 0
        loops: list[tuple[int, int]] = []  # Up to Python 3.7, `break` finds its target and depth here.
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
                    stack.append(next(stack[-1], NOTHING))
                    if stack[-1] is NOTHING:
                        del stack[-2:]
                        index = arg
                case "enter_loop":
                    loops.append((arg, len(stack)))
                case "leave_loop":
                    loops.pop()
                case "break":
                    index, depth = loops.pop()
                    del stack[depth:]
                case _:
                    kept = len(stack) - instruction.effect[0]
                    stack[kept:] = self._results(instruction, stack[kept:])

    def _results(self, instruction: Instruction, taken: list[Any]) -> list[Any]:
        """What an instruction leaves on the stack in place of the values that it takes."""
        (op, arg, number), replay, python, variables = (
            instruction,
            self._replay,
            self._python,
            self._variables,
        )
        match op:
            case "constant":
                return [arg]
            case "load" | "load_cell":
                value = variables[arg].value if op == "load_cell" else variables[arg]
                if value is NOTHING:
                    raise NameError(f"{self._program.variables[arg]!r} is read before it is assigned")
                return [value]
            case "take":
                value, variables[arg] = variables[arg], NOTHING
                return [value]
            case "store" | "delete":
                variables[arg] = taken[0] if taken else NOTHING
            case "make_cell":
                variables[arg] = Cell(variables[arg])
            case "store_cell" if isinstance(variables[arg], Cell):
                variables[arg].value = taken[0]
            case "global":
                return [replay.names.of_global(arg)]
            case "attribute":
                return [replay.attribute(taken[0], arg)]
            case "import":
                return [replay.imported(arg, *taken)]
            case "import_from":
                return [taken[0], replay.attribute(taken[0], arg)]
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
                self._delete(*taken)
            case "build":
                return [self._build(arg, taken)]
            case "concatenate":
                whole = self._build("list" if arg == "tuple" else arg, [])
                for part in taken:
                    self._collect(whole, "all", part)
                return [python.built(tuple(whole)) if arg == "tuple" else whole]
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
                raise TypeError(f"{op} is applied to the wrong kind of value")
        return []

    def _delete(self, container: Any, key: Any) -> None:
        if not isinstance(container, list | dict):
            raise TypeError("only a list or a dict can lose an item")
        self._python.budget.spend(len(container) // 16)
        del container[self._python.index(key) if isinstance(container, list) else self._python.key(key)]

    def _build(self, kind: str, items: list[Any]) -> Any:
        python = self._python
        match kind:
            case "list":
                return items
            case "tuple" | "slice":
                return python.built(tuple(items) if kind == "tuple" else slice(*items))
            case "set":
                return set(map(python.key, items))
            case "dict":
                return dict(zip(map(python.key, items[::2]), items[1::2], strict=True))
            case "keyed dict":
                return dict(zip(python.key(items[-1]), items[:-1], strict=True))
            case "text":
                return python.format("{}" * len(items), "{}", "{}", items)
        return Message()

    def _collect(self, whole: Any, how: str, *added: Any) -> None:
        python = self._python
        match whole, how, added:
            case list(), "one" | "all", [part]:
                whole += [part] if how == "one" else python.items(part)
            case set(), "one", [item]:
                whole.add(python.key(item))
            case set(), "all", [part]:
                whole |= set(python.key(part if isinstance(part, set | frozenset) else python.items(part)))
            case dict(), "item", [key, value]:
                whole[python.key(key)] = value
            case dict(), "all", [dict(part)]:
                python.budget.spend(len(part))
                whole |= part
            case _:
                raise TypeError("these values cannot be collected")

    def _unpack(self, items: list[Any], count: int, starred: int | None) -> list[Any]:
        if starred is not None and len(items) >= count - 1:
            end = len(items) - (count - 1 - starred)
            return [*items[:starred], items[starred:end], *items[end:]]
        if len(items) != count:
            raise ValueError(f"{len(items)} values are unpacked into {count} names")
        return items

    def _attach(self, function: Function, part: str, values: list[Any]) -> Function:
        match part:
            case "defaults" | "loose_defaults":
                function.defaults = tuple(self._python.items(values[0] if part == "defaults" else values))
            case "keyword_defaults":
                self._collect(function.keyword_defaults, "all", values[0])
            case "loose_keyword_defaults":
                function.keyword_defaults = self._build("dict", values)
            case "closure":
                function.closure = tuple(self._python.items(values[0]))
        return function

    def _call(self, shape: CallShape, taken: list[Any]) -> Any:
        (callee, *args), pairs, names, star, double_star = shape.split(taken)
        keywords = self._build("dict", pairs)
        if names is not NOTHING:
            first = len(args) - len(names)
            args, keywords = args[:first], self._build("keyed dict", [*args[first:], names])
        if star is not NOTHING:
            args += self._python.items(star)
        if double_star is not NOTHING:
            self._collect(keywords, "all", double_star)
        return self._replay.call(callee, *args, **keywords)
