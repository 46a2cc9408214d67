"""Reads TF.js layers models: a JSON file, and shards that hold the weights back to back."""

import math
import sys
from bisect import bisect_right
from collections.abc import Iterator
from functools import partial
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from kerasimport.errors import BadFileError, UnsupportedError
from kerasimport.formats.blobs import Blob
from kerasimport.formats.contents import Contents, JsonObject, object_or_none
from kerasimport.formats.damage import DamageError, truncated
from kerasimport.formats.diagnosis import refuse_placeholder
from kerasimport.formats.tensors import StoredTensor, checked_shape
from kerasimport.formats.text import text_of
from kerasimport.formats.weights import NamedTensors
from kerasimport.support.frozen import frozen

_DTYPES = {"float32": "<f4", "int32": "<i4", "bool": "?"}
_QUANTIZED = {"uint8": "u1", "uint16": "<u2", "float16": "<f2"}


def read_tfjs(blob: Blob, document: JsonObject) -> Contents:
    topology, manifest = document.get("modelTopology") or {}, document.get("weightsManifest") or []
    if not (isinstance(topology, dict) and isinstance(manifest, list)):
        raise DamageError("its topology or its manifest is malformed")
    if document.get("format") == "graph-model" or "node" in topology:
        raise UnsupportedError(
            f"{blob.label} is a TF.js graph model, which holds TensorFlow ops and no Keras layers. Use the "
            "Keras file that it was made from, or convert it with tf2onnx: python -m tf2onnx.convert --tfjs "
            f"{blob.label} --output model.onnx"
        )
    tensors = [tensor for group in manifest for tensor in _read_group(blob, group)]
    version, backend = text_of(topology.get("keras_version")), text_of(topology.get("backend"))
    if version and version.startswith("tfjs"):
        # A model that was made in JavaScript, whose layers are a port of multi-backend Keras 2.
        version, backend = f"2.2.4 ({version:.40})", "tfjs"
    training = topology.get("training_config") or document.get("trainingConfig")
    config, weights = topology.get("model_config", topology), NamedTensors(tensors) if tensors else None
    return Contents("TF.js", config or None, weights, version, backend, object_or_none(training))


class _Shards:
    """The shards of one group, read as one file."""

    def __init__(self, blobs: list[Blob]) -> None:
        self.blobs, self.starts = blobs, [0, *accumulate(blob.size for blob in blobs)]

    def read(self, offset: int, size: int) -> NDArray[np.uint8]:
        raw, done = np.empty(size, np.uint8), 0
        while done < size:
            number = bisect_right(self.starts, offset + done) - 1
            part = raw[done : self.starts[number + 1] - offset]
            self.blobs[number].verify()
            self.blobs[number].read_into(part.data, offset + done - self.starts[number])
            done += part.size
        return raw


@frozen
class _Weight:
    """An entry of the manifest."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[np.generic]
    stored: np.dtype[np.generic]
    levels: tuple[float, float] | None = None  # If it is quantised: their distance, and the lowest.

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.stored.itemsize

    def read(self, shards: _Shards, offset: int) -> NDArray[np.generic]:
        raw = shards.read(offset, self.size)
        if not self.levels:
            return raw.view(self.stored).astype(self.dtype, copy=False).reshape(self.shape)
        with np.errstate(all="ignore"):
            # TF.js works each level out in double precision.
            levels = np.arange(256**self.stored.itemsize) * self.levels[0] + self.levels[1]
            levels = levels if self.dtype.kind == "f" else np.floor(levels + 0.5)
            values = levels.astype(self.dtype)[raw.view(f"<u{self.stored.itemsize}")]
        return np.reshape(values, self.shape)


def _read_group(blob: Blob, group: object) -> Iterator[StoredTensor]:
    match group:
        case {"paths": list(paths), "weights": list(entries)}:
            found = blob.all_beside(paths)
        case _:
            raise DamageError("a group of its manifest lacks its paths or its weights")
    shards, offset = _Shards([found[name] for name in paths]), 0
    for entry in entries:
        weight = _weight_of(entry)
        if entry.get("group") != "optimizer":
            yield StoredTensor(weight.name, weight.shape, weight.dtype, partial(weight.read, shards, offset))
        offset += weight.size
    if offset != shards.starts[-1]:
        raise _explain_size(blob, shards, offset)


def _weight_of(entry: object) -> _Weight:
    if not (isinstance(entry, dict) and entry.keys() >= {"name", "shape", "dtype"}):
        raise DamageError("a weight lacks its name, shape or dtype")
    name, shape = str(entry["name"]), checked_shape(entry["shape"])

    def known(kind: object, dtypes: dict[str, str]) -> np.dtype[np.generic]:
        if not (isinstance(kind, str) and kind in dtypes):
            raise UnsupportedError(
                f"The weight {name!r:.200} is stored as {kind!r:.40}, which is not supported."
            )
        return np.dtype(dtypes[kind])

    dtype = known(entry["dtype"], _DTYPES)
    match entry.get("quantization") or None:
        case None:
            return _Weight(name, shape, dtype, dtype)
        case {"dtype": kind} if known(kind, _QUANTIZED).kind == "f":
            return _Weight(name, shape, dtype, known(kind, _QUANTIZED))
        case {"dtype": kind, "scale": int() | float() as scale, "min": int() | float() as lowest}:
            if abs(scale) <= sys.float_info.max >= abs(lowest):
                return _Weight(name, shape, dtype, known(kind, _QUANTIZED), (float(scale), float(lowest)))
    raise DamageError(f"the quantization of {name!r:.200} is malformed")


def _explain_size(blob: Blob, shards: _Shards, wanted: int) -> BadFileError:
    for shard in shards.blobs:
        refuse_placeholder(shard)
    sign = f"{blob.label} lists {wanted:,} bytes of weights, but its shards hold {shards.starts[-1]:,}"
    if shards.blobs and shards.starts[-1] < wanted:
        # All shards but the last are of one size.
        full = max(shard.size for shard in shards.blobs)
        return truncated(next((s for s in shards.blobs if s.size < full), shards.blobs[-1]).label, sign)
    return BadFileError(f"{sign}. They are damaged, or another model's: download all the files again.")
