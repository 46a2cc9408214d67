"""The table of array kernels. They are typed for numpy, whose interface CuPy's arrays share."""

from collections.abc import Callable
from types import ModuleType
from typing import TypeAlias, TypeVar

from kerasimport.ir import NDArray, Op

Namespace: TypeAlias = ModuleType  # numpy or CuPy.
Kernel: TypeAlias = Callable[..., NDArray | tuple[NDArray, ...]]
K = TypeVar("K", bound=Kernel)

KERNELS: dict[type[Op], Kernel] = {}


def kernel(*op_types: type[Op]) -> Callable[[K], K]:
    """Register `function(xp, op, *arrays)`.

    The op's sizes are all known. A kernel that takes `out` may write into it; it can be an operand.
    """

    def register(function: K) -> K:
        KERNELS.update(dict.fromkeys(op_types, function))
        return function

    return register
