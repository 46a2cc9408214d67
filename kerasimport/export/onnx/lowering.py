"""Rewrites what standard ONNX, as ONNX Runtime implements it, has no node for."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kerasimport import ops
from kerasimport.errors import UnsupportedError
from kerasimport.export.onnx.dense import join_biases
from kerasimport.export.onnx.nans import keep_nans_in_cells, keep_nans_of_averages
from kerasimport.export.onnx.portable import portable_ops
from kerasimport.export.onnx.portable_loops import portable_loops
from kerasimport.ir import ConvolutionMode, Graph, Node, Size, Tensor, Window, sizes
from kerasimport.ir import primitives as p
from kerasimport.ir.graph import as_tuple
from kerasimport.ir.types import BOOL, FLOAT32
from kerasimport.ops.recurrence import scan
from kerasimport.passes.decompose import decompose
from kerasimport.passes.simplify import simplify

_CELL_ACTIVATIONS = frozenset(
    {"linear", "relu", "leaky_relu", "elu", "sigmoid", "hard_sigmoid", "tanh", "softsign"}
)
_DOUBLE_ACTIVATIONS = frozenset({"relu", "clip", "sigmoid", "tanh"})
_SINGLE_ONLY = frozenset(
    {"erf", "arcsin", "arccos", "arctan", "arcsinh", "arccosh", "arctanh", "sinh", "cosh", "tan"}
)
_NEEDS_WIDE_INTEGERS = (p.Unary, p.Binary, p.Where, p.MatMul, p.Reduce, p.ArgReduce, p.CumSum, p.TopK, p.Pad)


def lower(graph: Graph, opset: int, portable: bool) -> Graph:
    graph = decompose(keep_nans_of_averages(graph), lambda node: _is_composite(node, opset))
    graph = keep_nans_in_cells(portable_loops(graph, portable))
    return join_biases(simplify(_respell(portable_ops(graph, portable))))


def _is_composite(node: Node, opset: int) -> bool:
    dtype = node.types[0].dtype
    double = dtype == np.float64
    match node.op:
        case p.Activation(function):
            lacking = function == "silu" or (function.startswith("gelu") and opset < 20)
            return lacking or (double and function not in _DOUBLE_ACTIVATIONS)
        case p.LayerNorm():
            return double or opset < 17
        case p.Recurrent(cell) as op:
            trios = [(each.kernel, each.recurrent_kernel, each.bias) for each in op.unpack(node.inputs)[2]]
            weights = [p.constant_value(weight) for trio in trios for weight in trio]
            native = {cell.activation.function, cell.gate_activation.function} <= _CELL_ACTIVATIONS
            return double or not native or any(w is None or not np.isfinite(w).all() for w in weights)
        case p.Interpolate(method=method):
            # ONNX Runtime moves Transposes across a cubic Resize, and then cannot run it.
            return double or method == "cubic"
        case p.Repeat(factors):
            return dtype != FLOAT32 or len(factors) > 2
    return False


def _respell(graph: Graph) -> Graph:
    def rule(node: Node, inputs: tuple[Tensor, ...]) -> Sequence[Tensor] | None:
        _refuse_float64(node)
        if isinstance(node.op, p.Loop):
            return replace(node.op, body=_respell(node.op.body)).apply(*inputs)
        results = _widened(node, inputs) or _spelled_out(node, inputs)
        return None if results is None else _respell(Graph(dict.fromkeys(inputs), as_tuple(results))).outputs

    return graph.rewrite(rule)


def _refuse_float64(node: Node) -> None:
    if node.types[0].dtype.kind == "c":
        raise UnsupportedError(
            f"Layer {node.layer!r} gives complex numbers, for which ONNX Runtime has no tensors. End the "
            "model at a later layer, which takes their parts or their magnitude."
        )
    match node.op:
        case p.Conv() | p.ConvTranspose():
            what = "convolution"
        case p.Pool("average"):
            what = "average pooling"
        case p.Unary(function) if function in _SINGLE_ONLY:
            what = function
        case _:
            return
    if node.types[0].dtype == np.float64:
        raise UnsupportedError(
            f"Layer {node.layer!r} computes in float64, and ONNX Runtime has no float64 {what}. Export it as "
            'float32 with --dtype float32, or model.astype("float32").'
        )


def _widened(node: Node, inputs: tuple[Tensor, ...]) -> list[Tensor] | None:
    """ONNX Runtime computes with few integer types but int32 and int64."""
    narrow = [x.dtype.kind in "iu" and x.dtype.name not in ("int32", "int64") for x in inputs]
    if not isinstance(node.op, _NEEDS_WIDE_INTEGERS) or not any(narrow):
        return None
    wide = [ops.cast(x, "int64") if widen else x for x, widen in zip(inputs, narrow, strict=True)]
    return [ops.cast(y, type.dtype) for y, type in zip(node.op.apply(*wide), node.types, strict=True)]


def _spelled_out(node: Node, inputs: tuple[Tensor, ...]) -> Tensor | None:
    match node.op, inputs:
        case p.Unary("expm1"), [x]:
            return ops.tanh(x * 0.5) * (ops.exp(x) + 1)
        case p.Unary("log1p"), [x]:  # Near zero, put back what the sum rounded away.
            return ops.log(x + 1) - ops.where(ops.abs(x) < 0.5, ((x + 1) - 1 - x) / (x + 1), 0)
        case p.Binary("floor_divide"), [a, b] if a.dtype.kind == "f":
            return ops.round((a - a % b) / b)
        case p.Gather(axis, wrap=False), [x, indices]:  # ONNX's wraps round, but fails past the end.
            places = ops.where(indices < 0, ops.constant(x.shape[axis], indices.dtype), indices)
            return p.Gather(axis)(x, places)
        case p.Reduce("prod", axes), [x] if x.dtype.kind == "i":
            return ops.reshape(_wrapping_product(x, axes), node.types[0].shape)
        case p.Where(), [condition, a, b] if a.dtype == BOOL:
            return (condition & a) | (~condition & b)
        case p.Conv(window) as op, [x, *weights] if not _has_onnx_pads(window, x):
            return replace(op, window=_unpadded(window))(_padded(x, window, 0), *weights)
        case p.Pool(function, window) as op, [x] if not _has_onnx_pads(window, x):
            pool = replace(op, window=_unpadded(window))
            if function == "max":
                return pool(_padded(x, window, -math.inf))
            total = pool(_padded(x, window, 0))
            return total / pool(_padded(ops.ones((1, *x.shape[1:-1], 1), x.dtype), window, 0))
    return None


def _wrapping_product(x: Tensor, axes: Sequence[int]) -> Tensor:
    """ONNX Runtime's ReduceProd saturates where integers overflow, but its Mul wraps round."""
    others = [axis for axis in range(x.ndim) if axis not in axes]
    count, width = (sizes.product(x.shape[axis] for axis in each) for each in (axes, others))
    # Its Scan needs a step, and a cell, where there may be none.
    factors = ops.reshape(ops.transpose(x, [*axes, *others]), [1, count, width])
    factors = ops.pad(factors, [(0, 0), (0, 1), (0, 1)], value=1)
    (product,), _ = scan(lambda done, items: ([done[0] * items[0]], []), [factors[:, count]], [factors])
    return product[:, :width]


def _has_onnx_pads(window: Window, x: Tensor) -> bool:
    """Whether the padding is known, or else is one that ONNX Runtime's SAME_UPPER gets right."""
    known = not any(isinstance(n, Size) for pair in window.pads(x.shape[1:-1]) for n in pair)
    covering = all(size >= stride for size, stride in zip(window.size, window.strides, strict=True))
    return known or (covering and window.size == window.reach)


def _unpadded(window: Window) -> Window:
    return replace(window, mode=ConvolutionMode.TRUNCATE, padding=None)


def _padded(x: Tensor, window: Window, value: float) -> Tensor:
    return ops.pad(x, [(0, 0), *window.pads(x.shape[1:-1]), (0, 0)], value=value)
