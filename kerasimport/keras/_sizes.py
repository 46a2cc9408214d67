"""Keras 3 lets a Sequential take other sizes than it was saved with, such as longer texts."""

from dataclasses import replace

import numpy as np

from kerasimport.importer.given_inputs import GivenInputs
from kerasimport.importer.signature import saved_shape
from kerasimport.ir import TensorType
from kerasimport.loading import LoadOptions
from kerasimport.spec.layers import LayerSpec
from kerasimport.support.frozen import frozen


@frozen
class OpenedInputs(GivenInputs):
    axes: tuple[int, ...]

    def applied_to(self, model: LayerSpec) -> LayerSpec:
        assert model.graph is not None
        layers = (self._opened(layer) if layer.is_input else layer for layer in model.graph.layers)
        return replace(model, graph=replace(model.graph, layers=tuple(layers)))

    def _opened(self, layer: LayerSpec) -> LayerSpec:
        shape = [None if axis in self.axes else size for axis, size in enumerate(saved_shape(layer) or ())]
        return replace(layer, config={**layer.config, "batch_input_shape": shape})


@frozen
class WithOpenAxes(LoadOptions):
    axes: tuple[int, ...] = ()

    @property
    def given_inputs(self) -> GivenInputs:
        return OpenedInputs({}, {}, self.axes)


def differing_axes(x: object, expected: TensorType) -> tuple[int, ...]:
    """Empty unless `x` is an array of the expected rank."""
    shape = np.shape(x) if hasattr(x, "shape") else ()
    pairs = zip(expected.shape, shape, strict=True) if len(shape) == expected.ndim else ()
    return tuple(n for n, (size, got) in enumerate(pairs) if n and isinstance(size, int) and size != got)
