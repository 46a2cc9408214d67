"""What an import found out about a file and its layers."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kerasimport.config.writer import Writer
from kerasimport.errors import KerasImportError
from kerasimport.formats.store import Weight
from kerasimport.ir import ConvolutionMode, TensorType, Window
from kerasimport.ir.sizes import product


@dataclass(frozen=True)
class LayerInfo:
    """One layer of a model. A layer inside a nested model or a wrapper is named by its path."""

    name: str
    class_name: str
    parent: str | None = None
    inputs: tuple[str, ...] = ()  # The layers and model inputs that feed it.
    outputs: tuple[TensorType, ...] = ()  # Of its first call.
    weights: tuple[Weight, ...] = ()  # Without those of the layers that are listed under it.
    settings: dict[str, Any] = field(default_factory=dict)  # What its converter read and worked out.
    config: dict[str, Any] = field(default_factory=dict, repr=False)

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


@dataclass(frozen=True)
class Problem:
    """Why a layer cannot be imported."""

    layer: str
    class_name: str
    error: KerasImportError
    inputs: tuple[TensorType, ...] = ()
    stored: tuple[tuple[str, tuple[int, ...]], ...] = ()  # The names and shapes of its tensors in the file.


@dataclass(frozen=True)
class Origin:
    """Where a model came from."""

    label: str
    container: str
    writer: Writer
    files: tuple[Path, ...] = ()
    training: dict[str, Any] | None = None
    sha256: tuple[str, ...] = ()  # Of each source as it was loaded, the model's own first.
