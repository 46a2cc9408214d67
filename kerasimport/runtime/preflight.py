"""Checks the shapes of data that has not been read or computed yet."""

from collections.abc import Mapping, Sequence

import numpy as np

from kerasimport.ir import TensorType
from kerasimport.ir.types import BOOL
from kerasimport.runtime.feeding import arrange


def fitted_shapes(shapes: Sequence[Sequence[int]], inputs: Mapping[str, TensorType]) -> list[tuple[int, ...]]:
    """The shapes as the model will take them. Raises the DataError that `predict` would raise."""
    stand_ins = {name: np.broadcast_to(False, shape) for name, shape in zip(inputs, shapes, strict=True)}
    types = {name: TensorType(BOOL, expected.shape) for name, expected in inputs.items()}
    return [array.shape for array in arrange(stand_ins, types)]
