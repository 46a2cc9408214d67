"""What an import found out about a file and its layers."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from kerasimport.binding.scope import Variable
from kerasimport.ir import ConvolutionMode, DType, NDArray, Tensor, TensorType, Window
from kerasimport.ir.network import Network
from kerasimport.ir.sizes import product
from kerasimport.spec.layers import LayerSpec


@dataclass(frozen=True)
class LayerInfo:
    """A layer's spec, with what lowering found out. Inside a model or a wrapper, its name is a path."""

    spec: LayerSpec = field(repr=False, compare=False)
    name: str
    parent: str | None = None
    inputs: tuple[str, ...] = ()  # The layers and model inputs that feed it.
    outputs: tuple[TensorType, ...] = ()  # Of its first call.
    weights: tuple[Variable, ...] = ()  # Without those of the layers that are listed under it.
    settings: dict[str, Any] = field(default_factory=dict)  # What its converter read and worked out.
    meaning: str = ""  # Where that came from: "built in", a place in the source, or whose converter it is.
    parts: tuple["LayerInfo", ...] = field(default=(), repr=False, compare=False)  # Its unlisted sublayers.

    @property
    def class_name(self) -> str:
        return self.spec.class_name

    @property
    def config(self) -> Mapping[str, Any]:
        return {} if self.spec.graph else self.spec.config

    @property
    def convolution_mode(self) -> ConvolutionMode | None:
        window = self.settings.get("window")
        return window.mode if isinstance(window, Window) else None

    @property
    def source(self) -> str | None:
        """A Lambda's decoded function."""
        return self.settings.get("source")

    @property
    def parameters(self) -> int:
        return sum(size for weight in self.weights if isinstance(size := product(weight.shape), int))

    def retyped(self, dtype: DType, network: Network, values: Mapping[str, NDArray]) -> "LayerInfo":
        """The layer in a copy of its model that computes in `dtype`, where `network` does not keep more."""

        def new(old: DType, known: Tensor | NDArray | None) -> DType:
            return known.dtype if known is not None else dtype if old.kind == "f" else old

        outputs = [
            TensorType(new(y.dtype, network.activations.get(f"{self.name}:{n}" if n else self.name)), y.shape)
            for n, y in enumerate(self.outputs)
        ]
        weights = [replace(w, dtype=new(w.dtype, values.get(w.path))) for w in self.weights]
        return replace(self, outputs=tuple(outputs), weights=tuple(weights))


@dataclass(frozen=True)
class Recipe:
    """The source of a model, for real Keras to run."""

    # Statements, each with the last parts of its file's path.
    steps: tuple[tuple[tuple[str, ...], ast.AST], ...]
    build: str | None  # What gives the model after them. None where the file has its config.
    choice: str | None  # The same, as `build=` takes it.


@dataclass(frozen=True)
class Origin:
    """Where a model came from."""

    label: str
    container: str
    files: tuple[Path, ...] = ()  # Absolute, so that they outlast a change of the working folder.
    sha256: tuple[str, ...] = ()  # Of each source as it was loaded, the model's own first.
    recipe: Recipe | None = field(default=None, repr=False, compare=False)
