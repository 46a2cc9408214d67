"""The one description of layers and calls that every generation's config becomes."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Ref:
    """One output of one call of a layer."""

    layer: str
    call: int = 0
    index: int = 0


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
    def is_op(self) -> bool:
        """Whether this is one of Keras 3's op nodes, some of which share their names with layers."""
        return self.module.startswith(
            ("keras.src.ops", "keras.ops", "keras.src.activations", "keras_core.src.ops")
        )


@dataclass
class ModelSpec:
    """An InputLayer's config holds `batch_input_shape`, which is None if the file does not tell."""

    layers: list[LayerSpec]
    inputs: Any  # A Ref, or a structure of them.
    outputs: Any
