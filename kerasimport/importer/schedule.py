"""The order in which a model's calls can be converted."""

from graphlib import CycleError, TopologicalSorter
from typing import TypeAlias

from kerasimport.errors import BadFileError
from kerasimport.spec.layers import GraphSpec, Ref
from kerasimport.support.structures import leaves

CallId: TypeAlias = tuple[str, int]


def schedule(graph: GraphSpec) -> list[tuple[CallId, bool]]:
    """Every call after those that it reads, each with whether the outputs need it.

    The order is Keras's own, since in Keras 3 some calls change what later ones see.
    """
    reads = {
        (layer.name, number): _calls_in(call.refs)
        for layer in graph.layers
        for number, call in enumerate(layer.calls)
    }
    outputs, inputs = _calls_in(graph.outputs), set(_calls_in(graph.inputs))
    for name, number in [*outputs, *(source for sources in reads.values() for source in sources)]:
        if (name, number) not in reads and (name, number) not in inputs:
            raise BadFileError(
                f"The config refers to call {number} of layer {name!r}, which it does not hold."
            )
    try:
        order = [call for call in TopologicalSorter(reads).static_order() if call not in inputs]
    except CycleError as error:
        names = " -> ".join(repr(name) for name, _ in error.args[1][:8])
        raise BadFileError(f"The model's graph has a cycle: {names}.") from None
    depths = _depths(outputs, reads)
    needed = [call for call in sorted(depths, key=lambda call: -depths[call]) if call not in inputs]
    return [(call, True) for call in needed] + [(call, False) for call in order if call not in depths]


def _depths(outputs: list[CallId], reads: dict[CallId, list[CallId]]) -> dict[CallId, int]:
    """How far each call lies from the outputs, in the order in which Keras finds that out."""
    finished: list[CallId] = []
    seen, pending = set(), [(call, False) for call in reversed(outputs)]
    while pending:
        call, sources_done = pending.pop()
        if sources_done:
            finished.append(call)
        elif call not in seen:
            seen.add(call)
            pending += [(call, True), *((source, False) for source in reversed(reads.get(call, [])))]
    depths: dict[CallId, int] = {}
    of_layer: dict[str, int] = {}
    for call in reversed(finished):
        depths[call] = of_layer[call[0]] = max(depths.get(call, 0), of_layer.get(call[0], 0))
        for source in reads.get(call, []):
            depths[source] = max(depths[call] + 1, depths.get(source, 0))
    return depths


def _calls_in(structure: object) -> list[CallId]:
    return [(ref.layer, ref.call) for ref in leaves(structure, Ref)]
