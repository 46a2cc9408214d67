"""The ops of a TensorFlow graph whose operands differ from those of the Python function."""

from kerasimport.dialects import casts, elementwise, products, selection, shaping
from kerasimport.dialects.arguments import as_list, as_operand
from kerasimport.dialects.context import Context
from kerasimport.dialects.table import define
from kerasimport.dialects.values import DTypeName
from kerasimport.ir import Operand, Tensor


def _listed(operands: tuple[Operand, ...], by_keyword: object) -> list[Operand]:
    """A graph gives a list of operands one by one, where Python code gives the list by its keyword."""
    return [as_operand(each, "an operand") for each in as_list(operands or by_keyword, "its operands")]


@define("tf.raw_ops.AddN")
def add_n(*operands: Operand, inputs: object = ()) -> Tensor:
    return elementwise.add_n(_listed(operands, inputs))


@define("tf.raw_ops.ConcatV2")
def concat(*operands: Operand, values: object = (), axis: object = None) -> Tensor:
    return shaping.concat(_listed(operands[:-1], values), (axis, *operands)[-1])


@define("tf.raw_ops.Pack")
def pack(*operands: Operand, values: object = (), axis: int = 0) -> Tensor:
    return shaping.stack(_listed(operands, values), axis)


@define("tf.raw_ops.Einsum")
def einsum(*operands: Operand, equation: str, inputs: object = ()) -> Tensor:
    return products.einsum(equation, *_listed(operands, inputs))


@define("tf.raw_ops.IdentityN")
def identity_n(*operands: Operand, input: object = ()) -> list[Operand]:
    return _listed(operands, input)


@define("tf.raw_ops.Cast")
def cast(context: Context, x: Operand, DstT: DTypeName, Truncate: object = False) -> Operand:
    """`Truncate` concerns only the last bit of a narrowed float."""
    return casts.cast(context, x, DstT)


define("tf.raw_ops.GatherV2")(selection.gather)
define("tf.raw_ops.Pad{,V2}", x="input")(shaping.pad)
define("tf.raw_ops.Split", num_or_size_splits="num_split")(shaping.split)
define("tf.raw_ops.SplitV", num_or_size_splits="size_splits", num="num_split")(shaping.split)
