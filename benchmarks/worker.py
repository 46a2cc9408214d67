"""Time one engine on one model, in a process of its own, and print the result as JSON.

Usage: python worker.py keras|numpy|onnxruntime MODEL DATA.npz SECONDS [ROWS...]
Without ROWS it makes one prediction and exits, which is what a cold start costs.
"""

import json
import statistics
import sys
import time

import numpy as np

TOLERANCE = 1e-4  # Of the largest expected magnitude.
WARM_UP_CALLS, FEWEST_CALLS = 2, 5


def open_keras(path):
    from tensorflow import keras

    return keras.models.load_model(path, compile=False).predict_on_batch


def open_numpy(path):
    import kerasimport

    return kerasimport.load(path).predict


def open_onnxruntime(path):
    import onnxruntime

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    name = session.get_inputs()[0].name
    return lambda x: session.run(None, {name: x})[0]


def checked(predict, x, expected):
    error = np.abs(predict(x) - expected[: len(x)]).max() / np.abs(expected).max()
    if not error <= TOLERANCE:
        sys.exit(f"The outputs are off by {error:.1e} of the largest.")


def median_seconds(call, seconds):
    for _ in range(WARM_UP_CALLS):
        call()
    times, end = [], time.perf_counter() + seconds
    while len(times) < FEWEST_CALLS or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main(engine, path, data, seconds, *batches):
    predict = {"keras": open_keras, "numpy": open_numpy, "onnxruntime": open_onnxruntime}[engine](path)
    with np.load(data) as arrays:
        inputs, expected = arrays["input_0"], arrays["output_0"]
    checked(predict, inputs[:1], expected)
    medians = {}
    for rows in map(int, batches):
        checked(predict, x := inputs[:rows], expected)
        medians[rows] = median_seconds(lambda x=x: predict(x), float(seconds))
    print(json.dumps(medians))


if __name__ == "__main__":
    main(*sys.argv[1:])
