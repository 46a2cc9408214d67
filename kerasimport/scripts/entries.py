"""Writes the layers and models that source made as the entries that Keras would have saved."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from kerasimport import dialects
from kerasimport.errors import UnsupportedError
from kerasimport.importer.defaults import declared_layer
from kerasimport.importer.policies import is_inert
from kerasimport.interpreter.source.machine import SourceReplay
from kerasimport.interpreter.source.objects import OPEN_ARGUMENTS, Instance
from kerasimport.interpreter.source.unknowns import BlockedError, Unknown
from kerasimport.interpreter.values import DottedName, Function, UnknownText
from kerasimport.ir import Size, Tensor
from kerasimport.ir.network import unique_name
from kerasimport.scripts.constructors import without_input_keys
from kerasimport.scripts.graphs import calls_towards, layers_of
from kerasimport.scripts.objects import INPUT, OP, SEQUENTIAL, KerasObject, LayerCall, Record, Symbolic
from kerasimport.scripts.paths import table_path
from kerasimport.spec.entries import Saved
from kerasimport.spec.layers import COPIED, GRAPH, MADE, CallSpec, GraphSpec, LayerSpec, Ref
from kerasimport.support.structures import leaves, replace_leaves

_ACTIVATIONS = ("activation", "recurrent_activation", "attention_activation")
_FUNCTIONS = ("function", "mask", "output_mask")
_TRAINING_ONLY = re.compile(
    r"rate|stddev|(recurrent_)?dropout(_\w+)?|noise_shape|momentum|(\w+_)?factor|l[12]"
)
# The same function in every release, whichever module it is taken from.
_PLAIN_ACTIVATIONS = ("relu", "sigmoid", "tanh", "softmax", "softplus", "softsign", "elu", "selu")
_LAYERS_AS_ACTIVATIONS = ("ReLU", "LeakyReLU", "ELU", "Softmax", "PReLU", "ThresholdedReLU")
# From a model to the names that its layers have in the file, as far as those are known.
Naming = Callable[[KerasObject, list[KerasObject]], Mapping[KerasObject, str]]


class Entries:
    """For one lowering. An unknown setting stays in, for the weights to decide it."""

    def __init__(self, machine: SourceReplay, record: Record, naming: Naming = lambda *_: {}) -> None:
        self._machine, self._python, self._record, self._naming = machine, machine.python, record, naming
        self.single_calls: list[LayerCall] = []  # Those that are taken to give one tensor.
        self.input_configs: dict[KerasObject, Saved] = {}  # For inputs, in place of what the source says.
        self._names: dict[KerasObject, str] = {}
        self._open: set[KerasObject] = set()

    def spec(self, layer: KerasObject, default_name: str) -> LayerSpec:
        return declared_layer(self.entry(layer), {}, default_name, self._record.writer)

    def entry(self, layer: KerasObject, is_copy: bool = False) -> Saved:
        if layer in self._open or len(self._open) > self._python.context.limits.nesting:
            raise UnsupportedError(f"the {layer.cls.name} of {layer.place} holds itself")
        self._open.add(layer)
        try:
            return self._entry(layer, is_copy) | {MADE: layer} | ({COPIED: True} if is_copy else {})
        finally:
            self._open.discard(layer)

    def _entry(self, layer: KerasObject, is_copy: bool) -> Saved:
        name = self._names.get(layer) or layer.given_name
        common = ({"name": name} if name else {}) | ({"trainable": False} if self.is_frozen(layer) else {})
        if layer.saved and not layer.is_custom and not layer.has_graph:
            return layer.saved | {"config": layer.saved["config"] | common}
        if layer.kind == OP:
            if self._record.writer.undoubted.has_op_nodes:
                return {"class_name": layer.cls.name, "module": "keras.src.ops", "config": {}}
            return {"class_name": "TFOpLambda", "config": {}}
        if layer.is_custom:
            dtype = {key: value for key, value in layer.settings.items() if key == "dtype"}
            return {"class_name": layer.cls.name, "module": "__main__", "config": self._plain(dtype) | common}
        if layer.has_graph:
            graph = self.graph(layer)
            config = common | {"layers": [each.saved for each in graph.layers]}
            return {"class_name": layer.class_name, "config": config, GRAPH: graph}
        if layer.kind == INPUT:
            return {
                "class_name": INPUT,
                "config": self._plain(layer.settings) | self.input_configs.get(layer, {}),
            }
        return {"class_name": layer.kind, "config": self.config(layer, is_copy) | common}

    def is_frozen(self, layer: KerasObject) -> bool:
        return self._python.settled(layer.names.get("trainable", True)) in (False, 0)

    def config(self, layer: KerasObject, is_copy: bool = False) -> Saved:
        """The settings of a built-in layer, or of the built-in base of another."""
        config: Saved = {}
        is_copy = is_copy or layer.kind == "Bidirectional"
        for key, given in without_input_keys(layer.settings).items():
            value = self._python.settled(
                given if key in ("name", "trainable") else layer.names.get(key, given)
            )
            if key in _ACTIVATIONS:
                config[key] = self._activation(value)
            elif key in _FUNCTIONS or (
                key == "mode" and layer.kind == "Merge" and not isinstance(value, str)
            ):
                config |= {key: {MADE: value}} | ({"mode_type": "lambda"} if key == "mode" else {})
            elif key == "arguments":
                config[key] = value
            elif key.endswith("_regularizer"):
                is_read = isinstance(value, Instance) and "saved" in value.names
                config[key] = value.names["saved"] if isinstance(value, Instance) and is_read else _UNREAD
            elif not (key == "output_shape" and layer.kind in ("Lambda", "Merge")) and key not in (
                "name",
                "trainable",
            ):
                value = self._plain(value, is_copy)
                if not (_is_idle(layer.kind, key) and _is_opaque(value)):
                    config[key] = value
                elif "dropout" in key and "Attention" in layer.kind:
                    config[key] = 0.1  # Whether there is any decides which kernel Keras runs.
        if layer.kind == "Reshape":
            config |= _with_open_size(config.get("target_shape"))
        return config

    def _activation(self, value: object) -> object:
        if (
            isinstance(value, str)
            and value in _LAYERS_AS_ACTIVATIONS
            and value not in self._record.registered
        ):
            return {"class_name": value, "config": {}}
        if isinstance(value, str | dict | Unknown | None):
            return value
        if isinstance(value, KerasObject):
            return self.entry(value)
        path = dialects.canonical(table_path(value.path)) if isinstance(value, DottedName) else None
        name = value.program.name if isinstance(value, Function) else (path or "function").rpartition(".")[2]
        if path and name in _PLAIN_ACTIVATIONS and name not in self._record.registered:
            return name
        return {"class_name": "function", "config": name, MADE: value}

    def _plain(self, value: object, is_copy: bool = False) -> Saved:
        def plain(each: object) -> object:
            if isinstance(each, KerasObject):
                return self.entry(each, is_copy)
            if isinstance(each, Tensor) and (known := dialects.known_value(each)) is not None:
                return known
            if isinstance(each, np.ndarray | np.generic | range):
                return np.asarray(each).tolist()
            if isinstance(each, str):
                return str(each)
            if isinstance(each, int | float | Unknown | Size | None):
                return each
            return self._python.unknown(str(self._python.misuse(each)), each)

        self._python.budget.weigh(value)
        result: Saved = self._python.mapped(value, plain)
        return result

    def graph(self, model: KerasObject) -> GraphSpec:
        python = self._python
        if unknown := self._machine.unknowns_in([model.inputs, model.outputs, model.layers]):
            raise BlockedError(*unknown, what="the model")
        if anything := model.settings.get(OPEN_ARGUMENTS):
            raise BlockedError(*leaves(anything, Unknown), what="the model")
        inputs, outputs = (python.mapped(end, self._expanded) for end in (model.inputs, model.outputs))
        layers = layers_of(model, inputs, outputs)
        self._names = dict(self._naming(model, layers)) | self._names
        names: dict[KerasObject, str] = {}
        for layer in sorted(layers, key=lambda layer: not (self._names.get(layer) or layer.given_name)):
            wanted = self._names.get(layer) or layer.given_name or layer.auto_name
            names[layer] = unique_name(wanted, names.values())
        calls: dict[KerasObject, list[LayerCall]] = defaultdict(list)
        for call in calls_towards(outputs, inputs):
            calls[call.layer].append(call)

        def ref(x: Symbolic) -> Ref:
            if x.call.layer.kind == INPUT:
                return Ref(names[x.call.layer])
            if x.index is None:
                self.single_calls.append(x.call)
            return Ref(names[x.call.layer], calls[x.call.layer].index(x.call), x.index or 0)

        def specs() -> Iterator[LayerSpec]:
            for layer in layers:
                own = [python.mapped([call.args, call.kwargs], self._expanded) for call in calls[layer]]
                if unknown := leaves(own, Unknown) if not layer.is_custom and layer.kind != OP else []:
                    raise BlockedError(*unknown, what=f"the call of the {layer.cls.name} of {layer.place}")
                each = (
                    CallSpec(*replace_leaves(call, Symbolic, ref)) for call in own * (layer.kind != INPUT)
                )
                yield replace(self.spec(layer, names[layer]), name=names[layer], calls=tuple(each))

        ends = [replace_leaves(end, Symbolic, ref) for end in (inputs, outputs)]
        return GraphSpec(
            tuple(specs()),
            [ends[0]] if model.kind == SEQUENTIAL and isinstance(ends[0], Ref) else ends[0],
            ends[1],
        )

    def _expanded(self, value: object) -> object:
        """A call's tensors one by one, once an earlier lowering has shown that it gives several."""
        if not isinstance(value, Symbolic) or value.index is not None:
            return value
        structure = self._python.solved.get(value.call.key)
        return (
            value if structure is None else replace_leaves(structure, int, lambda n: replace(value, index=n))
        )


_UNREAD = {"class_name": "a regulariser that cannot be read from the source", "config": {}}


def numbered(structure: object) -> object:
    """`structure` with each tensor's number in its place, in Keras's order."""
    tensors = leaves(structure, Tensor)
    taken: set[int] = set()

    def number(x: Tensor) -> int:
        taken.add(found := next(n for n, each in enumerate(tensors) if each == x and n not in taken))
        return found

    return replace_leaves(structure, Tensor, number)


def _is_idle(kind: str, key: str) -> bool:
    """Whether inference ignores the setting."""
    if key in ("dtype", "input_dim"):
        return key == "input_dim" and not kind.endswith("Embedding")
    return is_inert(key) or bool(_TRAINING_ONLY.fullmatch(key))


def _is_opaque(value: object) -> bool:
    return bool(leaves(value, Unknown) or leaves(value, UnknownText))


def _with_open_size(shape: object) -> Saved:
    """One size of a Reshape follows from the others."""
    if not isinstance(shape, list | tuple):
        return {}
    is_open = [isinstance(size, Unknown | Size | None) or size == -1 for size in shape]
    if sum(is_open) != 1:
        return {}
    return {"target_shape": [-1 if unknown else size for size, unknown in zip(shape, is_open, strict=True)]}
