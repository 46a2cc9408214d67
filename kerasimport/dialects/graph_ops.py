"""Applies one op of a TensorFlow graph by the table, also where values decide its sizes or its bounds."""

import re
from collections.abc import Callable, Mapping, Sequence

from kerasimport import dialects, ops
from kerasimport.dialects.arguments import as_tensor
from kerasimport.dialects.context import ArgumentError, Context
from kerasimport.dialects.found import FoundSizes
from kerasimport.dialects.known import as_int, as_ints, known_value
from kerasimport.dialects.values import equally_long, size_of, unpack
from kerasimport.ir import Dim, Size, Tensor
from kerasimport.ir import primitives as p

# Attributes that only restate the operands' types and number, or concern failures and gradients.
RESTATING = re.compile(
    r"T[a-z_]*|TI|U|N|Index|SrcT|index_type|incompatible_shape_error|grad_[abxy]|bad_indices_policy|_.*"
)
# The operand that gives sizes.
_SIZES = {"Fill": 0, "RandomStandardNormal": 0, "RandomUniform": 0, "TruncatedNormal": 0, "ScatterNd": 2}
_SIZES |= dict.fromkeys(
    ["Reshape", "Tile", "BroadcastTo", "OneHot", "TopKV2", "Pad", "PadV2", "MirrorPad"], 1
)
_SIZES |= dict.fromkeys(["SplitV", "SparseToDense", "ResizeArea", "ResizeBicubic", "ResizeBilinear"], 1)
_SIZES |= {"ResizeNearestNeighbor": 1, "Conv2DBackpropInput": 0, "Conv3DBackpropInputV2": 0}


def apply_op(
    context: Context, name: str, operands: Sequence[object], attributes: Mapping[str, object]
) -> object:
    """`name` is that of the table's entry."""
    op, given, found = name.rpartition(".")[2], list(operands), FoundSizes(context)
    keywords = {key: value for key, value in attributes.items() if not RESTATING.fullmatch(key)}
    if isinstance(explicit := keywords.pop("explicit_paddings", None), list) and explicit:
        keywords["padding"] = list(zip(explicit[::2], explicit[1::2], strict=False))
    if op in _SIZES and len(given) > (place := _SIZES[op]) and _is_unknown(given[place]):
        given[place] = _each(found.size, as_tensor(given[place], "a size"))
    if op in _BY_VALUES and len(given) == _BY_VALUES[op][0] and any(map(_is_unknown, given[op != "Range" :])):
        result = _BY_VALUES[op][1](found, keywords, *(as_tensor(x, "an operand") for x in given))
    else:
        result = dialects.call(context, name, given, keywords)
    return ops.map_tensors(found.keep, result) if found else result


def _is_unknown(value: object) -> bool:
    return isinstance(value, Tensor) and known_value(value) is None


def _each(read: Callable[[Tensor], object], x: Tensor) -> object:
    return [_each(read, row) for row in _rows(x)] if x.ndim else read(x)


def _rows(x: Tensor) -> list[Tensor]:
    """Taken from where they were joined, so that one that is known stays so beside one that is not."""
    match x.node.op, x.node.inputs:
        case p.Concat(0), parts:
            return [row for part in parts for row in _rows(part)]
        case p.Reshape(), [inner] if x.shape == (1, *inner.shape):
            return [inner]
    return unpack(x)


def _range(found: FoundSizes, _: object, start: Tensor, limit: Tensor, delta: Tensor) -> Tensor:
    steps = ops.ceil((limit - start) / delta) if start.dtype.kind == "f" else -((start - limit) // delta)
    return ops.arange(found.size(ops.maximum(steps, 0)), start.dtype) * delta + start


def _slice(found: FoundSizes, _: object, x: Tensor, begin: Tensor, size: Tensor) -> Tensor:
    equally_long("begin, size and the shape", _rows(begin), _rows(size), x.shape)
    for axis, (first, count) in enumerate(zip(_rows(begin), _rows(size), strict=True)):
        if known_value(first) != 0 or known_value(count) not in (-1, x.shape[axis]):
            length = found.size(x.shape[axis] - first if known_value(count) == -1 else count)
            x = ops.take(x, ops.arange(length) + first, axis, wrap=False)
    return x


def _strided_slice(
    found: FoundSizes, masks: Mapping[str, object], x: Tensor, begin: Tensor, end: Tensor, strides: Tensor
) -> Tensor:
    starts, stops, steps = _rows(begin), _rows(end), as_ints(strides, "a slice's step")
    equally_long("begin, end and strides", starts, stops, steps)

    def flagged(mask: str, place: int) -> bool:
        return bool(as_int(masks.get(f"{mask}_mask", 0)) >> place & 1)

    axis = 0
    for place, (start, stop, step) in enumerate(zip(starts, stops, steps, strict=True)):
        if flagged("ellipsis", place):
            axis = x.ndim - sum(not flagged("new_axis", later) for later in range(place + 1, len(steps)))
        elif flagged("new_axis", place):
            x, axis = ops.expand_dims(x, axis), axis + 1
        elif flagged("shrink_axis", place):
            x = ops.take(x, start, axis)
        else:
            bounds = None if flagged("begin", place) else start, None if flagged("end", place) else stop
            x, axis = _cut(found, x, axis, *bounds, step), axis + 1
    return x


def _cut(
    found: FoundSizes, x: Tensor, axis: int, start: Tensor | None, stop: Tensor | None, step: int
) -> Tensor:
    size = size_of(x, axis)
    if not (_is_unknown(start) or _is_unknown(stop)):
        return x[*[slice(None)] * axis, known_value(start) : known_value(stop) : step]
    if step < 1:
        raise ArgumentError("a slice whose bounds depend on values must go forwards")
    if start is not None and stop is not None and (width := _distance(start, stop)) is not None:
        # A window, as in `x[:, t : t + 3]`. Its size stays known, so one that sticks out is an error.
        return ops.take(x, ops.arange(ops.ceil_divide(width, step)) * step + start, axis, wrap=False)

    def position(bound: Tensor) -> Tensor:
        return ops.minimum(ops.maximum(ops.where(bound < 0, bound + size, bound), 0), size)

    first = ops.constant(0) if start is None else position(start)
    span = (ops.constant(size) if stop is None else position(stop)) - first
    return ops.take(x, ops.arange(found.size(ops.maximum((span + step - 1) // step, 0))) * step + first, axis)


def _distance(start: Tensor, stop: Tensor) -> Dim | None:
    """From `start` to `stop`, if both are one tensor, or one multiple of it, plus something known."""
    (base, factor, low), (other, other_factor, high) = _as_line(start), _as_line(stop)
    width = high - low
    fits = (base, factor) == (other, other_factor) and (isinstance(width, Size) or width > 0)
    return width if fits else None


def _as_line(x: Tensor, depth: int = 8) -> tuple[Tensor, Dim, Dim]:
    """`x` as a tensor times a factor plus an offset."""
    op = x.node.op
    if depth and isinstance(op, p.Binary) and op.function in ("add", "subtract", "multiply"):
        for inner, other in [x.node.inputs, x.node.inputs[::-1]][: 1 if op.function == "subtract" else 2]:
            if isinstance(number := known_value(other), int | Size):
                base, factor, offset = _as_line(inner, depth - 1)
                if op.function == "multiply":
                    return base, factor * number, offset * number
                return base, factor, offset + (number if op.function == "add" else -number)
    return x, 1, 0


# How many operands each has, and its form for bounds that are unknown at import.
_BY_VALUES: dict[str, tuple[int, Callable[..., Tensor]]] = {
    "Range": (3, _range),
    "Slice": (3, _slice),
    "StridedSlice": (4, _strided_slice),
}
