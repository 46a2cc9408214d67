"""Imports a saved model as far as it goes, so that it can be loaded or, failing that, inspected."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from kerasimport.config.authorship import identify_writer
from kerasimport.config.models import read_model
from kerasimport.config.spec import Ref
from kerasimport.errors import KerasImportError, UnsupportedError
from kerasimport.formats.store import Holder, SavedModel, Weight
from kerasimport.importer.builder import Builder
from kerasimport.importer.converter import AbandonedError
from kerasimport.importer.info import LayerInfo, Origin, Problem
from kerasimport.importer.layer import Layer
from kerasimport.importer.registry import Registry
from kerasimport.importer.signature import make_inputs, named_refs
from kerasimport.ir import Tensor
from kerasimport.ir.network import Network
from kerasimport.limits import Limits
from kerasimport.structures import leaves

_WIDEST_COLUMN = 40
_STATEFUL = (
    "The model is stateful: `predict` starts from zero each time, and `model.stream()` carries the state."
)


@dataclass
class Imported:
    origin: Origin
    network: Network  # It has no outputs if there are problems.
    layers: list[LayerInfo]
    holder: Holder
    problems: list[Problem]
    warnings: list[str]

    def error(self) -> KerasImportError:
        """One error that lists every problem."""
        source = f"{self.origin.label} (Keras {self.origin.writer.release.name})"
        count = f"{len(self.problems)} layer{'s' * (len(self.problems) != 1)}"
        names = min(max(len(problem.layer) for problem in self.problems), _WIDEST_COLUMN)
        classes = min(max(len(problem.class_name) for problem in self.problems), _WIDEST_COLUMN)
        lines = [f"{source} has {count} that cannot be imported:"]
        lines += [f"  {p.layer:{names}}  {p.class_name:{classes}}  {p.error}" for p in self.problems]
        if any("but not its code" in str(problem.error) for problem in self.problems):
            lines.append(
                f"`kerasimport inspect {self.origin.label} --scaffold > layers.py` writes a start; "
                "pass it with --converters layers.py."
            )
        # A damaged file outranks a gap in what is supported.
        first = min((problem.error for problem in self.problems), key=lambda error: error.exit_status)
        error = type(first)("\n".join(lines))
        error.__cause__ = first.__cause__
        return error


def import_model(
    saved: SavedModel,
    label: str,
    registry: Registry,
    limits: Limits,
    defines: Mapping[str, Any],
    keras_version: str | None = None,
    backend: str | None = None,
) -> Imported:
    names = [tensor.name for tensor in saved.store.tensors()] if saved.store else []
    writer = identify_writer(saved.config, saved.keras_version, saved.backend, names, keras_version, backend)
    spec = read_model(saved.config, writer)
    assert spec.model is not None
    builder = Builder(writer, registry, saved.store, defines, limits)
    inputs = make_inputs(spec, spec.model, saved)
    for each in spec.model.layers:
        if each.is_input and each.config["ragged"]:
            reason = UnsupportedError("it is ragged, which is not supported")
            builder.problems[each.name] = Problem(each.name, "InputLayer", reason)
    root = builder.add_layer(spec, None)
    outputs: dict[str, Tensor] = {}
    with suppress(AbandonedError):
        results = leaves(builder.run_model(root, spec.model, list(inputs.values())), Tensor)
        outputs = dict(zip((name for name, _ in named_refs(spec.model.outputs, {})), results, strict=True))
    listed = [layer for layer in _descendants(root) if layer in builder.listed]
    network = Network(
        inputs,
        outputs,
        builder.states,
        {name: builder.new_states.get(state, state) for name, state in builder.states.items()},
        {name: y for layer in listed for name, y in _activations(builder, layer)},
        {name: builder.masks[y] for name, y in outputs.items() if y in builder.masks},
    )
    warnings = [
        *saved.warnings,
        *writer.warnings(),
        *_layer_warnings(builder),
        *[_STATEFUL] * bool(network.states),
    ]
    origin = Origin(label, saved.container, writer, tuple(saved.files), saved.training)
    layers = _describe(builder, root, listed, network)
    return Imported(origin, network, layers, root._holder, list(builder.problems.values()), warnings)


def _descendants(layer: Layer) -> Iterator[Layer]:
    for part in layer._parts.values():
        yield part
        yield from _descendants(part)


def _activations(builder: Builder, layer: Layer) -> Iterator[tuple[str, Tensor]]:
    """A layer's outputs, unless they exist only inside a loop."""
    holder: Holder | None = layer._holder
    while holder:
        if holder.attribute.startswith("cell"):
            return
        holder = holder.parent
    outputs = [y for _, results in builder.calls.get(layer, []) for y in results]
    for number, y in enumerate(outputs):
        yield f"{layer.path}:{number}" if number else layer.path, y


def _describe(builder: Builder, root: Layer, listed: list[Layer], network: Network) -> list[LayerInfo]:
    holders = {layer._holder for layer in listed}
    parents = {part: layer for layer in [root, *_descendants(root)] for part in layer._parts.values()}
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
                weights=tuple(_own_weights(layer._holder, holders)),
                settings=layer._settings,
                config={} if layer._spec.model else layer._spec.config,
            )
        )
    return described


def _own_weights(holder: Holder, listed: set[Holder]) -> Iterator[Weight]:
    frozen, above = not holder.trainable, holder.parent
    while above and not frozen:
        frozen, above = not above.trainable, above.parent
    yield from (replace(weight, trainable=False) if frozen else weight for weight in holder.weights)
    for child in holder.children:
        if child not in listed:
            yield from _own_weights(child, listed)


def _layer_warnings(builder: Builder) -> Iterator[str]:
    for message, paths in builder.warnings.items():
        names = list(dict.fromkeys(paths))
        more = f" and {len(names) - 3} more" if len(names) > 3 else ""
        yield f"In {', '.join(map(repr, names[:3]))}{more}: {message}."
