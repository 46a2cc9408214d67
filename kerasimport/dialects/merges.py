"""The functional forms of Keras's merge layers, which Lambda bodies call now and then."""

import operator
from collections.abc import Callable
from functools import reduce

from kerasimport import ops
from kerasimport.dialects.context import Context
from kerasimport.dialects.shaping import concatenate
from kerasimport.dialects.table import define
from kerasimport.errors import UnsupportedError
from kerasimport.ir import Operand, Tensor


@define("keras.layers.concatenate K.concatenate", inputs="tensors")
def concatenate_last(inputs: list[Operand], axis: int = -1) -> Tensor:
    return concatenate(inputs, axis)


@define("keras.layers.add", "Add", operator.add)
@define("keras.layers.average", "Average", operator.add)
@define("keras.layers.subtract", "Subtract", operator.sub)
@define("keras.layers.multiply", "Multiply", operator.mul)
@define("keras.layers.maximum", "Maximum", ops.maximum)
@define("keras.layers.minimum", "Minimum", ops.minimum)
def merge(layer: str, combine: Callable[..., Tensor], context: Context, inputs: list[Tensor]) -> object:
    if layer in ("Multiply", "Maximum", "Minimum") and context.writer.merge_functions_read_masks:
        return context.call_layer({"class_name": layer, "config": {}}, [inputs], {})
    if len({part.ndim for part in inputs}) != 1:
        raise UnsupportedError("a merge function on tensors of different ranks is not supported")
    y = reduce(combine, inputs)
    return y / len(inputs) if layer == "Average" else y
