"""From a file to a Model."""

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from kerasimport.binding.choices import Choices, Matching
from kerasimport.binding.opening import OpenedModel, open_model
from kerasimport.binding.scope import Variable
from kerasimport.binding.store import list_tensors
from kerasimport.errors import BadFileError, KerasImportError, KerasImportWarning
from kerasimport.formats.blobs import blaming, check_expansion
from kerasimport.formats.sources import Source, label_of
from kerasimport.formats.tensors import StoredTensor
from kerasimport.importer.bounds import check_tensors, weight_bytes
from kerasimport.importer.imported import Imported, import_model
from kerasimport.importer.lowered import LoweredModel
from kerasimport.importer.part import Part, Starts
from kerasimport.importer.registry import Registry
from kerasimport.limits import Limits
from kerasimport.model import Model
from kerasimport.spec.bounds import check_config


def load(
    source: Source,
    *,
    weights: Source | None = None,
    backend: str | None = None,
    keras_version: str | None = None,
    converters: Any = (),
    defines: Mapping[str, Any] | None = None,
    limits: Limits | None = None,
    match_weights: Matching | None = None,
    vocabulary_encoding: str | None = None,
    inputs: Starts | None = None,
    outputs: Sequence[str] | None = None,
) -> Model:
    """Open a Keras model of any generation, in any container.

    Args:
        source: A path, the file's bytes, or a binary file object.
        weights: The weights, if `source` holds only an architecture.
        backend, keras_version: Who wrote the file, where it does not say or is wrong.
        converters: Converters for custom layers: functions made by `converts`, modules, or Python files.
        defines: Values for the names that a Lambda uses and that the file does not hold.
        limits: Bounds on what the file may ask of this machine.
        match_weights: "name" or "order", where `weights` fit the architecture both ways.
        vocabulary_encoding: That of the system that saved a `.keras`, such as "cp1251", if not UTF-8.
        inputs, outputs: The layers at whose outputs the model starts and ends. The rest may be unimportable.
            A dict of inputs gives the shapes that then cannot be worked out.
    """
    limits, label = limits or Limits(), label_of(source)
    choices = Choices(match_weights, vocabulary_encoding)
    with open_model(source, weights, limits, choices, hashed=True) as saved:
        if saved.config is None:
            raise _weights_only(saved, label)
        part = Part.of(inputs, outputs)
        imported = _import(saved, label, backend, keras_version, converters, defines, limits, part)
        if imported.problems:
            raise imported.error()
        imported, pairs = _bind(imported, saved, limits)
        values = None if pairs is None else {w.path: t.read().astype(w.dtype, copy=False) for w, t in pairs}
        origin = replace(imported.origin, sha256=saved.sha256())
    for message in imported.warnings:
        warnings.warn(message, KerasImportWarning, stacklevel=2)
    layers, doubts = tuple(imported.layers), tuple(imported.warnings)
    return Model(LoweredModel(imported.network, values, layers, origin, doubts))


@dataclass(frozen=True)
class Examination:
    """What a file holds, found without reading any weight's values."""

    saved: OpenedModel  # Its store is closed: tensors have names and shapes, but cannot be read.
    imported: Imported | None  # None for a file that holds weights only.
    obstacle: KerasImportError | None  # What `load` would raise.


def examine(
    source: Source,
    *,
    weights: Source | None = None,
    backend: str | None = None,
    keras_version: str | None = None,
    converters: Any = (),
    defines: Mapping[str, Any] | None = None,
    limits: Limits | None = None,
    match_weights: Matching | None = None,
    vocabulary_encoding: str | None = None,
) -> Examination:
    """Go as far as `load` can without the weights' values. Only an unreadable file or config raises."""
    limits, label = limits or Limits(), label_of(source)
    with open_model(source, weights, limits, Choices(match_weights, vocabulary_encoding)) as saved:
        if saved.config is None:
            return Examination(saved, None, _weights_only(saved, label))
        imported = _import(saved, label, backend, keras_version, converters, defines, limits)
        if imported.problems:
            return Examination(saved, imported, imported.error())
        try:
            imported, _ = _bind(imported, saved, limits)
        except KerasImportError as error:
            return Examination(saved, imported, error)
        return Examination(saved, imported, None)


def _import(
    saved: OpenedModel,
    label: str,
    backend: str | None,
    keras_version: str | None,
    converters: Any,
    defines: Mapping[str, Any] | None,
    limits: Limits,
    part: Part | None = None,
) -> Imported:
    registry = Registry(converters)
    with blaming(f"The config in {label}"):
        check_config(saved.config, limits)
        return import_model(saved, label, registry, limits, defines or {}, keras_version, backend, part)


def _bind(
    imported: Imported, saved: OpenedModel, limits: Limits
) -> tuple[Imported, list[tuple[Variable, StoredTensor]] | None]:
    """The model with shared weights tied, and each with its tensor. An architecture alone has None."""
    with blaming(imported.origin.label):
        stored = saved.store.bind(imported.scope) if saved.store else {}
        imported = imported.tied(stored)
        wanted = {weight.path for layer in imported.layers for weight in layer.weights}
        declared = [weight for weight in imported.scope.declared() if weight.path in wanted]
        pairs = [(weight, stored[weight.path]) for weight in declared if saved.store]
    for weight, tensor in pairs:
        _check_dtype(weight, tensor)
    size = weight_bytes(weight for weight, _ in pairs)
    limits.check("weight_bytes", size, "The size of the weights in bytes")
    check_expansion(limits, size, saved.stored_bytes, imported.origin.label)
    check_tensors(imported.network.whole_graph(), limits)
    return imported, None if declared and not pairs else pairs


def _check_dtype(weight: Variable, tensor: StoredTensor) -> None:
    # Quantised values mean nothing without their scale, and floats lose their fractions as integers.
    if {weight.dtype.kind, tensor.dtype.kind} == {"f", "i"} and 1 in (
        weight.dtype.itemsize,
        tensor.dtype.itemsize,
    ):
        raise BadFileError(
            f"The weights do not fit the architecture: {weight.path!r} is {weight.dtype}, but the file holds "
            f"it as {tensor.dtype}. Use the architecture that was saved with them, after quantising."
        )


def _weights_only(saved: OpenedModel, label: str) -> BadFileError:
    tensors = saved.store.tensors() if saved.store else []
    path = Path(label)
    neighbours = path.parent.glob("*") if path in saved.files else ()
    beside = [
        file for file in neighbours if file.suffix.lower() in (".json", ".yaml", ".yml") and file != path
    ]
    likely = re.compile(rf"{re.escape(path.name.partition('.')[0])}\.|.*(model|arch|config)", re.IGNORECASE)
    beside.sort(key=lambda file: (not likely.match(file.name), file.name))
    lines = [
        f"{label} holds weights only, and no architecture. Its {len(tensors)} tensors:",
        "  " + list_tensors(tensors, 20, "\n  "),
        "Name the architecture as the model (JSON from model.to_json(), or YAML), and this file as its "
        "weights:",
        f"  kerasimport convert {beside[0] if beside else 'ARCHITECTURE.json'} --weights {label}",
        "In Python, that is load(architecture, weights=...).",
    ]
    if beside:
        lines.append(f"The architecture may lie beside it: {', '.join(file.name for file in beside[:10])}.")
    return BadFileError("\n".join(lines))
