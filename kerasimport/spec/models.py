"""Reads Sequential and functional configs."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

from kerasimport.errors import MissingCodeError, UnsupportedError
from kerasimport.spec import keras1
from kerasimport.spec.calls import read_call, read_refs
from kerasimport.spec.entries import Saved, damaged, entry_and_settings
from kerasimport.spec.feature_spaces import feature_inputs, feature_outputs, is_feature_space
from kerasimport.spec.layers import GRAPH, CallSpec, GraphSpec, LayerSpec, Ref, Refs
from kerasimport.spec.namesakes import mark_namesakes
from kerasimport.spec.numbering import renumbered
from kerasimport.spec.op_nodes import looks_like_op, mark_layers
from kerasimport.spec.values import decode
from kerasimport.spec.writer import Writer
from kerasimport.support.structures import leaves


def read_model(
    saved: object,
    writer: Writer,
    layer_names: Collection[str] = (),
    complete: Callable[[object], object] | None = None,
) -> LayerSpec:
    """The whole model, as a layer whose `graph` holds the rest. `layer_names` are those of the weights.

    `complete` adds to the config what only the user's source tells.
    """
    config = decode(saved)  # A copy, which the next steps respell and mark in place.
    if isinstance(config, dict) and "class_name" not in config and "layers" in config:
        config = _with_class(config)
    if writer.uses_old_setting_names:
        keras1.upgrade(config)
    mark_layers(config, layer_names)
    mark_namesakes(config, writer)
    root = read_layer(complete(config) if complete else config, writer, "model")
    if root.graph is None:
        raise _explain_missing_graph(root)
    return root


def read_layer(saved: object, writer: Writer, default_name: str) -> LayerSpec:
    """One entry with `class_name` and `config`, which is already decoded and upgraded."""
    entry, config = entry_and_settings(saved)
    name = entry.get("name") or config.get("name") or default_name
    if not isinstance(name, str):
        raise damaged(f"{name!r:.60} is no name for a layer")
    spec = LayerSpec(name, entry["class_name"], config, module=str(entry.get("module") or ""), saved=entry)
    if spec.is_input:
        return replace(spec, config=_input_config(config))
    if isinstance(graph := entry.get(GRAPH), GraphSpec):
        return replace(spec, graph=graph)
    if looks_like_op(entry, config) and writer.has_op_nodes:
        return replace(spec, module="keras.src.ops")
    if "input_layers" in config and "layers" in config:
        return replace(spec, graph=_read_functional(config, writer))
    if spec.class_name == "Sequential":
        return replace(spec, graph=_Chain(writer).read(entry))
    return spec


def _listed(saved: Mapping[str, object], key: str) -> list[object]:
    if not isinstance(value := saved.get(key), list | tuple):
        raise damaged(f"{key!r} is {'no list' if key in saved else 'missing'}")
    return list(value)


def _read_functional(config: Saved, writer: Writer) -> GraphSpec:
    layers = [read_layer(entry, writer, "") for entry in _listed(config, "layers")]
    names = {layer.name for layer in layers}
    if len(names) != len(layers):
        raise damaged("two layers share one name")

    def with_calls(layer: LayerSpec) -> LayerSpec:
        nodes = _listed(layer.saved, "inbound_nodes") if "inbound_nodes" in layer.saved else []
        calls = [read_call(node, layer.class_name, names) for node in nodes]
        if layer.class_name == "TensorFlowOpLayer" and not calls:
            calls = [CallSpec([[]])]  # A constant has no operands, so its call is not saved.
        return replace(layer, calls=tuple(calls))

    inputs, outputs = (read_refs(config.get(key), names) for key in ("input_layers", "output_layers"))
    ends = leaves([inputs, outputs], Ref)
    if leaves([inputs, outputs], str) or not leaves(outputs, Ref) or any(r.layer not in names for r in ends):
        raise damaged("the model's inputs or outputs name layers that it does not hold")
    return renumbered(GraphSpec(tuple(map(with_calls, layers)), inputs, outputs), writer)


class _Chain:
    """Spells out a Sequential's calls. Keras 1's leading Merge holds whole branches, which are laid flat."""

    def __init__(self, writer: Writer) -> None:
        self.writer = writer
        self.layers: dict[str, LayerSpec] = {}
        self.calls: dict[str, list[CallSpec]] = defaultdict(list)
        self.inputs: list[Ref] = []

    def read(self, saved: Saved) -> GraphSpec:
        outputs = self._extend(saved)
        layers = [replace(layer, calls=tuple(self.calls[name])) for name, layer in self.layers.items()]
        return GraphSpec(tuple(layers), self.inputs, outputs)

    def _extend(self, saved: Saved) -> Refs:
        previous: Refs = []
        for entry in _listed(entry_and_settings(saved)[1], "layers"):
            name = f"{entry_and_settings(entry)[0]['class_name']}_{len(self.layers)}".lower()
            layer = read_layer(entry, self.writer, name)
            if layer.is_input:
                previous = previous or self._add_input(layer)
                continue
            if is_feature_space(layer) and not previous:
                self._add_call(layer, {each.name: self._add_input(each) for each in feature_inputs(layer)})
                previous = feature_outputs(layer)
                continue
            if layer.class_name == "Merge" and "layers" in layer.config:
                previous = [self._add_branch(branch) for branch in _listed(layer.config, "layers")]
                layer = replace(layer, config={k: v for k, v in layer.config.items() if k != "layers"})
            previous = self._add_call(layer, previous or self._add_input(_implied_input(layer, saved)))
        if not previous:
            raise damaged("a Sequential has no layers")
        return previous

    def _add_input(self, layer: LayerSpec) -> Ref:
        if layer.name not in self.layers:
            self.layers[layer.name] = layer
            self.inputs.append(Ref(layer.name))
        return Ref(layer.name)

    def _add_call(self, layer: LayerSpec, argument: Refs) -> Ref:
        if self.layers.setdefault(layer.name, layer).class_name != layer.class_name:
            raise damaged(f"two layers share the name {layer.name!r:.60}")
        self.calls[layer.name].append(CallSpec([argument]))
        return Ref(layer.name, len(self.calls[layer.name]) - 1)

    def _add_branch(self, saved: object) -> Refs:
        entry, _ = entry_and_settings(saved)
        if entry["class_name"] == "Sequential":
            return self._extend(entry)
        branch = read_layer(entry, self.writer, "").graph
        if branch is None:
            return self._extend({"class_name": "Sequential", "config": [entry]})
        if any(layer.name in self.layers for layer in branch.layers):
            raise UnsupportedError("A Merge of functional models that share layers is not supported.")
        self.layers |= {layer.name: layer for layer in branch.layers}
        self.calls |= {layer.name: list(layer.calls) for layer in branch.layers}
        self.inputs += leaves(branch.inputs, Ref)
        return leaves(branch.outputs, Ref)[0]


def _implied_input(first: LayerSpec, sequential: Saved) -> LayerSpec:
    """The input of a Sequential that has no InputLayer."""
    config = _input_config(first.config)
    if config["batch_input_shape"] is None:
        config = next((dict(layer.config) for layer in first.layers if layer.is_input), config)
    if config["batch_input_shape"] is None:
        match sequential:
            case {"config": {"build_input_shape": [_, *_] as built}} | {
                "build_config": {"input_shape": built}
            }:
                config["batch_input_shape"] = built
    return LayerSpec(f"{first.name}_input", "InputLayer", config)


def _input_config(config: Mapping[str, object]) -> Saved:
    shape = config.get("batch_input_shape", config.get("batch_shape"))
    dtype = config.get("input_dtype") or config.get("dtype")
    return {"batch_input_shape": shape, "dtype": dtype, "ragged": config.get("ragged", False)}


def _with_class(config: Saved) -> Saved:
    """What `get_config` gives, as opposed to `to_json`."""
    if any(isinstance(entry, dict) and "class_name" not in entry for entry in _listed(config, "layers")):
        raise UnsupportedError("This config was written by Keras 0.x. Keras 1.0 and later are supported.")
    return {"class_name": "Model" if "input_layers" in config else "Sequential", "config": config}


def _explain_missing_graph(root: LayerSpec) -> UnsupportedError:
    if root.class_name == "Graph":
        return UnsupportedError("This is a Graph model from Keras 0.x. Keras 1.0 and later are supported.")
    return MissingCodeError(
        f"{root.class_name!r} is a subclassed Model: its architecture is Python code, which the file does "
        "not hold.",
        ("class", root.class_name.rpartition(">")[2]),
    )
