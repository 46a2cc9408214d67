"""Constants among a call's arguments, which tf.keras saves as bare nested lists."""

from kerasimport import Tensor, ops


def as_tensors(argument: object, rank: int) -> list[Tensor]:
    """The tensors of an argument that may hold several. `rank` tells a constant from a list of them."""
    if not isinstance(argument, list | tuple):
        return ops.tensors_in(argument)
    if ops.tensors_in(argument) or _depth(argument) > rank:
        return [tensor for each in argument for tensor in as_tensors(each, rank)]
    return [ops.constant(argument)] if _depth(argument) else []


def _depth(value: object) -> int:
    if isinstance(value, list | tuple):
        return 1 + _depth(value[0]) if value and value[0] is not None else 0
    return 0
