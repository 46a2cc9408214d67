"""A graph of known sizes, laid out as a list of kernel calls."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from kerasimport.errors import DataError
from kerasimport.ir import Graph, NDArray, Node
from kerasimport.ir.primitives import Constant, Scan, While
from kerasimport.ir.types import STRING
from kerasimport.kernels import KERNELS
from kerasimport.kernels.table import Kernel
from kerasimport.runtime.device import Device
from kerasimport.runtime.liveness import reusable_operands

_VACANT = np.empty(0)  # In a slot whose value is not yet computed, or no longer needed.


class Step(NamedTuple):
    function: Kernel
    operands: list[int]
    results: list[int]
    overwrite: int | None  # A dead operand that can take the result.
    dead: list[int]
    node: Node


class Plan:
    """Values live in numbered slots, and are dropped after their last use. Calls share no state."""

    def __init__(self, graph: Graph, device: Device) -> None:
        self.graph = graph
        tensors = [*graph.inputs, *(y for node in graph.nodes for y in node.outputs)]
        slot = {tensor: number for number, tensor in enumerate(dict.fromkeys(tensors))}
        self._outputs = [slot[y] for y in graph.outputs]
        self._constants: list[NDArray] = [_VACANT] * (len(slot) - len(graph.inputs))
        self.steps: list[Step] = []
        # None for an output, which outlives every node.
        last_reader = {x: node for node in graph.nodes for x in node.inputs} | dict.fromkeys(graph.outputs)
        reusable = reusable_operands(graph)
        for node in graph.nodes:
            results = [slot[y] for y in node.outputs]
            if isinstance(node.op, Constant):
                place, value = results[0] - len(graph.inputs), node.op.value
                self._constants[place] = value if value.dtype == STRING else device.constant(value)
                continue
            function = _kernel(node, device)
            overwrite = slot[reusable[node]] if node in reusable and _takes_out(function) else None
            dead = [slot[x] for x in {*node.inputs, *node.outputs} if last_reader.get(x, node) is node]
            self.steps.append(Step(function, [slot[x] for x in node.inputs], results, overwrite, dead, node))

    def __call__(self, inputs: Sequence[NDArray]) -> list[NDArray]:
        values = [*inputs, *self._constants]
        for function, operands, results, overwrite, dead, node in self.steps:
            try:
                if overwrite is None:
                    result = function(*[values[slot] for slot in operands])
                else:
                    result = function(*[values[slot] for slot in operands], out=values[overwrite])
            except DataError as error:
                raise DataError(f"The data does not fit layer {node.layer!r}: {error}.") from error
            for slot, value in zip(results, result if isinstance(result, tuple) else (result,), strict=True):
                values[slot] = value
            for slot in dead:
                values[slot] = _VACANT
        return [values[slot] for slot in self._outputs]


def _kernel(node: Node, device: Device) -> Kernel:
    if isinstance(node.op, Scan):
        return partial(_scan, device, node, Plan(device.prepare(node.op.body), device))
    if isinstance(node.op, While):
        return partial(_while, device, node.op, Plan(device.prepare(node.op.body), device))
    if node.op.on_host or any(tensor.dtype == STRING for tensor in node.inputs + node.outputs):
        return partial(_on_host, device, node)
    return device.kernel(node)


def _on_host(device: Device, node: Node, *operands: NDArray) -> tuple[NDArray, ...]:
    """Strings never leave the host, so an op that touches them runs there."""
    given = zip(node.inputs, operands, strict=True)
    arrays = [value if x.dtype == STRING else device.download(value) for x, value in given]
    results = KERNELS[type(node.op)](np, node.op, *arrays)
    pairs = zip(results if isinstance(results, tuple) else (results,), node.types, strict=True)
    return tuple(
        np.asarray(y, STRING) if t.dtype == STRING else device.upload(np.asarray(y)) for y, t in pairs
    )


def _scan(device: Device, node: Node, body: Plan, *operands: NDArray) -> tuple[NDArray, ...]:
    op = node.op
    assert isinstance(op, Scan)
    carries, rest = operands[: op.carries], operands[op.carries :]
    sequences, invariants = rest[: op.sequences], rest[op.sequences :]
    outputs = [device.xp.empty(result.shape, result.dtype) for result in node.types[op.carries :]]
    for time in range(sequences[0].shape[1])[:: -1 if op.reverse else 1]:
        results = body([*carries, *(sequence[:, time] for sequence in sequences), *invariants])
        carries = tuple(results[: op.carries])
        for output, value in zip(outputs, results[op.carries :], strict=True):
            output[:, time] = value
    return *carries, *outputs


def _while(device: Device, op: While, body: Plan, *operands: NDArray) -> tuple[NDArray, ...]:
    carries, trips = operands[: op.carries], 0
    while device.download(carries[0]):
        if (trips := trips + 1) > op.most_trips:
            raise DataError(
                f"its loop goes on past the limit of {op.most_trips:,} trips. If you trust the file, raise "
                "it with --limit loop_trips=N, or limits=Limits(loop_trips=N)"
            )
        carries = tuple(body([*carries, *operands[op.carries :]]))
    return carries


def _takes_out(function: Kernel) -> bool:
    code = getattr(function.func if isinstance(function, partial) else function, "__code__", None)
    return code is not None and "out" in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
