"""Finds the Keras model in a pickle.

Keras 3 and tf.keras from 2.11 embed a `.keras`, and tf.keras 2.6 to 2.10 a tarred SavedModel. Standalone
Keras from 2.2.3 gives a dict that is laid out like its HDF5 file.
"""

import math
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from kerasimport.errors import BadFileError
from kerasimport.formats.blobs import Blob, memory_blob
from kerasimport.formats.contents import Contents
from kerasimport.formats.damage import DamageError
from kerasimport.formats.pickle_values import Pairs, PickledCall, array_of, bytes_of, read_pickles, walk
from kerasimport.formats.tensors import StoredTensor
from kerasimport.formats.text import parse_json, parse_training, text_of
from kerasimport.formats.weights import LayerLists

_EMBEDDED = re.compile(r"PK\x03\x04|\x89HDF\r\n|.{257}ustar[\0 ]", re.DOTALL)
_NOT_ALONE = (
    "The pickle holds other objects around the Keras model. Only the model is read: a scaler, an encoder or "
    "another step of a pipeline is not applied."
)


def read_pickle(blob: Blob, read_file: Callable[[Blob], Contents]) -> Contents:
    blob.verify()
    dumped = read_pickles(blob)
    found = [value for value in walk(dumped) if _is_file(value) or _is_model_dict(value)]
    models = [
        _read_dict(blob, value)
        if isinstance(value, Pairs)
        else read_file(memory_blob(f"The model in {blob.label}", bytes_of(value) or b"", blob.reading))
        for value in found
    ]
    if len(models) > 1:  # Keras 3 embeds a file for a layer or an optimizer too.
        models = [saved for saved in models if _has_layers(saved)] or models
    if not models:
        raise BadFileError(
            f"{blob.label} is a Python pickle with no saved Keras model in it. It is never unpickled, since "
            "that can run code. If you trust it, unpickle it where it was made, and call the Keras model's "
            "save()."
        )
    if len(models) > 1:
        raise BadFileError(
            f"{blob.label} is a pickle of {len(models)} Keras models. If you trust it, unpickle it where it "
            "was made, and save each model with model.save()."
        )
    (saved,) = models
    is_alone = len(dumped) == 1 and _stands_alone(dumped[0], found[0])
    warnings = saved.warnings if is_alone else (*saved.warnings, _NOT_ALONE)
    return replace(saved, container=f"pickled {saved.container}", warnings=warnings)


def _is_file(value: object) -> bool:
    head = value[:263].decode("latin-1") if isinstance(value, bytes | bytearray) else value
    return isinstance(head, str) and bool(_EMBEDDED.match(head))


def _is_model_dict(value: object) -> bool:
    return isinstance(value, Pairs) and "model_config" in value[::2] and "model_weights" in value[::2]


def _has_layers(saved: Contents) -> bool:
    config = saved.config.get("config") if isinstance(saved.config, dict) else None
    return isinstance(config, list) or (isinstance(config, dict) and "layers" in config)


def _stands_alone(dumped: object, model: object) -> bool:
    """Whether what was dumped is the model itself."""
    match dumped:
        case PickledCall(state=None, arguments=[first, *_], items=[]) if not isinstance(first, list):
            return any(value is model for value in walk(first))
        case PickledCall(state=state):
            return state is model
    return False


def _read_dict(blob: Blob, pairs: Pairs) -> Contents:
    root, limits = pairs.by_text(), blob.reading.limits
    groups = _entries(root.get("model_weights"))
    names = _names(groups.get("layer_names"))
    limits.check("layers", len(names) - 1, "The number of layers")
    layers = {name: _tensors(blob, _entries(groups.get(name))) for name in dict.fromkeys(names)}
    config = parse_json(bytes_of(root.get("model_config")) or b"", blob.label, limits)
    version, backend = (text_of(bytes_of(root.get(key))) for key in ("keras_version", "backend"))
    training = parse_training(bytes_of(root.get("training_config")), blob)
    return Contents("dict", config, LayerLists(layers), version, backend, training)


def _entries(group: object) -> dict[str, object]:
    if not isinstance(group, Pairs):
        raise DamageError("its weights are not in dicts")
    return group.by_text()


def _names(names: object) -> list[str]:
    if not isinstance(names, list):
        raise DamageError("its weights have no names")
    return [text_of(bytes_of(name)) or "" for name in names]


def _tensors(blob: Blob, group: dict[str, object]) -> list[StoredTensor]:
    return [_tensor(blob, name, group.get(name)) for name in dict.fromkeys(_names(group.get("weight_names")))]


def _tensor(blob: Blob, name: str, pickled: object) -> StoredTensor:
    """Each weight is a pickle of its own."""
    content = bytes_of(pickled) or b""
    blob.reading.inflate(len(content), blob.label)  # A pickle can refer to the same bytes again and again.
    values = read_pickles(memory_blob(blob.label, content, blob.reading))
    array = array_of(values[0]) if len(values) == 1 else None
    if array is None or not re.fullmatch(r"[<>|=](b1|[iu][1248]|f[248])", array.dtype):
        raise BadFileError(f"{name!r:.200} in {blob.label} should be a weight, but holds no numbers.")
    dtype, data = np.dtype(array.dtype), bytes_of(array.data) or b""
    if len(data) != math.prod(array.shape) * dtype.itemsize:
        raise DamageError(f"the size of {name!r:.200} does not fit its shape")
    view = np.frombuffer(data, dtype).reshape(array.shape, order="F" if array.is_fortran else "C")
    return StoredTensor(name, array.shape, dtype, partial(np.array, view, order="C"))
