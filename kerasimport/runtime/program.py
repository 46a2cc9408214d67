"""A graph that runs on inputs of any size, by making a plan for each size that it meets."""

from collections.abc import Sequence
from functools import lru_cache

from kerasimport.ir import Graph, NDArray, Tensor
from kerasimport.ir.found_sizes import size_finders
from kerasimport.ir.primitives import Interpolate
from kerasimport.passes.decompose import decompose
from kerasimport.passes.dtypes import widen_float16
from kerasimport.passes.simplify import simplify
from kerasimport.passes.specialize import bind_sizes, specialize
from kerasimport.runtime.attention import attend_in_blocks
from kerasimport.runtime.device import Device
from kerasimport.runtime.plan import Plan

_PLANS_KEPT = 16


class Executable:
    """Takes and gives arrays that are on the device. Strings stay on the host."""

    def __init__(self, graph: Graph, device: Device, *, staged: bool = True) -> None:
        self.device = device
        self.plan = lru_cache(_PLANS_KEPT)(self._make_plan)
        # A size that the data decides, such as a tokenised text's length, is found by a run of its own.
        self.stages: list[Executable] = []
        for finders in size_finders(graph) if staged else ():
            handed_on = _handed_on(graph, finders)
            self.stages.append(Executable(Graph(graph.inputs, handed_on), device, staged=False))
            graph = Graph([*graph.inputs, *handed_on], graph.outputs)
        self.graph = decompose(widen_float16(graph), lambda node: isinstance(node.op, Interpolate))

    def __call__(self, inputs: Sequence[NDArray]) -> list[NDArray]:
        arrays = list(inputs)
        for stage in self.stages:
            arrays += stage(arrays)
        return self.plan(tuple([x.shape for x in arrays]))(arrays)

    def _make_plan(self, shapes: tuple[tuple[int, ...], ...]) -> Plan:
        graph = simplify(specialize(self.graph, bind_sizes(self.graph.inputs, shapes)))
        graph = attend_in_blocks(graph, self.device.scores_at_once)
        return Plan(self.device.prepare(graph), self.device)


def _handed_on(graph: Graph, finders: list[Tensor]) -> list[Tensor]:
    """The finders, and what else their stage computes that is needed later, so that nothing runs twice."""
    stage, varying = Graph(graph.inputs, finders).nodes, set(graph.inputs)
    for node in stage:
        if not varying.isdisjoint(node.inputs):
            varying.update(node.outputs)
    computed = varying.difference(graph.inputs).union(finders)
    later = Graph([*graph.inputs, *computed], graph.outputs).uses
    needed = [y for node in stage for y in node.outputs if y in computed and later[y]]
    return list(dict.fromkeys([*finders, *needed]))
