"""RNNs as native RNN, GRU and LSTM nodes, with masks too; and every other loop as a Scan."""

from collections.abc import Sequence

import numpy as np

from kerasimport.export.onnx.builder import OnnxBuilder, rule
from kerasimport.export.onnx.layout import Layout, Value, channels_first, plain, stored_shape, time_major
from kerasimport.export.onnx.rules.elementwise import onnx_name
from kerasimport.ir import Dim, NDArray, Tensor
from kerasimport.ir.primitives import Cell, Conv, Direction, Recurrent, Scan, constant_value
from kerasimport.ir.primitives.shaping import is_zero

_OP_TYPES = {"simple": "RNN", "gru": "GRU", "lstm": "LSTM"}
_GATE_ORDER = {"simple": [0], "gru": [0, 1, 2], "lstm": [0, 3, 1, 2]}  # ONNX's LSTM has i, o, f, c.


@rule(Recurrent)
def recurrent(g: OnnxBuilder, op: Recurrent, *inputs: Tensor) -> list[Value]:
    x, mask, directions = op.unpack(inputs)
    count, units = len(directions), directions[0].recurrent_kernel.shape[0]
    packing = None if mask is None else _Packing(g, mask, x.shape[0], x.shape[1])
    firsts = [[each.states[number] for each in directions] for number in range(op.cell.states)]
    # Every output has a name, read or not: OpenCV and tract would wire one without to an input without.
    sequence, *lasts = g.emit_many(
        _OP_TYPES[op.cell.kind],
        1 + op.cell.states,
        packing.pack(x) if packing else g.read(x, time_major(3)),
        *_weights(g, op.cell, directions),
        packing.lengths if packing else "",
        *(_stacked(g, states) for states in firsts),
        hidden_size=units,
        direction="bidirectional" if count == 2 else "reverse" if op.reverse[0] else "forward",
        linear_before_reset=int(op.cell.reset_after) if op.cell.kind == "gru" else None,
        **_activations(op.cell, count),
    )

    def pick(name: str, axis: int, number: int) -> str:
        if count == 1:
            return g.emit("Squeeze", name, g.ints([axis]))
        return g.emit("Gather", name, g.scalar(number), axis=axis)

    results = []
    for number, direction in enumerate(directions):
        if op.sequences and packing:
            results.append(Value(packing.unpack(sequence, op, number, units), time_major(3)))
        elif op.sequences:
            results.append(Value(pick(sequence, 1, number), time_major(3)))
        for last, first in zip(lasts, direction.states, strict=True):
            state = pick(last, 0, number)
            results.append(Value(packing.unless_empty(state, first) if packing else state, plain(2)))
    return results


class _Packing:
    """Moves each row's kept steps to its front, where `sequence_lens` can count them, and back again."""

    def __init__(self, g: OnnxBuilder, mask: Tensor, batch: Dim, steps: Dim) -> None:
        self.g, self.batch, self.steps = g, batch, steps
        self.kept = g.read(mask, time_major(2))
        self.ones = g.cast(self.kept, "int64")
        self.total = g.emit("ReduceSum", self.ones, g.ints([0]), keepdims=0)
        self.rows = g.emit("Range", g.scalar(0), g.scalar(batch), g.scalar(1))
        # Runtimes disagree on a length of zero, so an empty row runs one step that is thrown away.
        self.lengths = g.cast(g.emit("Max", self.total, g.scalar(1)), "int32")

    def pack(self, x: Tensor) -> str:
        g = self.g
        # No two keys are equal, since ONNX Runtime's CUDA kernel does not keep ties in order.
        steps = g.emit("Range", g.scalar(0), g.scalar(self.steps), g.scalar(1))
        clock = g.emit("Unsqueeze", steps, g.ints([1]))
        keys = g.emit("Sub", g.emit("Mul", self.ones, g.scalar(self.steps)), clock)
        _, times = g.emit_many("TopK", 2, keys, g.ints([self.steps]), axis=0)
        if g.layout(x) == time_major(3):
            starts = g.emit("Mul", times, g.scalar(self.batch))
            layout, cells = time_major(3), g.emit("Add", starts, self.rows)
        else:
            layout, cells = plain(3), g.emit("Add", times, g.emit("Mul", self.rows, g.scalar(self.steps)))
        return g.emit("Gather", g.emit("Reshape", g.read(x, layout), g.ints([-1, x.shape[2]])), cells)

    def unpack(self, sequence: str, op: Recurrent, number: int, units: Dim) -> str:
        """One direction's outputs, from (packed step, direction, batch, units) to (step, batch, units)."""
        g, reverse = self.g, op.reverse[number]
        seen = g.emit("CumSum", self.ones, g.scalar(0))
        # A masked step points at the kept step that ran before it.
        places = g.emit("Sub", seen, self.ones if reverse else g.scalar(1))
        started = g.emit("Less", places, self.total) if reverse else g.emit("Greater", seen, g.scalar(0))
        starts = g.emit("Mul", g.emit("Max", places, g.scalar(0)), g.scalar(self.batch * len(op.reverse)))
        cells = g.emit("Add", starts, g.emit("Add", self.rows, g.scalar(self.batch * number)))
        # A step without output reads a row of zeros. A product with 0 would leave a NaN there.
        rows = g.emit("Pad", g.emit("Reshape", sequence, g.ints([-1, units])), g.ints([1, 0, 0, 0]))
        shown = g.cast(started, "int64") if op.hold else self.ones
        return g.emit("Gather", rows, g.emit("Mul", g.emit("Add", cells, g.scalar(1)), shown))

    def unless_empty(self, state: str, first: Tensor) -> str:
        g = self.g
        ran = g.emit("Unsqueeze", g.emit("Greater", self.total, g.scalar(0)), g.ints([1]))
        return g.emit("Where", ran, state, g.constant(0, first.dtype) if is_zero(first) else g.read(first))


def _stacked(g: OnnxBuilder, tensors: Sequence[Tensor]) -> str:
    if all(map(is_zero, tensors)):  # ONNX lets zeros be left out, but tract then fails.
        return g.emit("Expand", g.constant(0, tensors[0].dtype), g.ints([len(tensors), *tensors[0].shape]))
    parts = [g.read(x, (None, 0, 1)) for x in tensors]
    return parts[0] if len(parts) == 1 else g.emit("Concat", *parts, axis=0)


def _weights(g: OnnxBuilder, cell: Cell, directions: list[Direction[Tensor]]) -> list[str]:
    """W, R and B, which hold a row for each gate's unit, and a second bias for the recurrent product."""

    def reordered(weight: Tensor) -> NDArray:
        value = constant_value(weight)
        assert value is not None, "an RNN whose weights are computed at run time is lowered to a Scan"
        gates = np.split(value, cell.gates, axis=-1)
        return np.concatenate([gates[gate] for gate in _GATE_ORDER[cell.kind]], axis=-1)

    kernels = [reordered(each.kernel).T for each in directions]
    recurrent_kernels = [reordered(each.recurrent_kernel).T for each in directions]
    biases = [reordered(each.bias) for each in directions]
    both = [b.ravel() if cell.reset_after else np.concatenate([b, np.zeros_like(b)]) for b in biases]
    return [g.constant(np.stack(weights)) for weights in (kernels, recurrent_kernels, both)]


def _activations(cell: Cell, directions: int) -> dict[str, object]:
    if cell.has_usual_activations:  # OpenCV refuses the list for two directions.
        return {}
    gate, main = cell.gate_activation, cell.activation
    used = {"simple": [main], "gru": [gate, main], "lstm": [gate, main, main]}[cell.kind] * directions
    names, alphas, betas = [], [], []
    for activation in used:
        linear = activation.function == "linear"
        names.append("Affine" if linear else onnx_name(activation.function))
        # Each list holds values only for the activations that take them.
        takes_beta = names[-1] in ("Affine", "HardSigmoid")
        alphas += [1.0 if linear else activation.alpha] * (takes_beta or names[-1] in ("LeakyRelu", "Elu"))
        betas += [0.0 if linear else activation.beta] * takes_beta
    return {"activations": names, "activation_alpha": alphas or None, "activation_beta": betas or None}


@rule(Scan)
def scan(g: OnnxBuilder, op: Scan, *inputs: Tensor) -> list[Value]:
    body, stepped = op.body, op.carries + op.sequences
    convolves = any(isinstance(node.op, Conv) for node in body.nodes)

    def item_layout(x: Tensor) -> Layout:
        return channels_first(x.ndim) if convolves and x.ndim > 2 else plain(x.ndim)

    def sequence_layout(item: Tensor) -> Layout:
        return (1, *(axis and axis + 1 for axis in item_layout(item)))

    # What every step reads whole is taken from the enclosing graph, so constants stay constants.
    body = body.rewrite(inputs=[*body.inputs[:stepped], *inputs[stepped:]])
    inner = OnnxBuilder(g.opset, g)
    inner.values.update({x: g.values[x] for x in inputs[stepped:] if x in g.values})
    for x in body.inputs[:stepped]:
        inner.bind(x, Value(name := g.name("step"), item_layout(x)))
        inner.graph.inputs.append((name, x.type.with_shape(stored_shape(x.shape, item_layout(x)))))
    inner.add(body)
    for y in body.outputs:
        name = inner.emit("Identity", inner.read(y, item_layout(y)))
        inner.graph.outputs.append((name, y.type.with_shape(stored_shape(y.shape, item_layout(y)))))

    def layouts(items: Sequence[Tensor]) -> list[Layout]:
        return [*map(item_layout, items[: op.carries]), *map(sequence_layout, items[op.carries :])]

    gathered = len(body.outputs) - op.carries
    names = g.emit_many(
        "Scan",
        len(body.outputs),
        *map(g.read, inputs[:stepped], layouts(body.inputs[:stepped])),
        body=inner.graph,
        num_scan_inputs=op.sequences,
        scan_input_directions=[int(op.reverse)] * op.sequences,
        scan_output_directions=[int(op.reverse)] * gathered or None,
    )
    return list(map(Value, names, layouts(body.outputs)))
