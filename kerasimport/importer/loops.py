"""Notices Lambdas that were made in a loop, and that Keras saved with the loop variable's last value."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from kerasimport.spec.layers import GraphSpec, LayerSpec

_LOOP_VARIABLES = {"i", "j", "ii", "jj", "idx", "ind", "index"}
LOOP_DOUBT = (
    "these Lambdas are all the same. If they were made in a loop, each was trained with its own value of the "
    "loop's variable, the file has lost those values, and the results are wrong. Give each layer a converter "
    'then, with @converts(layer="NAME")'
)


def lambdas_from_loops(
    graph: GraphSpec, sources: Mapping[str, str], defines: Mapping[str, object]
) -> Iterator[str]:
    """The names of such layers. `sources` has each Lambda's decoded function, below its closure's values."""
    groups: dict[str, list[LayerSpec]] = defaultdict(list)
    for layer in graph.layers:
        if layer.name in sources:
            groups[repr([sources[layer.name], layer.config.get("arguments")])].append(layer)
    for group in groups.values():
        source = sources[group[0].name]
        closure = re.findall(r"^(\w+) = ", source, re.MULTILINE)
        outside = {*closure, *re.findall(r"\w+", source) & defines.keys()}
        if len(group) < 2 or not outside:
            continue
        # Nobody computes the same thing twice from one input.
        inputs = {layer.name: repr([call.args for call in layer.calls]) for layer in group}
        counts = Counter(inputs.values())
        is_counter = bool(outside & _LOOP_VARIABLES) or _ends_a_count(source, len(group))
        yield from (name for name in inputs if counts[inputs[name]] > 1 or is_counter)


def _ends_a_count(source: str, layers: int) -> bool:
    """Whether an index has the value with which a loop that made so many layers would end."""
    indices = set(re.findall(r"\w+", " ".join(re.findall(r"\[[^][]*\]", source))))
    values = re.findall(r"^(\w+) = ([1-9]\d{0,5})$", source, re.MULTILINE)
    return any(name in indices and layers % (int(value) + 1) == 0 for name, value in values)
