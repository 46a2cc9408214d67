"""The functional forms of Keras's merge layers, which Lambda bodies call now and then."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

from kerasimport import ops
from kerasimport.dialects.context import Context
from kerasimport.dialects.shaping import concatenate
from kerasimport.dialects.table import define
from kerasimport.dialects.values import tensor
from kerasimport.errors import UnsupportedError
from kerasimport.ir import Tensor

define("keras.layers.concatenate")(lambda inputs, axis=-1: concatenate(inputs, axis))


def _merged(combine: Callable[[Tensor, Tensor], Tensor], inputs: Any) -> Tensor:
    parts = [tensor(part) for part in inputs]
    if len({part.ndim for part in parts}) != 1:
        raise UnsupportedError("a merge function on tensors of different ranks is not supported")
    return reduce(combine, parts)


def _define_mask_reading(name: str, combine: Callable[[Tensor, Tensor], Tensor]) -> None:
    @define(f"keras.layers.{name}")
    def merge(context: Context, inputs: Any) -> Tensor:
        if context.writer.has_keras3_ops:
            y: Tensor = context.call_layer({"class_name": name.title(), "config": {}}, [list(inputs)], {})
            return y
        return _merged(combine, inputs)


define("keras.layers.add")(lambda inputs: _merged(operator.add, inputs))
define("keras.layers.subtract")(lambda inputs: _merged(operator.sub, inputs))
define("keras.layers.average")(lambda inputs: _merged(operator.add, inputs) / len(inputs))
_define_mask_reading("multiply", operator.mul)
_define_mask_reading("maximum", ops.maximum)
_define_mask_reading("minimum", ops.minimum)
