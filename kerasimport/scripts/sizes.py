"""Sizes that the source leaves unknown, and that the stored weights' shapes decide."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from kerasimport.interpreter.source.unknowns import Unknown
from kerasimport.spec.entries import Saved, is_entry

Shapes = Sequence[tuple[int, ...]]
Solution = Mapping[int, object]  # By the keys of unknown values.

# For each class, the setting that is a size of the n-th weight, with that weight's rank and the axis.
_ROLES: dict[str, dict[str, tuple[int, int, int]]] = {
    r"(TimeDistributed)?Dense": {"units": (0, 2, -1)},
    r"(Reversible)?Embedding": {"input_dim": (0, 2, 0), "output_dim": (0, 2, 1)},
    r"(CuDNN)?(LSTM|GRU|SimpleRNN)(Cell)?": {"units": (1, 2, 0)},
    r"Conv\dD": {"filters": (0, 0, -1)},
    r"Conv\dDTranspose": {"filters": (0, 0, -2)},
    r"SeparableConv\dD": {"filters": (1, 0, -1), "depth_multiplier": (0, 0, -1)},
    r"DepthwiseConv\dD": {"depth_multiplier": (0, 0, -1)},
    r"ConvLSTM\dD": {"filters": (1, 0, -2)},
    r"MultiHeadAttention": {"num_heads": (0, 3, 1), "key_dim": (0, 3, 2)},
}
_WRAPPED = ("layer", "cell")


@dataclass(frozen=True)
class Fit:
    """What a layer's settings and the shapes of its weights say of each other."""

    solution: Solution
    contradiction: str = ""


def innermost(class_name: str, config: Mapping[str, object]) -> tuple[str, Mapping[str, object]]:
    while inner := next((each for key in _WRAPPED if is_entry(each := config.get(key))), None):
        class_name, config = inner["class_name"], inner["config"]
    return class_name, config


def fit(class_name: str, config: Mapping[str, object], shapes: Shapes, is_keras1: bool) -> Fit:
    class_name, config = innermost(class_name, config)
    roles = next((each for names, each in _ROLES.items() if re.fullmatch(names, class_name)), {})
    rank = int(found[1]) + 2 if (found := re.search(r"(\d)D", class_name)) else 0
    pairs: list[tuple[str, object, int]] = []
    if rank and is_keras1:  # Whose kernels have several layouts.
        roles = {"filters": (1, 1, 0)} if class_name.startswith("Conv") and len(shapes) == 2 else {}
    elif rank and roles and shapes and len(shapes[0]) == rank:
        size = config.get("kernel_size")
        sizes = size if isinstance(size, list | tuple) else [size] * (rank - 2)
        pairs += [("kernel_size", ours, theirs) for ours, theirs in zip(sizes, shapes[0][:-2], strict=False)]
    for key, (number, own_rank, axis) in roles.items():
        if number >= len(shapes) or len(shapes[number]) != (own_rank or rank):
            return Fit({}, "its weights have other ranks")
        pairs.append((key, config.get(key), shapes[number][axis]))
    solution: dict[int, object] = {}
    for key, ours, theirs in pairs:
        if isinstance(ours, Unknown):
            solution |= solved(ours, theirs)
        elif isinstance(ours, int) and ours != theirs:
            return Fit({}, f"its {key} is {ours}, but {theirs} in the file")
    return Fit(solution)


def solved(unknown: Unknown, size: int) -> dict[int, object]:
    """With the values that it was worked out from, where those follow."""
    solution: dict[int, object] = {unknown.key: size}
    while len(unknown.parents) == 1 and (unknown.undo or unknown.parents[0].key == unknown.key):
        before = unknown.undo(size) if unknown.undo and unknown.parents[0].key != unknown.key else size
        if before != int(before):
            break
        unknown, size = unknown.parents[0], int(before)
        solution[unknown.key] = size
    return solution


def for_layer(class_name: str, config: Saved, nearby: Iterator[Shapes], is_keras1: bool) -> list[Solution]:
    """`nearby` has the shapes of the layer's own weights if those are found, and else of all around it."""
    fits = [fit(class_name, config, shapes[n:], is_keras1) for shapes in nearby for n in range(len(shapes))]
    return distinct([each.solution for each in fits if each.solution])


def for_weight(shape: object, shapes: Shapes) -> list[Solution]:
    if isinstance(shape, Unknown):
        return distinct([{shape.key: each} for each in shapes])
    solutions, sizes = [], shape if isinstance(shape, list | tuple) else ()
    for stored in (each for each in shapes if len(each) == len(sizes)):
        pairs = list(zip(sizes, stored, strict=True))
        if all(isinstance(ours, Unknown) or ours == theirs for ours, theirs in pairs):
            found = [solved(ours, theirs) for ours, theirs in pairs if isinstance(ours, Unknown)]
            solutions.append({key: size for each in found for key, size in each.items()})
    return distinct(solutions)


def distinct(solutions: Sequence[Solution]) -> list[Solution]:
    return list({tuple(each.items()): each for each in solutions}.values())
