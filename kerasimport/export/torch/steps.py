"""Code before it has names. In its text, marks such as §v3 and §m1 stand for variables and members."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Literal, NamedTuple, TypeAlias

from kerasimport.ir import Tensor

VARIABLE, MEMBER, MARK = re.compile(r"§v\d+"), re.compile(r"§m\d+"), re.compile(r"§[vm]\d+")
ASSIGNMENT = "{left} = {right}"


class CallOfLayer(NamedTuple):
    path: str
    number: int


Place: TypeAlias = tuple[CallOfLayer, ...]  # Outermost first.


@dataclass(frozen=True)
class CodeLine:
    """A statement, which sets the variables in `left` and reads those in `right`."""

    place: Place
    left: str
    right: str
    form: str = ASSIGNMENT
    body: tuple[CodeLine, ...] = ()

    @property
    def sets(self) -> list[str]:
        return VARIABLE.findall(self.left)

    @property
    def reads(self) -> list[str]:
        return VARIABLE.findall(self.right)


@dataclass(frozen=True)
class Member:
    """What `__init__` sets. A module's tensors go by their names in it; any other's one tensor has none."""

    kind: Literal["module", "weight", "constant"]
    layer: str
    role: str  # Its name, where it cannot have its layer's.
    constructor: str = ""
    tensors: Mapping[str, Tensor] = field(default_factory=dict)
    weights: frozenset[str] = frozenset()  # The paths of the variables in those tensors.
    recipe: object = None  # Equal for members that hold the same weights in the same way.


def walk(steps: Iterable[CodeLine]) -> Iterator[CodeLine]:
    for step in steps:
        yield step
        yield from walk(step.body)


def count_reads(steps: Iterable[CodeLine]) -> Counter[str]:
    return Counter(variable for step in walk(steps) for variable in step.reads)


def pruned(steps: Iterable[CodeLine], reads: Counter[str]) -> tuple[CodeLine, ...]:
    """Without the assignments that nothing reads. Their own reads are taken out of `reads`."""
    kept = []
    for step in reversed(list(steps)):
        if step.form == ASSIGNMENT and not any(reads[variable] for variable in step.sets):
            reads.subtract(step.reads)
        else:
            kept.append(replace(step, body=pruned(step.body, reads)) if step.body else step)
    return tuple(reversed(kept))


def branch_by_branch(
    steps: Sequence[CodeLine], is_model: Callable[[str], bool], depth: int = 0
) -> list[CodeLine]:
    """Keras goes through a model's branches side by side. A person finishes one before the next."""
    layers: list[list[CodeLine]] = []
    for calls, run in groupby(steps, lambda step: step.place[depth : depth + 1]):
        own = list(run)
        if not calls:
            layers += [[step] for step in own]
        else:
            layers.append(branch_by_branch(own, is_model, depth + 1) if is_model(calls[0].path) else own)
    setters: dict[str, int] = {}
    needs = []
    for number, layer in enumerate(layers):
        sets = [variable for step in walk(layer) for variable in step.sets]
        needs.append({setters[each] for each in (*count_reads(layer), *sets) if each in setters})
        setters |= dict.fromkeys(sets, number)
    pending = sorted(set(range(len(layers))).difference(*needs), reverse=True)
    done: dict[int, None] = {}
    while pending:
        if lacking := [n for n in needs[pending[-1]] if n not in done]:
            pending += sorted(lacking, reverse=True)
        else:
            done.setdefault(pending.pop())
    return [step for number in done for step in layers[number]]
