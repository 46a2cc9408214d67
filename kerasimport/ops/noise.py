"""Randomness that only training has. Here, and in ONNX, these give their input."""

from collections.abc import Iterable
from typing import get_args

from kerasimport.errors import UnsupportedError
from kerasimport.ir import Tensor
from kerasimport.ir.arguments import as_real
from kerasimport.ir.primitives import Identity
from kerasimport.ir.training import Noise, NoiseKind
from kerasimport.ir.types import normalize_axes


def noise(
    x: Tensor,
    amount: float,
    shared_axes: Iterable[int] = (),
    kind: NoiseKind = "dropout",
    lasts: bool = False,
) -> Tensor:
    """Mark `x` as dropped out at the rate `amount` in training. For "gaussian_noise", that is the deviation.

    One draw serves all places along `shared_axes` and, if it `lasts`, all steps of the loop that it is in.
    """
    if kind not in get_args(NoiseKind):
        raise UnsupportedError(f"{kind!r:.60} is not one of {', '.join(get_args(NoiseKind))}")
    if not (as_real(amount) > 0 and x.dtype.kind == "f"):
        return x
    return Identity(Noise(kind, as_real(amount), normalize_axes(shared_axes, x.ndim), lasts))(x)
