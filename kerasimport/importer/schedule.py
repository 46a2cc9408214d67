"""The order in which a model's calls can be converted."""

from graphlib import CycleError, TopologicalSorter
from typing import TypeAlias

from kerasimport.config.spec import ModelSpec, Ref
from kerasimport.errors import BadFileError
from kerasimport.structures import leaves

CallId: TypeAlias = tuple[str, int]


def schedule(model: ModelSpec) -> list[tuple[CallId, bool]]:
    """Every call after those that it reads, each with whether the outputs need it."""
    reads = {
        (layer.name, number): _calls_in([call.args, call.kwargs])
        for layer in model.layers
        for number, call in enumerate(layer.calls)
    }
    outputs, inputs = _calls_in(model.outputs), set(_calls_in(model.inputs))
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
    needed = set(outputs)
    for call in reversed(order):
        needed.update(reads[call] if call in needed else ())
    return [(call, call in needed) for call in order]


def _calls_in(structure: object) -> list[CallId]:
    return [(ref.layer, ref.call) for ref in leaves(structure, Ref)]
