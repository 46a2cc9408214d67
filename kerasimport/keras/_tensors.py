"""`tf.*`, `K.*` and `keras.ops.*` on arrays, from the table that serves Lambdas."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from kerasimport.errors import KerasImportError, owning_bugs
from kerasimport.keras._absent import module_of, not_offered
from kerasimport.keras._eager import EagerTensor, StaticShape, as_arrays, as_tensors

_OWN: dict[str, object] = {
    "Tensor": EagerTensor,
    "TensorShape": StaticShape,
    "is_tensor": lambda x: isinstance(x, EagerTensor),  # matplotlib asks, once `tensorflow` is imported.
    "convert_to_numpy": np.array,
}
# The table gives a stand-in for a random draw, and calls a function that it is given on symbolic tensors.
_NOT_AT_ONCE = re.compile(
    r"random|truncated_normal|dropout|\.(cond|switch|map_fn|vectorized_map|\w+_loop|scan)$"
)


class Methods:
    """The constants of `tf.image.ResizeMethod`."""

    def __init__(self, path: str) -> None:
        self._path = path

    def __getattr__(self, name: str) -> object:
        if name.startswith("_") or not (found := offered(self._path, name)):
            raise not_offered(f"tensorflow.image.ResizeMethod.{name}")
        return found[0]


def offered(path: str, name: str) -> list[object]:
    from kerasimport import dialects

    whole = f"{path}.{name}"
    if name in _OWN:
        return [_OWN[name]]
    if name == "ResizeMethod":
        return [Methods("tensorflow.image.ResizeMethod")]
    if not dialects.canonical(whole) or dialects.is_module(whole) or _NOT_AT_ONCE.search(whole):
        return []
    return [dialects.constant_named(whole) if dialects.is_constant(whole) else table_function(path, name)]


def table_function(path: str, name: str) -> Callable[..., Any]:
    def function(*args: object, **kwargs: object) -> Any:
        from kerasimport.runtime.eager import call_on_arrays

        given, named = list(map(_operand, args)), {key: _operand(value) for key, value in kwargs.items()}
        with owning_bugs(f"computing {path}.{name}"):
            try:
                return as_tensors(call_on_arrays(f"{path}.{name}", given, named))
            except KerasImportError as error:
                raise type(error)(f"{path}.{name}: {error}") from error

    function.__module__, function.__name__, function.__qualname__ = module_of(path), name, name
    return function


def _operand(value: object) -> object:
    """Also a picture of Pillow's, or a table of pandas'."""
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_operand, value))
    is_array = hasattr(value, "__array_interface__") or hasattr(value, "__array__")
    return np.asarray(as_arrays(value)) if is_array and not isinstance(value, type | np.generic) else value
