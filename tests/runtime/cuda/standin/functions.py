"""The functions of the `cupy` namespace that kernels may call. Check a new one against CuPy's source."""

from types import SimpleNamespace

import numpy as np

from . import arrays
from .arrays import DeviceArray, blocks_of, compute, empty, unwrap
from .machine import COUNTS, POOL, current_stream, submit

UFUNCS = """absolute add arccos arccosh arcsin arcsinh arctan arctanh ceil cos cosh divide equal exp expm1
floor fmod isinf isnan less less_equal log log1p logical_and logical_not logical_or logical_xor maximum
minimum multiply negative positive rint sign sin sinh sqrt subtract tan tanh"""


def ufunc(function):
    return lambda *operands, out=None: compute(function, *operands, out=out)


def add_at(a, indices, b):
    assert a.dtype.name in ("int32", "int64", "uint32", "uint64", "float16", "float32", "float64")
    key = indices if isinstance(indices, tuple) else (indices,)
    places = tuple(part if isinstance(part, slice) else unwrap(part) for part in key)
    target, values = unwrap(a), unwrap(b)
    submit(lambda: np.add.at(target, places, values), blocks_of(a, b, *key))


def asarray(a):
    if isinstance(a, DeviceArray):
        return a
    if hasattr(a, "__cuda_array_interface__"):
        described = a.__cuda_array_interface__
        block = POOL.block_at(address := described["data"][0])
        layout = block.bytes, address - block.ptr, described["strides"]
        cells = np.ndarray(described["shape"], described["typestr"], *layout)
        return DeviceArray(cells, SimpleNamespace(block=block, owner=a))
    host = np.asarray(a)
    COUNTS["pinned bytes"] += host.nbytes  # CuPy copies through a pool that keeps them.
    array = empty(host.shape, host.dtype)
    array.set(host)
    return array


def ascontiguousarray(a):
    return (a if a.flags.c_contiguous else a.copy()).reshape(a.shape or 1)


def full(shape, fill_value, dtype):
    array = empty(shape, dtype)
    array.fill(fill_value)
    return array


def concatenate(tup, axis=0):
    if len(tup) > 8:
        current_stream().refuse_in_capture("uploading the parts' addresses")
    return compute(lambda *parts: np.concatenate(parts, axis), *tup)


def stack(tup, axis=0):
    return concatenate([part.view_as(np.expand_dims(part.cells, axis)) for part in tup], axis)


def argsort(a, axis=-1, kind=None):
    assert kind in (None, "stable")
    current_stream().refuse_in_capture("Thrust's sort")
    return compute(lambda x: np.argsort(x, axis, kind="stable"), a)


def take(a, indices, axis):
    return compute(lambda x, at: np.take(x, at, axis, mode="wrap"), a, indices)


def take_along_axis(a, indices, axis):
    return compute(lambda x, at: np.take_along_axis(x, at % max(x.shape[axis], 1), axis), a, indices)


def from_dlpack(array):
    """A test's own producer gives a device array in place of a capsule."""
    assert array.__dlpack_device__()[0] in (2, 13)
    COUNTS["dlpack"] += 1
    return array.__dlpack__(stream=current_stream().ptr or 1, max_version=(1, 0), copy=None)


def dispatch(array, function, types, args, kwargs):
    """numpy hands its functions over to CuPy's of the same name."""
    return NAMESPACE[function.__name__](*args, **kwargs)


def view(function):
    return lambda a, *settings: a.view_as(function(unwrap(a), *settings))


NAMESPACE = {name: ufunc(getattr(np, name)) for name in [*UFUNCS.split(), "clip"]}
DeviceArray.__array_function__ = dispatch
NAMESPACE["add"].at = add_at
NAMESPACE |= {f.__name__: ufunc(f) for f in (arrays.mod, arrays.floor_divide, arrays.power)}
NAMESPACE |= {f.__name__: view(f) for f in (np.broadcast_to, np.moveaxis)}
NAMESPACE |= {
    f.__name__: f
    for f in (
        *(argsort, asarray, ascontiguousarray, concatenate, from_dlpack, full, stack, take, take_along_axis),
        arrays.matmul,
    )
}
NAMESPACE |= {
    "arange": lambda stop, *, dtype="int64": compute(lambda: np.arange(stop, dtype=dtype)),
    "cumsum": lambda a, axis, dtype=None: compute(lambda x: np.cumsum(x, axis, dtype), a),
    "empty": lambda shape, dtype: empty(shape, dtype),
    "lib": SimpleNamespace(stride_tricks=SimpleNamespace(as_strided=view(np.lib.stride_tricks.as_strided))),
    "ones": lambda shape, dtype: full(shape, 1, dtype),
    "ones_like": lambda a: full(a.shape, 1, a.dtype),
    "where": lambda condition, x, y: compute(np.where, condition, x, y),
    "zeros": lambda shape, dtype: full(shape, 0, dtype),
}
