"""Ops that make tensors, and ops that move elements."""

from collections.abc import Sequence

import numpy as np

from kerasimport import ops
from kerasimport.errors import UnsupportedError
from kerasimport.export.torch.builder import Builder, plain, rule
from kerasimport.export.torch.rules.elementwise import common_axes
from kerasimport.export.torch.script import TorchValue
from kerasimport.export.torch.spelling import as_tuple, call, listed, literal, setting, subscript, unless
from kerasimport.ir import Dim, Node, Shape, Size, Tensor
from kerasimport.ir import primitives as p
from kerasimport.ir.convolution import Padding
from kerasimport.ir.primitives.text import Bincount, Lookup
from kerasimport.ir.sizes import least, product
from kerasimport.ir.training import Noise


@rule(p.Parameter)
def parameter(g: Builder, op: p.Parameter) -> str:
    return g.weight(g.node.outputs[0], op.path)


@rule(p.Constant)
def constant(g: Builder, op: p.Constant) -> TorchValue | str:
    if op.value.size != 1:
        return g.constant(op.value)
    dtype = op.value.dtype
    usual = {"f": "float32", "b": "bool"}.get(dtype.kind, "int64")
    return TorchValue(g.new("tensor", literal(op.value.flat[0], dtype), dtype=dtype, usual=usual), ())


@rule(p.SizeValue)
def size_value(g: Builder, op: p.SizeValue) -> str:
    return g.new("full", "()", g.size(op.size), dtype=np.dtype("int64"), usual="int64")


@rule(p.Range)
def arange(g: Builder, op: p.Range) -> str:
    return g.new("arange", g.size(op.size), dtype=np.dtype("int64"), usual="int64")


@rule(p.RangeTo)
def range_to(g: Builder, op: p.RangeTo, stop: Tensor) -> str:
    return g.new("arange", f"{g.read(stop)}.clamp(min=0)", dtype=np.dtype("int64"), usual="int64")


@rule(p.Transpose)
def transpose(g: Builder, op: p.Transpose, x: Tensor) -> TorchValue:
    text, axes = g.value(x)
    return TorchValue(text, tuple(map(op.order.index, axes)))


@rule(p.Reshape)
def reshape(g: Builder, op: p.Reshape, x: Tensor) -> TorchValue | str:
    before, after = x.shape, op.shape
    if [size for size in before if size != 1] == [size for size in after if size != 1]:
        old, new = _positions(before), _positions(after)
        axes = tuple(axis for axis in (plain(x.ndim) if g.waits(x) else g.value(x).axes) if old[axis] in new)
        return TorchValue(g.read(x, axes), tuple(new.index(old[axis]) for axis in axes))
    front = next((n for n, (a, b) in enumerate(zip(before, after, strict=False)) if a != b), 0)
    rest = zip(before[:front:-1], after[:front:-1], strict=False)
    back = next((n for n, (a, b) in enumerate(rest) if a != b), min(len(before), len(after)) - front - 1)
    old_sizes, new_sizes = before[front : len(before) - back], after[front : len(after) - back]
    if before and after and product(old_sizes) == product(new_sizes):
        if len(new_sizes) == 1:
            return call(f"{g.read(x)}.flatten", front, *[front + len(old_sizes) - 1] * bool(back))
        if len(old_sizes) == 1:
            return call(f"{g.read(x)}.unflatten", front, as_tuple(_sizes(g, new_sizes)))
    return call(f"{g.read(x)}.reshape", *_sizes(g, after) or ["()"])


def _positions(shape: Shape) -> list[tuple[int, int]]:
    """For each axis, how many wider than 1 come up to it, and how many of size 1 after those."""
    positions = [(0, 0)]
    for size in shape:
        wide, narrow = positions[-1]
        positions.append((wide, narrow + 1) if size == 1 else (wide + 1, 0))
    return positions[1:]


def _sizes(g: Builder, shape: Shape) -> list[str]:
    """The last unknown size is left to PyTorch, unless another might be 0."""
    unknown = [axis for axis, size in enumerate(shape) if isinstance(size, Size)]
    others = [size for axis, size in enumerate(shape) if axis not in unknown[-1:]]
    left = unknown[-1] if unknown and all(least(size) > 0 for size in others) else None
    return ["-1" if axis == left else g.size(size) for axis, size in enumerate(shape)]


@rule(p.Broadcast)
def broadcast(g: Builder, op: p.Broadcast, x: Tensor) -> TorchValue | str:
    if (value := p.constant_value(x)) is not None and value.size == 1:
        if value.flat[0] in (0, 1):
            return g.new("ones" if value.flat[0] else "zeros", *map(g.size, op.shape), dtype=x.dtype)
        usual = "float32" if x.dtype.kind == "f" else "int64"
        return g.new("full", g.shape(op.shape), literal(value.flat[0], x.dtype), dtype=x.dtype, usual=usual)
    y, shift = g.node.outputs[0], len(op.shape) - x.ndim
    axes = common_axes(g, y, x)
    text, _ = g.read_to_broadcast(x, tuple(axis - shift for axis in axes))
    stays = [axis >= shift and x.shape[axis - shift] == y.shape[axis] != 1 for axis in axes]
    sizes = ["-1" if same else g.size(y.shape[axis]) for axis, same in zip(axes, stays, strict=True)]
    return TorchValue(call(f"{text}.expand", *sizes or ["()"]), axes)


@rule(p.Concat)
def concat(g: Builder, op: p.Concat, *parts: Tensor) -> TorchValue | str:
    if whole := g.block.known.get((op.axis, parts)):
        return whole
    axes = max(map(g.order, parts), key=lambda order: order != plain(len(order)))
    is_new = all(not g.waits(x) and op.axis not in g.value(x).axes for x in parts)
    own = tuple(axis for axis in axes if axis != op.axis or not is_new)
    texts = listed(g.read(x, own) for x in parts)
    return TorchValue(
        call("torch.stack" if is_new else "torch.cat", f"[{texts}]", dim=axes.index(op.axis)), axes
    )


@rule(p.Slice)
def slice_axes(g: Builder, op: p.Slice, x: Tensor) -> TorchValue:
    y = g.node.outputs[0]
    if op.step < 0:
        return _backwards(g, op, x)
    # Slices of several axes, one after the other, share their brackets.
    slices = {op.axis: op}
    while _is_forward_slice(x.node) and x.node.layer == g.node.layer and g.sole_reader(x):
        assert isinstance(x.node.op, p.Slice)
        if slices.setdefault(x.node.op.axis, x.node.op) is not x.node.op or x.node.op is op:
            break
        x = x.node.inputs[0]
    axes, reader = g.order(x), g.sole_reader(y)
    keys = dict.fromkeys(axes, ":")
    for axis, each in slices.items():
        bounds = ["" if bound is None else g.size(bound) for bound in (each.start or None, each.stop)]
        keys[axis] = ":".join(bounds + [str(each.step)] * (each.step != 1))
        is_dropped = reader and isinstance(reader.op, p.Reshape) and len(reader.op.shape) < y.ndim
        is_one = isinstance(each.start, int) and each.stop == (each.start + 1 or None) and y.shape[axis] == 1
        if is_dropped and is_one:
            keys[axis] = str(each.start)
    kept = tuple(axis for axis in axes if ":" in keys[axis])
    return TorchValue(subscript(g.read(x, axes), list(keys.values())), kept)


def _is_forward_slice(node: Node) -> bool:
    return isinstance(node.op, p.Slice) and node.op.step > 0


def _backwards(g: Builder, op: p.Slice, x: Tensor) -> TorchValue:
    axes, size = g.order(x), x.shape[op.axis]
    text, keys = f"{g.read(x, axes)}.flip({axes.index(op.axis)})", [":"] * x.ndim
    if op != p.Slice(op.axis, None, None, -1):
        first, count = op.extent(size)
        start = size - 1 - first
        keys[axes.index(op.axis)] = f"{g.size(start)}:{g.size(start - count * op.step)}:{-op.step}"
    return TorchValue(subscript(text, keys), axes)


def padded(g: Builder, x: str, pads: Sequence[tuple[Dim, Dim]], value: str | None = None) -> str:
    """`pads` are those of the last dimensions."""
    first = next((dim for dim, pair in enumerate(pads) if pair != (0, 0)), None)
    return (
        x
        if first is None
        else call("F.pad", x, g.shape(n for pair in pads[first:][::-1] for n in pair), value=value)
    )


@rule(p.Pad)
def pad(g: Builder, op: p.Pad, x: Tensor) -> TorchValue:
    axes = g.order(x)
    pads: Padding = tuple(op.pads[axis] for axis in axes)
    return TorchValue(
        padded(g, g.read(x, axes), pads, literal(op.value, x.dtype) if op.value else None), axes
    )


@rule(p.Gather)
def gather(g: Builder, op: p.Gather, x: Tensor, indices: Tensor) -> TorchValue | str:
    if op.axis == 0 and x.ndim == 2 and x.dtype.kind == "f" and not op.wrap:
        match x.node.op:
            case p.Identity(Noise("dropout", rate, (1,))) if x.node.layer == g.node.layer:
                table, constructor = (
                    x.node.inputs[0],
                    call("RowDropoutEmbedding", *x.shape, dropout=setting(rate)),
                )
            case _:
                table, constructor = x, call("nn.Embedding", *x.shape)
        if not g.can_hold(table):
            return call("F.embedding", g.read(indices), g.read(x))
        return call(g.module("embedding", constructor, weight=table), g.read(indices))
    axes = g.order(x) if indices.ndim == 1 else plain(x.ndim)
    keys = (not indices.ndim and g.number(indices)) or g.read(indices)
    text = subscript(g.read(x, axes), [keys if axis == op.axis else ":" for axis in axes])
    return TorchValue(text, axes) if indices.ndim == 1 else text


@rule(p.TakeAlong)
def take_along(g: Builder, op: p.TakeAlong, x: Tensor, indices: Tensor) -> str:
    return call("torch.take_along_dim", g.read(x), g.read(ops.cast(indices, "int64")), dim=op.axis)


@rule(p.Nonzero)
def nonzero(g: Builder, op: p.Nonzero, flags: Tensor) -> str:
    return f"{g.read(flags)}.nonzero()[:, 0]"


@rule(p.Suppress)
def suppress(g: Builder, op: p.Suppress, boxes: Tensor, scores: Tensor) -> str:
    bounds = (literal(bound, scores.dtype) for bound in (op.overlap, op.score_threshold))
    return call("suppress_overlaps", g.read(boxes), g.read(scores), g.size(op.count), *bounds)


@rule(Bincount)
def bincount(g: Builder, op: Bincount, ids: Tensor) -> str:
    return call("count_ids", g.read(ids), op.depth)


@rule(Lookup)
def lookup(g: Builder, op: Lookup, tokens: Tensor) -> TorchValue:
    slots, known = op.vocabulary.unknown, op.vocabulary.ids
    if op.hashed and len(slots) > 1:
        raise UnsupportedError("it hashes unknown tokens")
    table = np.array(sorted(known.items()), "int64").reshape(-1, 2).T
    text, axes = g.value(tokens)
    unknown = unless(call("range", *[slots.start] * bool(slots.start), slots.stop), "range(1)")
    return TorchValue(call("look_up", text, g.constant(table, "vocabulary"), unknown=unknown), axes)
