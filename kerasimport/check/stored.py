"""Reads and writes stored inputs and outputs: Deeplearning4j's HDF5 layout, or an .npz."""

import json
import math
import re
import zipfile
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import field, replace
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import quote, unquote

import numpy as np

from kerasimport.errors import (
    BadFileError,
    DataError,
    KerasImportError,
    UnsupportedError,
    UsageError,
    as_memory_error,
)
from kerasimport.formats.damage import NUMPY_FAILURES
from kerasimport.formats.hdf5.arrays import ArrayFile, is_hdf5
from kerasimport.formats.hdf5.writing import new_hdf5
from kerasimport.ir import NDArray
from kerasimport.ir.network import Network
from kerasimport.ir.types import STRING
from kerasimport.limits import Limits
from kerasimport.support.frozen import frozen
from kerasimport.support.pointers import refuse_pointer
from kerasimport.support.staging import Kind

Arrays: TypeAlias = dict[str, NDArray]

FORMAT = 1
_FORMAT_KEY, _AUTHOR_KEY = "kerasimport_format", "recorded_by"
_SUFFIXES = (".npz", ".h5", ".hdf5", ".hdf", ".he5")
_ACTIVATIONS = "activations/"
_GROUPS = ("inputs", "predictions", "activations", "outputs", "scores")  # `outputs` holds the labels.
# How zipfile and numpy report damage. numpy reads an array's header as a Python literal.


@frozen
class Stored:
    """One batch, under the model's names and in its order."""

    inputs: Arrays
    outputs: Arrays
    activations: Arrays = field(default_factory=dict)
    labels: Arrays = field(default_factory=dict)
    loss: float | None = None
    recorded_by: str | None = None
    ignored: list[str] = field(default_factory=list)  # Arrays that stand for nothing in the model.
    strays: list[str] = field(default_factory=list)  # Such arrays that may be meant as outputs.

    @property
    def rows(self) -> int:
        return len(np.atleast_1d(next(iter(self.inputs.values()))))


def read_stored(path: Path, network: Network, limits: Limits) -> Stored:
    refuse_pointer(path)
    try:
        if not path.is_file():
            raise BadFileError("it is a folder" if path.is_dir() else "there is no such file")
        if is_hdf5(path):
            stored = _from_hdf5(path, network, limits)
        elif zipfile.is_zipfile(path):
            stored = _from_npz(path, network, limits)
        else:
            raise BadFileError("it is neither an HDF5 file nor an .npz, or it is cut short")
    except KerasImportError as error:
        raise type(error)(f"Cannot check against {path}: {str(error).removesuffix('.')}.") from error
    except OSError as error:
        raise as_memory_error(error) or BadFileError(f"Cannot read {path}: {error}.") from error
    return replace(
        stored,
        activations={name: y for name, y in stored.activations.items() if name in network.activations},
        ignored=[name for name in stored.activations if name not in network.activations | network.inputs],
    )


def recordings(path: Path, *, from_keras: bool) -> Kind:
    """What a recording at `path` may replace. The executor's numbers are no substitute for Keras's."""
    if path.suffix.lower() not in _SUFFIXES and path.suffix[1:].isalpha():
        raise UsageError(f"{path} must end in .h5 or .npz, which says how to write it.")

    def recognises(old: Path) -> bool:
        author = _author_of(old)
        return author is not None and (from_keras or author.startswith("kerasimport"))

    return Kind("a file from `record`" + " without --python" * (not from_keras), recognises)


def _author_of(path: Path) -> str | None:
    with suppress(OSError, KeyError, *NUMPY_FAILURES):
        if zipfile.is_zipfile(path) and not is_hdf5(path):
            with np.load(path, allow_pickle=False) as archive:
                return str(archive[_AUTHOR_KEY])
        with closing(ArrayFile(path)) as file:
            return _text(file.attribute(_AUTHOR_KEY))
    return None


def write_stored(stored: Stored, path: Path) -> None:
    """An .npz if the name says so, and HDF5 otherwise."""
    for name, x in stored.inputs.items():
        if x.dtype == STRING and any("\0" in text for text in x.flat):
            raise DataError(f"A text of input {name!r} holds a NUL character, which a stored file cannot.")
    if path.suffix.lower() == ".npz":
        arrays: dict[str, Any] = {_FORMAT_KEY: FORMAT, _AUTHOR_KEY: stored.recorded_by}
        arrays |= {f"input_{number}": x for number, x in enumerate(stored.inputs.values())}
        arrays |= {f"output_{number}": y for number, y in enumerate(stored.outputs.values())}
        arrays |= {_ACTIVATIONS + _escape(name): y for name, y in stored.activations.items()}
        arrays = {key: without_objects(value) for key, value in arrays.items()}
        with path.open("wb") as sink:
            np.savez(sink, **arrays)
        return
    with new_hdf5(path) as file:
        file.set_attributes({_FORMAT_KEY: FORMAT, _AUTHOR_KEY: stored.recorded_by})
        for key, names in (("inputs", stored.inputs), ("outputs", stored.outputs)):
            file.set_attributes({key: json.dumps({key: list(names)})})
        groups = {"inputs": stored.inputs, "predictions": stored.outputs, "activations": stored.activations}
        for group, values in groups.items():
            for name, value in values.items():
                file.write(f"{group}/{_escape(name)}", np.asarray(value))


def without_objects(value: object) -> NDArray:
    """Text as numpy's own strings, which an .npz holds without pickle."""
    array = np.asarray(value)
    return array.astype(str) if array.dtype == STRING else array


def _escape(name: str) -> str:
    """`encoder` and `encoder/dense` are both arrays, so a slash must not make a group."""
    return quote(name, safe=":")


def _from_hdf5(path: Path, network: Network, limits: Limits) -> Stored:
    groups: dict[str, Arrays] = defaultdict(dict)
    with closing(ArrayFile(path)) as file:
        is_ours = _is_ours(file.attribute(_FORMAT_KEY))
        for key in file.array_keys():
            group, _, name = key.partition("/")
            if group not in _GROUPS:
                continue
            if file.lies_elsewhere(key) or not (info := file.info(key)):
                raise BadFileError(f"{key!r} refers to data in another file")
            limits.check("tensor_elements", math.prod(info.shape), f"the size of {key!r}")
            groups[group][unquote(name) if is_ours else name] = _plain(key, file.read(key))
        order = {key: _listed(key, file.attribute(key)) for key in ("inputs", "outputs")}
        author = _text(file.attribute(_AUTHOR_KEY))
    if not groups["inputs"]:
        raise DataError("it has no group `inputs`, so it is not a file of stored inputs and outputs")
    if not groups["predictions"] and not groups["activations"]:
        hint = " (the group `outputs` holds labels)" * bool(groups["outputs"])
        raise DataError(f"it has no `predictions`{hint}, so there is nothing to compare")
    return Stored(
        _complete(_match(groups["inputs"], order["inputs"], list(network.inputs), "input"), network),
        _match(groups["predictions"], order["outputs"], list(network.outputs), "output"),
        groups["activations"],
        _match(groups["outputs"], order["outputs"], list(network.outputs), "output"),
        _loss(groups["scores"].get("loss")),
        author,
    )


def _from_npz(path: Path, network: Network, limits: Limits) -> Stored:
    try:
        with zipfile.ZipFile(path) as archive:
            for member in archive.infolist():
                limits.check("tensor_elements", member.file_size // 8, f"the size of {member.filename!r}")
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as contents:
            members = dict(contents)
    except NUMPY_FAILURES as error:
        raise OSError(error) from error
    arrays = {key: _plain(key, value) for key, value in members.items()}
    is_ours = _is_ours(arrays.pop(_FORMAT_KEY, None))
    author = arrays.pop(_AUTHOR_KEY, None)
    inputs = _complete(_take(arrays, list(network.inputs), "input", numbered=is_ours), network)
    outputs = _take(arrays, list(network.outputs), "output", numbered=is_ours)
    labels = _take(arrays, list(network.outputs), "label", numbered=True)
    loss = arrays.pop("loss") if labels and "loss" in arrays else None
    strays = [] if is_ours else _stray_outputs(arrays, inputs, outputs, network)
    rest = {key: y for key, y in arrays.items() if key not in strays}
    activations = {unquote(key.removeprefix(_ACTIVATIONS)) if is_ours else key: y for key, y in rest.items()}
    if not outputs and not set(activations) & set(network.activations):
        raise DataError(
            f"it holds no `output_0` and no {' or '.join(map(repr, network.outputs))}, "
            "so there is nothing to compare"
        )
    return Stored(inputs, outputs, activations, labels, _loss(loss), _text(author), strays=strays)


def _stray_outputs(rest: Arrays, inputs: Arrays, outputs: Arrays, network: Network) -> list[str]:
    """The arrays of no known name that have a value for each row, or that may be an absent output."""
    known, rows = network.activations | network.inputs, next(iter(inputs.values())).shape[:1]
    has_all = len(outputs) == len(network.outputs)
    return [
        key for key, y in rest.items() if key not in known and y.ndim and (y.shape[:1] == rows or not has_all)
    ]


def _is_ours(mark: object) -> bool:
    if mark is None:
        return False
    if (version := _number(_FORMAT_KEY, np.asarray(mark))) > FORMAT:
        raise UnsupportedError(f"a later kerasimport recorded it, in format {version:g}; upgrade to read it")
    return True


def _listed(key: str, attribute: object) -> list[str]:
    """The names in an attribute such as `{"inputs": ["a", "b"]}`."""
    if not isinstance(attribute, str | bytes):
        return []
    with suppress(ValueError, RecursionError):
        match json.loads(attribute):
            case dict(saved) if isinstance(names := saved.get(key), list):
                return list(map(str, names))
    raise BadFileError(f"its attribute `{key}` lists no names")


def _text(value: object) -> str | None:
    return None if value is None else str(value)


def _loss(stored: NDArray | None) -> float | None:
    return None if stored is None or not stored.size else _number("loss", stored)


def _number(key: str, stored: NDArray) -> float:
    with suppress(ValueError, TypeError, IndexError):
        return float(stored.item(0))
    raise BadFileError(f"its `{key}` is no number")


def _plain(key: str, value: object) -> NDArray:
    """Numbers as they are, but in 64 bits at most, and text as Python's strings."""
    array = np.asarray(value)
    if array.dtype.kind in "biuf":
        return array.astype("float64") if array.itemsize > 8 else array
    if not all(isinstance(item, str | bytes) for item in array.flat):
        raise DataError(f"{key!r} holds neither numbers nor text")
    try:
        texts = [item.decode() if isinstance(item, bytes) else str(item) for item in array.flat]
    except UnicodeDecodeError as error:
        raise BadFileError(f"the text in {key!r} is not UTF-8") from error
    return np.array(texts, STRING).reshape(array.shape)


def _take(arrays: Arrays, names: list[str], kind: str, *, numbered: bool) -> Arrays:
    """Remove the arrays for `names` from `arrays`, by name or by number."""
    # Keras itself names inputs `input_1`, `input_2`. Only `input_0` tells that keys are numbers.
    first = f"{kind}_0"
    may_be_named = not numbered and (first not in arrays or first in names)
    if may_be_named and (by_name := {name: arrays.pop(name) for name in names if name in arrays}):
        return by_name
    keys = {int(found[1]): key for key in arrays if (found := re.fullmatch(rf"{kind}_(\d{{1,9}})", key))}
    if max(keys, default=0) >= len(names):
        raise DataError(f"it holds `{keys[max(keys)]}`, but the model has {_count(names, kind)}")
    return {names[number]: arrays.pop(keys[number]) for number in sorted(keys)}


def _match(arrays: Arrays, order: Sequence[str], names: list[str], kind: str) -> Arrays:
    """By name or, since Keras renames some layers as it loads them, by the stored order."""
    if set(arrays) <= set(names):
        return {name: arrays[name] for name in names if name in arrays}
    order = list(arrays) if len(arrays) == 1 else order
    if len(order) != len(names) or set(order) != set(arrays):
        raise DataError(f"it holds {_count(list(arrays), kind)}, but the model has {_count(names, kind)}")
    return {name: arrays[key] for name, key in zip(names, order, strict=True)}


def _complete(inputs: Arrays, network: Network) -> Arrays:
    for number, name in enumerate(network.inputs):
        if name not in inputs:
            raise DataError(f"it holds nothing for the input {name!r}, by that name or as `input_{number}`")
    return inputs


def _count(names: list[str], kind: str) -> str:
    return f"{len(names)} {kind}{'s' * (len(names) != 1)} ({', '.join(map(repr, names))})"
