"""Puts back the NaNs that ONNX Runtime's kernels turn into numbers."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kerasimport import ops
from kerasimport.ir import Graph, Node, Tensor
from kerasimport.ir import primitives as p

_PROBED_COLUMNS = 16


def keep_nans_of_averages(graph: Graph) -> Graph:
    """Its extremes skip a NaN. Put it back behind a masked average, which can be 0/0."""
    suspect: set[Node] = set()

    def rule(node: Node, inputs: tuple[Tensor, ...]) -> Tensor | None:
        match node.op, [x.node.op for x in node.inputs]:
            case p.Binary("divide"), [p.Reduce("sum"), p.Reduce("sum")]:
                suspect.add(node)
        if not any(x.node in suspect for x in node.inputs):
            return None
        suspect.add(node)
        match node.op, inputs:
            case p.Pool("max") | p.Reduce("max" | "min") as op, [x] if x.dtype.kind == "f":
                flags = replace(op, function="max")(ops.cast(ops.isnan(x), x.dtype))
                return ops.where(flags > 0, math.nan, op(x))
        return None

    return graph.rewrite(rule)


def keep_nans_in_cells(graph: Graph) -> Graph:
    """Its RNN, GRU and LSTM clip a NaN away. In Keras, one fills the row's state for all later steps."""
    finite: set[Node] = set()

    def is_finite(x: Tensor) -> bool:
        value = p.constant_value(x)
        return (
            x.dtype.kind != "f" or x.node in finite or (value is not None and np.isfinite(value).all().item())
        )

    def rule(node: Node, inputs: tuple[Tensor, ...]) -> Sequence[Tensor] | None:
        op = node.op
        if isinstance(op, p.Loop):
            return replace(op, body=keep_nans_in_cells(op.body)).apply(*inputs)
        moves = isinstance(op, p.Broadcast | p.Concat | p.Gather | p.Reshape | p.Slice | p.Transpose)
        if (moves or isinstance(op, p.Recurrent)) and all(map(is_finite, node.inputs)):
            if not isinstance(op, p.Recurrent) or op.cell.activation.function == "tanh":
                finite.add(node)  # So a model that starts from ids pays nothing.
        elif isinstance(op, p.Recurrent):
            safe = {x for x, old in zip(inputs, node.inputs, strict=True) if is_finite(old)}
            return _with_nans(op, inputs, safe)
        return None

    has_loops = any(isinstance(node.op, p.Recurrent | p.Loop) for node in graph.nodes)
    return graph.rewrite(rule) if has_loops else graph


def _with_nans(op: p.Recurrent, inputs: tuple[Tensor, ...], finite: set[Tensor]) -> list[Tensor]:
    x, mask, directions = op.unpack(inputs)
    results, mended = iter(op.apply(*inputs)), []
    for direction in directions:
        # A few columns of the real product also show where infinities of both signs meet.
        spoiling = _holds_nan(x @ direction.kernel[:, :_PROBED_COLUMNS])
        for state in direction.states:
            spoiling = spoiling if state in finite else spoiling | _holds_nan(state)[:, None]
        counts = ops.cast(spoiling if mask is None else spoiling & mask, "int32")
        total = ops.sum(counts, 1, keepdims=True)
        if op.sequences:
            so_far = ops.cumsum(counts, 1)
            spoilt = (total - so_far + counts if direction.reverse else so_far) > 0
            shown = spoilt if mask is None or op.hold else spoilt & mask
            mended.append(_nan_where(shown[..., None], next(results)))
        mended += [_nan_where(total > 0, next(results)) for _ in direction.states]
    return mended


def _holds_nan(x: Tensor) -> Tensor:
    return ops.isnan(ops.sum(ops.abs(x), -1))


def _nan_where(condition: Tensor, y: Tensor) -> Tensor:
    return y + ops.where(condition, ops.constant(math.nan, y.dtype), 0)  # A sum is quicker than a wide Where.
