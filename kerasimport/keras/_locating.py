"""Finds the source of a live function or class: in its file, or in its notebook's cell."""

import ast
import inspect
import linecache
import warnings
from dataclasses import dataclass
from types import CodeType, FunctionType
from typing import TypeAlias

from kerasimport.errors import UnsupportedError

Definition: TypeAlias = ast.FunctionDef | ast.Lambda | ast.ClassDef


class NoSourceError(UnsupportedError):
    """Python has not kept it, as for `python -c` or a frozen program."""


@dataclass(frozen=True)
class Located:
    filename: str
    lines: list[bytes]  # The whole file's, in UTF-8, which the tree's columns count.
    node: Definition

    def holds(self, function: FunctionType) -> bool:
        code, node = function.__code__, self.node
        return code.co_filename == self.filename and first_line(node) <= code.co_firstlineno <= last_line(
            node
        )

    def text(self, replaced: list[tuple[ast.expr, str]]) -> str:
        """The definition, with other texts in place of some expressions. Each line keeps its place."""
        node, starts = self.node, [0]
        for line in self.lines:
            starts.append(starts[-1] + len(line))

        def span(part: ast.expr | ast.stmt) -> tuple[int, int]:
            return starts[part.lineno - 1] + part.col_offset, starts[last_line(part) - 1] + (
                part.end_col_offset or 0
            )

        whole, (start, end) = b"".join(self.lines), span(node)
        start = start if isinstance(node, ast.Lambda) else starts[self.start - 1]
        text = whole[start:end]
        for part, new in sorted(replaced, key=lambda pair: span(pair[0]), reverse=True):
            left, right = (place - start for place in span(part))
            text = (
                text[:left]
                + b"(%b%b)" % (new.encode(), b"\n" * text.count(b"\n", left, right))
                + text[right:]
            )
        return text.decode()

    @property
    def start(self) -> int:
        """A function's decorators have done their work: they gave the live function, or one around it."""
        return first_line(self.node) if isinstance(self.node, ast.ClassDef) else self.node.lineno


def first_line(node: Definition) -> int:
    return min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))


def last_line(node: ast.expr | ast.stmt) -> int:
    return node.end_lineno or node.lineno


def locate_function(function: FunctionType) -> Located:
    code = function.__code__
    lines, nodes = _parsed(function)
    if code.co_name == "<lambda>":
        found: list[Definition] = [n for n in nodes if isinstance(n, ast.Lambda) and _compiles_to(n, code)]
    else:
        found = [node for node in nodes if isinstance(node, ast.FunctionDef) and node.name == code.co_name]
    if not (found := [node for node in found if first_line(node) == code.co_firstlineno]):
        raise NoSourceError(f"{code.co_filename} does not hold the source of {function.__qualname__}")
    return Located(code.co_filename, lines, found[-1])  # The innermost.


def locate_class(cls: type) -> Located | None:
    """By one of its methods, since a class in `__main__` may not know its file. None if it has none."""
    for function in methods_of(cls):
        if function.__code__.co_qualname.startswith(f"{cls.__qualname__}."):
            lines, nodes = _parsed(function)
            classes = [node for node in nodes if isinstance(node, ast.ClassDef) and node.name == cls.__name__]
            found = [
                each
                for n in classes
                if (each := Located(function.__code__.co_filename, lines, n)).holds(function)
            ]
            if not found:
                raise NoSourceError(
                    f"{function.__code__.co_filename} does not hold the source of {cls.__name__}"
                )
            return found[-1]
    return None


def methods_of(cls: type) -> list[FunctionType]:
    return [function for member in vars(cls).values() if (function := function_in(member))]


def function_in(member: object) -> FunctionType | None:
    """What a method's `def` made, inside any decorators."""
    inner = member.fget if isinstance(member, property) else member
    inner = inspect.unwrap(inner) if isinstance(inner, FunctionType | staticmethod | classmethod) else inner  # type: ignore[arg-type]
    return inner if isinstance(inner, FunctionType) else None


def _parsed(function: FunctionType) -> tuple[list[bytes], list[ast.AST]]:
    filename = function.__code__.co_filename
    # A program that reruns its script, as Streamlit does, may have compiled a later text than was cached.
    linecache.checkcache(filename)
    lines = linecache.getlines(filename, None if filename.startswith("<") else function.__globals__)
    try:
        with warnings.catch_warnings(action="ignore"):
            return [line.encode() for line in lines], list(ast.walk(ast.parse("".join(lines))))
    except (SyntaxError, ValueError) as error:
        raise NoSourceError(f"{filename} has changed since it was run") from error


def _compiles_to(node: ast.Lambda, code: CodeType) -> bool:
    """One line may hold several lambdas."""
    body = node.body
    spans = [each for each in code.co_positions() if None not in each and each[2:] != (0, 0)]
    return all(
        (body.lineno, body.col_offset) <= (top, left)
        and (bottom, right) <= (last_line(body), body.end_col_offset)
        for top, bottom, left, right in spans
    )
