"""What every container gives: a saved config, and a store that binds weights to their declarations."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from kerasimport.errors import BadFileError, UsageError
from kerasimport.formats.choices import Matching
from kerasimport.spec.op_nodes import is_op_module


@dataclass(frozen=True)
class StoredTensor:
    """An array in a file. Nothing is read until `read` is called."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[], np.ndarray[Any, Any]] = field(repr=False)


Binding: TypeAlias = dict[str, StoredTensor]  # By the path of each declared weight.


@dataclass(frozen=True)
class Weight:
    """A weight that a layer declares, in Keras's layout."""

    name: str
    path: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    trainable: bool = True
    aliases: tuple[str, ...] = ()  # Its further paths, in the other models that share its layer.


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

    def ancestry(self) -> Iterator[Holder]:
        """Itself, and then whatever holds it."""
        yield self
        if self.parent:
            yield from self.parent.ancestry()

    @property
    def root(self) -> Holder:
        return self.parent.root if self.parent else self

    @property
    def is_model(self) -> bool:
        return any(not child.attribute for child in self.children)

    @property
    def is_node(self) -> bool:
        """Whether this is an InputLayer or one of Keras 3's op nodes, which no container keeps state for."""
        return self.class_name == "InputLayer" or is_op_module(self.saved.get("module"))

    @property
    def identity(self) -> tuple[str, ...]:
        """Equal wherever a config repeats a shared layer. Distinct layers can have it in common too."""
        return self.class_name, self.name

    def own_weights(self) -> list[Weight]:
        """In the order in which Keras saves them."""
        return sorted(self.weights, key=lambda weight: not weight.trainable)

    def declared(self) -> list[Weight]:
        """Its own weights, then those of each layer in it."""
        inner = [weight for child in self.children if child.converted for weight in child.declared()]
        return self.own_weights() + inner


class WeightStore(ABC):
    """The weights of one container, with that container's rule for whose they are."""

    def beside_architecture(self, matching: Matching | None) -> WeightStore:
        """The store for an architecture from another file, whose layers may have other names."""
        if matching:
            raise UsageError(
                "These weights can be matched to layers in one way only. --match-weights, or match_weights=, "
                "is for the .h5 files that list layers both by name and in order."
            )
        return self

    @abstractmethod
    def tensors(self) -> list[StoredTensor]:
        """Everything that the store holds."""

    @abstractmethod
    def peek(self, holder: Holder) -> list[StoredTensor]:
        """What seems to belong to `holder` and its parts, before anything is declared. Empty if unsure."""

    @abstractmethod
    def bind(self, model: Holder) -> dict[str, StoredTensor]:
        """The stored tensor for each declared weight's path. Missing, surplus or misshapen ones raise."""

    def layer_names(self) -> Collection[str]:
        """The names that it knows as those of the model's own layers, with weights or without."""
        return ()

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
    files: Collection[Path] = ()  # It grows as vocabularies are read.
    warnings: list[str] = field(default_factory=list)
    stored_bytes: int = 0  # The size of the files, as they are.
    sha256: tuple[str, ...] = ()  # Of each source, the model's own first. Known once the model is closed.


def pair_in_order(
    holder: Holder, declared: Sequence[Weight], stored: Sequence[StoredTensor]
) -> dict[str, StoredTensor]:
    """Bind by position, after checking the count and every shape."""
    wanted, found = [weight.shape for weight in declared], [tensor.shape for tensor in stored]
    if wanted != found:
        needs = ", ".join(f"{weight.name} {weight.shape}" for weight in declared) or "no weights"
        holds = ", ".join(map(str, found)) or "none"
        raise misfit(f"{describe(holder)} needs {needs:.600}, but the file holds {holds:.600} for it")
    return {weight.path: tensor for weight, tensor in zip(declared, stored, strict=True)}


def describe(holder: Holder) -> str:
    return f"layer {holder.path or holder.name!r} ({holder.class_name})"


def list_tensors(tensors: Sequence[StoredTensor], most: int = 6, separator: str = ", ") -> str:
    lines = [f"{tensor.name!r:.120} {tensor.shape}" for tensor in tensors[:most]]
    return separator.join(lines + [f"and {len(tensors) - most} more"] * (len(tensors) > most))


def first_difference(
    needs: Sequence[tuple[Holder, list[tuple[int, ...]]]], stored: Sequence[Sequence[StoredTensor]]
) -> str:
    """A sentence on where two lists of layers part, to follow one on their lengths."""
    for number, (layer, shapes) in enumerate(needs):
        tensors = stored[number] if number < len(stored) else []
        if sorted(shapes) != sorted(tensor.shape for tensor in tensors):
            wanted, found = ", ".join(map(str, shapes[:6])), list_tensors(tensors) or "nothing"
            return f". First, {describe(layer)} needs {wanted}, where the file holds {found}"
    return f". No layer takes {list_tensors(stored[len(needs)])}" if len(stored) > len(needs) else ""


def misfit(cause: str) -> BadFileError:
    return BadFileError(
        f"The weights do not fit the architecture: {cause}. Use the architecture that they were saved from; "
        "`kerasimport inspect` shows what each file holds."
    )
