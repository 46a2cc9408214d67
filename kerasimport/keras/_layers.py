"""A loaded model's layers, weights and symbolic tensors, with Keras's attributes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from kerasimport.binding.scope import Variable
from kerasimport.errors import UsageError
from kerasimport.importer.info import LayerInfo
from kerasimport.importer.schedule import schedule
from kerasimport.importer.signature import named_refs
from kerasimport.importer.weight_values import checked_values, listed_weights
from kerasimport.ir import DType, NDArray
from kerasimport.keras._absent import not_offered
from kerasimport.keras._eager import StaticShape
from kerasimport.keras._loaded import Loaded, TensorKey
from kerasimport.spec.layers import GraphSpec, Ref
from kerasimport.support.structures import leaves, replace_leaves


@dataclass(frozen=True)
class KerasTensor:
    """What `model.input` and `layer.output` give."""

    loaded: Loaded = field(repr=False)
    place: TensorKey
    name: str
    parent: str | None = field(default=None, repr=False)  # The nested model that it lies in.

    @property
    def shape(self) -> StaticShape:
        sizes = self.place.within(self.loaded.model.lowered.network).shape
        return StaticShape(size if isinstance(size, int) else None for size in sizes)

    @property
    def dtype(self) -> DType:
        return self.place.within(self.loaded.model.lowered.network).dtype

    def get_shape(self) -> StaticShape:
        return self.shape


class TensorFinder:
    """Finds the tensor that a model's config refers to."""

    def __init__(self, loaded: Loaded) -> None:
        self._loaded, self._model = loaded, loaded.model
        self._by_path = {layer.name: layer for layer in self._model.layers}
        self._by_name = {(layer.parent, layer.spec.name): layer for layer in self._model.layers}

    def graph(self, path: str | None) -> GraphSpec:
        graph = self._model.lowered.spec.graph if path is None else self._by_path[path].spec.graph
        assert graph is not None
        return graph

    def tensors(self, parent: str | None, refs: object) -> Any:
        """Those of the first call that ran, in a nested model that has several."""
        return replace_leaves(refs, Ref, lambda ref: self._tensor(parent, ref))

    def _tensor(self, parent: str | None, ref: Ref) -> KerasTensor:
        graph = self.graph(parent)
        if ref in (inputs := leaves(graph.inputs, Ref)):
            if parent is None:
                name = next(name for name, each in named_refs(graph.inputs).items() if each == ref)
                return KerasTensor(self._loaded, TensorKey("inputs", name), ref.layer)
            model = self._by_path[parent]
            if not model.spec.calls:
                raise not_offered(f"the input of {parent!r}, which lies in a wrapper")
            fed = model.spec.calls[self._order(model)[0]].refs[inputs.index(ref)]
            return KerasTensor(self._loaded, self._tensor(model.parent, fed).place, ref.layer, parent)
        layer = self._by_name[parent, ref.layer]
        number = self._order(layer).index(ref.call) * len(layer.outputs) + ref.index
        name = f"{layer.name}:{number}" if number else layer.name
        if name not in self._model.lowered.network.activations:
            raise UsageError(f"The output of {layer.name!r} is used only in training, and is not computed.")
        return KerasTensor(self._loaded, TensorKey("activations", name), ref.layer, parent)

    def _order(self, layer: LayerInfo) -> list[int]:
        """Its calls, as they run."""
        if len(layer.spec.calls) < 2:
            return [0]
        return [call for (name, call), _ in schedule(self.graph(layer.parent)) if name == layer.spec.name]


class WeightView:
    def __init__(self, loaded: Loaded, weight: Variable) -> None:
        self._loaded, self._weight = loaded, weight
        self.name, self.path, self.shape = weight.name, weight.path, StaticShape(weight.shape)
        self.dtype, self.trainable = weight.dtype, weight.trainable

    def numpy(self) -> NDArray:
        self._loaded.require_weights()
        return self._loaded.model.lowered.weights[self.path].copy()

    def assign(self, value: ArrayLike) -> None:
        self._loaded.assign(checked_values([self._weight], [value]))

    def __array__(self, dtype: DType | None = None, copy: bool | None = None) -> NDArray:
        return np.asarray(self.numpy(), dtype)


class Weighted:
    """What a layer and a model have in common."""

    _loaded: Loaded
    trainable = True  # An application may set it. Nothing trains, so it means nothing.
    built = True

    def _tops(self) -> Sequence[LayerInfo]:
        raise NotImplementedError

    def _variables(self) -> list[Variable]:
        model = self._loaded.model
        return listed_weights(model.layers, model.lowered.spec.writer, self._tops())

    @property
    def weights(self) -> list[WeightView]:
        return [WeightView(self._loaded, weight) for weight in self._variables()]

    @property
    def trainable_weights(self) -> list[WeightView]:
        return [weight for weight in self.weights if weight.trainable]

    @property
    def non_trainable_weights(self) -> list[WeightView]:
        return [weight for weight in self.weights if not weight.trainable]

    def get_weights(self) -> list[NDArray]:
        return [weight.numpy() for weight in self.weights]

    def set_weights(self, weights: Sequence[ArrayLike]) -> None:
        self._loaded.assign(checked_values(self._variables(), weights))

    def count_params(self) -> int:
        return sum(int(np.prod(weight.shape)) for weight in self._variables())

    def reset_states(self) -> None:
        within = tuple(f"{layer.name}/" for layer in self._tops())
        for name in [name for name in self._loaded.states if name.startswith(within)]:
            del self._loaded.states[name]

    reset_state = reset_states

    @property
    def input(self) -> Any:
        raise NotImplementedError

    @property
    def output(self) -> Any:
        raise NotImplementedError

    @property
    def input_shape(self) -> Any:
        return self._shapes(self.input)

    @property
    def output_shape(self) -> Any:
        return self._shapes(self.output)

    def _shapes(self, tensors: object) -> Any:
        if self._loaded.model.lowered.spec.writer.lists_shapes_of_dicts:
            tensors = alone(leaves(tensors, KerasTensor))
        return replace_leaves(tensors, KerasTensor, lambda tensor: tuple(tensor.shape))


class LayerView(Weighted):
    """Each class of layer gets a subclass under its own name. A setting is an attribute, as `units` is."""

    def __init__(self, loaded: Loaded, name: str, info: LayerInfo | KerasTensor) -> None:
        """An InputLayer has only its tensor."""
        self._loaded, self._info, self.name = loaded, info, name
        self.trainable = isinstance(info, KerasTensor) or info.spec.trainable

    def _tops(self) -> list[LayerInfo]:
        return [] if isinstance(self._info, KerasTensor) else [self._info]

    @property
    def input(self) -> Any:
        if isinstance(info := self._info, KerasTensor):
            return info
        tensors = TensorFinder(self._loaded).tensors(
            info.parent, [ref for c in info.spec.calls[:1] for ref in c.refs]
        )
        return alone(tensors)

    @property
    def output(self) -> Any:
        if isinstance(info := self._info, KerasTensor):
            return info
        refs = [Ref(info.spec.name, 0, index) for index in range(len(info.outputs) or 1)]
        return alone(TensorFinder(self._loaded).tensors(info.parent, refs))

    def get_config(self) -> dict[str, Any]:
        if isinstance(self._info, KerasTensor):
            return {"name": self.name, "batch_input_shape": self.input_shape, "batch_shape": self.input_shape}
        return deepcopy(dict(self._info.config))

    def __getattr__(self, name: str) -> Any:
        config = {} if name.startswith("_") else self.get_config()
        if name not in config or isinstance(config[name], Mapping):
            raise not_offered(f"Layer.{name}")
        return tuple(config[name]) if isinstance(config[name], list) else config[name]

    def __setattr__(self, name: str, value: object) -> None:
        if not name.startswith("_") and name not in ("name", "trainable"):
            raise not_offered(f"Layer.{name} =")  # In Keras it may change the results.
        super().__setattr__(name, value)

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        raise not_offered("Layer.call")

    def __repr__(self) -> str:
        return f"<{type(self).__name__} name={self.name}>"


class LayerList(list[Any]):
    def pop(self, index: object = -1) -> NoReturn:
        """It shortened the model in standalone Keras 2, and does nothing in later ones."""
        raise not_offered("model.layers.pop")


@cache
def _view_class(class_name: str) -> type[LayerView]:
    return type(class_name, (LayerView,), {"_class_name": class_name})


def layer_view(loaded: Loaded, name: str, info: LayerInfo | KerasTensor) -> LayerView:
    class_name = "InputLayer" if isinstance(info, KerasTensor) else info.class_name.rpartition(">")[2]
    return _view_class(class_name)(loaded, name, info)


def alone(structure: Any) -> Any:
    """Keras takes a list of one for its item."""
    return structure[0] if isinstance(structure, list | tuple) and len(structure) == 1 else structure
