"""The weights and the states that converters declare."""

from collections.abc import Callable, Sequence

import numpy as np

from kerasimport.binding.scope import Scope, Variable
from kerasimport.binding.store import WeightStore
from kerasimport.errors import ShapeError
from kerasimport.formats.tensors import StoredTensor
from kerasimport.formats.vocabularies import StoredVocabulary
from kerasimport.importer.scopes import Scopes
from kerasimport.ir import Dim, DType, Size, Tensor, TensorType
from kerasimport.ir.network import unique_name
from kerasimport.ir.primitives import Input, Parameter
from kerasimport.ir.types import format_shape
from kerasimport.spec.layers import LayerSpec


class Variables:
    def __init__(self, scopes: Scopes, store: WeightStore | None) -> None:
        self.states: dict[str, Tensor] = {}
        self.updates: dict[Tensor, Tensor] = {}  # What a call of the model leaves in each state.
        self.tensors: dict[str, Tensor] = {}  # By each weight's path.
        self.captured: dict[str, StoredTensor] = {}  # What traces read, by each variable's path.
        self.adjustments: dict[Scope, Callable[[str, Tensor], Tensor]] = {}
        self._scopes, self._store = scopes, store
        self._declared: dict[tuple[Scope, str], Tensor] = {}

    @property
    def parameters(self) -> list[Tensor]:
        return list(self._declared.values())

    def weight(
        self, scope: Scope, name: str, shape: Sequence[Dim], dtype: DType, trainable: bool, within: str | None
    ) -> Tensor:
        """The same tensor for every call of a layer."""
        sizes = tuple(int(size) for size in shape if isinstance(size, int | np.integer) and size >= 0)
        if len(sizes) != len(shape):
            fault = "not fully known" if any(isinstance(size, Size) for size in shape) else "impossible"
            raise ShapeError(f"its {name} would have the shape {format_shape(shape):.100}, which is {fault}")
        if (scope, name) not in self._declared:
            variable = Variable(name, self._scopes.claim(scope, name), sizes, dtype, trainable)
            (_inner_object(scope, within) if within else scope).variables.append(variable)
            self._declared[scope, name] = self.tensors[variable.path] = Parameter(
                variable.path, TensorType(dtype, sizes)
            )()
        if (weight := self._declared[scope, name]).shape != sizes:
            raise ShapeError(f"its calls need {name} in two shapes: {weight.shape} and {sizes}")
        for adjust in filter(None, map(self.adjustments.get, scope.ancestry())):
            weight = adjust(name, weight)
        return weight

    def state(self, scope: Scope, name: str, type: TensorType) -> Tensor:
        path = unique_name(f"{scope.path}/{name}", self.states)
        return self.states.setdefault(path, Input(path, type)())

    def stored(self, scope: Scope) -> list[StoredTensor]:
        return self._store.peek(scope) if self._store else []

    def vocabulary(self, scope: Scope) -> StoredVocabulary | None:
        return self._store.vocabulary(scope) if self._store else None


def _inner_object(scope: Scope, attribute: str) -> Scope:
    if inner := next((child for child in scope.children if child.attribute == attribute), None):
        return inner
    scope.children.append(Scope(LayerSpec(scope.name, scope.class_name, {}), scope.path, scope, attribute))
    return scope.children[-1]
