"""The inputs on which an export is checked: stored ones, the user's own, or random ones."""

from collections.abc import Iterable, Iterator

from kerasimport.check.probe import Probe, probe_on
from kerasimport.check.random_inputs import random_probe
from kerasimport.check.stored import Stored
from kerasimport.check.wiring import Wiring
from kerasimport.errors import DataError
from kerasimport.importer.lowered import LoweredModel
from kerasimport.ir import Graph
from kerasimport.limits import Limits
from kerasimport.support.frozen import frozen


@frozen
class Samples:
    """Inputs without outputs. Each batch is what `predict` takes."""

    label: str
    batches: Iterable[object]


@frozen
class FileData:
    label: str
    probes: Iterable[Probe]  # One for each batch.
    stored: Stored | None = None


def stored_data(probe: Probe, stored: Stored, label: str, wiring: Wiring) -> FileData | None:
    if not wiring.takes(probe):
        probe.notes.append("The export fixes other sizes than the stored ones, so it ran on random inputs.")
        return None
    probe.fetch(wiring.computed(probe.network))
    return FileData(label, [probe], stored)


def sample_data(
    model: LoweredModel, samples: Samples, wiring: Wiring, graph: Graph | None = None
) -> FileData:
    tensors = wiring.computed(model.network)

    def probes(graph: Graph) -> Iterator[Probe]:
        for batch in samples.batches:
            probe = probe_on(model, batch)
            if not wiring.takes(probe):
                raise DataError(f"The export fixes other sizes than those of {samples.label}.")
            probe.fetch(tensors, graph)
            yield probe

    return FileData(samples.label, probes(graph or model.graph(tensors)))


def random_data(
    model: LoweredModel, wiring: Wiring, limits: Limits, graph: Graph | None = None, *, is_half: bool
) -> FileData:
    sizes = wiring.sizes()
    if wiring.takes_any_rows(model):
        sizes.pop("batch", None)
    # What float16 costs outside the working range is of no interest.
    tensors, has_states = wiring.computed(model.network), wiring.has_states
    probe = random_probe(
        model, tensors, limits, graph=graph, sizes=sizes, random_states=has_states, working_range_only=is_half
    )
    return FileData("seeded random inputs", [probe])
