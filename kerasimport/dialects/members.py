"""The attributes and methods of tensors, arrays, shapes and dtypes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kerasimport import ops
from kerasimport.dialects.context import Context
from kerasimport.dialects.known import as_int, as_sizes
from kerasimport.dialects.like_numpy import call_like_numpy
from kerasimport.dialects.table import functions, invoke
from kerasimport.dialects.values import dtype_name, dtype_of
from kerasimport.errors import UnsupportedError
from kerasimport.ir import Size, Tensor
from kerasimport.ir.sizes import product

_ARRAY = Tensor | np.ndarray | np.generic
# Methods that JAX, Theano and numpy spell like numpy's functions.
METHODS = """
    sum mean max min prod std var all any argmax argmin cumsum squeeze swapaxes clip dot repeat round ravel
    take reshape transpose
""".split()  # noqa: SIM905
_SAME_IN_TORCH = ("sum", "mean", "reshape", "argmax", "argmin", "cumsum", "any", "all")


def tensor_attribute(context: Context, x: object, name: str) -> Any:
    match name:
        case "shape" | "_keras_shape" if isinstance(x, _ARRAY):
            return tuple(x.shape)
        case "dtype" if isinstance(x, _ARRAY):
            return dtype_name(x.dtype)
        case "ndim" if isinstance(x, _ARRAY):
            return x.ndim
        case "size" if isinstance(x, _ARRAY):
            return product(x.shape)
        case "T" if isinstance(x, _ARRAY):
            return ops.transpose(x) if isinstance(x, Tensor) else x.T
        case _ if name in getattr(x, "_fields", ()):
            return getattr(x, name)
        case "rank" | "ndims" if isinstance(x, tuple):
            return len(x)
        case "dims" if isinstance(x, tuple):
            return list(x)
        case "value" if isinstance(x, int | Size):
            return x
        case "name" | "base_dtype" | "as_numpy_dtype" if isinstance(x, str):
            return x
        case "is_floating" | "is_integer" if isinstance(x, str):
            return dtype_of(x).kind in ("f" if name == "is_floating" else "iu")
        case "min" | "max" if isinstance(x, str) and dtype_of(x).kind in "iuf":
            return getattr(np.finfo(x) if dtype_of(x).kind == "f" else np.iinfo(x), name)
        case "eps" | "tiny" if isinstance(x, str) and dtype_of(x).kind == "f":
            return getattr(np.finfo(x), name)
    raise UnsupportedError(f"the attribute .{name} of {_kind(x)} is not supported")


def tensor_method(
    context: Context, x: object, name: str, args: Sequence[object], kwargs: Mapping[str, object]
) -> Any:
    if isinstance(x, _ARRAY):
        if name in ("reshape", "transpose", "dimshuffle") and len(args) > 1:
            args = [tuple(args)]
        if name == "flatten" and not (isinstance(x, Tensor) and context.writer.flatten_method_takes_a_rank):
            name = "ravel"
        if not isinstance(x, Tensor) and name in METHODS:
            return invoke(context, f"np.{name}", [x, *args], kwargs)
        if name in METHODS:
            return _numpy_method(context, name, [x, *args], kwargs)
        if f"Tensor.{name}" in functions():
            return invoke(context, f"Tensor.{name}", [x, *args], kwargs)
    elif isinstance(x, tuple) and not kwargs:
        match name, args:
            case "as_list", []:
                return list(x)
            case "num_elements", []:
                return product(as_sizes(x))
            case "concatenate", [list() | tuple() as other]:
                return (*x, *other)
    elif name == "__int__" and not args and not kwargs:
        return as_int(x, "a size")
    raise UnsupportedError(f"the method .{name}() of {_kind(x)} is not supported")


def _numpy_method(context: Context, name: str, args: Sequence[object], kwargs: Mapping[str, object]) -> Any:
    backend = context.writer.release.backend
    no_axes = any(isinstance(value, list | tuple) and not value for value in [*args, *kwargs.values()])
    if backend == "torch" and (name not in _SAME_IN_TORCH or len(args) > 2 or no_axes):
        raise UnsupportedError(f"the method .{name}() of a torch tensor is not supported")
    # TensorFlow's tensors have no such methods, so the backend is not in doubt.
    return call_like_numpy(replace(context, follows_numpy=True), name, args, kwargs, backend == "theano")


def _kind(x: object) -> str:
    kinds = [(Tensor, "a tensor"), (tuple, "a shape"), (str, "a dtype"), (int | Size, "a size")]
    return next((text for kind, text in kinds if isinstance(x, kind)), "a constant")
