"""One table of tensor functions, for Lambda bodies and for the op layers of every Keras."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from kerasimport.dialects import table
from kerasimport.dialects.context import Context
from kerasimport.dialects.known import known_value
from kerasimport.dialects.members import tensor_attribute, tensor_method
from kerasimport.dialects.names import canonical, constant_named, is_constant, is_module
from kerasimport.dialects.operators import operate
from kerasimport.dialects.values import DTypeName, unpack
from kerasimport.errors import UnsupportedError
from kerasimport.ir import Tensor
from kerasimport.support.structures import leaves

__all__ = [
    "Context", "DTypeName", "call", "canonical", "constant_named", "is_constant", "is_module", "known_value",
    "operate", "require", "tensor_attribute", "tensor_method", "unpack",
]  # fmt: skip


def require(name: str) -> str:
    """The canonical name of a function, which must be in the table."""
    entry = canonical(name)
    if entry is None or entry not in table.functions():
        raise UnsupportedError(f"calls {name:.100}, which is not among the supported functions")
    return entry


def call(
    context: Context,
    name: str,
    args: Sequence[object],
    kwargs: Mapping[str, object],
    settings: Mapping[str, object] | None = None,
) -> Any:
    """Call a function. `settings` are those of an op object, which `args` and `kwargs` then complete."""
    result = table.invoke(context, require(name), args, kwargs, settings)
    for tensor in leaves(result, Tensor):
        count = math.prod(size for size in tensor.shape if isinstance(size, int))
        context.limits.check("tensor_elements", count, f"The number of elements that {name} would make")
    return result
