"""Recurrences in forms that OpenVINO, OpenCV and tract compute rightly too.

All three run a native node that has the usual activations and no `sequence_lens`, and a plain Scan.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from kerasimport import ops
from kerasimport.export.onnx.costs import are_portable_cells_cheap
from kerasimport.ir import Graph, Node, Tensor
from kerasimport.ir import primitives as p
from kerasimport.ir.types import FLOAT32
from kerasimport.passes.decompose import DECOMPOSITIONS
from kerasimport.passes.simplify import simplify
from kerasimport.passes.specialize import has_unknowns

_Change = Callable[[Tensor], Tensor]
_CHEAP_NODES, _MOST_NODES = 2_000, 20_000  # Of one unrolled loop, which every runtime is slow to load.


def portable_loops(graph: Graph, at_any_cost: bool) -> Graph:
    """Unless `at_any_cost`, only where ONNX Runtime loses less than a tenth of its speed."""
    if not any(isinstance(node.op, p.Recurrent | p.Loop) for node in graph.nodes):
        return graph
    graph = _unroll_scans(simplify(graph), at_any_cost)
    graph = _respell_cells(graph, at_any_cost or are_portable_cells_cheap(graph))
    return simplify(_tidied(simplify(graph)))


def is_plain_scan(op: p.Scan, inputs: Sequence[Tensor]) -> bool:
    """OpenVINO lets a body read only constants from outside. It also computes in place, in an op's first
    operand, so the next step's item overwrites a carry that was made that way from this one's."""
    stepped, body = op.carries + op.sequences, op.body
    reads_sizes = any(
        isinstance(node.op, p.SizeValue | p.Range | p.Broadcast) and has_unknowns(node.op)
        for node in body.nodes
    )
    if reads_sizes or any(p.constant_value(x) is None for x in inputs[stepped:]):
        return False
    for y in body.outputs[: op.carries]:
        while isinstance(y.node.op, p.Elementwise | p.Reshape) and y.node.inputs[0].dtype == y.dtype:
            y = y.node.inputs[0]
        if y in body.inputs[op.carries : stepped]:
            return False
    return not any(isinstance(node.op, p.Loop | p.Recurrent) for node in body.nodes)


def _unroll_scans(graph: Graph, at_any_cost: bool) -> Graph:
    def rule(node: Node, inputs: tuple[Tensor, ...]) -> Sequence[Tensor] | None:
        if not isinstance(node.op, p.Scan):
            return None
        op = replace(node.op, body=_unroll_scans(node.op.body, at_any_cost))
        steps, is_plain = inputs[op.carries].shape[1], is_plain_scan(op, inputs)
        # The runtimes are less sure of a Scan than of its steps, so a short one goes even if it is plain.
        most = (0, _CHEAP_NODES, _MOST_NODES)[at_any_cost + (not is_plain)]
        if isinstance(steps, int) and 0 < steps * len(op.body.nodes) <= most:
            return _unrolled(op, inputs, steps)
        return op.apply(*inputs)

    return graph.rewrite(rule)


def _respell_cells(graph: Graph, at_any_cost: bool) -> Graph:
    def rule(node: Node, inputs: tuple[Tensor, ...]) -> Sequence[Tensor] | None:
        if isinstance(op := node.op, p.Loop):
            return replace(op, body=_respell_cells(op.body, at_any_cost)).apply(*inputs)
        if not isinstance(op, p.Recurrent):
            return None
        if op.cell.kind == "simple" and isinstance(inputs[0].node.op, p.Broadcast):
            inputs = (_gathered(inputs[0]), *inputs[1:])
        last_cs = node.outputs[op.sequences + 1 :: op.sequences + 2] if op.cell.kind == "lstm" else ()
        reads_c = any(graph.uses[c] for c in last_cs)
        # No step's output holds the last c. tract may also fail where both that and the outputs are read.
        if at_any_cost and (not op.cell.has_usual_activations or (reads_c and (op.masked or op.sequences))):
            return DECOMPOSITIONS[p.Recurrent](op, *inputs)
        if not op.cell.has_usual_activations:
            return None
        if op.cell.reset_after and inputs[0].shape[2] == 1:  # tract needs a second feature here.
            inputs = (*_with_input(op, inputs, lambda x: _with_zeros(x, 2), lambda w: _with_zeros(w, 0)),)
        if at_any_cost if op.masked else op.reverse == (True,):
            return _forwards(op, inputs)
        return op.apply(*inputs)

    return graph.rewrite(rule)


def _tidied(graph: Graph) -> Graph:
    readers: Counter[Tensor] = Counter()

    def rule(node: Node, inputs: tuple[Tensor, ...]) -> Sequence[Tensor] | None:
        match op := node.op:
            case p.Scan():
                return _trimmed(op, inputs, [bool(graph.uses[y]) for y in node.outputs])
            case p.Recurrent() if inputs[0].dtype == FLOAT32:
                # OpenVINO scrambles a sequence that two nodes share. Powers of two change no result.
                factor = 2.0 ** (readers[inputs[0]] % 32)
                readers[inputs[0]] += 1
                return op.apply(*_with_input(op, inputs, lambda x: x / factor, lambda w: w * factor))
        return None

    return graph.rewrite(rule)


def _gathered(x: Tensor) -> Tensor:
    """A repeated vector without Expand, behind which tract fails on a simple cell."""
    (source,) = x.node.inputs
    if source.shape != (x.shape[0], 1, x.shape[2]):
        return x
    return ops.take(source, ops.zeros(x.shape[1:2], "int64"), 1)


def _with_input(op: p.Recurrent, inputs: Sequence[Tensor], change: _Change, offset: _Change) -> list[Tensor]:
    """The operands with a changed sequence, and with kernels that make up for that."""
    x, mask, directions = op.unpack(inputs)
    operands = [change(x), *([] if mask is None else [mask])]
    for each in directions:
        operands += [offset(each.kernel), each.recurrent_kernel, each.bias, *each.states]
    return operands


def _with_zeros(x: Tensor, axis: int) -> Tensor:
    return ops.pad(x, [(0, int(place == axis)) for place in range(x.ndim)])


def _forwards(op: p.Recurrent, inputs: Sequence[Tensor]) -> list[Tensor]:
    """Each direction on its own, with any mask applied around it. tract runs a lone reverse one forwards."""
    x, mask, directions = op.unpack(inputs)
    results = []
    for reverse, kernel, recurrent_kernel, bias, states in directions:
        turn = p.Slice(1, None, None, -1) if reverse else p.Identity()
        forward, weights = replace(op, reverse=(False,)), (kernel, recurrent_kernel, bias, *states)
        if mask is None:
            ys = list(forward.apply(turn(x), *weights))
        else:
            ys = _packed(forward, turn(x), turn(ops.cast(mask, "float32")), weights)
        results += [turn(ys[0]), *ys[1:]] if op.sequences else ys
    return results


def _packed(op: p.Recurrent, x: Tensor, kept: Tensor, weights: Sequence[Tensor]) -> list[Tensor]:
    """Moves each row's kept steps to its front, runs all steps, and picks the results that count.

    An LSTM's last c is in no step's output, so its place is filled with h, and nothing may read it.
    """
    rows, steps, _ = x.shape
    starts = (ops.arange(rows, "int64") * steps)[:, None]

    def at(values: Tensor, times: Tensor) -> Tensor:
        return ops.take(ops.reshape(values, (rows * steps, values.shape[2])), starts + times, 0)

    _, order = ops.top_k(kept * steps - ops.arange(steps, "float32"), steps, 1)
    outputs = replace(op, sequences=True, masked=False, hold=False).apply(at(x, order), *weights)[0]
    seen, total = ops.cumsum(kept, 1), ops.sum(kept, 1, keepdims=True)
    so_far, last = (at(outputs, ops.cast(ops.maximum(n - 1, 0), "int64")) for n in (seen, total))
    shown = ops.where(((seen if op.hold else kept) > 0)[..., None], so_far, 0)
    return [shown] * op.sequences + [ops.where(total > 0, last[:, 0], weights[3])] * op.cell.states


def _trimmed(op: p.Scan, inputs: Sequence[Tensor], is_read: Sequence[bool]) -> list[Tensor]:
    """Without the carries and outputs that nothing needs, on which tract fails."""
    body, needed = op.body, {number for number, read in enumerate(is_read) if read}
    while True:
        uses = Graph(body.inputs, [body.outputs[number] for number in needed]).uses
        if (fed := {number for number in range(op.carries) if uses[body.inputs[number]]}) <= needed:
            break
        needed |= fed
    kept = sorted(needed)
    taken = [number for number in range(len(inputs)) if number >= op.carries or number in needed]
    body = Graph([body.inputs[number] for number in taken], [body.outputs[number] for number in kept])
    trimmed = replace(op, body=body, carries=sum(number < op.carries for number in kept))
    results = dict(zip(kept, trimmed.apply(*(inputs[number] for number in taken)), strict=True))
    return [results.get(number, inputs[0]) for number in range(len(is_read))]


def _unrolled(op: p.Scan, inputs: Sequence[Tensor], steps: int) -> list[Tensor]:
    stepped = op.carries + op.sequences
    carries, outputs = list(inputs[: op.carries]), {}
    for step in reversed(range(steps)) if op.reverse else range(steps):
        items = [ops.take(x, step, 1) for x in inputs[op.carries : stepped]]
        made = op.body.replay([*carries, *items, *inputs[stepped:]])
        results = [made[y] for y in op.body.outputs]
        carries, outputs[step] = results[: op.carries], results[op.carries :]
    by_step = [outputs[step] for step in range(steps)]
    return [*carries, *(ops.stack(ys, 1) for ys in zip(*by_step, strict=True))]
