"""The one description of layers and calls that every generation's config becomes."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from kerasimport.spec.namesakes import NAMESAKE, is_keras_module
from kerasimport.spec.op_nodes import is_op_module

# These keep the structure of their first argument; for other layers a list of one is that one.
OP_LAYERS = ("TFOpLambda", "SlicingOpLambda", "InstanceMethod", "InstanceProperty", "ClassMethod")


@dataclass(frozen=True)
class Ref:
    """One output of one call of a layer."""

    layer: str
    call: int = 0
    index: int = 0
    # Only Keras 3 saves these.
    shape: tuple[int | None, ...] | None = field(default=None, compare=False, repr=False)
    dtype: str | None = field(default=None, compare=False, repr=False)


@dataclass
class Call:
    """A layer's arguments, with a Ref in place of each tensor."""

    args: list[Any]
    kwargs: dict[str, Any] = field(default_factory=dict)


@dataclass
class LayerSpec:
    name: str
    class_name: str
    config: dict[str, Any]  # In Keras 2's spelling, where Keras 1 had another.
    calls: list[Call] = field(default_factory=list)
    module: str = ""
    saved: dict[str, Any] = field(default_factory=dict)  # The whole entry, with `build_config` and the like.
    model: ModelSpec | None = None

    @property
    def is_input(self) -> bool:
        return self.class_name == "InputLayer"

    @property
    def trainable(self) -> bool:
        return bool(self.config.get("trainable", True))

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


@dataclass
class ModelSpec:
    """An InputLayer's config holds `batch_input_shape`, which is None if the file does not tell."""

    layers: list[LayerSpec]
    inputs: Any  # A Ref, or a structure of them.
    outputs: Any
    doubts: dict[str, str] = field(default_factory=dict)  # What may be wrong with a layer's calls.
