"""Makes the nodes of a syntax tree from the operands of instructions."""

import ast
from collections.abc import Callable, Sequence
from functools import partial, reduce

import numpy as np

from kerasimport.interpreter.program import Program
from kerasimport.support.printing import printable

_OPERATORS = {
    "+": ast.Add, "-": ast.Sub, "*": ast.Mult, "/": ast.Div, "/2": ast.Div, "//": ast.FloorDiv, "%": ast.Mod,
    "**": ast.Pow, "@": ast.MatMult, "&": ast.BitAnd, "|": ast.BitOr, "^": ast.BitXor, "<<": ast.LShift,
    ">>": ast.RShift,
}  # fmt: skip
_COMPARISONS = {
    "<": ast.Lt, "<=": ast.LtE, "==": ast.Eq, "!=": ast.NotEq, ">": ast.Gt, ">=": ast.GtE, "in": ast.In,
    "not in": ast.NotIn, "is": ast.Is, "is not": ast.IsNot,
}  # fmt: skip
_OPPOSITES = [(ast.Eq, ast.NotEq), (ast.In, ast.NotIn), (ast.Is, ast.IsNot)]
_DISPLAYS: dict[str, Callable[..., ast.expr]] = {"tuple": ast.Tuple, "list": ast.List, "set": ast.Set}
_UNARY = {"neg": ast.USub, "pos": ast.UAdd, "~": ast.Invert}


class TooInvolvedError(Exception):
    """The code has no form here, or too long a one."""


class Hole(ast.expr):
    """A loop's item or an unpacked value. The assignment that takes it says what it is called."""

    filling: ast.expr | None = None


class ImportedModule(ast.Name):
    """A module that an import statement gave."""


class Assignment(ast.stmt):
    """With the values that were computed before it and are still to be assigned."""

    def __init__(self, target: ast.expr, value: ast.expr, waiting: list[ast.expr]) -> None:
        self.target, self.value, self.waiting = target, value, waiting


def name(text: str) -> ast.expr:
    return ast.Name(printable(text))


def attribute(owner: ast.expr, text: str) -> ast.expr:
    return ast.Attribute(owner, printable(text))


def import_statement(target: ast.expr, value: object) -> ast.stmt | None:
    path: list[str] = []
    while isinstance(value, ast.Attribute):
        path, value = [value.attr, *path], value.value
    if not (isinstance(value, ImportedModule) and isinstance(target, ast.Name)):
        return None
    *package, last = value.id, *path
    names = [ast.alias(last, None if last == target.id else target.id)]
    return ast.ImportFrom(".".join(package), names, 0) if package else ast.Import(names)


def literal(value: object) -> ast.expr:
    match value:
        case np.ndarray() | np.generic():
            return ast.Call(ast.Name("np.array"), [literal(value.tolist() if value.size <= 64 else ...)], [])
        case tuple() | list() | frozenset():
            return _DISPLAYS.get(type(value).__name__, ast.Set)([literal(item) for item in value])
        case dict():
            return ast.Dict([literal(key) for key in value], [literal(item) for item in value.values()])
        case slice():
            return _slice([literal(bound) for bound in (value.start, value.stop, value.step)])
        case int() | float() if value < 0:
            return ast.UnaryOp(ast.USub(), ast.Constant(-value))
        case int() | float() | complex() | str() | bytes() | None:
            return ast.Constant(value)
    return ast.Constant(...)


def negated(test: ast.expr) -> ast.expr:
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return test.operand
    for pair in _OPPOSITES:
        if isinstance(test, ast.Compare) and isinstance(test.ops[0], pair):
            return ast.Compare(test.left, [pair[isinstance(test.ops[0], pair[0])]()], test.comparators)
    return ast.UnaryOp(ast.Not(), test)


def binary(symbol: str, left: ast.expr, right: ast.expr) -> ast.expr:
    if symbol == "[]":
        return ast.Subscript(left, right)
    if symbol in _COMPARISONS:
        return ast.Compare(left, [_COMPARISONS[symbol]()], [right])
    return ast.BinOp(left, _OPERATORS[symbol](), right)


def expression(op: str, arg: str, operands: list[ast.expr]) -> ast.expr:
    match op, arg:
        case "global", _:
            return name(arg)
        case "attribute", _:
            return attribute(operands[0], arg)
        case "import", _:
            whole = not isinstance(operands[1], ast.Constant)
            return ImportedModule(printable(arg if whole else arg.partition(".")[0]))
        case "unary", "bool" | "not":
            return operands[0] if arg == "bool" else ast.UnaryOp(ast.Not(), operands[0])
        case "unary", _:
            return ast.UnaryOp(_UNARY[arg](), operands[0])
        case "binary" | "in_place", _:
            return binary(arg, *operands)
        case "yield", _:
            return ast.Yield(operands[0])
        case "concatenate", _:
            return reduce(lambda whole, part: collected(whole, "all", [part]), operands, _build(arg, []))
    return _build(arg, operands)


def collected(whole: ast.expr, how: str, added: list[ast.expr]) -> ast.expr:
    part = added[0]
    if isinstance(whole, ast.Dict):
        if how == "all" and isinstance(part, ast.Dict):
            return ast.Dict([*whole.keys, *part.keys], [*whole.values, *part.values])
        return ast.Dict([*whole.keys, part if how == "item" else None], [*whole.values, added[-1]])
    if not isinstance(whole, ast.List | ast.Tuple | ast.Set):
        raise TooInvolvedError
    return type(whole)([*whole.elts, *(added if how == "one" else _spread(part))])


def call(
    slots: list[ast.expr],
    pairs: list[ast.expr],
    names: ast.expr | None,
    star: ast.expr | None,
    double_star: ast.expr | None,
) -> ast.expr:
    keys = _spread(names) if names else []
    if (first := len(slots) - len(keys)) < 1:
        raise TooInvolvedError
    named = zip([*pairs[::2], *keys], [*pairs[1::2], *slots[first:]], strict=True)
    keywords = [ast.keyword(_keyword(key), value) for key, value in named]
    keywords += [ast.keyword(None, _sole(double_star))] if double_star else []
    return ast.Call(slots[0], slots[1:first] + (_spread(star) if star else []), keywords)


def parameters(program: Program, defaults: Sequence[ast.expr]) -> ast.arguments:
    names = [ast.arg(printable(text)) for text in program.variables]
    count, rest = program.positional, iter(names[len(program.parameters) :])
    star, double_star = (next(rest) if present else None for present in (program.star, program.double_star))
    keyword_only = names[count : len(program.parameters)]
    kept = list(defaults)[max(len(defaults) - count, 0) :]
    return ast.arguments([], names[:count], star, keyword_only, [None] * len(keyword_only), double_star, kept)


def definition(text: str, arguments: ast.arguments, body: list[ast.stmt]) -> ast.FunctionDef:
    return ast.FunctionDef(name=printable(text), args=arguments, body=body, decorator_list=[], returns=None)


def _build(kind: str, items: list[ast.expr]) -> ast.expr:
    match kind, items:
        case "tuple" | "list" | "set", _:
            return _DISPLAYS[kind](items)
        case "slice", _:
            return _slice(items)
        case "dict", _:
            return ast.Dict([*items[::2]], items[1::2])
        case "keyed dict", [*values, ast.Tuple(elts=keys)]:
            return ast.Dict([*keys], values)
        case "text", [_, _, *_]:
            return reduce(partial(binary, "+"), items)
    return ast.Call(name("format"), items, [])


def _slice(bounds: list[ast.expr]) -> ast.expr:
    present = [None if isinstance(bound, ast.Constant) and bound.value is None else bound for bound in bounds]
    return ast.Slice(*[*present, None, None, None][:3])


def _spread(part: ast.expr) -> list[ast.expr]:
    return list(part.elts) if isinstance(part, ast.List | ast.Tuple | ast.Set) else [ast.Starred(part)]


def _keyword(key: ast.expr) -> str:
    if not (isinstance(key, ast.Constant) and isinstance(key.value, str)):
        raise TooInvolvedError
    return printable(key.value)


def _sole(mapping: ast.expr) -> ast.expr:
    return mapping.values[0] if isinstance(mapping, ast.Dict) and mapping.keys == [None] else mapping
