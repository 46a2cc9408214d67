"""Joins the parts of a variable that a distribution strategy has split along its first axis."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby

import numpy as np

from kerasimport.binding.scope import Variable
from kerasimport.formats.tensors import StoredTensor

_PART = re.compile(r"/part_\d+(?=(:0)?$)")


def join_by_name(tensors: Iterable[StoredTensor]) -> list[StoredTensor]:
    """In an .h5 file, `kernel:0` comes as `kernel/part_0:0`, `kernel/part_1:0` and so on."""
    joined = []
    for name, group in groupby(tensors, lambda tensor: _PART.sub("", tensor.name)):
        parts = list(group)
        joined += [_whole(name, parts)] if _are_shards(parts) else parts
    return joined


def join_by_shape(declared: Sequence[Variable], tensors: list[StoredTensor]) -> list[StoredTensor]:
    """A `.keras` only numbers the parts. They are joined if that gives just the declared weights."""
    rest, joined = tensors[::-1], []
    for weight in declared:
        parts = [rest.pop()] if rest else []
        while rest and weight.shape and sum(sum(part.shape[:1]) for part in parts) < weight.shape[0]:
            parts.append(rest.pop())
        joined += [_whole(parts[0].name, parts)] if _are_shards(parts) else parts
    return joined if not rest and [t.shape for t in joined] == [w.shape for w in declared] else tensors


def _are_shards(parts: list[StoredTensor]) -> bool:
    """TensorFlow splits as evenly as it can."""
    if len(parts) < 2 or not all(part.shape for part in parts):
        return False
    rows = [part.shape[0] for part in parts]
    return len({(part.shape[1:], part.dtype) for part in parts}) == 1 and max(rows) - min(rows) <= 1


def _whole(name: str, parts: list[StoredTensor]) -> StoredTensor:
    shape = (sum(part.shape[0] for part in parts), *parts[0].shape[1:])
    return StoredTensor(name, shape, parts[0].dtype, lambda: np.concatenate([part.read() for part in parts]))
