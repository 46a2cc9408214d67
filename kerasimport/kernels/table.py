"""The table of array kernels. They are typed for numpy, whose interface CuPy's arrays share."""

from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeAlias

from kerasimport.ir import NDArray
from kerasimport.support.registry import Registry

Namespace: TypeAlias = ModuleType  # numpy or CuPy.
GpuArray: TypeAlias = Any  # CuPy's, which has no annotations and need not be installed.
Kernel: TypeAlias = Callable[..., NDArray | tuple[NDArray, ...]]

KERNELS = Registry[Kernel]()
# Registers `function(xp, op, *arrays)`. The op's sizes are all known. A kernel that takes `out` may write
# into it; it can be an operand.
kernel = KERNELS.register
