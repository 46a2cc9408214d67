"""The calls of the imported model, as far as an export needs them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from kerasimport.importer.sites import CallSite, Mark
from kerasimport.ir import Tensor
from kerasimport.ir.network import Network


@dataclass(eq=False)
class Call:
    """Its tensors go by their places among those of the call. One that is cut away or unread is missing."""

    site: CallSite
    inputs: dict[int, Tensor] = field(default_factory=dict)
    masks: dict[int, Tensor] = field(default_factory=dict)
    outputs: dict[int, Tensor] = field(default_factory=dict)
    inner: list[Call] = field(default_factory=list)

    def descendants(self) -> Iterator[Call]:
        for call in self.inner:
            yield call
            yield from call.descendants()


def calls_of(network: Network) -> list[Call]:
    """Those of the model's own layers, each after the calls that it reads."""
    calls: dict[CallSite, Call] = {}
    outermost: list[Call] = []

    def call_at(site: CallSite) -> Call:
        if site not in calls:
            calls[site] = Call(site)
            (call_at(site.parent).inner if site.parent else outermost).append(calls[site])
        return calls[site]

    for mark, x in network.marks.items():
        if isinstance(mark, Mark):
            call = call_at(mark.site)
            {"input": call.inputs, "mask": call.masks, "output": call.outputs}[mark.role][mark.number] = x
    return outermost
