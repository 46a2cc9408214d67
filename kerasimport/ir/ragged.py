"""Marks the sizes in which Keras lets the rows of an input differ, and which must never be padded."""

import re

from kerasimport.ir.sizes import symbol_name
from kerasimport.ir.types import TensorType

RAGGED = "ragged"  # In the name of such a size, before the number of its axis.


def is_ragged(type: TensorType) -> bool:
    return any(re.search(rf"_{RAGGED}\d+$", symbol_name(size) or "") for size in type.shape)
