"""Reads Sequential and functional configs."""

from collections.abc import Collection
from typing import Any

from kerasimport.errors import BadFileError, UnsupportedError
from kerasimport.spec import keras1
from kerasimport.spec.calls import read_call, read_refs
from kerasimport.spec.feature_spaces import feature_inputs, feature_outputs, is_feature_space
from kerasimport.spec.layers import Call, LayerSpec, ModelSpec, Ref
from kerasimport.spec.namesakes import mark_namesakes
from kerasimport.spec.numbering import renumber_calls
from kerasimport.spec.op_nodes import looks_like_op, mark_layers
from kerasimport.spec.values import decode
from kerasimport.spec.writer import Writer
from kerasimport.support.structures import leaves


def read_model(saved: Any, writer: Writer, layer_names: Collection[str] = ()) -> LayerSpec:
    """The whole model, as a layer whose `model` holds the rest. `layer_names` are those of the weights."""
    try:
        config = decode(saved)
        if isinstance(config, dict) and "class_name" not in config and "layers" in config:
            config = _with_class(config)
        if writer.uses_old_setting_names:
            keras1.upgrade(config)
        mark_layers(config, layer_names)
        mark_namesakes(config, writer)
        root = read_layer(config, writer, "model")
    except (
        AttributeError,
        IndexError,
        KeyError,
        OverflowError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise BadFileError(f"The model's config is damaged: {cause}.") from error
    if root.model is None:
        raise UnsupportedError(_explain_missing_graph(root))
    return root


def read_layer(saved: dict[str, Any], writer: Writer, default_name: str) -> LayerSpec:
    """One entry with `class_name` and `config`, which is already decoded and upgraded."""
    class_name, config = saved["class_name"], saved.get("config") or {}
    if isinstance(config, list):
        config = {"layers": config}
    name = saved.get("name") or config.get("name") or default_name
    if not (isinstance(name, str) and isinstance(class_name, str)):
        raise TypeError("a layer's name and class must be text")
    spec = LayerSpec(name, class_name, dict(config), module=str(saved.get("module") or ""), saved=saved)
    if spec.is_input:
        spec.config = _input_config(config)
    elif looks_like_op(saved, config) and writer.has_op_nodes:
        spec.module = "keras.src.ops"
    elif "input_layers" in config and "layers" in config:
        spec.model = _read_functional(config, writer)
    elif class_name == "Sequential":
        chain = _Chain(writer)
        output = chain.extend(saved)
        spec.model = ModelSpec(list(chain.layers.values()), chain.inputs, output)
    return spec


def _read_functional(config: dict[str, Any], writer: Writer) -> ModelSpec:
    layers = [read_layer(entry, writer, "") for entry in config["layers"]]
    names = {layer.name for layer in layers}
    if len(names) != len(layers):
        raise ValueError("two layers share one name")
    for layer in layers:
        layer.calls = [
            read_call(node, layer.class_name, names) for node in layer.saved.get("inbound_nodes", [])
        ]
        if layer.class_name == "TensorFlowOpLayer" and not layer.calls:
            layer.calls = [Call([[]])]  # A constant has no operands, so its call is not saved.
    model = ModelSpec(
        layers, read_refs(config["input_layers"], names), read_refs(config["output_layers"], names)
    )
    if leaves([model.inputs, model.outputs], str) or not leaves(model.outputs, Ref):
        raise ValueError("the model's inputs or outputs name layers that it does not hold")
    renumber_calls(model, writer)
    return model


class _Chain:
    """Spells out a Sequential's calls. Keras 1's leading Merge holds whole branches, which are laid flat."""

    def __init__(self, writer: Writer) -> None:
        self.writer = writer
        self.layers: dict[str, LayerSpec] = {}
        self.inputs: list[Ref] = []

    def extend(self, saved: dict[str, Any]) -> Any:
        config = saved["config"]
        entries = config if isinstance(config, list) else config["layers"]
        previous: Any = None
        for entry in entries:
            layer = read_layer(entry, self.writer, f"{entry['class_name']}_{len(self.layers)}".lower())
            if layer.is_input:
                previous = previous or self._add_input(layer)
                continue
            if is_feature_space(layer) and not previous:
                self._add_call(layer, {each.name: self._add_input(each) for each in feature_inputs(layer)})
                previous = feature_outputs(layer)
                continue
            if layer.class_name == "Merge" and "layers" in layer.config:
                previous = [self._add_branch(branch) for branch in layer.config.pop("layers")]
            previous = self._add_call(layer, previous or self._add_input(_implied_input(layer, saved)))
        if not previous:
            raise ValueError("a Sequential has no layers")
        return previous

    def _add_input(self, layer: LayerSpec) -> Ref:
        if layer.name not in self.layers:
            self.layers[layer.name] = layer
            self.inputs.append(Ref(layer.name))
        return Ref(layer.name)

    def _add_call(self, layer: LayerSpec, argument: Any) -> Ref:
        known = self.layers.setdefault(layer.name, layer)
        if known.class_name != layer.class_name:
            raise ValueError(f"two layers share the name {layer.name!r}")
        known.calls.append(Call([argument]))
        return Ref(layer.name, len(known.calls) - 1)

    def _add_branch(self, saved: dict[str, Any]) -> Any:
        if saved["class_name"] == "Sequential":
            return self.extend(saved)
        branch = read_layer(saved, self.writer, "").model
        if branch is None:
            return self.extend({"config": [saved]})
        if any(layer.name in self.layers for layer in branch.layers):
            raise UnsupportedError("A Merge of functional models that share layers is not supported.")
        self.layers.update({layer.name: layer for layer in branch.layers})
        self.inputs += leaves(branch.inputs, Ref)
        return leaves(branch.outputs, Ref)[0]


def _implied_input(first: LayerSpec, sequential: dict[str, Any]) -> LayerSpec:
    """The input of a Sequential that has no InputLayer."""
    config = _input_config(first.config)
    if first.model and config["batch_input_shape"] is None:
        config = next(layer.config for layer in first.model.layers if layer.is_input)
    if config["batch_input_shape"] is None and isinstance(sequential["config"], dict):
        built = (sequential.get("build_config") or {}).get("input_shape")
        config = config | {"batch_input_shape": sequential["config"].get("build_input_shape") or built}
    return LayerSpec(f"{first.name}_input", "InputLayer", config)


def _input_config(config: dict[str, Any]) -> dict[str, Any]:
    shape = config.get("batch_input_shape", config.get("batch_shape"))
    dtype = config.get("input_dtype") or config.get("dtype")
    return {"batch_input_shape": shape, "dtype": dtype, "ragged": config.get("ragged", False)}


def _with_class(config: dict[str, Any]) -> dict[str, Any]:
    """What `get_config` gives, as opposed to `to_json`."""
    if not all("class_name" in entry for entry in config["layers"]):
        raise UnsupportedError("This config was written by Keras 0.x. Keras 1.0 and later are supported.")
    return {"class_name": "Model" if "input_layers" in config else "Sequential", "config": config}


def _explain_missing_graph(root: LayerSpec) -> str:
    if root.class_name == "Graph":
        return "This is a Graph model from Keras 0.x. Sequential and functional models are supported."
    return (
        f"{root.class_name!r} is a subclassed Model: its architecture is Python code, which the file does "
        "not hold. Where that code is at hand, call the model on a keras.Input and save keras.Model(inputs, "
        "outputs), or rebuild it from built-in layers and pass this file as its weights."
    )
