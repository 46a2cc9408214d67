"""Lays a statement out in lines."""

import ast
from itertools import accumulate

WIDTH = 88
INDENT = "    "


def tidy(code: str) -> str:
    """One statement, without the parentheses and spaces that it does not need."""
    if code.endswith(":"):
        return code if code == "else:" else tidy(f"{code} pass").partition("\n")[0]
    tree = ast.parse(code).body[0]
    text = ast.unparse(tree)
    if isinstance(tree, ast.Assign | ast.Return) and isinstance(tree.value, ast.Tuple):
        values = ast.unparse(tree.value)
        text = text.removesuffix(values) + (values[1:-1] if len(tree.value.elts) > 1 else values)
    return text.replace("'", '"')


def wrapped(text: str, indent: str) -> list[str]:
    """Breaks inside the widest brackets. Our strings hold neither brackets nor commas."""
    if len(indent + text) <= WIDTH:
        return [indent + text]
    depths = list(accumulate((c in "([") - (c in ")]") for c in text))
    opens = [n for n, c in enumerate(text) if c in "([" and depths[n] == 1]
    start, end = max(
        ((n, depths.index(0, n)) for n in opens), key=lambda pair: pair[1] - pair[0], default=(0, 0)
    )
    lead = next((lead for lead in (" = ", "return ") if lead in text), None)
    head, tail, inner = text[: start + 1], text[end:], indent + INDENT
    if end - start < 2 or len(indent + max(head, tail, key=len)) > WIDTH:
        if lead is None or text.endswith(":"):
            return [indent + text]
        left, _, right = text.partition(lead)
        return [f"{indent}{left}{lead}(", *_listing(right, inner), f"{indent})"]
    return [indent + head, *_listing(text[start + 1 : end], inner), indent + tail]


def _listing(text: str, indent: str) -> list[str]:
    depths = accumulate((c in "([") - (c in ")]") for c in text)
    commas = [n for n, (c, depth) in enumerate(zip(text, depths, strict=True)) if c == "," and not depth]
    if len(indent + text) <= WIDTH or not commas:
        return wrapped(text, indent)
    items = [text[a + 1 : b].strip() for a, b in zip([-1, *commas], [*commas, len(text)], strict=True)]
    return [line for item in items if item for line in wrapped(f"{item},", indent)]
