"""Constants among a call's arguments, which tf.keras saves as bare nested lists."""

from typing import Any

from kerasimport import Tensor, ops
from kerasimport.support.structures import leaves


def tensors_in(argument: Any, rank: int) -> list[Tensor]:
    """The tensors of an argument that may hold several. `rank` tells a constant from a list of them."""
    if argument is None:
        return []
    if isinstance(argument, list | tuple) and (leaves(argument, Tensor) or _depth(argument) > rank):
        return [tensor for each in argument for tensor in tensors_in(each, rank)]
    return [ops.constant(argument)] if _depth(argument) or isinstance(argument, Tensor) else []


def _depth(value: Any) -> int:
    if isinstance(value, list | tuple):
        return 1 + _depth(value[0]) if value and value[0] is not None else 0
    return 0
