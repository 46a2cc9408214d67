"""From a model to the text of `model.py`, and the tensors that go with it."""

import ast
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

import kerasimport.export.torch.rules  # noqa: F401  (registers the rules)
from kerasimport.errors import UnsupportedError
from kerasimport.export.layer_tree import LayerTree
from kerasimport.export.target import Target
from kerasimport.export.torch.builder import Builder, plain
from kerasimport.export.torch.classes import Classes
from kerasimport.export.torch.lines import INDENT, WIDTH, wrapped
from kerasimport.export.torch.methods import RETURN
from kerasimport.export.torch.names import GLOBAL_NAMES, distinct, identifier
from kerasimport.export.torch.preparing import prepare
from kerasimport.export.torch.script import TorchValue
from kerasimport.export.torch.spelling import as_tuple, listed
from kerasimport.export.torch.steps import (
    MEMBER,
    CodeLine,
    Member,
    branch_by_branch,
    count_reads,
    pruned,
    walk,
)
from kerasimport.export.weights import value_of
from kerasimport.importer.lowered import LoweredModel
from kerasimport.ir import Graph, NDArray, Tensor
from kerasimport.ir.network import Network
from kerasimport.ir.sizes import symbol_name
from kerasimport.ir.types import STRING
from kerasimport.support.seals import BLANK_SEAL

_MOST_NAMED = 8
_HEAD = f'''"""A Keras model as PyTorch code. `load()` gives it with its weights."""

# kerasimport wrote this file. Once you change it, only --force replaces it.
# {BLANK_SEAL}'''
_LOAD = '''def load(weights=None):
    """The model in eval mode, with these weights or with those beside this file."""
    model = Model()
    load_model(model, weights or Path(__file__).with_name("model.safetensors"))
    return model.eval()'''


class Written(NamedTuple):
    code: str
    tensors: dict[str, NDArray]
    lacking: list[str]  # The layers of whose training a part is not written.


def write_module(model: LoweredModel, target: Target) -> Written:
    """The same model gives the same text."""
    weights, layers, network = model.weights, LayerTree(model), target.network
    for name, x in network.inputs.items():
        if x.dtype == STRING:
            raise UnsupportedError(
                f"The input {name!r} takes text, and PyTorch has no strings. Give --from-token-ids, or start "
                "behind the text layers with --inputs."
            )
    whole = network.graph()
    graph, loose = prepare(whole, layers), set[str]()
    while True:
        g = Builder(layers, loose)
        sources, steps = _steps(g, graph, len(network.states))
        if not (found := _used_in_several_ways(steps, g.members)):
            break
        loose |= found
    reserved = GLOBAL_NAMES | _library().keys() | {"Callable", "return_states"}
    classes = Classes(steps, g.members, g.hints, layers, reserved)
    names = distinct([*network.inputs, *network.states], reserved)
    _, lines = classes.body("", steps, dict(zip(sources, names, strict=True)), g.hints)
    parts = classes.texts([*_signature(network, names), *lines])
    parts = [*_helpers(parts), *parts, _LOAD]
    tensors = {key: np.asarray(value_of(x, weights), x.dtype, "C") for key, x in classes.tensors().items()}
    paths = dict.fromkeys(path for node in whole.nodes for path in layers.chain(node.layer))
    lacking = list(filter(layers.trains_otherwise, paths))
    note = f"In training, Keras may do more with {some_of(list(map(identifier, lacking)))}."
    head = [_HEAD, *textwrap.wrap(note, WIDTH, initial_indent="# ", subsequent_indent="# ") * bool(lacking)]
    code = "\n\n\n".join(["\n".join([*head, "", _imports(parts)]), *parts])
    return Written(f"{code}\n", tensors, lacking)


def some_of(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMED
    return listed(names[:_MOST_NAMED]) + f" and {more} more" * (more > 0)


def _steps(g: Builder, graph: Graph, states: int) -> tuple[list[str], Sequence[CodeLine]]:
    """The variables of the inputs and states, and all that `forward` does."""
    sources = [g.variable() for _ in graph.inputs]
    pairs = list(zip(graph.inputs, sources, strict=True))
    for x, variable in pairs[::-1]:  # So that sizes and the device are read from the inputs.
        g.bind(x, TorchValue(variable, plain(x.ndim)))
    for x, variable in pairs[len(pairs) - states :]:
        sizes = list(map(g.size, x.shape))
        if x.shape[:1] == graph.inputs[0].shape[:1] != ():
            sizes[0] = f"{sources[0]}.shape[0]"
        with g.indented("if {right} is None:", right=variable):
            g.do(variable, g.new("zeros", *sizes, dtype=x.dtype))
    g.add(graph)
    results = [g.read(y) for y in graph.outputs]
    outputs = results[: len(results) - states]
    if states:
        with g.indented("if return_states:"):
            first = as_tuple(outputs) if len(outputs) > 1 else outputs[0]
            g.do("", f"{first}, {as_tuple(results[len(outputs) :])}", RETURN)
    g.do("", listed(outputs), RETURN)
    return sources, branch_by_branch(pruned(g.block.steps, count_reads(g.block.steps)), g.layers.is_model)


def _used_in_several_ways(steps: Iterable[CodeLine], members: Mapping[str, Member]) -> set[str]:
    ways = defaultdict(set)
    for member in (members[mark] for step in walk(steps) for mark in MEMBER.findall(step.right)):
        for path in member.weights:
            ways[path].add(member.recipe)
    return {path for path, recipes in ways.items() if len(recipes) > 1}


def _signature(network: Network, names: list[str]) -> Iterator[str]:
    inputs, states = names[: len(network.inputs)], names[len(network.inputs) :]
    optional = [*(f"{name}=None" for name in states), "*", "return_states=False"] if states else []
    yield from wrapped(f"def forward({listed(['self', *inputs, *optional])}):", INDENT)
    text = ["Takes and gives tensors in Keras's order and layout.", "", "Args:"]
    text += [f"{INDENT}{name}: {_described(x)}" for name, x in zip(names, network.sources, strict=True)]
    text += [f"{INDENT}return_states: Give (outputs, states). Without states, it starts at zero."] * bool(
        states
    )
    text += [
        "",
        "Returns:",
        *(f"{INDENT}{identifier(name)}: {_described(y)}" for name, y in network.outputs.items()),
    ]
    indent = INDENT * 2
    for line in [f'"""{text[0]}', *text[1:], '"""']:
        yield from textwrap.wrap(line, WIDTH, initial_indent=indent, subsequent_indent=indent * 2) or [""]


def _described(x: Tensor) -> str:
    sizes = [
        size if isinstance(size, int) else identifier(symbol_name(size) or "", "any") for size in x.shape
    ]
    return f"{x.dtype.name} ({listed(sizes)})"


@cache
def _library() -> dict[str, str]:
    """The text of each definition."""
    source = Path(__file__).with_name("library.py").read_text(encoding="utf-8")
    definitions = [
        node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef | ast.ClassDef)
    ]
    lines = source.splitlines()
    return {node.name: "\n".join(lines[node.lineno - 1 : node.end_lineno]) for node in definitions}


def _names_in(parts: Iterable[str]) -> set[str]:
    """The words that are neither attributes nor in docstrings."""
    code = re.sub(r'""".*?"""|"\w*"', "", "\n".join(parts), flags=re.DOTALL)
    return set(re.findall(r"(?<![\w.])\w+", code))


def _helpers(parts: Sequence[str]) -> list[str]:
    used = _names_in(parts)
    for name, text in reversed(_library().items()):
        used |= _names_in([text]) if name in used else set()
    return [text for name, text in _library().items() if name in used]


def _imports(parts: Sequence[str]) -> str:
    used = _names_in(parts)
    lines = [
        "from collections.abc import Callable" if "Callable" in used else None,
        "from pathlib import Path",
        "",
        "import torch" if "torch" in used else None,
        "from safetensors.torch import load_model",
        f"from torch import {'Tensor, ' * ('Tensor' in used)}nn",
        "from torch.nn import functional as F" if "F" in used else None,
    ]
    return "\n".join(line for line in lines if line is not None)
