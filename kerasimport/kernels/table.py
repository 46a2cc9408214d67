"""The table of array kernels."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

from kerasimport.ir import Op

# numpy or CuPy, and an array of that namespace.
Namespace: TypeAlias = Any
Array: TypeAlias = Any
Kernel = TypeVar("Kernel", bound=Callable[..., Any])

KERNELS: dict[type[Op], Callable[..., Any]] = {}


def kernel(*op_types: type[Op]) -> Callable[[Kernel], Kernel]:
    """Register `function(xp, op, *arrays)`, which gives an array or a tuple of them.

    The op's sizes are all known. A kernel that takes `out` may write into it; it can be an operand.
    """

    def register(function: Kernel) -> Kernel:
        KERNELS.update(dict.fromkeys(op_types, function))
        return function

    return register
