"""Device arrays. What CuPy does in another way than numpy is done in CuPy's way."""

import math
from types import SimpleNamespace

import numpy as np

from .machine import COUNTS, THREAD, Device, current_stream, submit


def empty(shape, dtype=float, axes=None):
    """`axes` orders the axes in memory."""
    shape, dtype = (shape,) if isinstance(shape, int) else tuple(shape), np.dtype(dtype)
    if dtype.kind not in "biuf":
        raise ValueError(f"Unsupported dtype {dtype}")
    size = math.prod(shape) * dtype.itemsize
    memory, axes = THREAD.allocator(size), range(len(shape)) if axes is None else axes
    stored = memory.block.bytes[:size].view(dtype).reshape([shape[axis] for axis in axes])
    return DeviceArray(stored.transpose(np.argsort(axes)), memory)


def unwrap(value):
    if isinstance(value, DeviceArray):
        return value.cells
    if not isinstance(value, bool | int | float | np.generic):
        raise TypeError(f"Unsupported type {type(value)}")
    return value


def blocks_of(*values):
    return [value.memory.block for value in values if isinstance(value, DeviceArray)]


def compute(function, *operands, out=None):
    """A new array keeps numpy's order in memory, so that no caller can count on C order."""
    cells, result = [unwrap(operand) for operand in operands], None
    if out is None:
        with np.errstate(all="ignore"):
            result = np.asarray(function(*cells))
        out = empty(result.shape, result.dtype, np.argsort([-s for s in result.strides], kind="stable"))
    target, known = unwrap(out), result if current_stream().recorded is None else None
    submit(lambda: np.copyto(target, function(*cells) if known is None else known), blocks_of(out, *operands))
    return out


def floor_divide(a, b):
    return np.floor(a / b) if np.result_type(a, b).kind == "f" else np.floor_divide(a, b)


def mod(a, b):
    return a - floor_divide(a, b) * b if np.result_type(a, b).kind == "f" else np.mod(a, b)


def power(a, b):
    if np.result_type(a, b).kind == "f":
        return np.power(a, b)
    return np.power(a, np.abs(b)) * ((b >= 0) | (np.abs(a) == 1))


def matmul(a, b):
    current_stream().refuse_in_capture("CuPy's cuBLAS")
    assert isinstance(a, DeviceArray)
    assert isinstance(b, DeviceArray)
    if a.size and b.size:
        COUNTS[f"cupy.matmul {a.dtype}"] += 1
    return compute(np.matmul, a, b)


class DeviceArray:
    __array_ufunc__ = None
    __hash__ = None

    def __init__(self, cells, memory):
        self.cells, self.memory = cells, memory
        self.shape, self.dtype, self.strides = cells.shape, cells.dtype, cells.strides
        self.ndim, self.size, self.nbytes = cells.ndim, cells.size, cells.nbytes

    data = property(lambda self: SimpleNamespace(ptr=self.cells.ctypes.data))
    device = property(lambda self: Device(self.memory.block.device))
    flags = property(lambda self: SimpleNamespace(c_contiguous=self.cells.flags.c_contiguous))
    T = property(lambda self: self.transpose())

    @property
    def __cuda_array_interface__(self):
        layout = {"shape": self.shape, "typestr": self.dtype.str, "strides": self.strides}
        return {"version": 3, "data": (self.data.ptr, False), **layout}

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def get(self):
        current_stream().synchronize()
        COUNTS["downloads"] += 1
        return self.cells.copy()

    def set(self, arr):
        current_stream().refuse_in_capture("copying from the host")
        assert isinstance(arr, np.ndarray)
        assert (arr.shape, arr.dtype, True) == (self.shape, self.dtype, self.flags.c_contiguous)
        COUNTS["uploads"] += 1
        submit(lambda: np.copyto(self.cells, arr), blocks_of(self))

    def item(self):
        return self.get().item()

    def __int__(self):
        return int(self.item())

    def __float__(self):
        return float(self.get())

    def __bool__(self):
        raise AssertionError("a branch on a device array waits for the GPU")

    def __len__(self):
        return len(self.cells)

    def __iter__(self):
        return (self[index] for index in range(len(self)))

    def view_as(self, cells):
        return DeviceArray(cells, self.memory)

    def __getitem__(self, key):
        key = key if isinstance(key, tuple) else (key,)
        assert all(part is None or part is ... or isinstance(part, int | slice) for part in key)
        return self.view_as(self.cells[key if ... in key else (*key, ...)])

    def __setitem__(self, key, value):
        target, source = self[key].cells, unwrap(value)
        submit(lambda: np.copyto(target, source, casting="unsafe"), blocks_of(self, value))

    def fill(self, value):
        self[...] = value

    def reshape(self, *shape):
        cells = self.cells.reshape(*shape)
        is_view = not self.size or np.may_share_memory(cells, self.cells)
        return self.view_as(cells) if is_view else self.copy().reshape(*shape)

    def transpose(self, *axes):
        return self.view_as(self.cells.transpose(*axes))

    def swapaxes(self, axis1, axis2):
        return self.view_as(self.cells.swapaxes(axis1, axis2))

    def copy(self):
        return compute(lambda x: x, self, out=empty(self.shape, self.dtype))

    def astype(self, dtype, *, copy=True):
        return self if not copy and self.dtype == dtype else compute(lambda x: x.astype(dtype), self)

    __matmul__ = matmul


def _reduction(name, *allowed):
    def method(self, **options):
        assert set(options) <= {"axis", "keepdims", *allowed}
        return compute(lambda x: getattr(x, name)(**options), self)

    return method


for _name in ("sum", "prod", "mean"):
    setattr(DeviceArray, _name, _reduction(_name, "dtype"))
for _name in ("max", "min", "argmax", "argmin", "any", "all"):
    setattr(DeviceArray, _name, _reduction(_name))

_ARITHMETIC = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide}
_LOGIC = {"and": np.bitwise_and, "or": np.bitwise_or, "neg": np.negative, "invert": np.invert}
_ORDER = {"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal}
for _name, _function in (_ARITHMETIC | _LOGIC | _ORDER | {"eq": np.equal, "ne": np.not_equal}).items():
    setattr(DeviceArray, f"__{_name}__", lambda *operands, f=_function: compute(f, *operands))
for _name, _function in _ARITHMETIC.items():
    setattr(DeviceArray, f"__r{_name}__", lambda a, b, f=_function: compute(f, b, a))
    setattr(DeviceArray, f"__i{_name}__", lambda a, b, f=_function: compute(f, a, b, out=a))
