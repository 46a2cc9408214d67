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


def _define_merge(name: str, combine: Callable[[Tensor, Tensor], Tensor], reads_masks: bool = False) -> None:
    @define(f"keras.layers.{name}")
    def merge(context: Context, inputs: list[Tensor]) -> Tensor:
        if reads_masks and context.writer.merge_functions_read_masks:
            y: Tensor = context.call_layer({"class_name": name.title(), "config": {}}, [inputs], {})
            return y
        if len({part.ndim for part in inputs}) != 1:
            raise UnsupportedError("a merge function on tensors of different ranks is not supported")
        y = reduce(combine, inputs)
        return y / len(inputs) if name == "average" else y


_define_merge("add", operator.add)
_define_merge("average", operator.add)
_define_merge("subtract", operator.sub)
_define_merge("multiply", operator.mul, reads_masks=True)
_define_merge("maximum", ops.maximum, reads_masks=True)
_define_merge("minimum", ops.minimum, reads_masks=True)
