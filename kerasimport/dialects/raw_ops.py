"""The ops of a TensorFlow graph whose operands differ from those of the Python function."""

from kerasimport.dialects import casts, elementwise, products, selection, shaping
from kerasimport.dialects.arguments import as_list, as_operand
from kerasimport.dialects.context import Context
from kerasimport.dialects.known import Known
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


@define("tf.raw_ops.Split")
def split(axis: int, value: Tensor, num_split: int) -> list[Tensor]:
    return shaping.split(value, num_split, axis)


@define("tf.raw_ops.SplitV")
def split_v(value: Tensor, size_splits: Known, axis: int, num_split: object) -> list[Tensor]:
    return shaping.split(value, size_splits, axis)


@define("tf.raw_ops.Pad{,V2}")
def pad(input: Tensor, paddings: Known, constant_values: float = 0) -> Tensor:
    return shaping.pad(input, paddings, "constant", constant_values)


@define("tf.raw_ops.GatherV2")
def gather(params: Tensor, indices: Tensor, axis: int, batch_dims: int = 0) -> Tensor:
    return selection.gather(params, indices, None, axis, batch_dims)


@define("tf.raw_ops.Cast")
def cast(context: Context, x: Operand, DstT: DTypeName, Truncate: object = False) -> Operand:
    """`Truncate` concerns only the last bit of a narrowed float."""
    return casts.cast(context, x, DstT)
