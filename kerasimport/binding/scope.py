"""The variables that converters declare, in the tree of the Keras objects that own them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from kerasimport.ir import NDArray
from kerasimport.spec.layers import WHOLE, LayerSpec
from kerasimport.support.frozen import frozen


@frozen
class Variable:
    """One weight, in Keras's layout, however many paths reach it."""

    name: str
    path: str
    shape: tuple[int, ...]
    dtype: np.dtype[np.generic]
    trainable: bool = True
    aliases: tuple[str, ...] = ()  # Its further paths, in the other models that share its layer.
    value: NDArray | None = field(default=None, compare=False, repr=False)  # In a `Model`, and read-only.


@frozen
class Holdings:
    """What a layer's source shows of the way in which Keras saves it."""

    # The layers at each attribute, and in each list or dict that is at one or within one.
    attributes: Mapping[str, Scope]
    containers: Mapping[tuple[str, ...], Sequence[Scope]]
    others: frozenset[str]  # Its further attributes, which may hold a metric or a seed.
    lists: tuple[list[Variable], list[Variable]]  # The trainable weights and the others, with its parts'.


@dataclass(eq=False)
class Scope:
    """The place of a layer, or of a part of one such as a cell. Lowering fills it, and binding reads it."""

    spec: LayerSpec = field(repr=False)
    path: str
    parent: Scope | None = field(default=None, repr=False)
    attribute: str = ""  # The parent's attribute that holds it; empty for a layer of a model.
    variables: list[Variable] = field(default_factory=list)
    children: list[Scope] = field(default_factory=list)  # In config order, with InputLayers and op nodes.
    converted: bool = True  # False for a layer that only training needs, whose weights were not declared.
    holdings: Holdings | None = field(default=None, repr=False)
    # Where source puts one layer in several places, each further scope shares the lists of the first.
    original: Scope | None = field(default=None, repr=False)
    mirrors: list[Scope] = field(default_factory=list, repr=False)
    is_traced: bool = False  # Its variables are those that a trace captures, and need no binding.

    def __str__(self) -> str:
        return f"layer {self.path or self.name!r} ({self.class_name})"

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def class_name(self) -> str:
        return self.spec.class_name

    @property
    def root(self) -> Scope:
        return self.parent.root if self.parent else self

    @property
    def is_top(self) -> bool:
        """Whether it is the object that was saved."""
        return self.parent is None or (self.spec.made is not None and WHOLE in self.spec.saved)

    @property
    def top(self) -> Scope:
        return next((child for child in self.children if child.is_top), self)

    @property
    def is_model(self) -> bool:
        return self.spec.graph is not None

    @property
    def is_node(self) -> bool:
        """Whether this is an InputLayer or one of Keras 3's op nodes, which no container keeps state for."""
        return self.spec.is_input or self.spec.is_op

    @property
    def identity(self) -> tuple[str, str]:
        """Equal wherever a config repeats a shared layer. Distinct layers can have it in common too."""
        return self.class_name, self.name

    def walk(self, converted_only: bool = False) -> Iterator[Scope]:
        """Itself and all in it. `converted_only` leaves out each that was not converted, with its parts."""
        if (self.converted or not converted_only) and not self.original:
            yield self
            for child in self.children:
                yield from child.walk(converted_only)

    def ancestry(self) -> Iterator[Scope]:
        """Itself, and then whatever holds it."""
        yield self
        if self.parent:
            yield from self.parent.ancestry()

    def own_variables(self) -> list[Variable]:
        """In the order in which Keras saves them."""
        return sorted(self.variables, key=lambda variable: not variable.trainable)

    def declared(self) -> list[Variable]:
        """Its own variables, then those of each layer in it."""
        inner = [variable for child in self.children if child.converted for variable in child.declared()]
        return list(dict.fromkeys(self.own_variables() + inner))
