"""Values for the kernels' parameters, laid out as the structs in sources/ declare them."""

import struct

import numpy as np

from kerasimport.ir import NDArray
from kerasimport.ir.primitives import Activation
from kerasimport.kernels.table import GpuArray

# In the order of `Function` in common.cuh.
ACTIVATIONS = (
    *("linear", "relu", "leaky_relu", "elu", "clip", "sigmoid", "hard_sigmoid", "tanh"),
    *("softplus", "softsign", "silu", "gelu", "gelu_tanh"),
)
LINEAR = Activation("linear")


def by_value(*members: int | Activation) -> NDArray:
    """A struct of ints and Activations. CuPy passes a numpy array of one element by value."""
    packed = b"".join(map(_packed, members))
    return np.frombuffer(packed, f"V{len(packed)}")


def _packed(member: int | Activation) -> bytes:
    if not isinstance(member, Activation):
        return struct.pack("i", member)
    with np.errstate(over="ignore"):  # A bound beyond float32's range is no bound.
        settings = np.array([member.alpha, member.beta], "float32")
    return _packed(ACTIVATIONS.index(member.function)) + settings.tobytes()


def pack_width(run: int, *arrays: GpuArray) -> int:
    """How many floats a thread can move as one, where these arrays are read in runs of this length."""
    return 4 if run % 4 == 0 and all(x is None or x.data.ptr % 16 == 0 for x in arrays) else 1
