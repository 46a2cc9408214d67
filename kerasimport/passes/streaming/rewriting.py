"""Rewrites a network that takes whole sequences into one that takes chunks."""

import math
from collections.abc import Sequence
from dataclasses import replace

from kerasimport import ops
from kerasimport.errors import ShapeError, UnsupportedError
from kerasimport.ir import BATCH, ConvolutionMode, Dim, Graph, Node, Size, Tensor
from kerasimport.ir import primitives as p
from kerasimport.ir.indexing import slice_axis
from kerasimport.ir.network import Network, unique_name
from kerasimport.ir.primitives.shaping import is_zero
from kerasimport.ir.sizes import substitute, symbol_name
from kerasimport.passes.padding import fold_padding
from kerasimport.passes.simplify import simplify
from kerasimport.passes.specialize import specialize_node
from kerasimport.passes.streaming.timeline import TIME, Clock, possible_time_axes, reshaped, time_axes


class Chunked:
    """One attempt at the rewrite, for one guess at the inputs' time axes.

    Attributes:
        period: The product of the strides along time. The new states are an error after other lengths.
    """

    def __init__(self, whole: Network, graph: Graph, axes: Sequence[int | None]) -> None:
        self.whole, self.graph, self.axes = whole, graph, axes
        self.period = 1
        self.nodes_done = 0
        self._slides = False
        self._states, self._new_states = dict(whole.states), dict[str, Tensor]()
        self._clocks: dict[Tensor, Clock] = {}  # By the whole sequence's tensor.
        self._summaries: set[Tensor] = set()  # What sums up the sequence so far, such as an RNN's last state.
        self._lengths: dict[str, Dim] = {}

    def build(self) -> "Chunked":
        timed = zip(self.whole.inputs.items(), self.axes, strict=True)
        inputs = {name: self._input(name, x, axis) for (name, x), axis in timed}
        results = self.graph.rewrite(self._rewrite, [*inputs.values(), *self.whole.states.values()]).outputs
        if 2 in self.axes and not self._slides:
            raise UnsupportedError("no layer steps along the last axis, so it holds features")
        outputs = dict(zip(self.whole.outputs, results, strict=False))
        for name, y in outputs.items():
            if time_axes(y.shape)[:1] == [0]:
                raise UnsupportedError(f"its output {name!r} has no time axis of its own")
        new_states = dict(zip(self.whole.states, results[len(outputs) :], strict=True)) | self._new_states
        if self.period > 1:  # An index out of range is the one way to make a graph fail.
            guard = ops.take(ops.constant([1]), ops.constant(TIME % self.period))
            new_states = {name: state * ops.cast(guard, state.dtype) for name, state in new_states.items()}
        new_states = {name: new_states[name] for name in self._states}
        self.network = Network(inputs, outputs, self._states, new_states)
        return self

    def _input(self, name: str, x: Tensor, axis: int | None) -> Tensor:
        if axis is None:
            return x
        self._clocks[x] = Clock(x.shape[axis])
        if unknown := symbol_name(x.shape[axis]):
            self._lengths[unknown] = TIME
        return p.Input(name, x.type.with_shape((*x.shape[:axis], TIME, *x.shape[axis + 1 :])))()

    def _rewrite(self, node: Node, inputs: tuple[Tensor, ...]) -> Sequence[Tensor]:
        timed = [x for x in node.inputs if x in self._clocks]
        sums_up = any(x in self._summaries for x in node.inputs)
        try:
            if timed and sums_up:
                raise ShapeError("each step reads a summary of the whole sequence")
            results = self._step(node, inputs, timed[0]) if timed else self._untimed(node, inputs)
        except ShapeError as error:
            raise UnsupportedError(f"layer {node.layer!r} looks ahead: {error}") from None
        self.nodes_done += bool(timed) and (self._slides or 2 not in self.axes)
        for old, new in zip(node.outputs, results, strict=True):
            if len(axes := time_axes(new.shape)) == 1:
                outer = self._clocks[timed[0]].outer if timed else 1
                self._clocks.setdefault(old, Clock(old.shape[axes[0]] // outer, outer))
            elif timed or sums_up:
                self._summaries.add(old)
        return results

    def _untimed(self, node: Node, inputs: tuple[Tensor, ...]) -> Sequence[Tensor]:
        results = specialize_node(node, inputs, self._lengths)
        if time_axes(list(results[0].node.op.spans(*(x.type for x in inputs)))):
            raise ShapeError("it depends on the length of the sequence")
        return results

    def _step(self, node: Node, inputs: tuple[Tensor, ...], first: Tensor) -> Sequence[Tensor]:
        op, clock, x = node.op, self._clocks[first], inputs[node.inputs.index(first)]
        (axis,) = time_axes(x.shape)
        if isinstance(op, p.Reshape):
            shape, self._clocks[node.outputs[0]] = reshaped(first.shape, clock, x.shape, op.shape)
            return [p.Reshape(shape)(x)]
        if isinstance(op, p.Broadcast) and op.shape[axis - x.ndim] == first.shape[axis]:
            place = len(op.shape) - x.ndim + axis
            return [p.Broadcast((*op.shape[:place], x.shape[axis], *op.shape[place + 1 :]))(x)]
        if isinstance(op, p.Recurrent) and axis == 0 and x.shape[1] == BATCH:
            raise ShapeError("it steps along the first axis, as with time_major=True")
        weights = inputs[1 + (isinstance(op, p.Recurrent) and op.masked) :]
        if clock.outer == 1 and first == node.inputs[0] and not any(time_axes(w.shape) for w in weights):
            if isinstance(op, p.Conv | p.Pool) and 0 < axis < x.ndim - 1:
                return [self._windowed(node, op, axis, *inputs)]
            if isinstance(op, p.Recurrent) and axis == 1:
                return self._recurrent(node, op, inputs)
            if _takes_last_step(node, axis) or (isinstance(op, p.Repeat) and axis < x.ndim - 1):
                return op.apply(*inputs)
        if isinstance(op, p.Scan) and clock.outer == 1 and axis == 1 and first in node.inputs[op.carries :]:
            return self._scan(node, op, inputs)
        results = op.apply(*(_over_rows_of(x, operand) for operand in inputs) if axis == 0 else inputs)
        if time_axes(list(op.spans(*(operand.type for operand in inputs)))):
            raise ShapeError("it works along the whole time axis")
        if any(len(time_axes(y.shape)) != 1 for y in results):
            raise ShapeError("it ties steps to their positions, or to each other")
        return results

    def _windowed(self, node: Node, op: p.Conv | p.Pool, axis: int, x: Tensor, *weights: Tensor) -> Tensor:
        window, along, self._slides = op.window, axis - 1, True
        pads = list(window.pads(x.shape[1:-1]))
        history, stride = window.reach[along] - 1, window.strides[along]
        if pads[along] != (history, 0) or (history and isinstance(op, p.Pool)):
            raise ShapeError("its window covers later steps, as it is not causal")
        length = substitute(x.shape[axis], {"time": self.period})
        self.period *= stride // math.gcd(length, stride) if isinstance(length, int) else stride
        if not history:
            return op(x, *weights)
        name, past = self._state(node, "history", (*x.shape[:axis], history, *x.shape[axis + 1 :]), x)
        joined = ops.concatenate([past, x], axis)
        self._new_states[name] = slice_axis(joined, axis, -history, None)
        pads[along] = (0, 0)
        plain = replace(window, mode=ConvolutionMode.TRUNCATE, padding=None)
        return replace(op, window=plain)(ops.pad(joined, [(0, 0), *pads, (0, 0)]), *weights)

    def _recurrent(self, node: Node, op: p.Recurrent, inputs: tuple[Tensor, ...]) -> list[Tensor]:
        if any(op.reverse):
            raise ShapeError("it runs backwards in time")
        count, mask = op.cell.states, inputs[1]
        names, firsts = self._carried(node, inputs[-count:])
        results = list(op.apply(*inputs[:-count], *firsts))
        self._new_states |= {name: last for name, last in zip(names, results[-count:], strict=True) if name}
        if op.hold and op.sequences:  # Masked steps at a chunk's start repeat the last chunk's output.
            name, previous = self._state(node, "output", results[-1].shape, results[-1])
            results[0] = ops.where(ops.cumsum(mask, 1)[..., None] > 0, results[0], previous[:, None])
            self._new_states[name] = results[0][:, -1]
        return results

    def _scan(self, node: Node, op: p.Scan, inputs: tuple[Tensor, ...]) -> Sequence[Tensor]:
        if op.reverse:
            raise ShapeError("it runs backwards in time")
        if any(time_axes(x.shape) for x in inputs[op.carries + op.sequences :]):
            raise ShapeError("each step reads the whole sequence")
        names, firsts = self._carried(node, inputs[: op.carries])
        results = op.apply(*firsts, *inputs[op.carries :])
        self._new_states |= {name: last for name, last in zip(names, results, strict=False) if name}
        return results

    def _carried(self, node: Node, initial: Sequence[Tensor]) -> tuple[list[str], list[Tensor]]:
        """The states that a loop's initial values become. A stateful model's own keep their place."""
        names, firsts, self._slides = [], [], True
        for number, value in enumerate(initial):
            source = value.node.inputs[0] if len(value.node.inputs) == 1 else value
            if source in self.whole.states.values():
                names.append("")
                firsts.append(value)
                continue
            name, state = self._state(node, f"state_{number}", value.shape, value)
            if not is_zero(value):
                shape = value.shape[:1] + (1,) * (value.ndim - 1)
                flag, started = self._state(node, f"started_{number}", shape, value)
                self._new_states[flag] = ops.ones(started.shape, started.dtype)
                state = ops.where(started > 0, state, value)
            names.append(name)
            firsts.append(state)
        return names, firsts

    def _state(self, node: Node, kind: str, shape: Sequence[Dim], like: Tensor) -> tuple[str, Tensor]:
        if time_axes(shape):
            raise ShapeError("what it must remember grows with time")
        name = unique_name(f"{node.layer}/{kind}", self._states)
        return name, self._states.setdefault(name, p.Input(name, like.type.with_shape(shape))())


def chunked(network: Network) -> Chunked:
    """Its `network` takes chunks, and has states that all start at zero."""
    graph = fold_padding(simplify(network.graph()))
    furthest, reason = -1, "it has no input with a time axis"
    for axes in possible_time_axes(list(network.inputs.values())):
        attempt = Chunked(network, graph, axes)
        try:
            return attempt.build()
        except UnsupportedError as error:
            if attempt.nodes_done > furthest:
                furthest, reason = attempt.nodes_done, str(error)
    raise UnsupportedError(f"The model cannot be streamed, because {reason}.")


def _takes_last_step(node: Node, axis: int) -> bool:
    match node.op:
        case p.Slice(start=-1, stop=None, step=1) as op:
            return op.axis == axis
        case p.Gather() as op if op.axis == axis and (index := p.constant_value(node.inputs[1])) is not None:
            return bool(index.ndim == 0 and index == -1)
    return False


def _over_rows_of(x: Tensor, operand: Tensor) -> Tensor:
    """Zero states for the rows of a chunk, where TimeDistributed has made each step a row."""
    is_state = operand.ndim > 1 and isinstance(operand.shape[0], Size) and is_zero(operand)
    return ops.zeros((x.shape[0], *operand.shape[1:]), operand.dtype) if is_state else operand
