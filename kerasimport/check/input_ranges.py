"""Where a model expects its inputs to lie, judging by what it does to them first."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kerasimport.ir import Graph, NDArray, Node, Tensor
from kerasimport.ir import primitives as p

_LARGEST_SOLVED = 2**16  # Elements of a kernel.


class ValueRange(NamedTuple):
    """Each is one number, or one for each place on the last axis."""

    centre: NDArray
    spread: NDArray

    @property
    def is_standard(self) -> bool:
        """Whether standard normal values are about right."""
        return bool((np.abs(self.centre) < 1).all() and (np.abs(np.log2(self.spread)) < 2).all())

    @property
    def is_remote(self) -> bool:
        """Whether they are far off for most features."""
        is_far = (np.abs(self.centre) > 10) | (np.abs(np.log2(self.spread)) > 4)
        return bool(2 * is_far.sum() > is_far.size)


STANDARD = ValueRange(np.zeros(()), np.ones(()))


def input_ranges(graph: Graph, *, through_weights: bool) -> list[ValueRange]:
    """The ranges that a model's own scaling, and optionally its first weights, turn into standard values."""
    ranges: dict[Tensor, ValueRange] = {}
    early = _before_any_weights(graph)
    for node in reversed(graph.nodes):
        if early.isdisjoint(node.inputs):
            continue
        after = ranges.get(node.outputs[0], STANDARD)
        with np.errstate(all="ignore"):
            found = _before_weights(node, after) if through_weights else None
            for x, (centre, spread) in [(node.inputs[0], found)] if found else _before(node, after):
                usable = np.isfinite(centre) & np.isfinite(spread) & (spread > 0)
                before = ValueRange(np.where(usable, centre, 0), np.where(usable, spread, 1))
                if x not in ranges or ranges[x].is_standard:
                    ranges[x] = before
    return [ranges.get(x, STANDARD) for x in graph.inputs]


@np.errstate(all="ignore")
def _before_any_weights(graph: Graph) -> set[Tensor]:
    """The inputs, what is made of them element by element, and the first products, whose bias counts."""
    early = set(graph.inputs)
    products: set[Tensor] = set()
    for node in graph.nodes:
        if not early.isdisjoint(node.inputs):
            if isinstance(node.op, p.MatMul):
                products.update(node.outputs)
            elif next(_before(node, STANDARD), None):
                early.update(node.outputs)
    return early | products


def _before(node: Node, after: ValueRange) -> Iterator[tuple[Tensor, ValueRange]]:
    """The operands' ranges, for an op that only scales, shifts or moves."""
    (centre, spread), result = after, node.types[0]
    is_uniform = centre.size == spread.size == 1
    match node.op, node.inputs:
        case p.Binary(function), [x, other] if (value := _per_channel(other)) is not None:
            if x.shape[-1:] != result.shape[-1:]:
                return
            if function in ("add", "subtract"):
                yield x, ValueRange(centre + (value if function == "subtract" else -value), spread)
            elif function in ("multiply", "divide"):
                factor = value if function == "divide" else 1 / value
                yield x, ValueRange(centre * factor, spread * np.abs(factor))
        case p.Concat(axis), parts if axis == result.ndim - 1 and isinstance(result.shape[-1], int):
            ends = np.cumsum([x.shape[-1] for x in parts])[:-1]
            centres, spreads = (np.split(np.broadcast_to(each, result.shape[-1]), ends) for each in after)
            yield from zip(parts, map(ValueRange, centres, spreads), strict=True)
        case p.Identity() | p.Cast() | p.Reshape() | p.Transpose() | p.Pad() | p.Slice() | p.Pool(), [x]:
            keeps_channels = x.shape[-1:] == result.shape[-1:]
            if is_uniform or keeps_channels:
                yield x, after
            elif centre.size and spread.size:
                yield x, ValueRange(np.asarray(np.median(centre)), np.asarray(np.median(spread)))


def _before_weights(node: Node, after: ValueRange) -> ValueRange | None:
    """The range in which each feature adds about as much to a first layer's sums, and cancels their bias."""
    if not isinstance(node.op, p.MatMul | p.Conv | p.Recurrent):
        return None
    kernel = p.constant_value(node.inputs[1 + (isinstance(node.op, p.Recurrent) and node.op.masked)])
    if kernel is None or kernel.ndim < 2 or kernel.shape[-2] != node.inputs[0].shape[-1] or not kernel.size:
        return None
    others = (*range(kernel.ndim - 2), -1)
    spread = 1 / np.sqrt(np.square(kernel).mean(axis=others) * (kernel.size / kernel.shape[-1]))
    centre = np.zeros(())
    is_solvable = kernel.ndim == 2 and kernel.size <= _LARGEST_SOLVED and np.isfinite(kernel).all()
    if isinstance(node.op, p.MatMul) and is_solvable and np.abs(after.centre).max() > 3:
        weights = kernel * np.nan_to_num(spread, posinf=0)[:, None]
        wanted = np.broadcast_to(after.centre, kernel.shape[1])
        centre = np.linalg.lstsq(weights.T, wanted, rcond=1e-3)[0] * spread
    return ValueRange(centre, spread)


def _per_channel(tensor: Tensor) -> NDArray | None:
    value = p.constant_value(tensor)
    if value is None or value.dtype.kind != "f" or value.size not in (1, *value.shape[-1:]):
        return None
    return value.astype(np.float64).reshape(-1 if value.size > 1 else ())
