"""Calls a function of the table on arrays, at once."""

from collections.abc import Mapping, Sequence
from typing import NoReturn

import numpy as np

from kerasimport import dialects, ops
from kerasimport.errors import UnsupportedError
from kerasimport.ir import Graph, NDArray, Tensor, TensorType
from kerasimport.ir.arithmetic import as_dtype
from kerasimport.ir.primitives import Input
from kerasimport.ir.types import FLOAT32
from kerasimport.runtime.engines import open_runner
from kerasimport.spec.authorship import identify_writer
from kerasimport.support.structures import leaves, replace_leaves

_LARGEST_CONSTANT = 1024  # Elements. A small array may be a shape, which must be known while building.


def call_on_arrays(name: str, args: Sequence[object], kwargs: Mapping[str, object]) -> object:
    """As TensorFlow 2.15 computes it, or Keras 3 on TensorFlow. Each tensor in the result is an array."""
    fed: dict[Tensor, NDArray] = {}

    def tensor(array: NDArray) -> Tensor:
        if array.size <= _LARGEST_CONSTANT:
            return ops.constant(array)
        x = Input(f"x{len(fed)}", TensorType(as_dtype(array.dtype), array.shape))()
        fed[x] = array.astype(x.dtype, copy=False)
        return x

    def refuse(message: str) -> NoReturn:
        raise UnsupportedError(f"{name} is not offered for this call: {message}.")

    writer = identify_writer(None, "3.16.0" if name.startswith("keras.ops") else "2.15.0", "tensorflow", ())
    context = dialects.Context(writer, FLOAT32, False, refuse)
    result = context.settle(dialects.call(context, name, *replace_leaves([args, kwargs], np.ndarray, tensor)))
    outputs = list(dict.fromkeys(leaves(result, Tensor)))
    values = dict(zip(outputs, open_runner(Graph(fed, outputs))(list(fed.values())), strict=True))
    arrays = replace_leaves(result, Tensor, values.__getitem__)
    return type(result)(*arrays) if hasattr(result, "_fields") else arrays
