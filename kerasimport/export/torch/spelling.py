"""Numbers, dtypes and arguments as PyTorch code spells them."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from kerasimport.errors import UnsupportedError
from kerasimport.ir import DType

# By the methods that cast to them. PyTorch can hardly compute with the wider unsigned integers.
CASTS = {"float32": "float", "float64": "double", "float16": "half", "int64": "long", "int32": "int"}
CASTS |= {"int16": "short", "int8": "char", "uint8": "byte", "bool": "bool"}


def dtype_text(dtype: DType) -> str:
    if dtype.name not in CASTS:
        raise UnsupportedError(f"PyTorch cannot compute with {dtype}")
    return f"torch.{dtype.name}"


def literal(value: float | np.generic, dtype: DType | None = None) -> str:
    """The shortest number that is the same in `dtype`. Parentheses that it does not need go at the end."""
    if dtype is not None and dtype.kind != "f":
        return f"({dtype.type(value).item()!r})"
    with np.errstate(over="ignore"):
        number = float(str(np.float32(value))) if dtype == "float32" else float(value)
    if dtype == "float32" and abs(number) == 3.4028235e38:  # Rounded up, which PyTorch takes for an overflow.
        number = float(np.float32(value))
    if not math.isfinite(number):
        return f"({'-' * (number < 0)}torch.{abs(number)})"
    return f"({number!r})"


def setting(value: float) -> str:
    """A layer's setting, without the digits that Keras's float32 or a subtraction has added."""
    short = float(f"{value:.6g}")
    return literal(short if math.isclose(short, value, rel_tol=1e-7) else value)


def listed(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


def as_tuple(items: Iterable[object]) -> str:
    return f"({''.join(f'{item}, ' for item in items)})"


def per_axis(items: Sequence[object]) -> str:
    """One value where all axes agree."""
    return str(items[0]) if len(set(items)) == 1 else as_tuple(items)


def call(function: str, *arguments: object, **keywords: object) -> str:
    """Keywords that are None are left out."""
    named = [f"{key}={value}" for key, value in keywords.items() if value is not None]
    return f"{function}({listed([*arguments, *named])})"


def unless(value: object, default: object) -> object:
    """For a keyword of `call`."""
    return None if str(value) == str(default) else value


def subscript(x: str, keys: Sequence[str]) -> str:
    """`keys` has one entry for each axis."""
    used = [number for number, key in enumerate(keys) if key != ":"]
    if not used:
        return x
    if used[0] > 1 and used[-1] == len(keys) - 1 and "None" not in keys[used[0] : -1]:
        return f"{x}[..., {listed(keys[used[0] :])}]"
    return f"{x}[{listed(keys[: used[-1] + 1])}]"
