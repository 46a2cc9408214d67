"""Calls that are left out because they lead to no model. What they might have changed becomes unknown."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from kerasimport.interpreter.source.data_flow import CHANGING_METHODS
from kerasimport.interpreter.source.objects import Instance, SourceFunction
from kerasimport.interpreter.source.semantics import SourceSemantics
from kerasimport.interpreter.source.translation import ASSIGNED, CHANGES_ITEMS
from kerasimport.interpreter.source.unknowns import Unknown


def reach_of(function: SourceFunction, functions: Iterable[SourceFunction]) -> frozenset[str]:
    """What it mentions, and what any function or class of a mentioned name does."""
    by_name: dict[str, set[str]] = defaultdict(set)
    for each in functions:
        is_special = each.owner and each.program.name.startswith("__")
        by_name[each.owner.name if each.owner and is_special else each.program.name] |= each.mentions
    names = list(function.mentions)
    for name in names:
        names += by_name.pop(name, ())
    return frozenset(names)


def forget_effects(
    python: SourceSemantics,
    function: SourceFunction,
    reach: frozenset[str],
    given: Sequence[object],
    doubt: Unknown,
) -> None:
    heap, changes = python.heap, CHANGES_ITEMS in reach or not reach.isdisjoint(CHANGING_METHODS)
    tables = [namespace.names for namespace in function.home.chain()]
    seen: set[int] = set()

    def visit(value: object) -> None:
        if type(value) is Instance and id(value) not in seen:
            seen.add(id(value))
            tables.append(value.names)
        elif changes:
            heap.spoil(value, doubt)

    for value in given:
        visit(value)
    for table in tables:
        python.budget.spend(len(table) // 16)
        for name in list(table.keys() & reach):
            if ASSIGNED + name in reach:
                heap.write(table, name, doubt)
            else:
                visit(table[name])
