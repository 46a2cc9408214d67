"""An array in a file."""

import math
from collections.abc import Callable
from dataclasses import field

import numpy as np
from numpy.typing import NDArray

from kerasimport.formats.damage import DamageError
from kerasimport.support.frozen import frozen


@frozen
class StoredTensor:
    """An array in a file. Nothing is read until `read` is called."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[np.generic]
    read: Callable[[], NDArray[np.generic]] = field(repr=False)


def checked_shape(sizes: object) -> tuple[int, ...]:
    """One that NumPy can give to an array, even to an empty one."""
    if isinstance(sizes, list | tuple) and len(sizes) <= 32:
        are_counts = all(type(size) is int and size >= 0 for size in sizes)
        if are_counts and math.prod(filter(None, sizes)) < 2**60:
            return tuple(sizes)
    raise DamageError("a tensor has an impossible shape")


def widen_bfloat16(array: NDArray[np.generic]) -> NDArray[np.float32]:
    """A bfloat16 is the top half of a float32."""
    bits = array.view("<u2").astype(np.uint32)
    bits <<= 16
    return bits.view(np.float32)
