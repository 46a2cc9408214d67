"""The ops of a TensorFlow graph whose operands differ from those of the Python function."""

from typing import Any

from kerasimport.dialects import casts, elementwise, products, selection, shaping
from kerasimport.dialects.context import Context
from kerasimport.dialects.table import define
from kerasimport.ir import Tensor

define("tf.raw_ops.AddN")(lambda *operands, inputs=(): elementwise.add_n(operands or inputs))
define("tf.raw_ops.ConcatV2")(
    lambda *operands, values=(), axis=None: shaping.concatenate(
        values or operands[:-1], (axis, *operands)[-1]
    )
)
define("tf.raw_ops.Pack")(lambda *operands, values=(), axis=0: shaping.stack(operands or values, axis))
define("tf.raw_ops.Split")(lambda axis, value, num_split: shaping.split(value, num_split, axis))
define("tf.raw_ops.SplitV")(
    lambda value, size_splits, axis, num_split: shaping.split(value, size_splits, axis)
)
define("tf.raw_ops.Pad{,V2}")(
    lambda input, paddings, constant_values=0: shaping.pad(input, paddings, "constant", constant_values)
)
define("tf.raw_ops.GatherV2")(
    lambda params, indices, axis, batch_dims=0: selection.gather(params, indices, None, axis, batch_dims)
)
define("tf.raw_ops.Einsum")(
    lambda *operands, equation, inputs=(): products.einsum(equation, *operands, *inputs)
)
define("tf.raw_ops.IdentityN")(lambda *operands, input=(): list(operands or input))


@define("tf.raw_ops.Cast")
def cast(context: Context, x: Tensor, DstT: str, Truncate: bool = False) -> Any:
    """`Truncate` concerns only the last bit of a narrowed float."""
    return casts.cast(context, x, DstT)
