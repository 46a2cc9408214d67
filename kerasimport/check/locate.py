"""Finds the first layer whose output an ONNX file does not compute.

Exporters rename, fuse and transpose, so layers are looked for by value among all of the file's tensors.
A layer that is missing, though a later one is found, was merely fused into that one.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import permutations

import numpy as np

from kerasimport.check.comparison import Comparison, Tolerance, compare
from kerasimport.check.probe import Probe
from kerasimport.ir import Graph, NDArray, Tensor
from kerasimport.ir.primitives import Identity, Reshape, Transpose

_SAMPLE = 256
_MOST_AXES = 5


def first_missing_layer(
    probe: Probe, wrong: Sequence[Tensor], tensors: Sequence[NDArray], tolerance: Tolerance
) -> Comparison | None:
    """The first layer on the way to the `wrong` outputs, against the nearest of the file's `tensors`."""
    network = probe.network
    on_the_way = set(network.graph(wrong).nodes)
    layers = in_running_order({name: y for name, y in network.activations.items() if y.node in on_the_way})
    by_size: dict[int, list[NDArray]] = defaultdict(list)
    for tensor in tensors:
        by_size[tensor.size].append(tensor)
    missing: dict[Tensor, Comparison] = {}
    found, outputs = [], set(layers.values())
    for (name, y), expected in zip(layers.items(), probe.fetch(layers.values()), strict=True):
        if expected.dtype.kind == "O" or not expected.size or _only_reorders(y, outputs):
            continue
        nearest = _nearest(expected, by_size[expected.size])
        if nearest is None:
            result = Comparison(name, "ONNX", probe.engine, False, "has no tensor of its shape in the file")
        else:
            result = compare(name, "ONNX", probe.engine, nearest, expected, tolerance)
        if not result.passed:
            missing.setdefault(y, result)
        elif expected.min() != expected.max():  # A constant result says nothing of the layers before it.
            found.append(y)
    cleared = set(Graph(network.sources, found).nodes)
    suspects = [result for y, result in missing.items() if y.node not in cleared]
    # A layer of whose shape the file has nothing, such as a padding, is likelier fused than wrong.
    return min(suspects, key=lambda result: result.atol is None, default=None)


def in_running_order(layers: dict[str, Tensor]) -> dict[str, Tensor]:
    return dict(sorted(layers.items(), key=lambda item: item[1].node.serial))


def _only_reorders(y: Tensor, layers: Collection[Tensor]) -> bool:
    """Such a layer, like Flatten, may hold its elements in any order in the file."""
    while isinstance(y.node.op, Identity | Reshape | Transpose):
        y = y.node.inputs[0]
        if y in layers:
            return True
    return False


def _nearest(expected: NDArray, candidates: list[NDArray]) -> NDArray | None:
    places = np.unravel_index(
        np.random.default_rng(0).integers(expected.size, size=_SAMPLE), expected.shape or (1,)
    )
    sample = np.atleast_1d(expected)[places].astype(np.float64)

    def distance(view: NDArray) -> float:
        with np.errstate(invalid="ignore"):
            return float(np.nan_to_num(np.abs(np.atleast_1d(view)[places] - sample), posinf=1e30).sum())

    alike = [
        x for x in candidates if x.dtype.kind != "O" and (x.dtype.kind == "f") == (expected.dtype.kind == "f")
    ]
    return min((view for x in alike for view in _layouts(x, expected.shape)), key=distance, default=None)


def _layouts(x: NDArray, shape: tuple[int, ...]) -> Iterator[NDArray]:
    """The views of `x` that have this shape."""
    yield x.reshape(shape)
    x, wanted = x.squeeze(), tuple(size for size in shape if size != 1)
    for order in permutations(range(x.ndim)) if x.ndim <= _MOST_AXES else ():
        if tuple(x.shape[axis] for axis in order) == wanted:
            yield x.transpose(order).reshape(shape)
