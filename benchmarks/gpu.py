"""On a machine with a GPU: run every GPU test, then time the CUDA engines beside Keras 3 on JAX and PyTorch.

It downloads nothing, and stops at its time limit with what it has. It exits with 1 if a test fails, if an
output differs from Keras's, or if a CUDA engine that is installed goes unmeasured.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from kerasimport import KerasImportError
from kerasimport.runtime.cuda.gpu import open_gpu
from kerasimport.runtime.ort.cuda import import_runtime

HERE = Path(__file__).resolve().parent
NAMES = ("mnist_cnn", "masked_bilstm", "wavenet", "transformer", "mobilenet_v2", "resnet50")
TOLERANCE = 1e-3  # Of the largest expected magnitude.
TARGETS = {1: 1.0, 64: 1.5}  # By batch size, the most that our time may be of the faster peer's.
ENVIRONMENT = {
    "JAX_DEFAULT_MATMUL_PRECISION": "highest",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
}
# For the peers alone: it would hide TF32 from the tests that our engines turn it off themselves.
WITHOUT_TF32 = {"NVIDIA_TF32_OVERRIDE": "0"}
ON_THE_CPU = {"CUDA_VISIBLE_DEVICES": "", "JAX_PLATFORMS": "cpu"}
Results = dict[tuple[str, int, str], dict[str, Any]]


class Job:
    """A process that is stopped, with its children, when its time is up or its block ends."""

    def __init__(self, *command: object, **variables: str) -> None:
        inherited = {name: value for name, value in os.environ.items() if name not in WITHOUT_TF32}
        environment = inherited | ENVIRONMENT | variables
        self._process = subprocess.Popen(list(map(str, command)), env=environment, start_new_session=True)

    def __enter__(self) -> "Job":
        return self

    def __exit__(self, *_: object) -> None:
        if self._process.poll() is None:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()

    def succeeds(self, seconds: float) -> bool:
        with self:
            try:
                return self._process.wait(max(seconds, 0)) == 0
            except subprocess.TimeoutExpired:
                print(f"\nStopped at the time limit: {self._process.args!r}")
                return False


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--models", type=Path, help="a folder that models.py has filled; needed where there is no Keras")
    add("--peer-python", default=sys.executable, help="the Python that has Keras 3, JAX and PyTorch")
    add("--only", nargs="+", choices=NAMES, default=NAMES, metavar="MODEL")
    add("--batches", nargs="+", type=int, default=list(TARGETS), metavar="ROWS")
    add("--seconds", type=float, default=580, help="the time limit")
    add("--no-tests", action="store_true")
    add("--cpu", action="store_true", help="rehearse without a GPU, on the stand-in and the CPU engines")
    return parser.parse_args()


def installed(python: str) -> set[str]:
    probe = "import importlib.util as u; print(*filter(u.find_spec, ('keras', 'jax', 'torch')))"
    return set(subprocess.check_output([python, "-c", probe], text=True).split())


def choose_engines(cpu: bool) -> list[str]:
    if cpu:
        return ["numpy", "onnxruntime"]
    try:
        gpu = open_gpu(None)
    except KerasImportError as error:
        sys.exit(str(error))
    name = gpu.cupy.cuda.runtime.getDeviceProperties(gpu.number)["name"].decode()
    print(f"{name}, CuPy {gpu.cupy.__version__}")
    try:
        import_runtime()
    except KerasImportError as error:
        print(f"Neither tested nor timed: {error}")
        return ["cuda"]
    return ["cuda", "onnxruntime-cuda"]


def start_tests(cpu: bool) -> Job:
    """Most of their time goes to CuPy's compiler, which several processes share out."""
    workers = min((os.cpu_count() or 1) // 2, 8)
    selection = ["-k", "standin" if cpu else "real_gpu", "-n", workers if workers > 1 else 0]
    return Job(
        sys.executable, "-m", "pytest", HERE.parent / "tests/runtime/cuda", "-q", "--tb=short", *selection
    )


def report(results: Results, engines: list[str], peers: list[str], options: argparse.Namespace) -> bool:
    """Print a Markdown table, and tell whether each engine gave Keras's outputs for every model."""
    print("\nMedian ms, from a numpy array to a numpy array, TF32 off" + ", ON THE CPU" * options.cpu)
    header = ["Model", "Batch", *engines, *peers, f"{engines[0]} / faster peer"]
    lines, complete = [header, ["---"] * len(header)], True
    for name in options.only:
        for batch in options.batches:
            found = {who: results.get((name, batch, who)) for who in engines + peers}
            times = {who: one["ms"] for who, one in found.items() if one and one["error"] <= TOLERANCE}
            cells = [
                f"{times[who]:.3f}"
                if who in times
                else f"WRONG by {one['error']:.1e}"
                if one
                else "not measured"
                for who, one in found.items()
            ]
            complete &= all(engine in times for engine in engines)
            lines.append([name, str(batch), *cells, verdict(times, engines[0], peers, batch)])
    print(*(f"| {' | '.join(line)} |" for line in lines), sep="\n")
    return complete


def verdict(times: dict[str, float], ours: str, peers: list[str], batch: int) -> str:
    if not peers or any(who not in times for who in (ours, *peers)):
        return ""
    ratio = times[ours] / min(times[peer] for peer in peers)
    return f"{ratio:.2f}" + (f", {'met' if ratio < TARGETS[batch] else 'missed'}" if batch in TARGETS else "")


def measure(options: argparse.Namespace, scratch: Path) -> bool:
    deadline = time.monotonic() + options.seconds
    engines, packages = choose_engines(options.cpu), installed(options.peer_python)
    backends = [backend for backend in ("jax", "torch") if {"keras", backend} <= packages]
    peers = [f"keras-{backend}" for backend in backends]
    if "torch" in packages and "keras" not in packages:
        peers.append("torch-twin")
    with ExitStack() as jobs:
        making = None
        if backends and not options.models:  # On the CPU, so that the expected outputs owe nothing to a GPU.
            command = (options.peer_python, HERE / "models.py", scratch, *options.only)
            backend = backends[-1]  # PyTorch if there is one: JAX takes minutes to compile the initialisers.
            making = jobs.enter_context(Job(*command, KERAS_BACKEND=backend, **ON_THE_CPU))
        passed = options.no_tests or start_tests(options.cpu).succeeds(options.seconds * 0.45)
        if not (options.models or (making and making.succeeds(deadline - time.monotonic()))):
            sys.exit(
                "No benchmark: Keras 3 did not build the models. Run models.py elsewhere, and pass --models."
            )
    (log := scratch / "results.jsonl").touch()
    for done, who in enumerate(contenders := engines + peers):
        print(f"Timing {who}", flush=True)
        python, variables = (sys.executable, {}) if who in engines else (options.peer_python, WITHOUT_TF32)
        settings = [
            who,
            options.models or scratch,
            log,
            "--models",
            *options.only,
            "--batches",
            *options.batches,
        ]
        job = Job(python, HERE / "gpu_timing.py", *settings, *["--cpu"] * options.cpu, **variables)
        # Each may take a double share of the time that is left, since compiling is most of JAX's.
        job.succeeds((deadline - time.monotonic()) * min(2 / (len(contenders) - done + 1), 1))
    rows = map(json.loads, log.read_text().splitlines())
    complete = report(
        {(row["model"], row["batch"], row["who"]): row for row in rows}, engines, peers, options
    )
    print("Tests:", "not run" if options.no_tests else "passed" if passed else "FAILED")
    return passed and complete


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(0 if measure(parse_arguments(), Path(folder)) else 1)
