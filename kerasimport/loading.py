"""From a file to a Model."""

import math
import re
import warnings
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path

from kerasimport.binding.choices import Choices, Matching
from kerasimport.binding.opening import OpenedModel, open_model
from kerasimport.binding.scope import Variable
from kerasimport.binding.store import list_tensors
from kerasimport.errors import (
    BadFileError,
    InternalError,
    KerasImportError,
    KerasImportWarning,
    MissingCodeError,
    UsageError,
    owning_bugs,
)
from kerasimport.formats.blobs import check_expansion
from kerasimport.formats.sources import Source, label_of
from kerasimport.formats.tensors import StoredTensor
from kerasimport.importer.bounds import check_tensors
from kerasimport.importer.info import Origin
from kerasimport.importer.lowered import LoweredModel
from kerasimport.importer.lowering import Lowering, Supplements, lower
from kerasimport.importer.part import Part, Starts
from kerasimport.importer.supplied import Supply, supplied_converters
from kerasimport.limits import Limits
from kerasimport.model import Model
from kerasimport.spec.authorship import identify_writer
from kerasimport.spec.bounds import check_config
from kerasimport.spec.layers import ModelSpec
from kerasimport.spec.models import read_model

_WIDEST_COLUMN = 40
_ARCHITECTURES = (".json", ".yaml", ".yml")


@dataclass(frozen=True)
class LoadOptions:
    """The arguments of `load` that say how a file is read."""

    weights: Source | None = None
    backend: str | None = None
    keras_version: str | None = None
    converters: Supply = ()
    defines: Mapping[str, object] | None = None
    limits: Limits | None = None
    match_weights: Matching | None = None
    vocabulary_encoding: str | None = None

    def __post_init__(self) -> None:
        for name, kind in (("defines", Mapping), ("limits", Limits), ("keras_version", str)):
            if not isinstance(value := getattr(self, name), kind | None):
                raise UsageError(f"{name}= takes a {kind.__name__}, not {value!r:.60}.")

    def open(self, source: Source, hashed: bool = False) -> AbstractContextManager[OpenedModel]:
        choices = Choices(self.match_weights, self.vocabulary_encoding)
        return open_model(source, self.weights, self.limits or Limits(), choices, hashed)


@dataclass(frozen=True)
class Examination:
    """What a file holds, found without reading any weight's values."""

    saved: OpenedModel  # Once its store is closed, tensors have names and shapes, but cannot be read.
    lowering: Lowering | None  # None for a file that holds weights only.
    obstacle: KerasImportError | None = None  # What `load` would raise.
    tensors: Mapping[Variable, StoredTensor] | None = None  # None for an architecture alone.


def load(
    source: Source,
    *,
    weights: Source | None = None,
    backend: str | None = None,
    keras_version: str | None = None,
    converters: Supply = (),
    defines: Mapping[str, object] | None = None,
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
    options = LoadOptions(
        weights, backend, keras_version, converters, defines, limits, match_weights, vocabulary_encoding
    )
    with owning_bugs("loading the model"), options.open(source, hashed=True) as saved:
        label = label_of(source)
        found = _examine(saved, label, options, Part.of(inputs, outputs))
        if found.obstacle:
            raise found.obstacle
        lowering, values = found.lowering, None
        assert lowering is not None
        if found.tensors is not None:
            values = {
                w.path: tensor.read().astype(w.dtype, copy=False) for w, tensor in found.tensors.items()
            }
        origin = Origin(label, saved.container, tuple(map(Path.absolute, saved.files)), saved.sha256())
    for message in lowering.warnings:
        warnings.warn(message, KerasImportWarning, stacklevel=2)
    return Model(
        LoweredModel(lowering.spec, lowering.network, values, lowering.layers, origin, lowering.warnings)
    )


def examine(source: Source, options: LoadOptions | None = None) -> Examination:
    """Go as far as `load` can without the weights' values. Only an unreadable file or config raises."""
    options = options or LoadOptions()
    with owning_bugs("examining the model"), options.open(source) as saved:
        return _examine(saved, label_of(source), options, Part())


def _examine(saved: OpenedModel, label: str, options: LoadOptions, part: Part) -> Examination:
    if saved.config is None:
        return Examination(saved, None, _weights_only(saved, label))
    given = Supplements(
        supplied_converters(options.converters), options.defines or {}, options.limits or Limits()
    )
    lowering = lower(_read_spec(saved, options, given.limits), saved.store, given, part, label)
    lowering = replace(lowering, warnings=saved.warnings + lowering.warnings)
    if lowering.problems:
        return Examination(saved, lowering, _refusal(lowering, label))
    try:
        return _bind(saved, lowering, label, given.limits)
    except InternalError:
        raise
    except KerasImportError as error:
        return Examination(saved, lowering, error)


def _read_spec(saved: OpenedModel, options: LoadOptions, limits: Limits) -> ModelSpec:
    check_config(saved.config, limits)
    names = [tensor.name for tensor in saved.store.tensors()] if saved.store else []
    writer = identify_writer(
        saved.config, saved.keras_version, saved.backend, names, options.keras_version, options.backend
    )
    root = read_model(saved.config, writer, saved.store.layer_names() if saved.store else ())
    return ModelSpec(root, writer, saved.training)


def _bind(saved: OpenedModel, lowering: Lowering, label: str, limits: Limits) -> Examination:
    """Tie the shared weights, and find each one's tensor."""
    stored = saved.store.bind(lowering.scope) if saved.store else {}
    lowering = lowering.tied(stored)
    wanted = {weight.path for layer in lowering.layers for weight in layer.weights}
    declared = [weight for weight in lowering.scope.declared() if weight.path in wanted]
    tensors = {weight: stored[weight.path] for weight in declared if saved.store}
    for weight, tensor in tensors.items():
        _check_dtype(weight, tensor)
    size = sum(math.prod(weight.shape) * weight.dtype.itemsize for weight in tensors)
    limits.check("weight_bytes", size, "The size of the weights in bytes")
    check_expansion(limits, size, saved.stored_bytes, label)
    check_tensors(lowering.network.whole_graph(), limits)
    return Examination(saved, lowering, None, None if declared and not tensors else tensors)


def _check_dtype(weight: Variable, tensor: StoredTensor) -> None:
    # Quantised values mean nothing without their scale, and floats lose their fractions as integers.
    dtypes = (weight.dtype, tensor.dtype)
    if {dtype.kind for dtype in dtypes} == {"f", "i"} and any(dtype.itemsize == 1 for dtype in dtypes):
        raise BadFileError(
            f"The weights do not fit the architecture: {weight.path!r} is {weight.dtype}, but the file holds "
            f"it as {tensor.dtype}. Use the architecture that was saved with them, after quantising."
        )


def _refusal(lowering: Lowering, label: str) -> KerasImportError:
    """One error that lists every problem."""
    problems = lowering.problems
    count = f"{len(problems)} layer{'s' * (len(problems) != 1)}"
    names = min(max(len(problem.layer) for problem in problems), _WIDEST_COLUMN)
    classes = min(max(len(problem.class_name) for problem in problems), _WIDEST_COLUMN)
    lines = [f"{label} (Keras {lowering.spec.writer.release.name}) has {count} that cannot be imported:"]
    lines += [f"  {p.layer:{names}}  {p.class_name:{classes}}  {p.error}" for p in problems]
    if any(isinstance(problem.error, MissingCodeError) for problem in problems):
        lines.append(
            f"`kerasimport inspect {label} --scaffold > layers.py` writes a start; "
            "pass it with --converters layers.py."
        )
    if lowering.network.activations:
        lines.append("--outputs LAYER, or outputs=, takes only the part that leads to a layer.")
    # A damaged file outranks a gap in what is supported.
    first = min((problem.error for problem in problems), key=lambda error: error.exit_status)
    error = type(first)("\n".join(lines))
    error.__cause__ = first.__cause__
    return error


def _weights_only(saved: OpenedModel, label: str) -> BadFileError:
    tensors = saved.store.tensors() if saved.store else []
    path = Path(label)
    neighbours = path.parent.glob("*") if path in saved.files else ()
    beside = [file for file in neighbours if file.suffix.lower() in _ARCHITECTURES and file != path]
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
