"""Ops that combine the elements along some axes."""

from kerasimport import ops
from kerasimport.export.torch.builder import Builder, rule
from kerasimport.export.torch.modules import GroupNorm, Linear, PRelu
from kerasimport.export.torch.script import Axes, TorchValue
from kerasimport.export.torch.spelling import call, dtype_text, per_axis, setting, subscript, unless
from kerasimport.ir import Tensor
from kerasimport.ir import primitives as p
from kerasimport.ir.primitives.shaping import broadcast_constant, is_zero
from kerasimport.ir.sizes import product


def _features_last(g: Builder, x: Tensor) -> Axes:
    last = x.ndim - 1
    return (*(axis for axis in g.order(x) if axis != last), last)


def channels_second(g: Builder, x: Tensor, channels: int) -> Axes:
    return (0, channels, *(axis for axis in g.order(x) if axis not in (0, channels)))


def _dim(axes: Axes, axis: int) -> int:
    return -1 if axes[-1] == axis and len(axes) > 2 else axes.index(axis)


def _without(axes: Axes, dropped: Axes) -> Axes:
    return tuple(axis - sum(other < axis for other in dropped) for axis in axes if axis not in dropped)


@rule(p.MatMul)
def matmul(g: Builder, op: p.MatMul, a: Tensor, b: Tensor) -> str:
    return f"{g.read(a)} @ {g.read(b)}"


@rule(Linear)
def linear(g: Builder, op: Linear, x: Tensor, kernel: Tensor, *bias: Tensor) -> TorchValue:
    axes, weight = _features_last(g, x), ops.transpose(kernel)
    if not g.can_hold(weight, *bias):
        return TorchValue(" + ".join([f"{g.read(x, axes)} @ {g.read(kernel)}", *map(g.read, bias)]), axes)
    constructor = call("nn.Linear", *kernel.shape, bias=None if bias else False)
    module = g.module("linear", constructor, weight=weight, bias=next(iter(bias), None))
    return TorchValue(call(module, g.read(x, axes)), axes)


@rule(p.LayerNorm)
def layer_norm(g: Builder, op: p.LayerNorm, x: Tensor, scale: Tensor, offset: Tensor) -> TorchValue:
    axes, eps, ones = _features_last(g, x), setting(op.epsilon), broadcast_constant(scale)
    bias = None if is_zero(offset) else offset
    weight = None if bias is None and ones is not None and (ones == 1).all() else scale
    if g.can_hold(scale, offset) or g.can_hold(offset, scale):
        constructor = call("nn.LayerNorm", x.shape[-1], eps=eps, bias=False if bias is None else None)
        return TorchValue(call(g.module("norm", constructor, weight=scale, bias=bias), g.read(x, axes)), axes)
    weights = [g.read(each) for each in (weight, bias) if each is not None]
    return TorchValue(call("F.layer_norm", g.read(x, axes), g.shape(x.shape[-1:]), *weights, eps=eps), axes)


@rule(GroupNorm)
def group_norm(g: Builder, op: GroupNorm, x: Tensor, scale: Tensor, offset: Tensor) -> TorchValue:
    axes, eps = channels_second(g, x, *op.axes), unless(setting(op.epsilon), setting(1e-5))
    if g.can_hold(scale, offset) or g.can_hold(offset, scale):
        module = g.module(
            "norm", call("nn.GroupNorm", op.groups, *scale.shape, eps=eps), weight=scale, bias=offset
        )
        return TorchValue(call(module, g.read(x, axes)), axes)
    weights = {
        name: g.read(w) for name, w in (("weight", scale), ("bias", offset)) if broadcast_constant(w) is None
    }
    return TorchValue(call("F.group_norm", g.read(x, axes), op.groups, **weights, eps=eps), axes)


@rule(PRelu)
def prelu(g: Builder, op: PRelu, x: Tensor, slope: Tensor) -> TorchValue:
    axes = channels_second(g, x, *op.axes)
    if not g.can_hold(slope):
        return TorchValue(call("F.prelu", g.read(x, axes), g.read(slope)), axes)
    return TorchValue(
        call(g.module("prelu", call("nn.PReLU", *slope.shape), weight=slope), g.read(x, axes)), axes
    )


@rule(p.Reduce)
def reduce(g: Builder, op: p.Reduce, x: Tensor) -> TorchValue:
    text, axes = g.value(x)
    dims = [dim for dim, axis in enumerate(axes) if axis in op.axes]
    kept = axes if op.keepdims else _without(axes, op.axes)
    keepdim, is_float = op.keepdims or None, x.dtype.kind == "f"
    # PyTorch adds and multiplies integers as int64.
    dtype = None if is_float or x.dtype == "int64" else dtype_text(x.dtype)
    where = _dim(axes, axes[dims[0]]) if len(dims) == 1 else dims and per_axis(dims)
    if op.function == "prod":
        for dim in reversed(dims):
            text = call(f"{text}.prod", dim, keepdim=keepdim, dtype=dtype)
    elif dims and op.function in ("max", "min"):
        names = {"max": "any", "min": "all"} if x.dtype == bool else {"max": "amax", "min": "amin"}
        text = call(f"{text}.{names[op.function]}", where, keepdim=keepdim)
    elif dims and op.function == "mean" and is_float:
        text = call(f"{text}.mean", where, keepdim=keepdim)
    elif dims:
        text = call(f"{text}.sum", where, keepdim=keepdim, dtype=dtype)
        if op.function == "mean":
            text = call(f"{text}.div", g.size(product(x.shape[a] for a in op.axes)), rounding_mode='"trunc"')
    return TorchValue(text, kept)


@rule(p.ArgReduce)
def arg_reduce(g: Builder, op: p.ArgReduce, x: Tensor) -> TorchValue:
    axes = g.order(x)
    text = g.read(x, axes) + ".byte()" * (x.dtype == bool)
    return TorchValue(call(f"{text}.{op.function}", _dim(axes, op.axis)), _without(axes, (op.axis,)))


@rule(p.CumSum)
def cumsum(g: Builder, op: p.CumSum, x: Tensor) -> TorchValue:
    axes, dtype = g.order(x), None if x.dtype.kind == "f" or x.dtype == "int64" else dtype_text(x.dtype)
    return TorchValue(call(f"{g.read(x, axes)}.cumsum", _dim(axes, op.axis), dtype=dtype), axes)


@rule(p.Softmax)
def softmax(g: Builder, op: p.Softmax, x: Tensor) -> TorchValue:
    axes = g.order(x)
    return TorchValue(
        call("F.log_softmax" if op.log else "F.softmax", g.read(x, axes), dim=_dim(axes, op.axis)), axes
    )


@rule(p.TopK)
def top_k(g: Builder, op: p.TopK, x: Tensor) -> list[TorchValue]:
    """Not `topk`, which orders ties as it likes."""
    axes, results = g.order(x), [g.variable("values"), g.variable("indices")]
    options = {"dim": _dim(axes, op.axis), "descending": op.largest or None, "stable": True}
    g.do(", ".join(results), call(f"{g.read(x, axes)}.sort", **options))
    is_part = op.count != x.shape[op.axis]
    keys = [f":{g.size(op.count)}" if axis == op.axis and is_part else ":" for axis in axes]
    return [TorchValue(subscript(each, keys), axes) for each in results]


@rule(p.SumRows)
def sum_rows(g: Builder, op: p.SumRows, rows: Tensor, targets: Tensor) -> str:
    zeros = g.new("zeros", g.size(op.count), g.size(rows.shape[1]), dtype=rows.dtype)
    return call(f"{zeros}.index_put", f"({g.read(targets)},)", g.read(rows), accumulate=True)
