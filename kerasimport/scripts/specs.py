"""The spec of a whole model: from the source, or from a file whose classes the source defines."""

import ast
from dataclasses import dataclass, replace

from kerasimport.errors import UnsupportedError
from kerasimport.importer.defaults import declared_layer
from kerasimport.importer.given_inputs import GivenInputs
from kerasimport.importer.signature import named_refs
from kerasimport.interpreter.source.objects import SourceFunction
from kerasimport.interpreter.source.unknowns import BlockedError, Unknown
from kerasimport.scripts.entries import Entries
from kerasimport.scripts.objects import MODEL, SEQUENTIAL, Example, KerasObject
from kerasimport.scripts.stage import Stage
from kerasimport.spec.entries import Saved, entries_in
from kerasimport.spec.layers import GRAPH, MADE, WHOLE, CallSpec, GraphSpec, LayerSpec, Ref, Refs
from kerasimport.support.structures import leaves, replace_leaves


@dataclass(frozen=True)
class OpenInput:
    """One of whose shape the source does not say all."""

    key: int
    name: str
    shape: object  # A tuple with unknown sizes, or else anything.


class Specs:
    def __init__(self, stage: Stage, entries: Entries, given: GivenInputs) -> None:
        self._stage, self._entries, self._given = stage, entries, given
        self._python, self._writer = stage.machine.python, stage.record.writer
        self.open_inputs: list[OpenInput] = []

    def of_model(self, model: KerasObject, saved_shapes: object = None) -> LayerSpec:
        if not model.has_graph or model.is_custom:
            return self._with_inputs(model, self._around(model, saved_shapes))
        root = self._entries.spec(model, "model")
        assert root.graph
        if isinstance(example := model.example, Example) and model.kind == SEQUENTIAL:
            first, *rest = root.graph.layers
            told = {"batch_input_shape": first.config["batch_input_shape"] or example.shape}
            root = replace(
                root,
                graph=replace(root.graph, layers=(replace(first, config={**first.config, **told}), *rest)),
            )
        return self._with_inputs(model, root)

    def _around(self, model: KerasObject, saved_shapes: object) -> LayerSpec:
        """A subclassed model is the one layer of a functional one."""
        given, examples = self._given, saved_shapes or model.example or Example(None)
        if given.shapes:
            names = [key for key in given.shapes if isinstance(key, str)]
            is_dict = bool(names) and set(names) <= _texts_in(model)
            each = [Example(None) for _ in given.shapes]
            examples = dict(zip(names, each, strict=True)) if is_dict else each
            examples = each[0] if len(each) == 1 and not is_dict else examples
        else:
            names = sorted(examples) if isinstance(examples, dict) else []
        layers: list[LayerSpec] = []

        def source(example: Example) -> Ref:
            keys = (
                [key for key, each in examples.items() if each is example]
                if isinstance(examples, dict)
                else names[len(layers) :]
            )
            name = keys[0] if keys else f"input_{len(layers) + 1}"
            dtype = example.dtype if example.dtype != "float64" else None
            layers.append(
                LayerSpec(
                    name, "InputLayer", {"batch_input_shape": example.shape, "dtype": dtype, "ragged": False}
                )
            )
            return Ref(name)

        inputs = replace_leaves(examples, Example, source)
        method = model.cls.find("call")
        required = (
            method.program.positional - 1 - len(method.defaults) if isinstance(method, SourceFunction) else 1
        )
        spread = isinstance(inputs, list) and len(inputs) == required > 1
        entry = self._entries.entry(model) | {WHOLE: True}
        whole = replace(
            declared_layer(entry, {}, model.stem, self._writer),
            calls=(CallSpec(inputs if spread else [inputs]),),
        )
        structure = self._python.solved.get(model.key, 0)
        outputs: Refs = replace_leaves(structure, int, lambda number: Ref(whole.name, 0, number))
        return LayerSpec(model.stem, "Functional", {}, graph=GraphSpec((*layers, whole), inputs, outputs))

    def _with_inputs(self, model: KerasObject, root: LayerSpec) -> LayerSpec:
        """The user's shapes count first, and then those that earlier lowerings have tried."""
        assert root.graph
        layers = {layer.name: layer for layer in root.graph.layers}
        for place, (name, ref) in enumerate(named_refs(root.graph.inputs).items()):
            config, key = dict(layers[ref.layer].config), hash((model.key, "input", place))
            shape = self._python.mapped(config["batch_input_shape"], lambda size: size)
            if isinstance(shape, list | tuple):
                shape = (None if isinstance(shape[0], Unknown) else shape[0], *shape[1:]) if shape else ()
            is_told = "batch_input_shape" in self._given.config_at(place, name)
            if not is_told and (not isinstance(shape, tuple) or leaves(shape, Unknown)):
                self.open_inputs.append(OpenInput(key, name, shape))
                shape = self._python.mapped(self._python.solved.get(key, shape), lambda size: size)
            if isinstance(dtype := config["dtype"], Unknown) and "dtype" not in self._given.config_at(
                place, name
            ):
                raise BlockedError(dtype, what=f"the dtype of the input {name!r}")
            shape = replace_leaves(shape, Unknown, lambda _: None) if isinstance(shape, tuple) else None
            layers[ref.layer] = replace(layers[ref.layer], config=config | {"batch_input_shape": shape})
        return self._given.applied_to(replace(root, graph=replace(root.graph, layers=tuple(layers.values()))))

    def with_graphs(self, config: object) -> object:
        """A file's config, in which each model whose class builds its graph in `__init__` has that graph."""
        definitions = self._stage.definitions
        for entry in entries_in(config):
            spec = LayerSpec(
                "", entry["class_name"], entry["config"], (), str(entry.get("module") or ""), entry
            )
            cls = (
                definitions.class_for(spec, False)
                if "trainable" in entry["config"] or "name" in entry["config"]
                else None
            )
            if not cls or not any(each.name == MODEL and not each.place for each in cls.classes):
                continue
            if "layers" in entry["config"] and (
                cls.defines("call") or "input_layers" in entry["config"] or entry["config"]["layers"]
            ):
                if cls.defines("call"):
                    raise UnsupportedError(
                        f"{cls.place}: a model that has both a graph and a `call` of its own is not supported"
                    )
            elif not cls.defines("call") and (model := definitions.instance(cls, entry)).has_graph:
                entry |= {GRAPH: self._entries.graph(model), MADE: model}
        return config


def saved_examples(config: Saved) -> object:
    """The shapes for which a subclassed model was built, where its file has them."""
    match config:
        case {"build_config": {"input_shape": shape}} | {"batch_input_shape": shape} if shape:
            return _examples(shape)
    return None


def _examples(shape: object) -> object:
    if isinstance(shape, dict):
        return {key: _examples(each) for key, each in shape.items()}
    if isinstance(shape, list | tuple) and all(isinstance(each, list | tuple | dict) for each in shape):
        return list(map(_examples, shape))
    return Example(shape)


def _texts_in(model: KerasObject) -> set[object]:
    """Those that its class's code holds, as the keys of a dict of inputs would be."""
    nodes = [cls.place.node for cls in model.cls.classes if cls.place and cls.place.node]
    return {each.value for node in nodes for each in ast.walk(node) if isinstance(each, ast.Constant)}
