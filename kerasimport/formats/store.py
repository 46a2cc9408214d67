"""What every container gives: a saved config, and a store that binds weights to their declarations."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from kerasimport.errors import BadFileError


@dataclass(frozen=True)
class StoredTensor:
    """An array in a file. Nothing is read until `read` is called."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[], np.ndarray[Any, Any]] = field(repr=False)


@dataclass(frozen=True)
class Weight:
    """A weight that a layer declares, in Keras's layout."""

    name: str
    path: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    trainable: bool = True


@dataclass(eq=False)
class Holder:
    """A Keras object that can own weights: a model, a layer, or a part of one such as a cell."""

    name: str
    class_name: str
    path: str
    parent: Holder | None = field(default=None, repr=False)
    attribute: str = ""  # The parent's attribute that holds it; empty for a layer of a model.
    trainable: bool = True
    saved: dict[str, Any] = field(default_factory=dict, repr=False)  # Its entry in the config.
    weights: list[Weight] = field(default_factory=list)
    children: list[Holder] = field(default_factory=list)  # In config order, with InputLayers and op nodes.
    converted: bool = True  # False for a layer that only training needs, whose weights were not declared.

    def walk(self) -> Iterator[Holder]:
        yield self
        for child in self.children:
            yield from child.walk()


class WeightStore(ABC):
    @abstractmethod
    def tensors(self) -> list[StoredTensor]:
        """Everything that the store holds."""

    @abstractmethod
    def peek(self, holder: Holder) -> list[StoredTensor]:
        """What seems to belong to `holder` and its parts, before anything is declared. Empty if unsure."""

    @abstractmethod
    def bind(self, model: Holder) -> dict[str, StoredTensor]:
        """The stored tensor for each declared weight's path. Missing, surplus or misshapen ones raise."""

    def vocabulary(self, holder: Holder) -> list[str] | list[int] | None:
        """The vocabulary that a lookup layer keeps outside its config, special tokens included."""
        return None


@dataclass
class SavedModel:
    """The contents of a container. A file may hold a config, weights, or both."""

    container: str
    config: Any = None
    store: WeightStore | None = None
    keras_version: str | None = None
    backend: str | None = None
    training: dict[str, Any] | None = None
    files: list[Path] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def pair_in_order(
    holder: Holder, declared: Sequence[Weight], stored: Sequence[StoredTensor]
) -> dict[str, StoredTensor]:
    """Bind by position, after checking the count and every shape."""
    wanted, found = [weight.shape for weight in declared], [tensor.shape for tensor in stored]
    if wanted != found:
        needs = ", ".join(f"{weight.name} {weight.shape}" for weight in declared) or "no weights"
        raise BadFileError(
            f"The weights do not fit the architecture: layer {holder.path!r} ({holder.class_name}) needs "
            f"{needs}, but the file holds {', '.join(map(str, found)) or 'none'} for it."
        )
    return {weight.path: tensor for weight, tensor in zip(declared, stored, strict=True)}
