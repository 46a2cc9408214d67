"""From steps to the lines of a method: it joins a layer's short steps, and names the variables."""

import itertools
from collections import Counter
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from kerasimport.export.torch.lines import INDENT, tidy, wrapped
from kerasimport.export.torch.steps import ASSIGNMENT, MARK, VARIABLE, CodeLine, Place, count_reads, walk

RETURN = "return {right}"
_LONGEST_JOINED = 64
_LONGEST_VARIABLE = 24


@dataclass(frozen=True)
class Naming:
    members: Mapping[str, str]
    hints: Mapping[str, str]
    label: Callable[[Place], str]  # For a value that lasts: the name of the layer that gave it, if any.
    is_layer: Callable[[Place], bool]  # As opposed to the space between a model's layers.
    reserved: Container[str]


def method_body(
    steps: Sequence[CodeLine], parameters: Mapping[str, str], naming: Naming
) -> tuple[list[str], list[str]]:
    """The parameters' names, and the lines. A parameter that has no name yet is given one."""
    sets = Counter([*parameters, *(variable for step in walk(steps) for variable in step.sets)])
    reads = count_reads(steps)
    steps = _joined(steps, {variable for variable in reads if reads[variable] == sets[variable] == 1}, naming)
    names = _names(steps, parameters, naming)

    def lines(block: Sequence[CodeLine], indent: str) -> Iterator[str]:
        for step in block:
            text = step.form.format(left=step.left, right=step.right)
            text = tidy(MARK.sub(lambda mark: names.get(mark[0]) or naming.members.get(mark[0], "_"), text))
            left, _, right = text.partition(" = ")
            if left != right:
                yield from wrapped(text, indent)
            if step.form.endswith(":"):
                yield from list(lines(step.body, indent + INDENT)) or [f"{indent}{INDENT}pass"]

    return [names[variable] for variable in parameters], list(lines(steps, INDENT * 2))


def _joined(steps: Sequence[CodeLine], single: Container[str], naming: Naming) -> list[CodeLine]:
    """Puts the expression of a variable that is read once where it is read, if that is in the same layer."""

    def width(text: str) -> int:
        return len(MARK.sub(lambda mark: naming.members.get(mark[0], "xyz"), text).replace("(", ""))

    done: list[CodeLine | None] = []
    places: dict[str, int] = {}
    for step in steps:
        for variable in reversed(step.reads):
            if variable not in places or (source := done[places[variable]]) is None:
                continue
            is_last = step.form == RETURN and not any(done[places[variable] + 1 :])
            is_own = source.place == step.place and not step.body and naming.is_layer(step.place)
            right = VARIABLE.sub(lambda m: f"({source.right})" if m[0] == variable else m[0], step.right)  # noqa: B023
            fits = width(right) <= _LONGEST_JOINED
            if ((is_last or is_own or MARK.fullmatch(source.right)) and fits) or (
                is_last and step.right == variable
            ):
                step, done[places[variable]] = replace(step, right=right), None
        if step.body:  # It may change what earlier steps read.
            step, places = replace(step, body=tuple(_joined(step.body, single, naming))), {}
        elif step.form == ASSIGNMENT and step.left in single:
            places[step.left] = len(done)
        done.append(step)
    return [step for step in done if step]


def _names(steps: Sequence[CodeLine], parameters: Mapping[str, str], naming: Naming) -> dict[str, str]:
    """A name is free again after its variable's last read. `x` goes to what the next step uses up."""
    flat = list(walk(steps))
    born, last = dict.fromkeys(parameters, -1), dict[str, int]()
    for number, step in enumerate(flat):
        last |= dict.fromkeys(step.reads, number) | {v: number for v in step.sets if v in last}
        born |= {variable: number for variable in step.sets if variable not in born}
    for number, step in enumerate(flat):
        inside = list(walk(step.body))
        for variable in {
            v for each in inside for v in each.reads + each.sets if born[v] <= number and v in last
        }:
            last[variable] = max(last[variable], number + len(inside) + 1)
    names = {variable: name for variable, name in parameters.items() if name}
    busy = {name: last.get(variable, 0) for variable, name in names.items()}

    def give(variable: str, number: int, *wishes: str) -> None:
        hint = naming.hints.get(variable)
        numbered = (f"{hint or 'x'}{n}" for n in itertools.count(2))
        for name in itertools.chain([hint] if hint else wishes, numbered):
            if name and busy.get(name, -1) <= number and name not in naming.reserved:
                names[variable], busy[name] = name, max(last.get(variable, 0), number + 1)
                return

    for variable in parameters:
        if variable not in names:
            give(variable, -1, *"xyz")
    for number, step in enumerate(flat):
        for variable in step.sets:
            if variable in last and variable not in names:
                label = naming.label(step.place)
                label = label if len(label) <= _LONGEST_VARIABLE else ""
                is_brief = last[variable] == number + 1
                give(variable, number, *(["x", "y", label] if is_brief else [label, "y", "x"]), "z")
    return names
