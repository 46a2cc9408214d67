"""The one description of a Keras model that every generation's config becomes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from kerasimport.spec.namesakes import NAMESAKE, is_keras_module
from kerasimport.spec.op_nodes import is_op_module
from kerasimport.spec.writer import Writer
from kerasimport.support.frozen import frozen
from kerasimport.support.structures import leaves, replace_leaves

GRAPH_MODELS = ("Functional", "Model", "Sequential")
# These keep the structure of their first argument; for other layers a list of one is that one.
OP_LAYERS = ("TFOpLambda", "SlicingOpLambda", "InstanceMethod", "InstanceProperty", "ClassMethod")
# Keys that only an entry has which is read from source, and no file.
MADE = "made by source"  # The object that the source made.
COPIED = "copied"  # Each place that has the entry has a layer of its own, as in a Bidirectional.
GRAPH = "graph"
WHOLE = "whole model"  # The one layer of a model that stands for a subclassed one.


@frozen
class Ref:
    """One output of one call of a layer."""

    layer: str
    call: int = 0
    index: int = 0
    # Only Keras 3 saves these.
    shape: tuple[int | None, ...] | None = field(default=None, compare=False, repr=False)
    dtype: str | None = field(default=None, compare=False, repr=False)
    name: str | None = field(default=None, compare=False, repr=False)  # What a trace calls this output.


Refs: TypeAlias = Ref | Sequence["Refs"] | Mapping[str, "Refs"]


@frozen
class CallSpec:
    """A layer's arguments, with a Ref in place of each tensor."""

    args: Sequence[object]
    kwargs: Mapping[str, object] = field(default_factory=dict)

    @property
    def refs(self) -> list[Ref]:
        return leaves([self.args, self.kwargs], Ref)


@dataclass(frozen=True, eq=False)
class LayerSpec:
    """An InputLayer's config holds `batch_input_shape`, which is None if the file does not tell."""

    name: str
    class_name: str
    config: Mapping[str, Any] = field(repr=False)  # In Keras 2's spelling, where Keras 1 had another.
    calls: tuple[CallSpec, ...] = ()
    module: str = ""
    saved: Mapping[str, Any] = field(default_factory=dict, repr=False)  # The whole entry.
    graph: GraphSpec | None = field(default=None, repr=False)  # If it is a model.

    @property
    def is_input(self) -> bool:
        return self.class_name == "InputLayer"

    @property
    def trainable(self) -> bool:
        return bool(self.config.get("trainable", True))

    @property
    def made(self) -> object:
        """The object that source made, or None. JSON can hold no such thing."""
        return None if isinstance(made := self.saved.get(MADE), dict | list | str | int | float) else made

    @property
    def is_op(self) -> bool:
        """Whether this is one of Keras 3's op nodes, some of which share their names with layers."""
        return is_op_module(self.module)

    @property
    def applies_function(self) -> bool:
        """Whether its calls are those of a plain function, which takes numbers and lists as they are."""
        return self.is_op or self.class_name in (*OP_LAYERS, "TensorFlowOpLayer")

    @property
    def namesake(self) -> str | None:
        """Why it cannot be the built-in layer that has its class's name, if the file shows that."""
        if "module" in self.saved and not is_keras_module(self.module):
            return f"is from the module {self.module or '__main__'!r:.60}"
        return None if self.is_op else self.saved.get(NAMESAKE)

    @property
    def layers(self) -> tuple[LayerSpec, ...]:
        return self.graph.layers if self.graph else ()


@dataclass(frozen=True, eq=False)
class GraphSpec:
    """The layers of a functional or a Sequential model, and where it starts and ends."""

    layers: tuple[LayerSpec, ...]
    inputs: Refs
    outputs: Refs
    doubts: Mapping[str, str] = field(default_factory=dict)  # What may be wrong with a layer's calls.

    @property
    def arguments(self) -> list[Ref]:
        """Every tensor that a call reads."""
        return [ref for layer in self.layers for call in layer.calls for ref in call.refs]

    def with_arguments(self, new: Callable[[Ref], Ref]) -> GraphSpec:
        def calls(layer: LayerSpec) -> tuple[CallSpec, ...]:
            return tuple(CallSpec(*replace_leaves([c.args, c.kwargs], Ref, new)) for c in layer.calls)

        return replace(self, layers=tuple(replace(layer, calls=calls(layer)) for layer in self.layers))

    def with_refs(self, new: Callable[[Ref], Ref]) -> GraphSpec:
        inputs, outputs = replace_leaves([self.inputs, self.outputs], Ref, new)
        return replace(self.with_arguments(new), inputs=inputs, outputs=outputs)


@dataclass(frozen=True, eq=False)
class ModelSpec:
    """A whole model, as the layer that holds all others, with who wrote it and how it was compiled."""

    root: LayerSpec
    writer: Writer
    training: Mapping[str, Any] | None = field(default=None, repr=False)

    @property
    def graph(self) -> GraphSpec:
        assert self.root.graph is not None
        return self.root.graph
