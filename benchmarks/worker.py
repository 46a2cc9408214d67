"""Hold one engine with one model, in a process of its own, and time it on request.

Usage: python worker.py keras|jax|numpy|onnxruntime MODEL DATA.npz
Each line of input, `ROWS SECONDS`, is answered with the median seconds of a call. Without input it makes one
prediction and exits, which is what a cold start costs.
"""

import statistics
import sys
import time
from pathlib import Path

import numpy as np

TOLERANCE = 1e-4  # Of the largest expected magnitude.
WARM_UP_CALLS = 2


def open_keras(path):
    from tensorflow import keras

    return keras.models.load_model(path, compile=False).predict_on_batch


def open_jax(path):
    """Keras 3's own build of the model, with the file's weights, as one compiled function."""
    import jax
    from models import MODELS

    model = MODELS[Path(path).stem]()
    model.load_weights(path)
    for layer in model.layers:  # Keras 3.16 would end a mask at the first RNN, where 2.15 hands it on.
        layer.supports_masking |= type(layer).__name__ == "Bidirectional"
    state = [[v.value for v in part] for part in (model.trainable_variables, model.non_trainable_variables)]
    compiled = jax.jit(lambda state, x: model.stateless_call(*state, x)[0])
    return lambda x: np.asarray(compiled(state, x))


def open_numpy(path):
    import kerasimport

    return kerasimport.load(path).predict


def open_onnxruntime(path):
    import onnxruntime

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    name = session.get_inputs()[0].name
    return lambda x: session.run(None, {name: x})[0]


ENGINES = {"keras": open_keras, "jax": open_jax, "numpy": open_numpy, "onnxruntime": open_onnxruntime}


def checked(predict, x, expected):
    error = np.abs(predict(x) - expected[: len(x)]).max() / np.abs(expected).max()
    if not error <= TOLERANCE:
        sys.exit(f"The outputs are off by {error:.1e} of the largest.")


def median_seconds(call, seconds):
    times, end = [], time.perf_counter() + seconds
    while not times or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main(engine, path, data):
    predict = ENGINES[engine](path)
    with np.load(data) as arrays:
        inputs, expected = arrays["input_0"], arrays["output_0"]
    checked(predict, inputs[:1], expected)
    warm = set()
    for rows, seconds in map(str.split, sys.stdin):
        x = inputs[: int(rows)]
        for _ in range(WARM_UP_CALLS * (rows not in warm)):
            checked(predict, x, expected)
        warm.add(rows)
        print(median_seconds(lambda x=x: predict(x), float(seconds)), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
