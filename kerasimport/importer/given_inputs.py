"""The shapes and dtypes that the user gives for a model's inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from kerasimport.errors import UsageError
from kerasimport.importer.signature import named_refs, saved_shape
from kerasimport.spec.layers import LayerSpec
from kerasimport.support.frozen import frozen

T = TypeVar("T")
Sizes: TypeAlias = Sequence[int | None]
InputShapes: TypeAlias = Sequence[Sizes] | Mapping[str, Sizes]
InputDtypes: TypeAlias = Sequence[DTypeLike] | Mapping[str, DTypeLike]


@frozen
class GivenInputs:
    """By the inputs' places, or by their names."""

    shapes: Mapping[int | str, list[int | None]]
    dtypes: Mapping[int | str, str]

    @classmethod
    def of(cls, shapes: InputShapes | None, dtypes: InputDtypes | None) -> "GivenInputs":
        return cls(
            {key: _shape(shape) for key, shape in _keyed("input_shapes", shapes).items()},
            {key: _dtype(dtype) for key, dtype in _keyed("input_dtypes", dtypes).items()},
        )

    def config_at(self, place: int, name: str) -> dict[str, object]:
        tables = {"batch_input_shape": self.shapes, "dtype": self.dtypes}
        found = {key: table.get(place, table.get(name)) for key, table in tables.items()}
        return {key: value for key, value in found.items() if value is not None}

    def applied_to(self, model: LayerSpec) -> LayerSpec:
        if not (graph := model.graph) or not (self.shapes or self.dtypes):
            return model
        refs, layers = named_refs(graph.inputs), {layer.name: layer for layer in graph.layers}
        for key in (*self.shapes, *self.dtypes):
            if key not in (*refs, *range(len(refs))):
                what = f"{key + 1} inputs" if isinstance(key, int) else f"the input {key!r:.60}"
                raise UsageError(
                    f"A shape or dtype is given for {what}, but the model's are {', '.join(refs)}."
                )
        for place, (name, ref) in enumerate(refs.items()):
            layers[ref.layer] = _with_config(layers[ref.layer], self.config_at(place, name))
        return replace(model, graph=replace(graph, layers=tuple(layers.values())))


def _with_config(layer: LayerSpec, config: dict[str, object]) -> LayerSpec:
    """A given shape fills in what is open, and must agree with the rest."""
    given, own = config.get("batch_input_shape"), saved_shape(layer)
    if isinstance(given, list) and own:
        pairs = list(zip(given, own, strict=False))
        if len(given) != len(own) or any(None not in pair and pair[0] != pair[1] for pair in pairs[1:]):
            raise UsageError(f"The input {layer.name!r} has the shape {tuple(own)}, and not {tuple(given)}.")
        config["batch_input_shape"] = [ours if ours is not None else theirs for theirs, ours in pairs]
    return replace(layer, config={**layer.config, **config}) if config else layer


def _keyed(option: str, given: Sequence[T] | Mapping[str, T] | None) -> Mapping[int | str, T]:
    if not isinstance(given, list | tuple | Mapping | None):
        raise UsageError(f"{option}= takes a list with an item for each input, or a dict, not {given!r:.60}.")
    return dict(given.items() if isinstance(given, Mapping) else enumerate(given or ()))


def _shape(shape: object) -> list[int | None]:
    if not isinstance(shape, list | tuple) or not all(isinstance(n, int | np.integer | None) for n in shape):
        example = "[[None, 28, 28, 1]]"
        raise UsageError(f"input_shapes= takes a shape for each input, as in {example}, not {shape!r:.60}.")
    return [None if size is None or size < 0 else int(size) for size in shape]


def _dtype(dtype: DTypeLike) -> str:
    try:
        return "string" if dtype in ("string", "str", str) else np.dtype(dtype).name
    except (TypeError, ValueError):
        raise UsageError(f"{dtype!r:.60} is no dtype. Write it as in float32, int32 or string.") from None
