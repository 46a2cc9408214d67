"""The `kerasimport` command, and `python -m kerasimport`. Most runs are short, so the start counts."""

import gc
import os

_CYCLES_BEFORE_SLEEP = "20"  # As a power of two.


def run() -> None:
    # By default OpenBLAS's idle threads spin for most of the start, and take cycles from this one.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", _CYCLES_BEFORE_SLEEP)
    gc.set_threshold(1_000_000)
    from kerasimport.cli import main

    try:
        main(prog_name="kerasimport")
    finally:
        gc.freeze()  # Spares the collection at exit.


if __name__ == "__main__":
    run()
