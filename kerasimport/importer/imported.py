"""Imports a saved model as far as it goes, so that it can be loaded or, failing that, inspected."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from kerasimport.binding.opening import OpenedModel
from kerasimport.binding.scope import Scope, Variable
from kerasimport.errors import KerasImportError
from kerasimport.formats.tensors import StoredTensor
from kerasimport.importer.builder import Builder, descendants
from kerasimport.importer.converter import AbandonedError, MissingCodeError
from kerasimport.importer.info import LayerInfo, Origin, Problem
from kerasimport.importer.layer import Layer
from kerasimport.importer.part import Part
from kerasimport.importer.registry import Registry
from kerasimport.importer.sharing import find_aliases, tied_layers, tied_network
from kerasimport.importer.signature import make_inputs, named_refs
from kerasimport.ir import Tensor
from kerasimport.ir.network import Network
from kerasimport.ir.primitives import Parameter
from kerasimport.limits import Limits
from kerasimport.spec.authorship import identify_writer
from kerasimport.spec.layers import Ref
from kerasimport.spec.models import read_model
from kerasimport.spec.releases import Release
from kerasimport.support.structures import leaves

_WIDEST_COLUMN = 40
_STATEFUL = (
    "The model is stateful: `predict` starts from zero each time, and `model.stream()` carries the state."
)


@dataclass
class Imported:
    origin: Origin
    network: Network  # It has no outputs if there are problems.
    layers: list[LayerInfo]
    scope: Scope
    problems: list[Problem]
    warnings: list[str]

    def tied(self, stored: Mapping[str, StoredTensor]) -> "Imported":
        """With one variable for each weight that has several paths."""
        paths = {weight.path for layer in self.layers for weight in layer.weights}
        aliases = find_aliases(self.scope, paths, stored, self.origin.writer)
        if not aliases:
            return self
        return replace(
            self, network=tied_network(self.network, aliases), layers=tied_layers(self.layers, aliases)
        )

    def error(self) -> KerasImportError:
        """One error that lists every problem."""
        source = f"{self.origin.label} (Keras {self.origin.writer.release.name})"
        count = f"{len(self.problems)} layer{'s' * (len(self.problems) != 1)}"
        names = min(max(len(problem.layer) for problem in self.problems), _WIDEST_COLUMN)
        classes = min(max(len(problem.class_name) for problem in self.problems), _WIDEST_COLUMN)
        lines = [f"{source} has {count} that cannot be imported:"]
        lines += [f"  {p.layer:{names}}  {p.class_name:{classes}}  {p.error}" for p in self.problems]
        if any(isinstance(problem.error, MissingCodeError) for problem in self.problems):
            lines.append(
                f"`kerasimport inspect {self.origin.label} --scaffold > layers.py` writes a start; "
                "pass it with --converters layers.py."
            )
        if self.network.activations:
            lines.append("--outputs LAYER, or outputs=, takes only the part that leads to a layer.")
        # A damaged file outranks a gap in what is supported.
        first = min((problem.error for problem in self.problems), key=lambda error: error.exit_status)
        error = type(first)("\n".join(lines))
        error.__cause__ = first.__cause__
        return error


def import_model(
    saved: OpenedModel,
    label: str,
    registry: Registry,
    limits: Limits,
    defines: Mapping[str, Any],
    keras_version: str | None = None,
    backend: str | None = None,
    part: Part | None = None,
) -> Imported:
    names = [tensor.name for tensor in saved.store.tensors()] if saved.store else []
    writer = identify_writer(saved.config, saved.keras_version, saved.backend, names, keras_version, backend)
    spec = read_model(saved.config, writer, saved.store.layer_names() if saved.store else ())
    assert spec.model is not None
    doubts: dict[str, Release] = {}
    builder = Builder(
        replace(writer, on_doubt=doubts.setdefault), registry, saved.store, defines, limits, part or Part()
    )
    inputs, input_warnings = make_inputs(spec, spec.model, saved, label, registry)
    root = builder.add_layer(spec, None)
    outputs: dict[str, Tensor] = {}
    with suppress(AbandonedError):
        results = leaves(builder.run_model(root, spec.model, list(inputs.values())), Tensor)
        outputs = dict(zip((name for name, _ in named_refs(spec.model.outputs, {})), results, strict=True))
    listed = [layer for layer in descendants(root) if layer in builder.listed]
    network = Network(
        inputs,
        outputs,
        builder.states,
        {name: builder.new_states.get(state, state) for name, state in builder.states.items()},
        {name: y for layer in listed for name, y in _activations(builder, layer)} | builder.stand_ins,
        {name: builder.masks[y] for name, y in outputs.items() if y in builder.masks},
    )
    layers = _describe(builder, root, listed, network)
    problems, training = list(builder.problems.values()), saved.training
    if part and not (problems and (part.lacking(network) or not (part.ends or outputs))):
        network, problems, training = part.of_network(network), [], None
        layers = _within(network, layers)
    warnings = [
        *saved.warnings,
        *input_warnings,
        *(_guess(writer.release, *doubt) for doubt in doubts.items()),
        *_layer_warnings(builder, {layer.name for layer in layers} if part else None),
        *[_STATEFUL] * bool(network.states),
    ]
    origin = Origin(label, saved.container, writer, tuple(map(Path.absolute, saved.files)), training)
    return Imported(origin, network, layers, root._scope, problems, warnings)


def _activations(builder: Builder, layer: Layer) -> Iterator[tuple[str, Tensor]]:
    """A layer's outputs, unless they exist only inside a loop."""
    scope: Scope | None = layer._scope
    while scope:
        if scope.attribute.startswith("cell"):
            return
        scope = scope.parent
    outputs = [
        y for _, results in builder.calls.get(layer, [])[: builder.sound_calls.get(layer)] for y in results
    ]
    for number, y in enumerate(outputs):
        yield f"{layer.path}:{number}" if number else layer.path, y


def _describe(builder: Builder, root: Layer, listed: list[Layer], network: Network) -> list[LayerInfo]:
    scopes = {layer._scope for layer in listed}
    parents = {part: layer for layer in [root, *descendants(root)] for part in layer._parts.values()}
    described = []
    for layer in listed:
        parent, calls = parents[layer], builder.calls.get(layer)
        refs = leaves([[call.args, call.kwargs] for call in layer._spec.calls], Ref)
        described.append(
            LayerInfo(
                layer.path,
                layer.class_name,
                parent.path or None,
                inputs=tuple(dict.fromkeys(parent._parts[ref.layer].path for ref in refs)),
                outputs=tuple(y.type for y in calls[0][1]) if calls else (),
                weights=tuple(_own_weights(layer._scope, scopes)),
                settings=layer._settings,
                config={} if layer._spec.model else layer._spec.config,
            )
        )
    return described


def _own_weights(scope: Scope, listed: set[Scope]) -> Iterator[Variable]:
    frozen, above = not scope.spec.trainable, scope.parent
    while above and not frozen:
        frozen, above = not above.spec.trainable, above.parent
    yield from (replace(weight, trainable=False) if frozen else weight for weight in scope.variables)
    for child in scope.children:
        if child not in listed:
            yield from _own_weights(child, listed)


def _within(network: Network, layers: list[LayerInfo]) -> list[LayerInfo]:
    """The layers that compute something of `network`, with the models around them."""
    nodes = network.whole_graph().nodes
    paths = {node.op.path if isinstance(node.op, Parameter) else node.layer for node in nodes}
    around = {path for each in paths for path in _enclosing(each)}
    return [layer for layer in layers if layer.name in around]


def _enclosing(path: str) -> Iterator[str]:
    while path:
        yield path
        path = path.rpartition("/")[0]


def _layer_warnings(builder: Builder, only: set[str] | None) -> Iterator[str]:
    for message, paths in builder.warnings.items():
        names = [p for p in dict.fromkeys(paths) if only is None or not only.isdisjoint(_enclosing(p))]
        if not names:
            continue
        more = f" and {len(names) - 3} more" if len(names) > 3 else ""
        yield f"In {', '.join(map(repr, names[:3]))}{more}: {message}."


def _guess(release: Release, subject: str, rival: Release) -> str:
    if rival.backend != release.backend:
        unknown, flag, guess, other = "backend", "backend", release.backend, rival.backend
    else:
        unknown, flag, guess, other = "Keras version", "keras-version", release.full_name, rival.full_name
    return (
        f"The file does not say which {unknown} wrote it, and that decides {subject}. Assumed: {guess}. "
        f'If it was another, such as {other}, pass --{flag} {other} or {flag.replace("-", "_")}="{other}".'
    )
