"""Lays a statement out in lines."""

import ast
import re
from itertools import accumulate, pairwise

WIDTH = 88
INDENT = "    "


def tidy(code: str) -> str:
    """One statement, without the parentheses and spaces that it does not need."""
    if code.endswith(":"):
        return tidy(f"{code} pass").partition("\n")[0]
    tree = ast.parse(code).body[0]
    text = ast.unparse(tree)
    if isinstance(tree, ast.Assign | ast.Return) and isinstance(tree.value, ast.Tuple):
        values = ast.unparse(tree.value)
        text = text.removesuffix(values) + (values[1:-1] if len(tree.value.elts) > 1 else values)
    text = re.sub(r"(?<![\w.])(\d)(0{6,})\.0\b", lambda found: f"{found[1]}e{len(found[2])}", text)
    text = re.sub(r"(?<![\w.])(?<!\*\* )([\w.]+) \*\* (-?[\w.]+)(?![\w.(\[])", r"\1**\2", text).replace(
        "(_, _)", "_"
    )
    return re.sub(r"(?<=\de)\+(?=\d)", "", text).replace("'", '"')


def wrapped(text: str, indent: str) -> list[str]:
    """One statement. Our strings hold neither brackets nor commas."""
    left, lead, right = text.partition(" = " if " = " in text else "return ")
    is_call = not _outside_brackets(right, r", | [-+*/&|@<>=!%]+ ")
    lines = _broken(text, indent)
    if not lead or ((is_call or len(lines) == 1) and max(map(len, lines)) <= WIDTH):
        return lines
    return [f"{indent}{left}{lead}(", *_inside(right, indent + INDENT, True), f"{indent})"]


def _broken(text: str, indent: str) -> list[str]:
    """Breaks inside the widest brackets."""
    depths = _depths(text)
    pairs = [(n, depths.index(0, n)) for n, c in enumerate(text) if c in "([" and depths[n] == 1]
    start, end = max(pairs, key=lambda pair: pair[1] - pair[0], default=(0, 0))
    if len(indent + text) <= WIDTH or end - start < 2:
        return [indent + text]
    inner = _inside(text[start + 1 : end], indent + INDENT)
    return [indent + text[: start + 1], *inner, indent + text[end:]]


def _inside(text: str, indent: str, is_value: bool = False) -> list[str]:
    """What stands between brackets, where a line may end anywhere."""
    commas = _outside_brackets(text, ", ")
    if len(indent + text) <= WIDTH and not (commas and is_value):
        return [indent + text]
    if commas:
        items = [text[a + 2 : b] for a, b in pairwise([-2, *commas, len(text)])]
        return [line for item in items for line in _inside(f"{item.removesuffix(',')},", indent)]
    for operators in (r" [&|^] ", r" [<>=!]=? ", r" [-+] ", r" [*/%@]+ "):
        if cuts := _outside_brackets(text, operators):
            terms = [text[a + 1 : b] for a, b in pairwise([-1, *cuts, len(text)])]
            return [line for term in terms for line in _broken(term, indent)]
    return _broken(text, indent)


def _depths(text: str) -> list[int]:
    return list(accumulate((c in "([") - (c in ")]") for c in text))


def _outside_brackets(text: str, pattern: str) -> list[int]:
    depths = _depths(text)
    return [found.start() for found in re.finditer(pattern, text) if not depths[found.start()]]
