"""Runs an ONNX file on OpenVINO, OpenCV or tract. It is a process of its own, since they may abort.

Usage: python runtime_worker.py RUNTIME MODEL FOLDER. Each line on stdin names the inputs and the outputs.
It then reads FOLDER/inputs.npz, writes FOLDER/outputs.npz, and answers with null or an error, as JSON.
"""

import json
import os
import sys
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Feed = dict[str, NDArray[Any]]
Run = Callable[[Feed, list[str]], Sequence[NDArray[Any]]]


def _openvino(path: str) -> Run:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # Or the import reports its use.
    import openvino

    # Some CPUs would get 16 bits by default.
    model = openvino.Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return lambda feed, _: list(model(feed).to_tuple())


def _opencv(path: str) -> Run:
    import cv2

    net = cv2.dnn.readNetFromONNX(path)

    def run(feed: Feed, outputs: list[str]) -> Sequence[NDArray[Any]]:
        for name, x in feed.items():
            net.setInput(x, name)
        return list(net.forward(outputs))

    return run


def _tract(path: str) -> Run:
    os.environ["RUST_BACKTRACE"] = "0"  # It would be part of each message.
    import tract

    @cache
    def prepared(*facts: str) -> Any:
        model = tract.onnx().load(path)
        for number, fact in enumerate(facts):
            model.set_input_fact(number, fact)
        for number in range(model.output_count()):
            model.set_output_fact(number, None)
        return model.into_model().into_runnable()

    def fact(x: NDArray[Any]) -> str:
        return ",".join(
            [*map(str, x.shape), "bool" if x.dtype == bool else f"{x.dtype.kind}{x.itemsize * 8}"]
        )

    return lambda feed, _: [y.to_numpy() for y in prepared(*map(fact, feed.values())).run([*feed.values()])]


RUNTIMES = {"openvino": _openvino, "opencv": _opencv, "tract": _tract}


def serve(runtime: str, path: str, folder: str) -> None:
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # The runtimes print their own remarks.
    run = None
    for line in sys.stdin:
        inputs, outputs = json.loads(line)
        try:
            run = run or RUNTIMES[runtime](path)
            with np.load(Path(folder, "inputs.npz")) as archive:
                results = run(dict(zip(inputs, archive.values(), strict=True)), outputs)
            np.savez(Path(folder, "outputs.npz"), *results, allow_pickle=False)
            print(json.dumps(None), file=answers)
        except Exception as error:  # Their errors share no base class.
            print(json.dumps(str(error) or type(error).__name__), file=answers)


if __name__ == "__main__":
    serve(*sys.argv[1:])
