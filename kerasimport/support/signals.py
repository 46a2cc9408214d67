"""Signals that ask the process to stop, as exceptions that let it clean up first."""

import _thread
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

_STOPS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
_SOON = 0.01  # Seconds.


class Stopped(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        super().__init__(signal.Signals(number).name)
        self.number = number


@contextmanager
def held() -> Iterator[None]:
    """Put Python's handlers off until the block ends, where an exception would be lost or do harm."""
    caught: list[int] = []
    try:
        with _handled(lambda number, _frame: caught.append(number), callable):
            yield
    finally:
        for number in caught:
            signal.raise_signal(number)


@contextmanager
def stopping() -> Iterator[None]:
    """Raise Stopped for each such signal that is not ignored. For a program, since it takes the handlers."""
    caught: list[int] = []
    report = sys.unraisablehook

    def send_again(number: int) -> None:
        threading.Timer(_SOON, _thread.interrupt_main, [number]).start()

    def stop(number: int, frame: FrameType | None) -> None:
        caught.append(number)
        # On a busy machine the hook may not have returned yet, and what it raises is dropped for good.
        if all(each.f_code is not try_again.__code__ for each, _ in traceback.walk_stack(frame)):
            raise Stopped(number)
        send_again(number)

    def try_again(lost: "sys.UnraisableHookArgs") -> None:
        # Python drops an exception that is raised in a finaliser, of which h5py runs many.
        if isinstance(lost.exc_value, Stopped):
            send_again(lost.exc_value.number)
        else:
            report(lost)

    sys.unraisablehook = try_again
    try:
        with _handled(stop, lambda old: old in (signal.SIG_DFL, signal.default_int_handler)):
            yield
    finally:
        sys.unraisablehook = report
        if caught:  # Whatever a library made of it.
            raise Stopped(caught[0])


@contextmanager
def _handled(
    handler: Callable[[int, FrameType | None], None], replaces: Callable[[object], bool]
) -> Iterator[None]:
    is_main = threading.current_thread() is threading.main_thread()  # No other thread gets signals.
    old = {number: signal.getsignal(number) for number in _STOPS if is_main}
    old = {number: each for number, each in old.items() if replaces(each)}
    try:
        for number in old:
            signal.signal(number, handler)
        yield
    finally:
        for number, each in old.items():
            signal.signal(number, each)
