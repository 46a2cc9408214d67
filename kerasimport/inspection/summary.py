"""What `inspect` reports, as plain data. The names of the fields are the keys of its JSON."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

from kerasimport.binding.opening import OpenedModel
from kerasimport.binding.scope import Variable
from kerasimport.errors import KerasImportError, UnsupportedError
from kerasimport.formats.tensors import StoredTensor
from kerasimport.importer.activations import activation_of
from kerasimport.importer.info import LayerInfo
from kerasimport.importer.lowering import Lowering
from kerasimport.importer.signature import named_refs
from kerasimport.inspection.receptive_field import Field, receptive_fields
from kerasimport.ir import Dim, Tensor, Window
from kerasimport.ir.rows import rows_interact
from kerasimport.ir.types import dtype_text
from kerasimport.loading import LoadOptions, examine
from kerasimport.spec.layers import Ref

Sizes: TypeAlias = list[int | None]  # None is a size that is not known until the data arrives.
_DEEPEST = 8

# A name, or those of several outputs.
Naming: TypeAlias = str | list["Naming"] | dict[str, "Naming"] | None


@dataclass(frozen=True)
class Training:
    loss: Naming
    metrics: Naming
    optimizer: str | None
    learning_rate: float | str | None  # A schedule goes by its name.


@dataclass(frozen=True)
class Array:
    name: str
    dtype: str
    shape: Sizes

    @property
    def size(self) -> int:
        return math.prod(size or 0 for size in self.shape)


@dataclass(frozen=True)
class Port:
    """An input or an output, with its top-level layer. Its type is unknown behind a layer at fault."""

    name: str
    layer: str
    dtype: str | None = None
    shape: Sizes | None = None


@dataclass(frozen=True)
class Geometry:
    mode: str
    size: list[int]
    strides: list[int]
    dilation: list[int]
    padding: list[Sizes] | None  # In front and behind, for each axis.
    dropped: Sizes | None


@dataclass(frozen=True)
class Reach:
    layer: str
    steps: int
    causal: bool


@dataclass(frozen=True)
class LayerSummary:
    name: str
    class_name: str
    parent: str | None
    inputs: list[str]
    output_shapes: list[Sizes]
    parameters: int
    weights: list[Array]
    activation: str | None
    window: Geometry | None
    receptive_field: int | None
    source: str | None
    problem: str | None
    meaning: str | None  # "built in", a place in the source, or whose converter it is.


@dataclass
class Summary:
    file: str
    container: str
    keras_version: str | None
    backend: str | None
    inferred: list[str] = field(default_factory=list)  # Which of those two the file does not record.
    has_architecture: bool = True
    has_weights: bool = True
    importable: bool = False
    problem: str | None = None  # One that is no single layer's fault.
    inputs: list[Port] = field(default_factory=list)
    outputs: list[Port] = field(default_factory=list)
    parameters: int = 0
    trainable_parameters: int | None = None
    stateful: bool = False
    rows_interact: bool | None = None
    receptive_field: Reach | None = None
    training: Training | None = None
    layers: list[LayerSummary] = field(default_factory=list)
    stored: list[Array] = field(default_factory=list)  # The file's tensors, if no layers account for them.
    warnings: list[str] = field(default_factory=list)


def inspect_file(path: Path, options: LoadOptions) -> tuple[Summary, list[Path]]:
    """The summary, and the files that it comes from."""
    try:
        found = examine(path, options)
    except UnsupportedError as error:  # Such as a subclassed model.
        with options.open(path) as saved:
            return _summarize_container(str(path), saved, error), [path, *saved.files]
    files = [path, *found.saved.files, *found.code]
    is_asked = options.code or found.saved.config is not None  # Weights alone are no problem to look at.
    summary = _summarize_container(str(path), found.saved, found.obstacle if is_asked else None)
    if found.lowering is None:
        return summary, files
    summary = _with_layers(summary, found.saved, found.lowering, found.obstacle)
    told = {"keras_version": found.saved.keras_version, "backend": found.saved.backend}
    summary.inferred = [key for key, value in told.items() if not (value or getattr(options, key))]
    if found.lowering.scope.is_traced:  # A trace means the same whoever wrote it, so nothing is inferred.
        summary.keras_version, summary.inferred = found.saved.keras_version, []
    return summary, files


def _summarize_container(label: str, saved: OpenedModel, problem: KerasImportError | None = None) -> Summary:
    """What can be said of a file without its layers."""
    stored = _arrays(saved.store.tensors() if saved.store else ())
    return Summary(
        label,
        saved.container,
        saved.keras_version,
        saved.backend,
        has_architecture=saved.config is not None,
        has_weights=saved.store is not None,
        problem=str(problem) if problem else None,
        parameters=sum(array.size for array in stored),
        training=read_training(saved.training),
        stored=stored,
        warnings=list(saved.warnings),
    )


def _with_layers(
    summary: Summary, saved: OpenedModel, lowering: Lowering, obstacle: KerasImportError | None
) -> Summary:
    network, writer = lowering.network, lowering.spec.writer
    fields = receptive_fields(network)
    layers = list(_layers(saved, lowering, fields))
    listed = {layer.name for layer in layers}
    unlisted = "; ".join(f"{p.layer}: {p.error}" for p in lowering.problems if p.layer not in listed)
    misfit = None if lowering.problems or obstacle is None else str(obstacle)
    # From the config, since the network has no outputs once a layer is at fault.
    spec = lowering.spec.graph
    reaches = [Reach(name, field.steps, field.causal) for name, field in fields.items()]
    trainable = sum(math.prod(w.shape) for layer in lowering.layers for w in layer.weights if w.trainable)
    return replace(
        summary,
        keras_version=writer.release.name,
        backend=writer.release.backend,
        importable=obstacle is None,
        problem=misfit or unlisted or None,
        inputs=_ports(spec.inputs, network.inputs, {}),
        outputs=_ports(spec.outputs, network.outputs, network.activations),
        parameters=sum(layer.parameters for layer in layers),
        trainable_parameters=None if lowering.problems else trainable,
        stateful=bool(network.states),
        rows_interact=None if lowering.problems else bool(network.states) or rows_interact(network.graph()),
        receptive_field=max(reaches, key=lambda reach: reach.steps, default=None),
        layers=layers,
        stored=summary.stored if misfit else [],
        warnings=list(lowering.warnings),
    )


def _layers(saved: OpenedModel, lowering: Lowering, fields: dict[str, Field]) -> Iterator[LayerSummary]:
    problems = {problem.layer: str(problem.error) for problem in lowering.problems}
    scopes = {scope.path: scope for scope in reversed(list(lowering.scope.walk()))}
    parents = {layer.parent for layer in lowering.layers}
    for layer in lowering.layers:
        weights = _arrays(layer.weights)
        # A layer that could not be converted declared nothing, but the file shows what it holds.
        if saved.store and not layer.outputs and layer.name not in parents and layer.name in scopes:
            weights = _arrays(saved.store.peek(scopes[layer.name])) or weights
        function = activation_of(layer.config.get("activation") or "linear")
        yield LayerSummary(
            layer.name,
            layer.class_name,
            layer.parent,
            list(layer.inputs),
            [_sizes(y.shape) for y in layer.outputs],
            sum(weight.size for weight in weights),
            weights,
            function.name if function and function.name != "linear" else None,
            _geometry(layer),
            fields[layer.name].steps if layer.name in fields else None,
            layer.source,
            problems.get(layer.name),
            layer.meaning or None,
        )


def _geometry(layer: LayerInfo) -> Geometry | None:
    window, pads, dropped = (layer.settings.get(key) for key in ("window", "pads", "dropped"))
    if not isinstance(window, Window):
        return None
    sizes = list(window.size), list(window.strides), list(window.dilation)
    return Geometry(window.mode.value, *sizes, pads and list(map(_sizes, pads)), dropped and _sizes(dropped))


def _ports(refs: Any, by_name: dict[str, Tensor], by_layer: dict[str, Tensor]) -> list[Port]:
    ports = []
    for name, ref in named_refs(refs).items():
        tensor = by_name.get(name, by_layer.get(ref.layer) if ref == Ref(ref.layer) else None)
        type = (None, None) if tensor is None else (dtype_text(tensor.dtype), _sizes(tensor.shape))
        ports.append(Port(name, ref.layer, *type))
    return ports


def _arrays(tensors: Iterable[StoredTensor | Variable]) -> list[Array]:
    return [Array(tensor.name, dtype_text(tensor.dtype), _sizes(tensor.shape)) for tensor in tensors]


def _sizes(shape: Sequence[Dim]) -> Sizes:
    return [size if isinstance(size, int) else None for size in shape]


def read_training(saved: object) -> Training | None:
    if not isinstance(saved, dict):
        return None
    optimizer = saved.get("optimizer_config") or saved.get("optimizer")
    settings = optimizer.get("config", optimizer) if isinstance(optimizer, dict) else {}
    rate = settings.get("learning_rate", settings.get("lr")) if isinstance(settings, dict) else None
    if isinstance(optimizer, dict) and "class_name" not in optimizer:
        optimizer = optimizer.get("name")  # Early Keras 1.
    training = Training(
        _names(saved.get("loss")),
        _names(saved.get("metrics")) or None,
        str(_names(optimizer)) if optimizer else None,
        rate if rate is None or (isinstance(rate, float) and math.isfinite(rate)) else str(_names(rate)),
    )
    return training if training.loss or training.optimizer else None


def _names(saved: object, depth: int = 0) -> Naming:
    """`saved`, with each object in it reduced to its name."""
    if saved is None or depth > _DEEPEST:
        return None
    if isinstance(saved, list):
        return [_names(item, depth + 1) for item in saved]
    if not isinstance(saved, dict):
        return str(saved)
    kind, config = saved.get("class_name"), saved.get("config")
    if kind is None:
        return {str(key): _names(value, depth + 1) for key, value in saved.items()}
    if kind in ("function", "__tuple__"):
        inner = config.get("value") if isinstance(config, dict) else config
        return _names(saved.get("items", inner), depth + 1)
    if str(kind).endswith("Wrapper") and isinstance(config, dict) and config.get("fn"):
        return _names(config["fn"], depth + 1)
    return str(kind).rpartition(">")[2]
