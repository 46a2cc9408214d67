"""`RawModule`, compiled for the host. Each launch is checked against the kernel's own parameter list."""

import ctypes
import re

import numpy as np

from .arrays import DeviceArray, blocks_of
from .compiler import build
from .machine import COUNTS, submit

KERNEL = re.compile(r'extern "C" __global__ void (?:__launch_bounds__\(.*?\)\s)?(\w+)\((.*?)\)', re.DOTALL)
DTYPES = {"float": "float32", "int": "int32", "long": "int64", "bool": "bool"}
OUTCOMES = {1: "a misaligned address", 2: "threads that do not meet at a barrier"}


class CompileException(Exception):
    pass


class RawModule:
    def __init__(self, *, code, options=()):
        assert isinstance(options, tuple)
        self._code, self._parameters = code, dict(KERNEL.findall(code))

    def compile(self):
        return build(
            "\n".join(['#include "host.h"', self._code, *map("EXPORT({})".format, self._parameters)])
        )

    def get_function(self, name):
        return Kernel(self.compile(), name, self._parameters[name].split(","))


class Kernel:
    def __init__(self, library, name, parameters):
        self._name, self._parameters, self._launch = name, parameters, library[f"launch_{name}"]
        self._sizes = [library[f"size_in_{name}"](number) for number in range(len(parameters))]

    def __call__(self, grid, block, args):
        (blocks,), (threads,) = grid, block
        assert isinstance(args, tuple)
        assert 0 < blocks < 2**31
        assert threads in range(32, 1025, 32)
        values = [_passed(*each) for each in zip(args, self._parameters, self._sizes, strict=True)]
        memory = blocks_of(*args)
        COUNTS[self._name] += 1

        def run():
            addresses = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
            outcome = self._launch(blocks, threads, addresses)
            assert not outcome, f"{self._name} has {OUTCOMES[outcome]}"
            for each in memory:
                each.check_guards()

        submit(run, memory)


def _passed(value, parameter, size):
    """The bytes that CuPy hands to the driver for this value, if they are what the parameter expects."""
    dtype = DTYPES.get(re.match(r"\s*(?:const )?(\w+)", parameter)[1])
    if "*" in parameter:
        assert value is None or isinstance(value, DeviceArray), f"{parameter} got {type(value)}"
        assert value is None or dtype in (None, value.dtype.name), f"{parameter} got {value.dtype}"
        return ctypes.c_void_p(0 if value is None else value.data.ptr)
    if dtype:
        assert type(value) is np.dtype(dtype).type, f"{parameter} got {type(value)}"
    assert isinstance(value, np.generic | np.ndarray)
    assert (value.size, value.nbytes) == (1, size), f"{parameter} takes {size} bytes"
    return ctypes.create_string_buffer(value.tobytes(), size)
