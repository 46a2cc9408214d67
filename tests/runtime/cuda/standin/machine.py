"""Devices, memory, streams and graph capture."""

import threading
from collections import Counter
from contextlib import contextmanager

import numpy as np

GUARD = 256  # Bytes on both sides of each block. All ones, as fresh memory is: NaN to a float.
COUNTS = Counter()  # Uploads, downloads, replays and each kernel's launches.


class CudaError(RuntimeError):
    pass


class OutOfMemoryError(MemoryError):
    pass


class Block:
    def __init__(self, size):
        raw = np.full(size + 3 * GUARD, 0xFF, "uint8")
        self._guarded = raw[-raw.ctypes.data % GUARD :][: size + 2 * GUARD]
        self.bytes = self._guarded[GUARD : GUARD + size]
        self.ptr, self.device, self.live = self._guarded.ctypes.data + GUARD, THREAD.device, True

    def check_guards(self):
        intact = self._guarded[:GUARD].tobytes() == self._guarded[-GUARD:].tobytes() == b"\xff" * GUARD
        assert intact, "a kernel wrote outside its array"


class Memory:
    """Holds a block for as long as something refers to it."""

    def __init__(self, block, release):
        self.block, self.ptr, self._release = block, block.ptr, release

    def __del__(self):
        self._release(self.block)


class Pool:
    def __init__(self):
        self.blocks, self.limit = {}, 0

    def set_limit(self, size):
        self.limit = size

    def used_bytes(self):
        return sum(block.bytes.size for block in list(self.blocks.values()))

    total_bytes = used_bytes

    def free_all_blocks(self):
        """There are none: this pool keeps no idle blocks."""

    def malloc(self, size):
        if self.limit and self.used_bytes() + size > self.limit:
            raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes.")
        block = Block(size)
        self.blocks[block.ptr] = block
        return Memory(block, self._free)

    def _free(self, block):
        block.live = False
        del self.blocks[block.ptr]

    def block_at(self, address):
        newest_first = reversed(list(self.blocks.values()))
        found = next((b for b in newest_first if b.ptr <= address < b.ptr + b.bytes.size), None)
        assert found, "this address is not in device memory"
        return found


class PythonFunctionAllocator:
    def __init__(self, malloc_func, free_func):
        self._malloc, self._free = malloc_func, free_func

    def malloc(self, size):
        if not size:
            return POOL.malloc(0)
        block = POOL.blocks[self._malloc(size, THREAD.device)]
        assert block.bytes.size >= size
        return Memory(block, lambda block: self._free(block.ptr, block.device))


@contextmanager
def using_allocator(allocator):
    before, THREAD.allocator = THREAD.allocator, allocator
    try:
        yield
    finally:
        THREAD.allocator = before


class Device:
    def __init__(self, device):
        self.id = device

    def __enter__(self):
        THREAD.earlier_devices.append(THREAD.device)
        THREAD.device = self.id
        return self

    def __exit__(self, *_):
        THREAD.device = THREAD.earlier_devices.pop()


class Stream:
    def __init__(self, null=False, non_blocking=False):
        self.ptr, self.recorded, self._spoilt = 0 if null else id(self), None, False
        self._device = None if null else THREAD.device

    def __enter__(self):
        assert self._device == THREAD.device, "a stream belongs to one device"
        THREAD.streams.append(self)
        return self

    def __exit__(self, *_):
        THREAD.streams.pop()

    def synchronize(self):
        self.refuse_in_capture("waiting for the GPU")

    def refuse_in_capture(self, what):
        if self.recorded is not None:
            self._spoilt = True
            raise CudaError(f"{what} is not permitted when the stream is capturing")

    def begin_capture(self):
        assert self.ptr, "the default stream cannot be captured"
        assert self.recorded is None
        self.recorded, self._spoilt = [], False

    def end_capture(self):
        recorded, self.recorded = self.recorded, None
        if self._spoilt:
            raise CudaError("cudaErrorStreamCaptureInvalidated")
        return Graph(recorded)


class Graph:
    def __init__(self, recorded):
        self._recorded = recorded

    def launch(self):
        COUNTS["replays"] += 1
        for work, blocks in self._recorded:
            submit(work, blocks)


def submit(work, blocks):
    """Do some work on these blocks now or, in a capture, at each replay."""
    assert all(block.live for block in blocks), "this memory has been freed"
    if any(block.device != THREAD.device for block in blocks):
        raise ValueError("The device where the array resides is different from the current device")
    if current_stream().recorded is None:
        with np.errstate(all="ignore"):
            work()
    else:
        current_stream().recorded.append((work, blocks))


def current_stream():
    return THREAD.streams[-1]


class ThreadState(threading.local):
    def __init__(self):
        self.device, self.earlier_devices, self.allocator = 0, [], POOL.malloc
        self.streams = [Stream(null=True)]


POOL = Pool()
THREAD = ThreadState()
