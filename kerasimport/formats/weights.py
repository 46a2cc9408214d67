"""The four ways in which containers lay out their weights. Whose they are is for `binding` to find."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias, TypeVar

from kerasimport.formats.blobs import Folder
from kerasimport.formats.tensors import StoredTensor
from kerasimport.formats.vocabularies import Tokens
from kerasimport.spec.layers import LayerSpec
from kerasimport.support.frozen import frozen

_LAYER_LISTS = ("layers", "_layer_checkpoint_dependencies")
_TRAINING_STATE = re.compile(r"optimizer|metric|tracker|seed_generator")
# Edges that repeat others, or that lead to what only training and `adapt` need.
ASIDE = re.compile(
    r"(non_)?(trainable_)?variables|keras_api|layers|regularization_losses|signatures|_?states|_?seed"
    r"|.*(optimizer|metric|tracker|_generator|_rng|_counts|_documents|capture_|layer_with_weights-).*"
    r"|loss_scale|save_counter"
)

Child = TypeVar("Child")


@frozen
class LayerLists:
    """Of an .h5: a list for each layer, with a nested model's tensors all in one."""

    layers: dict[str, list[StoredTensor]]
    own: list[StoredTensor] = field(default_factory=list)  # The model's, which are in none of its layers.


@frozen
class NamedTensors:
    """Of TF.js: one list for the whole model."""

    tensors: list[StoredTensor]


@frozen
class GroupTree:
    """Of a `.keras` or a `.weights.h5`: groups that are named by class and position."""

    root: Group
    folder: Folder | None = None  # The vocabularies lie in it.


@frozen
class ObjectGraph:
    """Of a checkpoint: objects whose edges are Python attributes."""

    root: Trackable
    vocabulary: Callable[[Trackable, LayerSpec], Tokens | None]
    whole: Trackable  # Where `root` is the one model with a graph that this holds.


StoredWeights: TypeAlias = LayerLists | NamedTensors | GroupTree | ObjectGraph


@dataclass(eq=False)
class Group:
    """One Keras object, or a list of them."""

    path: str = ""
    variables: dict[str, StoredTensor] = field(default_factory=dict)
    children: dict[str, Group] = field(default_factory=dict)
    layer_name: str | None = None  # Only later releases of Keras 3 record it.

    def numbered(self) -> list[StoredTensor]:
        keys = sorted(filter(str.isdecimal, self.variables), key=lambda key: (len(key), key))
        return [self.variables[key] for key in keys]

    def tensors(self) -> list[StoredTensor]:
        """Its own and those below it, without what only training needs."""
        found = self.numbered() + [tensor for key, tensor in self.variables.items() if not key.isdecimal()]
        is_list = self.path.endswith(_LAYER_LISTS)
        for key in sorted(self.children, key=stem_and_number):
            if is_list or not _TRAINING_STATE.search(key):
                found += self.children[key].tensors()
        return found

    def child(self, attribute: str) -> Group | None:
        if attribute == "layers":
            return next((self.children[key] for key in _LAYER_LISTS if key in self.children), None)
        return _by_attribute(self.children, attribute)


@dataclass(eq=False)
class Trackable:
    """A Python object: a layer, a list, a variable or a table."""

    number: int
    children: dict[str, Trackable] = field(default_factory=dict, repr=False)
    keys: dict[str, str] = field(default_factory=dict)  # The checkpoint's key for each of its values.
    variable: StoredTensor | None = None

    def child(self, attribute: str) -> Trackable | None:
        return _by_attribute(self.children, attribute)

    def layers(self) -> list[Trackable]:
        found: list[Trackable] = []
        while layer := self.children.get(f"layer-{len(found)}"):
            found.append(layer)
        return list(dict.fromkeys(found))

    def own_variables(self) -> dict[str, StoredTensor]:
        """By attribute, with those that it keeps in lists."""
        found = {}
        for name, child in self.children.items():
            members = {f"{name}/{key}": member for key, member in child.children.items() if key.isdecimal()}
            for key, member in {} if ASIDE.fullmatch(name) else ({name: child} | members).items():
                if member.variable:
                    found[key] = member.variable
        return found

    def variables(self) -> list[StoredTensor]:
        """Its own and those of its parts."""
        found, seen, pending = [], set(), [self]
        while pending:
            node = pending.pop()
            if node not in seen:
                seen.add(node)
                found += [node.variable] if node.variable else []
                pending += [part for name, part in node.children.items() if not ASIDE.fullmatch(name)][::-1]
        return found


def _by_attribute(children: Mapping[str, Child], attribute: str) -> Child | None:
    """Releases differ in which attributes are private."""
    bare = attribute.lstrip("_")
    return next((children[key] for key in (attribute, bare, f"_{bare}") if key in children), None)


def stem_and_number(key: str) -> tuple[str, int]:
    stem, _, number = key.rpartition("_")
    return (stem, int(number)) if stem and number.isdecimal() and len(number) < 10 else (key, 0)
