"""Shows a decoded function as Python source."""

import ast
from collections.abc import Iterable
from typing import Any

from kerasimport.interpreter.display import syntax
from kerasimport.interpreter.display.decompiling import Decompiler
from kerasimport.interpreter.display.syntax import TooInvolvedError
from kerasimport.interpreter.values import Function, SavedName
from kerasimport.support.printing import printable

_MOST_NODES = 20_000
_LONGEST = 10_000


def source_of(function: Function) -> str:
    """Its closure's values stand above it, as assignments."""
    program = function.program
    try:
        lines = [
            f"{printable(name)} = {_text(_value(cell.value))}"
            for name, cell in zip(program.free_variables, function.closure, strict=False)
        ]
        return "\n".join([*lines, _text(_tree(function))])[:_LONGEST]
    except (TooInvolvedError, RecursionError):
        names = (arg for op, arg, _ in program.instructions if op in ("global", "attribute", "import"))
        return outline(program.name, names)


def outline(name: str, names: Iterable[str]) -> str:
    """For a function that cannot be shown."""
    used = ", ".join(map(printable, dict.fromkeys(names))) or "nothing"
    return f"def {printable(name)}(...): ...  # names {used}"[:_LONGEST]


def _tree(function: Function) -> ast.AST:
    return Decompiler(function.program).function(tuple(map(_value, function.defaults)))


def _value(value: object) -> ast.expr:
    if isinstance(value, Function) and isinstance(tree := _tree(value), ast.Lambda):
        return tree
    return syntax.name(value.name) if isinstance(value, SavedName) else syntax.literal(value)


def _text(tree: ast.AST) -> str:
    """One node may stand in a tree many times, so the size is bounded before anything is written."""
    count = 0

    def copy(node: object) -> Any:
        nonlocal count
        count += 1 + (len(node) // 16 if isinstance(node, str | bytes) else 0)
        if count > _MOST_NODES:
            raise TooInvolvedError
        if isinstance(node, syntax.Hole):
            return copy(node.filling or ast.Name("_"))
        if isinstance(node, list):
            return [copy(item) for item in node]
        if isinstance(node, ast.AST):
            line = {"lineno": 0} if isinstance(node, ast.stmt) else {}  # `unparse` asks for it.
            return type(node)(**{field: copy(value) for field, value in ast.iter_fields(node)}, **line)
        return node

    return "\n".join(filter(None, ast.unparse(copy(tree)).split("\n")))
