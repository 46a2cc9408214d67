"""Makes one `__init__` with parameters of several that differ only in their numbers."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from kerasimport.ir.network import unique_name

_POSITIONAL = {
    r"nn\.Conv\w+": ["in_channels", "out_channels", "kernel_size"],
    r"nn\.Linear": ["in_features", "out_features"],
    r"\S+Embedding": ["num_embeddings", "embedding_dim"],
    r"nn\.GroupNorm": ["groups", "channels"],
    r"nn\.\w+Pool\w+": ["pool_size"],
    r"\S+Norm\w*|nn\.PReLU": ["features"],
    r"(nn\.|Keras)(RNN|GRU|LSTM)\w*": ["input_size", "hidden_size"],
    r"\S*Dropout\w*": ["dropout"],
}


class Constructor(NamedTuple):
    parameters: list[str]
    statements: list[str]
    arguments: list[list[object]]  # For each of those that it stands for.


def outline(statements: Sequence[str]) -> str:
    """Equal for those that one constructor can stand for."""
    return re.sub(r"(?<![\w.])[\d.]+(e-?\d+)?", "0", "\n".join(statements))


def general(alike: Sequence[Sequence[str]], signatures: Mapping[str, list[str]]) -> Constructor:
    """Numbers that always agree share a parameter. `signatures` has the parameters of our own classes."""
    trees = [ast.parse("\n".join(statements)) for statements in alike]
    parameters: dict[tuple[object, ...], str] = {}
    names: dict[ast.AST, str] = {}
    for places in zip(*(_numbers(tree, "size", signatures) for tree in trees), strict=True):
        values, (node, name) = tuple(repr(node.value) for node, _ in places), places[0]
        if len(set(values)) > 1:
            names[node] = parameters.setdefault(values, unique_name(name, parameters.values()))

    class Replacer(ast.NodeTransformer):
        def visit_Constant(self, node: ast.Constant) -> ast.AST:
            return ast.Name(names[node]) if node in names else node

    statements = [ast.unparse(Replacer().visit(statement)) for statement in trees[0].body]
    arguments = [[values[number] for values in parameters] for number in range(len(alike))]
    return Constructor(list(parameters.values()), statements, arguments)


def _numbers(
    node: ast.AST, name: str, signatures: Mapping[str, list[str]]
) -> Iterator[tuple[ast.Constant, str]]:
    """Each with the name of the argument that it is in."""
    if isinstance(node, ast.Constant) and type(node.value) in (int, float):
        yield node, name
    names: dict[ast.AST, str] = {}
    if isinstance(node, ast.Call):
        function = ast.unparse(node.func)
        known = (words for pattern, words in _POSITIONAL.items() if re.fullmatch(pattern, function))
        names |= zip(node.args, signatures.get(function) or next(known, []), strict=False)
        names |= {keyword: keyword.arg or name for keyword in node.keywords}
    for child in ast.iter_child_nodes(node):
        yield from _numbers(child, names.get(child, name), signatures)
