"""Changes the dtype that a graph computes in.

Three kinds of value keep a wider dtype, since rounding them would change their meaning: floats that become
integers, such as ids; floats that come from sizes, such as a pixel's position; and constants out of range,
such as a mask's -1e9 or an epsilon of 1e-12.
"""

from collections.abc import Mapping
from dataclasses import fields, replace

import numpy as np
from numpy.typing import DTypeLike

from kerasimport.errors import UnsupportedError, UsageError
from kerasimport.ir import DType, Graph, NDArray, Node, Tensor, TensorType
from kerasimport.ir import primitives as p
from kerasimport.ir.graph import as_tuple
from kerasimport.ir.network import Network
from kerasimport.ir.types import FLOAT32
from kerasimport.passes.specialize import input_name

FLOAT_DTYPES = ("float16", "float32", "float64")
MOVES = (p.Identity, p.StopGradient, p.Reshape, p.Transpose, p.Broadcast, p.Concat, p.Slice, p.Pad)
_KEEPS_WIDE = (p.Elementwise, *MOVES)
_ENDS_WIDE = (p.Softmax, p.Reduce, p.ArgReduce, p.TopK)  # They take a wide operand, and give a narrow result.


def float_dtype(dtype: DTypeLike) -> DType:
    try:
        name = np.dtype(dtype).name
    except (TypeError, ValueError, SyntaxError, OverflowError):
        name = str(dtype)
    if name not in FLOAT_DTYPES:
        raise UsageError(f"The dtype must be one of {', '.join(FLOAT_DTYPES)}, not {name}.")
    return np.dtype(name)


def change_dtype(graph: Graph, dtype: DType) -> Graph:
    """`graph` with `dtype` in place of every float dtype, also in its inputs and outputs."""
    exact = _become_integers(graph) | _from_sizes(graph)

    def wanted(tensor: Tensor) -> DType:
        if tensor.dtype.kind != "f":
            return tensor.dtype
        return np.promote_types(tensor.dtype, dtype) if tensor in exact else dtype

    def rule(node: Node, inputs: tuple[Tensor, ...]) -> Tensor | tuple[Tensor, ...]:
        op, target = node.op, wanted(node.outputs[0])
        match op:
            case p.Parameter():
                return p.Parameter(op.path, TensorType(target, op.type.shape))()
            case p.Constant(value):
                if value.dtype == target or _is_marker(value, target):
                    return node.outputs
                return p.Constant(_rounded(value, target, f"A folded weight of layer {node.layer!r}"))()
            case p.Cast():
                return p.Cast(target)(*inputs)
            case p.Pad(value=value) if inputs[0].dtype.kind == "f" and _is_marker(np.array(value), dtype):
                return op(_cast(inputs[0], node.inputs[0].dtype))
            case p.Loop() if _holds_marker(op.body, dtype):  # Its carries may hold that too.
                return op.apply(*map(_cast, inputs, [x.dtype for x in node.inputs]))
            case p.Loop():
                body = change_dtype(op.body, dtype)
                pairs = zip(body.inputs[: op.carries], body.outputs, strict=False)
                carried = [_cast(y, x.dtype) for x, y in pairs]
                body = Graph(body.inputs, [*carried, *body.outputs[op.carries :]])
                return replace(op, body=body).apply(*map(_cast, inputs, [x.dtype for x in body.inputs]))
        if op.on_host:
            results = op.apply(*map(_cast, inputs, [x.dtype for x in node.inputs]))
            return tuple(map(_cast, results, map(wanted, node.outputs)))
        widest = np.result_type(dtype, *(x.dtype for x in inputs if x.dtype.kind == "f"))
        if isinstance(op, p.CumSum | p.SumRows):  # ONNX lacks these in float16.
            return _cast(op(*(_cast(x, np.promote_types(widest, FLOAT32)) for x in inputs)), dtype)
        if isinstance(op, _KEEPS_WIDE):
            return op.apply(*(_cast(x, widest) for x in inputs))
        results = op.apply(*(_cast(x, widest if isinstance(op, _ENDS_WIDE) else dtype) for x in inputs))
        return tuple(_cast(y, dtype) for y in results)

    inputs = [p.Input(input_name(x), TensorType(wanted(x), x.shape))() for x in graph.inputs]
    changed = graph.rewrite(rule, inputs)
    return Graph(inputs, [y if y in inputs else _cast(y, dtype) for y in changed.outputs])


def with_ports_like(graph: Graph, original: Graph) -> Graph:
    """`graph` between casts: from and to float32 where it has float16, and else the dtypes of `original`."""

    def dtype(own: Tensor, before: Tensor) -> DType:
        return FLOAT32 if np.float16 in (own.dtype, before.dtype) else before.dtype

    pairs = zip(graph.inputs, original.inputs, strict=True)
    inputs = [p.Input(input_name(x), TensorType(dtype(x, old), x.shape))() for x, old in pairs]
    results = graph.rewrite(inputs=list(map(_cast, inputs, [x.dtype for x in graph.inputs]))).outputs
    return Graph(inputs, map(_cast, results, map(dtype, results, original.outputs)))


def change_network_dtype(
    network: Network, weights: Mapping[str, NDArray] | None, dtype: DType
) -> tuple[Network, dict[str, NDArray] | None]:
    graph = change_dtype(network.whole_graph(), dtype)
    tensors = iter(graph.outputs)
    changed = Network(*({name: next(tensors) for name in getattr(network, f.name)} for f in fields(network)))
    if weights is None:
        return changed, None
    dtypes = {node.op.path: node.op.type.dtype for node in graph.nodes if isinstance(node.op, p.Parameter)}
    return changed, {
        path: _rounded(value, dtypes.get(path, dtype), f"The weight {path!r}")
        for path, value in weights.items()
    }


def refuse_overflow(weights: Mapping[str, NDArray], dtype: DType) -> None:
    for path, value in weights.items():
        _refuse_overflow(value, dtype, f"The weight {path!r}")


def widen_float16(graph: Graph) -> Graph:
    """Compute each float16 op in float32 and round its result, as hardware does. numpy has no faster way."""

    def rule(node: Node, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...] | None:
        op = node.op
        if isinstance(op, p.Loop):
            return replace(op, body=widen_float16(op.body)).apply(*inputs)
        if isinstance(op, (*MOVES, p.Cast, p.Gather)) or all(x.dtype != np.float16 for x in inputs):
            return None
        results = as_tuple(op.apply(*(_cast(x, FLOAT32) for x in inputs)))
        return tuple(map(_cast, results, [result.dtype for result in node.types]))

    has_halves = any(x.dtype == np.float16 for node in graph.nodes for x in node.inputs)
    return graph.rewrite(rule) if has_halves else graph


def _cast(x: Tensor, dtype: DType) -> Tensor:
    """A float tensor as `dtype`. Others are left alone."""
    if x.dtype.kind != "f" or x.dtype == dtype:
        return x
    value = p.constant_value(x)
    if value is None:
        return p.Cast(dtype)(x)
    return p.Constant(_rounded(value, dtype, f"A folded weight of layer {x.node.layer!r}"))()


def _become_integers(graph: Graph) -> set[Tensor]:
    """The tensors whose elements end up as integers, or in a lookup, without being mixed with others."""
    found: set[Tensor] = set()
    for node in reversed(graph.nodes):
        op = node.op
        ends_as_id = op.on_host or (isinstance(op, p.Cast) and op.dtype.kind in "iu")
        if isinstance(op, p.Loop):
            inside = _become_integers(op.body)
            found.update(x for x, inner in zip(node.inputs, op.body.inputs, strict=True) if inner in inside)
        elif ends_as_id or (isinstance(op, _KEEPS_WIDE) and node.outputs[0] in found):
            found.update(x for x in node.inputs if x.dtype.kind == "f")
    return found


def _from_sizes(graph: Graph) -> set[Tensor]:
    """The tensors that are computed from sizes and constants alone, and the constants of that arithmetic."""
    found: set[Tensor] = set()
    for node in graph.nodes:
        others = {x for x in node.inputs if p.constant_value(x) is None}
        if isinstance(node.op, p.SizeValue | p.Range) or (others and others <= found):
            found.update(node.outputs, node.inputs if isinstance(node.op, p.Elementwise) else ())
    return found


def _holds_marker(graph: Graph, dtype: DType) -> bool:
    values = [np.array(node.op.value) for node in graph.nodes if isinstance(node.op, p.Constant | p.Pad)]
    return any(
        _is_marker(value, dtype) and np.abs(value).max() > 1 for value in values if value.dtype.kind == "f"
    )


def _is_marker(value: NDArray, dtype: DType) -> bool:
    """Whether a constant is zeros and one number outside the range of `dtype`, as masks and epsilons are."""
    if not value.size or value.dtype.itemsize <= dtype.itemsize:
        return False
    low, high = float(value.min()), float(value.max())
    number, bounds = low if abs(low) > abs(high) else high, np.finfo(dtype)
    outside = abs(number) > float(bounds.max) or (value.size == 1 and 0 < abs(number) < float(bounds.tiny))
    return outside and bool(((value == 0) | (value == number)).all())


def _rounded(value: NDArray, dtype: DType, what: str) -> NDArray:
    _refuse_overflow(value, dtype, what)
    return value.astype(dtype, copy=False) if value.dtype.kind == "f" else value


def _refuse_overflow(value: NDArray, dtype: DType, what: str) -> None:
    if value.dtype.kind != "f" or value.dtype.itemsize <= dtype.itemsize:
        return
    largest = np.abs(value).max(initial=0, where=np.isfinite(value))
    with np.errstate(over="ignore"):
        overflows = np.isinf(largest.astype(dtype))
    if overflows:
        raise UnsupportedError(
            f"{what} reaches {largest:.6g}, which overflows {dtype} (at most "
            f"{float(np.finfo(dtype).max):.6g}). Keep the model in {value.dtype}."
        )
