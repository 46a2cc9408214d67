"""Tells a custom layer's own weights from its sublayers', whose classes it guesses for the scaffold."""

import re
from dataclasses import dataclass
from itertools import takewhile
from typing import TypeAlias

from kerasimport.importer.diagnostics import Problem

Sizes: TypeAlias = tuple[int, ...]
Guess: TypeAlias = tuple[str, dict[str, int | str | Sizes]]

# The parts that Keras's own layers have.
_INNER = re.compile(r"/(_?(query|key|value|output)(_dense)?|attention_output|(\w+_)?cell(_\d+)?)$")
# How a `.keras` and a checkpoint lead to a model's layer.
_STEP = r"(layers/[^/]+|layer(_with_weights)?-\d+|layer)(/|$)"
_CELLS = {1: "SimpleRNN", 3: "GRU", 4: "LSTM"}


@dataclass(frozen=True)
class StoredSublayer:
    attribute: str
    shapes: list[Sizes]
    class_name: str
    settings: dict[str, int | str | Sizes]


def stored_parts(problem: Problem) -> tuple[list[tuple[str, Sizes]], list[StoredSublayer]]:
    """The name and shape of each weight of its own, and its sublayers."""
    owners = [name.rpartition("/")[0].removesuffix("/vars").split("/") for name, _ in problem.stored]
    root = [parts[0] for parts in takewhile(lambda parts: len(set(parts)) == 1, zip(*owners, strict=False))]
    # What all the names share may go on into a lone sublayer.
    by_attribute = re.match(f"({_STEP}){{1,{problem.layer.count('/') + 1}}}", "/".join(root))
    name = problem.layer.rpartition("/")[2]
    if by_attribute:
        root = by_attribute[0].rstrip("/").split("/")
    elif name in root:
        root = root[: len(root) - root[::-1].index(name)]
    own: list[tuple[str, Sizes]] = []
    groups: dict[str, dict[str, Sizes]] = {}
    for (stored, shape), owner in zip(problem.stored, owners, strict=True):
        path = owner[len(root) :]
        if not by_attribute and name in path:  # A sublayer that was built elsewhere lacks this prefix.
            path = path[path.index(name) + 1 :]
        if (attribute := _INNER.sub("", "/".join(path))) and problem.class_name != "RNN":
            groups.setdefault(attribute, {})[stored] = tuple(map(int, shape))
        else:
            own.append((re.sub(r":\d+$", "", stored).rpartition("/")[2], tuple(map(int, shape))))
    sublayers = []
    for attribute, weights in groups.items():
        class_name, settings = _guess(weights)
        settings |= {} if by_attribute else {"name": attribute.rpartition("/")[2]}
        sublayers.append(StoredSublayer(attribute, list(weights.values()), class_name, settings))
    return own, sublayers


def _guess(weights: dict[str, Sizes]) -> Guess:
    names, shapes = " ".join(weights).lower(), list(weights.values())
    unbiased: dict[str, int | str | Sizes] = {} if len(shapes) in (2, 8) else {"use_bias": False}
    kernels = {word: s for word in ("key", "value") for n, s in weights.items() if word in n and len(s) == 3}
    if len(kernels) == 2:
        sizes = {
            "num_heads": kernels["key"][1],
            "key_dim": kernels["key"][2],
            "value_dim": kernels["value"][2],
        }
        return "MultiHeadAttention", {**sizes, **unbiased}
    match shapes:
        case [(rows, width)] if "embed" in names:
            return "Embedding", {"input_dim": rows, "output_dim": width}
        case [(_, units)] | [(_, units), (_,)]:
            return "Dense", {"units": units, **unbiased}
        case [(_, width), (units, _), *_] if units and width // units in _CELLS:
            return _CELLS[width // units], {"units": units}
        case [(*size, _, filters)] | [(*size, _, filters), (_,)] if size and not re.search(
            "pose|depth", names
        ):
            return f"Conv{len(size)}D", {"filters": filters, "kernel_size": tuple(size), **unbiased}
        case [(_,), (_,)]:
            return "LayerNormalization", {}
        case [(_,), (_,), (_,), (_,)]:
            return "BatchNormalization", {}
    return "CLASS", {}
