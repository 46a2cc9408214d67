"""Discrete Fourier transforms along the last axis, as products with matrices, which every back end has."""

import math

import numpy as np

from kerasimport.errors import LimitError, ShapeError
from kerasimport.ir import Dim, DType, Size, Tensor, sizes
from kerasimport.ir.arithmetic import as_float, cast, constant
from kerasimport.ops.complex import from_parts, parts
from kerasimport.ops.elementwise import cos, equal, sin, where
from kerasimport.ops.shaping import arange, moveaxis, pad, reshape

_LONGEST_DIRECT = 1024  # A longer transform is split in two, where its length has factors.
_LONGEST_PRIME, _LONGEST = 8192, 2**24


def fft(z: Tensor, inverse: bool = False) -> Tensor:
    length = z.shape[-1]
    y = _transform(_as_complex(z), length, length, inverse)
    return y / _as_complex(constant(length, np.finfo(y.dtype).dtype)) if inverse else y


def rfft(x: Tensor, length: Dim) -> Tensor:
    """Of the signal cut or padded to `length`."""
    return _transform(_as_complex(x[..., :length]), length, length // 2 + 1, inverse=False)


def irfft(z: Tensor, length: Dim) -> Tensor:
    """Each frequency but the lowest and the highest stands for its mirror image too."""
    z = _as_complex(z[..., : length // 2 + 1])
    bins, dtype = arange(z.shape[-1]), np.finfo(z.dtype).dtype
    weights = where(equal(bins, 0) | equal(bins * 2, length), constant(1, dtype), 2) / constant(length, dtype)
    return parts(_transform(z * weights, length, length, inverse=True))[0]


def _as_complex(x: Tensor) -> Tensor:
    return cast(x, np.promote_types(as_float(x).dtype, "complex64"))


def _transform(z: Tensor, length: Dim, count: Dim, inverse: bool) -> Tensor:
    """The first `count` results. `z` may be shorter than `length`, as if zeros followed."""
    if isinstance(length, int) and not 0 < length <= _LONGEST:
        raise ShapeError(f"a Fourier transform cannot have the length {length}")
    if isinstance(length, Size) or length <= _LONGEST_DIRECT:
        return z @ _waves(z.shape[-1], count, length, inverse, z.dtype)
    rows = max(n for n in range(1, math.isqrt(length) + 1) if length % n == 0)
    if (columns := length // rows) > _LONGEST_PRIME:
        raise LimitError(f"the length {length} of a Fourier transform has too few factors")
    if rows == 1:
        return z @ _waves(z.shape[-1], count, length, inverse, z.dtype)
    # Cooley and Tukey: along the columns of a table, a turn of each cell, and along its rows.
    lead = z.shape[:-1]
    table = reshape(pad(z, [*[(0, 0)] * len(lead), (0, length - z.shape[-1])]), (*lead, rows, columns))
    table = moveaxis(moveaxis(table, -1, -2) @ _waves(rows, rows, rows, inverse, z.dtype), -1, -2)
    table = table * _waves(rows, columns, length, inverse, z.dtype)
    table = table @ _waves(columns, -(-count // rows), columns, inverse, z.dtype)
    return reshape(moveaxis(table, -1, -2), (*lead, sizes.product(table.shape[-2:])))[..., :count]


def _waves(rows: Dim, columns: Dim, period: Dim, inverse: bool, dtype: DType) -> Tensor:
    """exp(∓2πi·row·column/period). A sine that should be 0 is exactly so: phases hang on its sign."""
    sign, real = (1 if inverse else -1), np.finfo(dtype).dtype
    if isinstance(rows, int) and isinstance(columns, int) and isinstance(period, int):
        turns = np.outer(np.arange(rows), np.arange(columns)) % period
        circle = np.exp(sign * 2j * np.pi / period * np.arange(period))
        circle.imag[np.arange(period) * 2 % period == 0] = 0
        return constant(circle.astype(dtype)[turns])
    steps = arange(rows)[:, None] * arange(columns) % period
    angles = cast(cast(steps, "float64") * (sign * 2 * math.pi) / constant(period, "float64"), real)
    return from_parts(cos(angles), where(equal(steps * 2 % period, 0), 0, sin(angles)))
