"""Spreads work over the cores. numpy lets go of the GIL while it computes, so threads suffice."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import islice
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from threadpoolctl import LibController

T = TypeVar("T")

thread_share: ContextVar[int] = ContextVar("threads", default=1)  # How many threads the running call may use.


class _BlasLimit:
    """BLAS has one limit per process: the first call in sets it, and the last call out restores it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.calls = 0
        self.original: list[int] = []

    def enter(self) -> int:
        with self.lock:
            if not self.calls:
                self.original = [library.get_num_threads() for library in blas_libraries()]
                for library in blas_libraries():
                    library.set_num_threads(1)
            self.calls += 1
            return min(self.original, default=os.cpu_count() or 1)

    def leave(self) -> None:
        with self.lock:
            self.calls -= 1
            if not self.calls:
                for library, threads in zip(blas_libraries(), self.original, strict=True):
                    library.set_num_threads(threads)


_blas = _BlasLimit()


@contextmanager
def using_threads(threads: int | None) -> Iterator[int]:
    """Let `for_each` use this many threads, by default as many as BLAS may. BLAS itself gets one."""
    _watch_forks()
    allowed = _blas.enter()
    token = thread_share.set(threads or allowed)
    try:
        yield thread_share.get()
    finally:
        thread_share.reset(token)
        _blas.leave()


def for_each(function: Callable[[T], object], items: Sequence[T]) -> None:
    """Call `function` on every item. The calling thread takes part, and no item spreads any further."""
    helpers = min(thread_share.get(), len(items)) - 1
    if helpers < 1:
        for item in items:
            function(item)
        return
    pending = list(reversed(items))

    def drain() -> None:
        thread_share.set(1)
        try:
            while True:
                try:
                    item = pending.pop()
                except IndexError:
                    return
                function(item)
        finally:
            pending.clear()  # After a failure or Ctrl-C, the others stop too.

    # A copied context carries numpy's error state along.
    futures = [_pool().submit(copy_context().run, drain) for _ in range(helpers)]
    copy_context().run(drain)
    for future in futures:
        if not future.cancel():
            future.result()


def ahead(jobs: Iterator[Callable[[], T]]) -> Iterator[T]:
    """The jobs' results, in order. While the caller uses one, its other threads work on the next."""
    helpers = thread_share.get() - 1
    if not helpers:
        yield from (job() for job in jobs)
        return
    first, started = next(jobs, None), deque[Future[T]]()

    def start(count: int) -> None:
        started.extend(_pool().submit(copy_context().run, job) for job in islice(jobs, count))

    start(helpers)
    if first:
        yield first()
    while started:
        start(1)
        yield started.popleft().result()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(os.cpu_count() or 1, 2), "kerasimport")


@cache
def blas_libraries() -> list["LibController"]:
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _forget_threads() -> None:
    _pool.cache_clear()
    _blas.lock = threading.Lock()
    while _blas.calls:  # They went on in the parent alone.
        _blas.leave()


@cache
def _watch_forks() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_forget_threads)
