"""Lets a process fork while other threads run a model.

A child has only the thread that forked. Any lock that another held stays locked for good: ours, those of
a module that is being imported, and those inside BLAS and ONNX Runtime. So a fork waits for the calls in
progress, and new calls wait for the fork.
"""

# A call imports these two, which lock themselves for a fork: see `_Gate.stay_first`.
import concurrent.futures.thread  # noqa: F401
import logging  # noqa: F401
import os
import sys
import threading
from collections.abc import Callable
from functools import cache, wraps
from typing import ParamSpec, TypeVar
from weakref import WeakSet

P = ParamSpec("P")
T = TypeVar("T")

_PATIENCE = 10.0  # Seconds. A call may itself be waiting for the thread that forks.


class _Gate:
    def __init__(self) -> None:
        self._modules = 0
        self.reset()

    def reset(self) -> None:
        self.changed = threading.Condition()
        self.callers: set[int] = set()
        self.forkers: set[int] = set()

    def stay_first(self) -> None:
        """The newest hook runs first. Another's, such as h5py's, would hold a lock that a call may need."""
        if self._modules < len(sys.modules) and hasattr(os, "register_at_fork"):
            _watch_forks()
            self._modules = len(sys.modules)
            os.register_at_fork(before=self.close)

    def close(self) -> None:
        me = threading.get_ident()
        with self.changed:
            if me not in self.forkers:
                self.forkers.add(me)
                self.changed.wait_for(lambda: self.callers <= self.forkers, _PATIENCE)

    def open(self) -> None:
        with self.changed:
            self.forkers.discard(threading.get_ident())
            self.changed.notify_all()


def holds_off_forks(function: Callable[P, T]) -> Callable[P, T]:
    @wraps(function)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> T:
        me = threading.get_ident()
        if me in _gate.callers:
            return function(*args, **kwargs)
        _gate.stay_first()
        try:
            with _gate.changed:
                while _gate.forkers:
                    _gate.changed.wait()
                _gate.callers.add(me)
            return function(*args, **kwargs)
        finally:
            with _gate.changed:
                _gate.callers.discard(me)
                _gate.changed.notify_all()

    return guarded


class ProcessLock:
    """A lock that a forked child finds open, even if the fork did not wait to the end."""

    def __init__(self) -> None:
        self.reset()
        _locks.add(self)

    def reset(self) -> None:
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        _watch_forks()
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()


@cache
def _watch_forks() -> None:
    """From the first use on, so that importing changes nothing."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_parent=_gate.open, after_in_child=_start_afresh)


def _start_afresh() -> None:
    _gate.reset()
    for lock in _locks:
        lock.reset()


_gate = _Gate()
_locks: WeakSet[ProcessLock] = WeakSet()
