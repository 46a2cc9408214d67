"""The layers that put values into bins, and the output modes that all categorical layers share."""

import numpy as np

from kerasimport import Layer, Tensor, converts, ops
from kerasimport.errors import BadFileError, ShapeError, UnsupportedError

_MODES = {mode: mode for mode in ("int", "one_hot", "multi_hot", "count", "tf_idf")}
_MODES |= {"binary": "multi_hot", "tf-idf": "tf_idf"}  # The older spellings.


@converts("CategoryEncoding", mask="drop", inert="sparse", autocast=False)
def category_encoding(layer: Layer, x: Tensor, count_weights: Tensor | None = None) -> Tensor:
    """An id outside `num_tokens` is an error in Keras 2, and counts for nothing in Keras 3."""
    depth, ids = layer.read("num_tokens", int, None) or layer.count("max_tokens"), ops.cast(x, "int64")
    if output_mode(layer) in ("int", "tf_idf"):
        raise UnsupportedError(f"its output_mode {layer['output_mode']!r} is not supported")
    if not layer.writer.ignores_unknown_categories:
        ids = ops.take(ops.arange(depth), ids, wrap=False)
    if count_weights is None:
        return encode(layer, ids, depth)
    weighted = ops.one_hot(ids, depth, layer.dtype) * ops.cast(count_weights, layer.dtype)[..., None]
    return ops.sum(weighted, min(1, ids.ndim - 1))


@converts("Discretization", mask="drop", inert=("sparse", "epsilon", "num_bins"))
def discretization(layer: Layer, x: Tensor) -> Tensor:
    """A value that equals a boundary goes to the upper bin."""
    key = "bin_boundaries" if "bin_boundaries" in layer else "bins"
    is_given = isinstance(layer.get(key), list | tuple)
    boundaries = np.asarray(layer.read(key, list[float]) if is_given else _adapted(layer), "float32")
    x = x if x.dtype.kind == "f" else ops.cast(x, "float32")
    ids = len(boundaries) - ops.sum(x[..., None] < boundaries, -1)
    return encode(layer, ids, len(boundaries) + 1, "int32")


def _adapted(layer: Layer) -> np.ndarray:
    """Keras 2 stores a summary of the data, values above weights, and takes its quantiles on loading."""
    summaries = [tensor for tensor in layer.stored if len(tensor.shape) == 2 and tensor.shape[1]]
    if not summaries:
        raise BadFileError("it has no bin boundaries: it was never adapted, or the weights are missing")
    layer.weight("summary", (2, summaries[0].shape[1]), "float32", trainable=False)
    (values, weights), step = summaries[0].read(), 1 / layer.count("num_bins")
    if len(values) * step >= 1:
        shares = weights.cumsum() / weights.cumsum()[-1]
        values = np.interp(step + np.arange(0.0, 1.0, step), shares, values)
    return np.asarray(values[:-1])


@converts("Hashing", mask="drop", inert="sparse", autocast=False)
def hashing(layer: Layer, x: Tensor) -> Tensor:
    """FarmHash, or SipHash with a salt. ONNX export starts from the ids."""
    bins = layer.count("num_bins")
    return encode(layer, ops.hash_bins(x, bins, salt_of(layer), token_of(layer, "mask_value")), bins)


@converts("HashedCrossing", mask="drop", inert="sparse", autocast=False)
def hashed_crossing(layer: Layer, features: list[Tensor]) -> Tensor:
    """ONNX export starts from the ids."""
    if not features or any(x.shape[1:] not in ((), (1,)) for x in features):
        raise ShapeError("each of its inputs must hold one value per row")
    return encode(layer, ops.hash_cross(features, layer.count("num_bins")), layer.count("num_bins"))


def output_mode(layer: Layer) -> str:
    return _MODES[layer.choice("output_mode", _MODES, "int")]


def encode(layer: Layer, ids: Tensor, depth: int, usual: str = "int64") -> Tensor:
    """Ids in the layer's output mode. They have the layer's integer dtype, or else the `usual` one."""
    mode, dtype = output_mode(layer), layer.policies[0]
    integer = dtype if dtype.startswith(("int", "uint")) else None
    if mode == "int":
        return ops.cast(ids, integer or usual)
    if mode == "one_hot":
        ids = ids[..., 0] if ids.ndim > 1 and ids.shape[-1] == 1 else ids
        return ops.one_hot(ids, depth, integer or layer.dtype)
    counts = ops.bincount(ops.moveaxis(ops.cast(ids, "int64"), min(1, ids.ndim - 1), -1), depth)
    return ops.cast(counts > 0 if mode == "multi_hot" else counts, integer or layer.dtype)


def salt_of(layer: Layer) -> tuple[int, ...] | None:
    return None if layer.get("salt") is None else layer.ints("salt", 2)


def token_of(layer: Layer, key: str) -> str | int | None:
    return layer.read(key, str) if isinstance(layer.get(key), str) else layer.read(key, int, None)
