"""Runs the blocks of one call, class or module. What cannot be done gives an unknown value."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from kerasimport import ops
from kerasimport.errors import BadFileError, LimitError, ShapeError, UnsupportedError
from kerasimport.interpreter.failures import FailureError
from kerasimport.interpreter.frame import Operations
from kerasimport.interpreter.program import NOTHING, CallShape, Instruction
from kerasimport.interpreter.source import data_flow
from kerasimport.interpreter.source.blocks import Block, FunctionBody, LoopBlock, TryBlock
from kerasimport.interpreter.source.branches import Exit, decide, either, fork
from kerasimport.interpreter.source.loops import Looping
from kerasimport.interpreter.source.objects import (
    OPEN_ARGUMENTS,
    Class,
    Descriptor,
    Module,
    Namespace,
    RaisedError,
    SourceFunction,
)
from kerasimport.interpreter.source.protocol import SourceMachine
from kerasimport.interpreter.source.unknowns import BlockedError, Unknown, glob_of
from kerasimport.interpreter.values import Builtin, DottedName, Method
from kerasimport.ir import Tensor

# How many values each op that only source has takes from the stack, and how many it leaves.
_EFFECTS = {
    **dict.fromkeys(["builtin", "module", "refuse"], (0, 1)),
    **dict.fromkeys(["annotate", "share", "throw", "while", "try"], (0, 0)),
    **dict.fromkeys(["bind", "discard", "import_all", "exit", "if", "for"], (1, 0)),
    **dict.fromkeys(["override", "class", "and", "or", "either"], (1, 1)),
    **dict.fromkeys(["define", "format"], (2, 1)),
    "assign": (2, 0),
}
_STATEMENTS = frozenset({"exit", "if", "for", "while", "try", "throw"})
_REFUSALS = (UnsupportedError, ShapeError, BadFileError)


class BlockFrame(Operations):
    def __init__(self, machine: SourceMachine, namespace: Namespace) -> None:
        super().__init__(machine)
        self.machine, self.python, self.namespace = machine, machine.python, namespace
        self._defined: list[SourceFunction] = []

    def result(self, block: Block) -> object:
        """What a function's body, or an expression, gives."""
        ending = self.run(block)
        if ending and ending.when is not None:
            return either(self.python, ending.when, ending.value, None)
        return ending.value if ending else None

    def run(self, block: Block) -> Exit | None:
        python, stack = self.python, []
        python.budget.spend(len(block) // 2)
        for index, instruction in enumerate(block):
            op, arg, number = instruction
            if op == "at":
                python.place = arg
            elif op == "constant":
                stack.append(arg)
            elif op == "name":
                stack.append(python.settled(self.machine.look_up(self.namespace, arg)))
            elif op not in _STATEMENTS:
                takes, gives = (number, 1) if op == "join" else _EFFECTS.get(op) or instruction.effect
                kept = len(stack) - takes
                stack[kept:] = map(python.settled, self._tolerantly(instruction, stack[kept:], gives))
            elif ending := self._statement(op, arg, stack.pop() if _EFFECTS[op][0] else None):
                if ending.when is None:
                    return ending
                leave, go_on = partial(replace, ending, when=None), partial(self.run, block[index + 1 :])
                return fork(python, ending.when, leave, go_on)
        return None

    # Statements

    def _statement(self, op: str, arg: object, value: object) -> Exit | None:
        match op, arg:
            case "exit", str(kind):
                return Exit(kind, value)
            case "if", (tuple(first), tuple(second)):
                return self._branch(value, partial(self.run, first), partial(self.run, second))
            case "for" | "while", LoopBlock(head, body, otherwise):
                loop = Looping(self.machine, partial(self.run, body), partial(self.run, otherwise))
                if op == "while":
                    return loop.as_long_as(partial(self.result, head))
                return loop.over(value, lambda item: self.run((Instruction("constant", item), *head)))
            case "try", TryBlock():
                return self._attempt(arg)
        raise RaisedError(arg if isinstance(arg, str) else None, self.python.place)

    def _branch(
        self, value: object, if_true: Callable[[], Exit | None], if_false: Callable[[], Exit | None]
    ) -> Exit | None:
        if isinstance(condition := decide(self.python, value), bool):
            return if_true() if condition else if_false()
        return fork(self.python, condition, if_true, if_false)

    def _attempt(self, attempt: TryBlock) -> Exit | None:
        """The body is taken to succeed. Where it does something unknown, a handler may run as well."""
        python, place, doubts = self.python, self.python.place, self.python.doubts
        self.machine.catching.append(lambda kind: any(handler.takes(kind) for handler in attempt.handlers))
        try:
            try:
                ending = self.run(attempt.body)
            finally:
                self.machine.catching.pop()
        except RaisedError as error:
            if not (takers := [h for h in attempt.handlers if error.kind and h.takes(error.kind)]):
                raise
            ending = self.run(takers[0].body)
            return self.run(attempt.last) or ending
        handlers = attempt.handlers if python.doubts != doubts else ()
        ending = ending or self.run(attempt.otherwise)
        for handler in handlers:
            python.place = place
            doubt = python.unknown("what this `try` does is unknown, and may fail")
            ending = fork(python, doubt, partial(self.run, handler.body), partial(_same, ending))
        return self.run(attempt.last) or ending

    # Values

    def _tolerantly(self, instruction: Instruction, taken: list[object], gives: int) -> list[object]:
        try:
            return self._results(instruction, taken)
        except LimitError:
            raise
        except _REFUSALS as error:
            kind = error.kind if isinstance(error, FailureError) else ""
            if kind and any(catches(kind) for catches in self.machine.catching):
                raise RaisedError(kind, self.python.place) from None
            return self._failed(instruction, taken, gives, error)

    def _failed(
        self, instruction: Instruction, taken: list[object], gives: int, error: Exception
    ) -> list[object]:
        python, (op, arg, _) = self.python, instruction
        is_blocked = isinstance(error, BlockedError)
        if is_blocked and op in ("unary", "binary", "in_place") and any(type(x) is Unknown for x in taken):
            unknown = data_flow.operated(python, arg, taken)
        else:
            causes = error.unknowns if isinstance(error, BlockedError) else ()
            reason = (
                ""
                if is_blocked
                else str(error).removeprefix("its function ").replace("fails at import", "it fails")
            )
            unknown = python.unknown(reason, *causes, *taken)
            unknown.is_gap = (
                op == "call"
                and isinstance(taken[0], DottedName)
                and not self.machine.library_has(taken[0].path)
            )
        match op, taken:
            case ("store_item", [_, target, _]) | ("delete_item" | "in_place", [target, _]):
                python.heap.spoil(target, unknown)
                python.heap.spoil(getattr(target, "base", None), unknown)  # Of a view.
                if isinstance(target, Unknown) and op != "in_place":
                    data_flow.changed(python, target)
            case "call", [Method(owner, name), *_] if name in data_flow.CHANGING_METHODS:
                python.heap.spoil(owner, unknown)
            case "call", [Method(str(template), "format"), *_]:
                unknown.pattern = data_flow.fields_as_stars(template)
            case "call", [DottedName(path), target, *_] if path.endswith(("shuffle", "fill_diagonal", "put")):
                python.heap.spoil(target, unknown)
            case "join", _:
                unknown.pattern = glob_of(taken)
        if op == "unpack":
            source = taken[0] if isinstance(taken[0], Unknown) else unknown
            return [data_flow.operated(python, "[]", [source, n]) for n in reversed(range(gives))]
        return [unknown] * gives

    def _results(self, instruction: Instruction, taken: list[object]) -> list[object]:
        op, arg, number = instruction
        machine, python, namespace = self.machine, self.python, self.namespace
        match op:
            case "bind":
                machine.bind(namespace, arg, taken[0])
            case "assign":
                machine.assign(taken[1], arg, taken[0])
            case "discard":
                pass
            case "override":
                return [python.defined(arg)]
            case "builtin":
                return [Builtin(arg)]
            case "refuse":
                raise UnsupportedError(arg)
            case "annotate":
                namespace.names.setdefault("__annotations__", {})[arg] = None  # type: ignore[index]
            case "share":
                for name in arg[0]:
                    holders = (
                        each for each in namespace.chain() if each is not namespace and name in each.names
                    )
                    namespace.shared[name] = namespace.module if arg[1] else next(holders, namespace)
            case "module":
                return [machine.modules.module(machine, namespace.module, *arg)]
            case "import_all":
                self._import_all(taken[0])
            case "define":
                return [self._function(arg, *taken)]
            case "class":
                return [self._class(arg[0], arg[1], python.items(taken[0]))]
            case "and" | "or":
                return [self._short_circuit(op == "and", taken[0], arg)]
            case "either":
                ending = self._branch(taken[0], partial(self.run, arg[0]), partial(self.run, arg[1]))
                return [ending and ending.value]
            case "join":
                python.budget.spend(sum(len(python.text(piece)) for piece in taken) // 16)
                return ["".join(map(python.text, taken))]
            case "format":
                spec, value = python.text(taken[1] or ""), python.shown(taken[0])
                return [python.formatted(f":{spec}", format, repr(value) if arg else value, spec)]
            case "unpack" if (parts := machine.special("unpack", taken[0], number)) is not NotImplemented:
                return python.items(parts)[::-1]
            case "build" | "concatenate":
                return list(map(python.heap.born, super()._results(instruction, taken)))
            case _:
                return super()._results(instruction, taken)
        return []

    def _collect(self, whole: object, how: str, *added: object) -> None:
        if isinstance(whole, dict) and isinstance(added[0], Unknown) and how == "all":
            whole[OPEN_ARGUMENTS] = added[0]
        elif isinstance(added[0], dict | list | tuple) or how != "all" or not isinstance(whole, dict):
            super()._collect(whole, how, *added)
        else:  # Such as what `vars` gives of a namespace.
            super()._collect(whole, how, self.machine.call(Builtin("dict"), added[0]))

    def _call(self, shape: CallShape, taken: list[object]) -> object:
        if shape.star and isinstance(taken[1], Unknown):
            named = taken[2] if shape.double_star and isinstance(taken[2], dict) else {}
            return self.machine.call(taken[0], **named | {OPEN_ARGUMENTS: taken[1]})
        if not shape.star and not shape.double_star:
            return self.machine.call(*taken)
        return super()._call(shape, taken)

    def _short_circuit(self, is_and: bool, first: object, rest: Block) -> object:
        python = self.python
        if isinstance(condition := decide(python, first), bool):
            return self.result(rest) if condition == is_and else first
        second, _ = python.heap.trial(partial(self.result, rest))
        if (
            isinstance(outcome := decide(python, second), bool)
            and outcome != is_and
            and isinstance(second, bool | None)
        ):
            return second  # Whichever gives the result, a condition reads it alike.
        if isinstance(condition, Tensor) and not isinstance(outcome, Unknown):
            return condition & outcome if is_and else condition | ops.constant(outcome)
        return python.unknown("", condition, outcome)

    def _import_all(self, source: object) -> None:
        module = self.namespace.module
        if isinstance(source, Module):
            for name, value in list(source.names.items()):
                if not name.startswith("_"):
                    self.machine.bind(module, name, value)
            module.stars += source.stars
            return
        module.stars.append(source)
        if isinstance(source, Unknown) and not data_flow.is_public(source.path):
            self.python.heap.forget(module.names, source)
        for name, value in list(module.names.items()):
            is_shadowed = isinstance(source, DottedName) and self.machine.library_has(f"{source.path}.{name}")
            if is_shadowed and isinstance(value, Class):
                self.python.heap.write(module.names, name, NOTHING)

    def _function(self, definition: FunctionBody, defaults: object, named: object) -> SourceFunction:
        assert isinstance(defaults, tuple) and isinstance(named, dict)
        home = next(each for each in self.namespace.chain() if not each.is_class)
        program, place, mentions = definition
        function = SourceFunction(program, defaults, (), named, home, place, mentions)
        if isinstance(home, Module) and program.name[0] != "<":
            self.machine.functions.append(function)
        self._defined.append(function)
        return function

    def _class(self, name: str, body: Block, given: list[object]) -> Class:
        python, place = self.python, self.python.place
        bag = self.machine.library_member("types.SimpleNamespace")  # Scripts derive from dict for just this.
        given = [bag if base == Builtin("dict") else base for base in given]
        bases = [
            base
            if isinstance(base, Class | Unknown)
            else python.unknown(f"its base {_named(base)} is not supported")
            for base in given
            if base != Builtin("object")
        ]
        frame = BlockFrame(self.machine, Namespace(python.heap.born({}), self.namespace, is_class=True))
        frame.run(body)
        cls = Class(name, tuple(bases), frame.namespace.names, place)
        for function in frame._defined:
            function.owner = cls
        self.machine.classes.append(cls)
        hooks = [
            each.names["__init_subclass__"] for each in cls.classes[1:] if "__init_subclass__" in each.names
        ]
        if hooks:
            self.machine.call(hooks[0].function if isinstance(hooks[0], Descriptor) else hooks[0], cls)
        return cls


def _same(ending: Exit | None) -> Exit | None:
    return ending


def _named(value: object) -> str:
    return value.path if isinstance(value, DottedName) else getattr(value, "name", "")
