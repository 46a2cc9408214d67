"""Times one contender for gpu.py, in a process of its own, and appends a line of JSON for each result."""

import argparse
import json
import os
import statistics
import sys
import time
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

Predict = Callable[[Any], Any]
WARM_UP, FEWEST_RUNS, SECONDS = 3, 5, 0.3


def open_engine(engine: str, path: Path) -> Predict:
    import kerasimport

    return partial(kerasimport.load(path).predict, engine=engine)


def open_keras(path: Path) -> Predict:
    """Built again, since Keras 3 cannot load every model that Keras 2 has saved."""
    from models import MODELS

    model = MODELS[path.stem]()
    model.load_weights(path)
    return model.predict_on_batch


def opener(who: str, cpu: bool) -> Callable[[Path], Predict]:
    if who.startswith("keras-"):
        os.environ["KERAS_BACKEND"] = who.removeprefix("keras-")
    if who == "keras-jax":
        import jax

        on_gpu = jax.default_backend() == "gpu"
    elif "torch" in who:
        import torch

        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
        torch.backends.cudnn.benchmark = True
        torch.set_grad_enabled(False)
        on_gpu = torch.cuda.is_available()
    else:
        return partial(open_engine, who)
    if not (on_gpu or cpu):
        sys.exit(f"{who} sees no GPU, so it is not timed.")
    if who == "torch-twin":
        from gpu_twin import Twin

        return partial(Twin, device="cuda" if on_gpu else "cpu")
    return open_keras


def measure(predict: Predict, stored: Path, batch: int) -> dict[str, float]:
    with np.load(stored) as arrays:
        rows = np.arange(batch) % len(arrays["input_0"])
        x, expected = arrays["input_0"][rows], arrays["output_0"][rows]
    for _ in range(WARM_UP):
        predict(x)
    times: list[float] = []
    while len(times) < FEWEST_RUNS or sum(times) < SECONDS:
        start = time.perf_counter()
        y = np.asarray(predict(x))
        times.append(time.perf_counter() - start)
    error = np.abs(y - expected).max() / np.abs(expected).max()
    return {"ms": 1000 * statistics.median(times), "error": float(error)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("who")
    parser.add_argument("folder", type=Path)
    parser.add_argument("log", type=Path)
    parser.add_argument("--models", nargs="+", required=True)
    parser.add_argument("--batches", nargs="+", type=int, required=True)
    parser.add_argument("--cpu", action="store_true")
    options = parser.parse_args()
    open_model = opener(options.who, options.cpu)
    with options.log.open("a") as log:
        for name in options.models:
            try:
                predict = open_model(options.folder / f"{name}.h5")
                for batch in options.batches:
                    result = measure(predict, options.folder / f"{name}.npz", batch)
                    row = {"who": options.who, "model": name, "batch": batch}
                    print(json.dumps(row | result), file=log, flush=True)
            except Exception:  # Time on a GPU is scarce, so one failure must not cost the other models.
                traceback.print_exc()


if __name__ == "__main__":
    main()
