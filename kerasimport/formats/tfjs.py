"""Reads TF.js layers models: a JSON file, and shards that hold the weights back to back."""

import math
from bisect import bisect_right
from collections.abc import Iterator
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from kerasimport.errors import BadFileError, UnsupportedError
from kerasimport.formats.blobs import Blob, blaming
from kerasimport.formats.contents import Contents
from kerasimport.formats.diagnosis import refuse_placeholder, truncated
from kerasimport.formats.tensors import StoredTensor
from kerasimport.formats.text import text_of
from kerasimport.formats.weights import NamedTensors

_DTYPES = {"float32": "<f4", "int32": "<i4", "bool": "?"}
_QUANTIZED = {"uint8": "u1", "uint16": "<u2", "float16": "<f2"}


def read_tfjs(blob: Blob, document: dict[str, Any]) -> Contents:
    topology = document.get("modelTopology") or {}
    if document.get("format") == "graph-model" or "node" in topology:
        raise UnsupportedError(
            f"{blob.label} is a TF.js graph model, which holds TensorFlow ops and no Keras layers. Use the "
            "Keras file that it was made from, or convert it with tf2onnx: python -m tf2onnx.convert --tfjs "
            f"{blob.label} --output model.onnx"
        )
    tensors = [
        tensor for group in document.get("weightsManifest") or () for tensor in _read_group(blob, group)
    ]
    version, backend = text_of(topology.get("keras_version")), text_of(topology.get("backend"))
    if version and version.startswith("tfjs"):
        # A model that was made in JavaScript, whose layers are a port of multi-backend Keras 2.
        version, backend = f"2.2.4 ({version:.40})", "tfjs"
    training = topology.get("training_config") or document.get("trainingConfig")
    return Contents(
        "TF.js",
        topology.get("model_config", topology) or None,
        NamedTensors(tensors) if tensors else None,
        version,
        backend,
        training if isinstance(training, dict) else None,
    )


class _Shards:
    """The shards of one group, read as one file."""

    def __init__(self, blobs: list[Blob]) -> None:
        self.blobs, self.starts = blobs, [0, *accumulate(blob.size for blob in blobs)]

    def read(self, offset: int, count: int, dtype: np.dtype[Any]) -> np.ndarray[Any, Any]:
        raw, done = np.empty(count * dtype.itemsize, np.uint8), 0
        while done < raw.size:
            number = bisect_right(self.starts, offset + done) - 1
            part = raw[done : self.starts[number + 1] - offset]
            with blaming(self.blobs[number].label):
                self.blobs[number].verify()
                self.blobs[number].read_into(part.data, offset + done - self.starts[number])
            done += part.size
        return raw.view(dtype)


def _read_group(blob: Blob, group: dict[str, Any]) -> Iterator[StoredTensor]:
    found = {name: blob.beside(name, "shard") for name in dict.fromkeys(group["paths"])}
    shards, offset = _Shards([found[name] for name in group["paths"]]), 0
    for spec in group["weights"]:
        name, shape, stored = str(spec["name"]), tuple(spec["shape"]), _stored_dtype(spec)
        if len(shape) > 32 or not all(type(size) is int and size >= 0 for size in shape):
            raise ValueError(f"{name!r:.200} has an impossible shape")
        if spec.get("group") != "optimizer":
            read = partial(_read_weight, shards, offset, spec)
            yield StoredTensor(name, shape, np.dtype(_DTYPES[spec["dtype"]]), read)
        offset += math.prod(shape) * stored.itemsize
    if offset != shards.starts[-1]:
        raise _explain_size(blob, shards, offset)


def _stored_dtype(spec: dict[str, Any]) -> np.dtype[Any]:
    quantization = spec.get("quantization")
    if spec["dtype"] not in _DTYPES or (quantization and quantization["dtype"] not in _QUANTIZED):
        kind = quantization["dtype"] if quantization else spec["dtype"]
        raise UnsupportedError(
            f"The weight {spec['name']!r:.200} is stored as {kind!r:.40}, which is not supported."
        )
    if quantization and quantization["dtype"] != "float16":
        quantization.update(scale=float(quantization["scale"]), min=float(quantization["min"]))
    return np.dtype(_QUANTIZED[quantization["dtype"]] if quantization else _DTYPES[spec["dtype"]])


def _read_weight(shards: _Shards, offset: int, spec: dict[str, Any]) -> np.ndarray[Any, Any]:
    values = shards.read(offset, math.prod(spec["shape"]), _stored_dtype(spec))
    if (quantization := spec.get("quantization")) and values.dtype.kind == "u":
        with np.errstate(all="ignore"):
            # TF.js works each level out in double precision.
            levels = np.arange(256**values.itemsize) * quantization["scale"] + quantization["min"]
            levels = levels if spec["dtype"] == "float32" else np.floor(levels + 0.5)
            values = levels.astype(_DTYPES[spec["dtype"]])[values]
    return values.astype(_DTYPES[spec["dtype"]], copy=False).reshape(spec["shape"])


def _explain_size(blob: Blob, shards: _Shards, wanted: int) -> BadFileError:
    for shard in shards.blobs:
        refuse_placeholder(shard)
    sign = f"{blob.label} lists {wanted:,} bytes of weights, but its shards hold {shards.starts[-1]:,}"
    if shards.blobs and shards.starts[-1] < wanted:
        # All shards but the last are of one size.
        full = max(shard.size for shard in shards.blobs)
        return truncated(next((s for s in shards.blobs if s.size < full), shards.blobs[-1]).label, sign)
    return BadFileError(f"{sign}. They are damaged, or another model's: download all the files again.")
