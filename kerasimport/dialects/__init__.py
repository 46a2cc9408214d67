"""One table of tensor functions, for Lambda bodies and for the op layers of every Keras."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from kerasimport import ops
from kerasimport.dialects import table
from kerasimport.dialects.context import Context
from kerasimport.dialects.known import known_value
from kerasimport.dialects.members import tensor_attribute, tensor_method
from kerasimport.dialects.names import canonical, constant_named, is_constant, is_module
from kerasimport.dialects.operators import operate
from kerasimport.dialects.values import DTypeName, unpack
from kerasimport.errors import UnsupportedError
from kerasimport.ir import Tensor
from kerasimport.ops.complex import from_parts, parts
from kerasimport.support.structures import leaves

__all__ = [
    "Context", "DTypeName", "call", "canonical", "constant_named", "is_constant", "is_module", "known_value",
    "operate", "require", "tensor_attribute", "tensor_method", "unpack",
]  # fmt: skip


_TAKES_COMPLEX = re.compile(
    r"i?r?fft(2d?|3d)?|inversestft|real|imag|angle|conj\w*|(complex)?abs(olute)?|viewasreal|cast|converttotensor"
    r"|add(v2|n)?|sub(tract)?|mul(tiply)?|(real|true)?div(ide)?|neg(ative)?|exp|square|(batch)?matmul(v\d)?"
    r"|einsum|(reduce)?(sum|mean)|cumsum|(int)?shapen?|size|rank|ndim|dtype|zeroslike|identity|stopgradient"
    r"|reshape|expanddims|squeeze|transpose|permutedimensions|moveaxis|swapaxes|concat(v2|enate)?|(un)?(st|p)ack"
    r"|splitv?|(strided)?slice|getitem|gather(v2)?|take|tile|pad|reverse(v2)?|flip|roll|broadcastto|where"
    r"|selectv2|ensureshape|i?fftshift"
)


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
    # Only one level deep: nothing has bounded the arguments' nesting yet.
    given = [
        x for each in (*args, *kwargs.values()) for x in (each if isinstance(each, list | tuple) else [each])
    ]
    if is_complex := any(isinstance(x, Tensor) and x.dtype.kind == "c" for x in given):
        _check_complex(require(name), args, kwargs)
    result = table.invoke(context, require(name), args, kwargs, settings)
    if is_complex:  # Spelled out now, so that what cannot be is refused here.
        result = ops.map_tensors(lambda y: from_parts(*parts(y)) if y.dtype.kind == "c" else y, result)
    for tensor in leaves(result, Tensor):
        count = math.prod(size for size in tensor.shape if isinstance(size, int))
        context.limits.check("tensor_elements", count, f"The number of elements that {name} would make")
    return result


def _check_complex(name: str, args: Sequence[object], kwargs: Mapping[str, object]) -> None:
    """Other functions have a formula for complex numbers that is not that for real ones."""
    word = name.rpartition(".")[2].replace("_", "").lower()
    conjugates = any(value is True for key, value in kwargs.items() if key.startswith(("adj", "conj")))
    conjugates |= ("matmul" in word or "transpose" in word) and any(value is True for value in args)
    if conjugates or not _TAKES_COMPLEX.fullmatch(word):
        raise UnsupportedError(f"{name} of complex numbers is not supported")
