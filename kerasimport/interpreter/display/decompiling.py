"""Rebuilds a syntax tree from a Program, for people to read. No result depends on it."""

import ast
from dataclasses import dataclass
from typing import TypeAlias

from kerasimport.interpreter.display import syntax
from kerasimport.interpreter.display.syntax import TooInvolvedError
from kerasimport.interpreter.display.tidying import Collect, as_comprehension, as_value, conditional, tidy
from kerasimport.interpreter.program import NOTHING, Instruction, Nothing, Program

_MOST_STEPS = 20_000


@dataclass(frozen=True)
class Inner:
    """An inner function on the stack. Its use decides whether it is a def, a lambda or a comprehension."""

    program: Program
    defaults: tuple[ast.expr, ...] = ()


Item: TypeAlias = ast.expr | Inner | Nothing  # Of the stack.


@dataclass(frozen=True)
class _OpenLoop:
    head: int
    end: int


class Decompiler:
    def __init__(
        self, program: Program, steps: list[int] | None = None, argument: ast.expr | None = None
    ) -> None:
        self._program, self._code = program, program.instructions
        self._steps = steps or [0]  # Shared with the inner functions.
        self._argument = argument  # What a comprehension iterates over.
        self._spend(len(self._code))
        self._last_jumps = {  # Back to the head of each loop.
            arg: index
            for index, (op, arg, _) in enumerate(self._code)
            if op.startswith("jump") and arg <= index
        }

    def function(self, defaults: tuple[ast.expr, ...]) -> ast.Lambda | ast.FunctionDef:
        definition = self.definition(defaults)
        if self._program.name == "<lambda>" and (value := as_value(definition.body)):
            return ast.Lambda(definition.args, value)
        return definition

    def definition(self, defaults: tuple[ast.expr, ...]) -> ast.FunctionDef:
        return syntax.definition(self._program.name, syntax.parameters(self._program, defaults), self._body())

    def _spend(self, steps: int) -> None:
        self._steps[0] += steps
        if self._steps[0] > _MOST_STEPS:
            raise TooInvolvedError

    def _body(self) -> list[ast.stmt]:
        return tidy(self._block(0, len(self._code), [], None)[0])

    def _block(
        self, index: int, end: int, stack: list[Item], loop: _OpenLoop | None, entering: bool = False
    ) -> tuple[list[ast.stmt], list[Item] | None]:
        """The statements from `index` up to `end`, and the stack there, or None if no path arrives."""
        body: list[ast.stmt] = []
        while index != end:
            self._spend(1 + len(stack) // 8)
            if loop and not entering and (index == loop.head or not loop.head < index < loop.end):
                return [*body, ast.Continue() if index == loop.head else ast.Break()], None
            if index >= len(self._code) or self._code[index].effect[0] > len(stack):
                raise TooInvolvedError  # The end of a loop may be code that never runs.
            op, arg, number = self._code[index]
            if index in self._last_jumps and op != "next" and not entering:
                inner = _OpenLoop(index, self._last_jumps[index] + 1)
                statements, _ = self._block(index, -1, stack[:], inner, True)
                body.append(ast.While(ast.Constant(True), statements, []))
                index = inner.end
            elif op == "next":
                self._for(index, stack, body)
                index = arg
            elif op == "jump":
                index = arg
            elif op in ("jump_if", "jump_unless"):
                index, after = self._branch(index, end, stack, loop, body)
                if after is None:
                    return body, None
                stack = after
            elif op in ("return", "raise", "break"):
                value = self._value(stack[-1]) if op == "return" or number else None
                last = ast.Return(value) if op == "return" else ast.Raise(value, None)
                return [*body, ast.Break() if op == "break" else last], None
            else:
                kept = len(stack) - self._code[index].effect[0]
                stack[kept:] = self._results(self._code[index], stack[kept:], stack[:kept], body)
                index += 1
            entering = False
        return body, stack

    def _branch(
        self, index: int, end: int, stack: list[Item], loop: _OpenLoop | None, body: list[ast.stmt]
    ) -> tuple[int, list[Item] | None]:
        op, target, _ = self._code[index]
        test, join = self._value(stack.pop()), self._join(index, end, loop)
        near, near_stack = self._block(index + 1, join, stack[:], loop)
        far, far_stack = self._block(target, join, stack[:], loop)
        test = test if op == "jump_unless" else syntax.negated(test)
        if near or far:
            body.append(ast.If(test, near, far))
        if near_stack is None or far_stack is None:
            return join, far_stack if near_stack is None else near_stack
        if len(near_stack) != len(far_stack):
            raise TooInvolvedError
        pairs = zip(near_stack, far_stack, strict=True)
        return join, [a if a is b else conditional(test, self._value(a), self._value(b)) for a, b in pairs]

    def _join(self, index: int, end: int, loop: _OpenLoop | None) -> int:
        """Where the paths from a branch meet again, leaving out those that return or leave the loop."""
        limit = min(loop.end if loop else len(self._code), end + 1 if end >= 0 else len(self._code))
        ahead = {index}
        while ahead and (len(ahead) > 1 or index in ahead):
            self._spend(1 + len(ahead) // 8)
            ahead.remove(place := min(ahead))
            op, arg, _ = instruction = self._code[place]
            following = [arg] if op == "next" else instruction.successors(place)
            ahead |= {successor for successor in following if place < successor < limit}
        return ahead.pop() if ahead else end

    def _for(self, index: int, stack: list[Item], body: list[ast.stmt]) -> None:
        target, source = syntax.Hole(), self._value(stack.pop())
        # The jump out of an inner loop may lead straight back to the head of the outer one.
        inner = _OpenLoop(index, max(self._code[index].arg, self._last_jumps.get(index, index) + 1))
        statements = self._block(index + 1, -1, [*stack, syntax.Hole(), target], inner)[0]
        statement = ast.For(target, source, statements, [])
        if not (made := as_comprehension(statement, stack[-1] if stack else None)):
            body.append(statement)
        elif isinstance(made, ast.GeneratorExp):
            body.append(ast.Return(made) if source is self._argument else statement)
        else:
            stack[-1] = made

    def _results(
        self, instruction: Instruction, taken: list[Item], below: list[Item], body: list[ast.stmt]
    ) -> list[Item]:
        op, arg, number = instruction
        match op:
            case "constant" if arg is NOTHING or isinstance(arg, Program):
                return [arg if arg is NOTHING else Inner(arg)]
            case "constant":
                literal = syntax.literal(arg)
                self._spend(len(list(ast.walk(literal))))
                return [literal]
            case "load" | "load_cell":
                name = self._program.variables[arg]
                return [self._argument if name == ".0" and self._argument else syntax.name(name)]
            case "take":
                return [NOTHING]
            case "store" | "store_cell":
                self._assign(syntax.name(self._program.variables[arg]), taken[0], below, body)
            case "store_item":
                self._assign(syntax.binary("[]", *map(self._value, taken[1:])), taken[0], below, body)
            case "delete_item":
                body.append(ast.Delete([syntax.binary("[]", *map(self._value, taken))]))
            case "pop" if isinstance(taken[0], ast.Call | ast.Yield) and taken[0] not in below:
                body.append(ast.Expr(taken[0]))
            case "copy":
                return [*taken, taken[0]]
            case "swap":
                return [taken[-1], *taken[1:-1], taken[0]][:number]
            case "iterate" | "function":
                return taken
            case "attach" if arg in ("defaults", "loose_defaults") and isinstance(taken[-1], Inner):
                values = taken[:-1] if arg == "loose_defaults" else getattr(taken[0], "elts", ())
                return [Inner(taken[-1].program, tuple(map(self._value, values)))]
            case "attach":
                return taken[-1:]
            case "collect" if not number:
                raise TooInvolvedError
            case "collect" if isinstance(taken[number - 1], syntax.Hole):
                body.append(Collect(list(map(self._value, taken[number:]))))
                return taken[:number]
            case "collect":
                whole, *added = map(self._value, [taken[0], *taken[number:]])
                return [syntax.collected(whole, arg, added), *taken[1:number]]
            case "unpack":
                self._spend(number)
                holes = [syntax.Hole() for _ in range(number)]
                targets = [ast.Starred(hole) if n == arg else hole for n, hole in enumerate(holes)]
                self._assign(ast.Tuple(list(targets)), taken[0], [], body)
                return [*holes[::-1]]
            case "call":
                return [self._call(*arg.split(taken))]
            case "import_from":
                return [taken[0], syntax.attribute(self._value(taken[0]), arg)]
            case _ if instruction.effect[1]:
                return [syntax.expression(op, arg, list(map(self._value, taken)))]
        return []

    def _call(self, slots: list[Item], pairs: list[Item], others: list[Item]) -> ast.expr:
        match slots:
            # Up to Python 3.11, a comprehension is a function that is called with what it iterates over.
            case [Inner(Program(variables=[".0", *_]) as program), source]:
                if made := as_value(Decompiler(program, self._steps, self._value(source))._body()):
                    return made
        optional = [None if item is NOTHING else self._value(item) for item in others]
        return syntax.call([*map(self._value, slots)], [*map(self._value, pairs)], *optional)

    def _assign(self, target: ast.expr, value: Item, below: list[Item], body: list[ast.stmt]) -> None:
        if isinstance(value, syntax.Hole):
            value.filling = target
        elif isinstance(value, Inner) and value.program.name != "<lambda>":
            body.append(Decompiler(value.program, self._steps).definition(value.defaults))
        elif statement := syntax.import_statement(target, value):
            body.append(statement)
        elif value is not NOTHING:
            # A value that waits on the stack was computed from the variable as it was: `a, b = b, a`.
            waiting = [x for x in below if isinstance(x, ast.expr) and not isinstance(x, syntax.Hole)]
            body.append(syntax.Assignment(target, self._value(value), waiting))

    def _value(self, item: Item) -> ast.expr:
        value = (
            Decompiler(item.program, self._steps).function(item.defaults) if isinstance(item, Inner) else item
        )
        if not isinstance(value, ast.expr):
            raise TooInvolvedError
        return value
