"""The tensor that `model(x)` and the `tf.*` functions give."""

from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from kerasimport.ir import NDArray
from kerasimport.keras._absent import not_offered
from kerasimport.support.structures import replace_leaves


class StaticShape(tuple[int | None, ...]):
    __slots__ = ()

    def as_list(self) -> list[int | None]:
        return list(self)

    @property
    def rank(self) -> int:
        return len(self)


class EagerTensor:
    """An array that never changes. numpy's functions take it, and give plain arrays."""

    __array_priority__ = 100  # So that `array * tensor` is a tensor.

    def __init__(self, array: object) -> None:
        self._array = np.asarray(array)
        self.shape, self.dtype, self.ndim = (
            StaticShape(self._array.shape),
            self._array.dtype,
            self._array.ndim,
        )

    def numpy(self) -> Any:
        return self._array.copy()[()]

    def get_shape(self) -> StaticShape:
        return self.shape

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray:
        return np.array(self._array, dtype)

    def __getitem__(self, key: Any) -> "EagerTensor":
        return EagerTensor(self._array[as_arrays(key)])

    def __iter__(self) -> Iterator["EagerTensor"]:
        return map(EagerTensor, self._array)

    def __repr__(self) -> str:
        return f"tf.Tensor({self._array}, shape={tuple(self.shape)}, dtype={self.dtype})"

    def __format__(self, spec: str) -> str:
        return format(self._array, spec)

    def __getattr__(self, name: str) -> NoReturn:
        raise not_offered(f"Tensor.{name}")


def as_arrays(structure: object) -> Any:
    return replace_leaves(structure, EagerTensor, lambda tensor: tensor._array)


def as_tensors(structure: object) -> Any:
    tensors = replace_leaves(structure, np.ndarray, EagerTensor)
    return type(structure)(*tensors) if hasattr(structure, "_fields") else tensors


def _plain(method: str) -> Callable[..., object]:
    return lambda self: getattr(self._array, method)()


def _unary(method: str) -> Callable[..., object]:
    return lambda self: EagerTensor(getattr(self._array, method)())


def _binary(method: str) -> Callable[..., object]:
    def apply(self: EagerTensor, other: object) -> object:
        own, operand = self._array, np.asarray(as_arrays(other))
        if operand.dtype.kind not in "biuf":
            return NotImplemented
        if "truediv" in method and own.dtype.kind in "iu":
            own = own.astype("float32" if own.dtype.itemsize < 4 else "float64")
        # TensorFlow gives the other operand this one's dtype.
        with np.errstate(all="ignore"):
            fitted = operand.astype(own.dtype)
            is_same = own.dtype.kind == "f" or (operand.dtype.kind != "f" and (fitted == operand).all())
            return EagerTensor(getattr(own, method)(fitted if is_same else operand))

    return apply


_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor")
for _make, _names in (
    (_plain, ("len", "bool", "int", "float", "index")),
    (_unary, ("neg", "abs", "invert")),
    (_binary, ("lt", "le", "gt", "ge", "eq", "ne", *_ARITHMETIC, *(f"r{name}" for name in _ARITHMETIC))),
):
    for _name in _names:
        setattr(EagerTensor, f"__{_name}__", _make(f"__{_name}__"))
