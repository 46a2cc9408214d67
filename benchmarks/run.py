"""Measure kerasimport beside tf2onnx, Keras 2.15 and Keras 3 on JAX, and print the tables as Markdown.

Every timed engine has its outputs checked against Keras's. The peers run in environments of their own,
which are installed on first use. Each model's figures are saved as they come, for --resume.
"""

import argparse
import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import tables

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "fixtures"))

from rebuild import interpreter  # noqa: E402

MODELS = ("mnist_cnn", "resnet50", "mobilenet_v2", "masked_bilstm", "wavenet", "transformer")
TRACED = ("traced_transformer", "traced_tagger")  # SavedModels whose code nobody is given.
PARTS = ("convert", "writers", "predict", "start")
# The engine of each, and the ending of the file that it runs.
CONTENDERS = {
    "keras": ("keras", ".h5"),
    "jax": ("jax", ".h5"),
    "numpy": ("numpy", ".h5"),
    "tf2onnx": ("onnxruntime", ".peer.onnx"),
    "onnx": ("onnxruntime", ".onnx"),
}
PAUSE = 0.1  # Seconds between turns, in which the last engine's threads stop spinning.


class Bench:
    """This process imports nothing large before the conversions, as a child's peak memory starts at ours."""

    def __init__(self, args):
        self.args = args
        self.peer, self.variables = interpreter("k215", args.envs)
        del self.variables["PYTHONDONTWRITEBYTECODE"]  # Everyone starts with compiled bytecode.
        self.variables["KERAS_BACKEND"] = "jax"  # Only Keras 3 reads it.
        if missing := [name for name in args.models if not self.file(name, ".npz").exists()]:
            self.process(self.peer, HERE / "models.py", args.work, *missing)

    def file(self, name, ending):
        return self.args.work / f"{name}{'.saved' if name in TRACED and ending == '.h5' else ending}"

    @contextmanager
    def started(self, command, **streams):
        with tempfile.TemporaryFile("w+") as errors:
            child = subprocess.Popen(command, stderr=errors, env=self.variables, text=True, **streams)
            try:
                yield child
            finally:
                child.communicate()
                if child.returncode:
                    errors.seek(0)
                    sys.exit(f"{' '.join(map(str, command))} failed:\n{errors.read()[-2000:]}")

    def process(self, *command):
        """The seconds, peak megabytes and standard output of a whole process."""
        start = time.perf_counter()
        with self.started(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as child:
            out = child.stdout.read()
            _, child.returncode, usage = os.wait4(child.pid, 0)
            seconds = time.perf_counter() - start
        return seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6, out

    def whole_processes(self, *commands):
        """The median seconds and megabytes of each command. They take turns, so that noise hits all alike."""
        rounds = [[self.process(*command)[:2] for command in commands] for _ in range(self.args.repeats)]
        return [medians(runs) for runs in zip(*rounds, strict=True)]

    def worker(self, name, contender):
        engine, ending = CONTENDERS[contender]
        variant = {"keras": "k215", "jax": "k3"}.get(engine)
        python = interpreter(variant, self.args.envs)[0] if variant else sys.executable
        return python, HERE / "worker.py", engine, self.file(name, ending), self.file(name, ".npz")

    def converters(self, name):
        """tf2onnx's command, then ours without and with the check."""
        model, kind = self.file(name, ".h5"), "--saved-model" if name in TRACED else "--keras"
        theirs = self.peer, "-m", "tf2onnx.convert", kind, model, "--output", self.file(name, ".peer.onnx")
        ours = sys.executable, "-m", "kerasimport", "convert", model, "-o", self.file(name, ".onnx")
        return (*theirs, "--opset", "17"), (*ours, "--no-check"), ours

    def convert(self, name):
        commands, model = self.converters(name), self.file(name, ".h5")
        for command in commands if name == self.args.models[0] else commands[-1:]:
            self.process(*command)  # Warms the disk cache and the bytecode.
        figures = dict(zip(("tf2onnx", "plain", "checked"), self.whole_processes(*commands), strict=True))
        return figures | {
            "allowed": 4 * sum(f.stat().st_size for f in [model, *model.rglob("*")]) / 1e6 + 100
        }

    def writers(self, name):
        command, formats = (
            (sys.executable, HERE / "writing.py", self.file(name, ".h5")),
            ("onnx", *tables.WRITERS),
        )
        rounds = [[float(self.process(*command, to)[2]) for to in formats] for _ in range(self.args.repeats)]
        return dict(zip(formats, medians(rounds), strict=True))

    def predict(self, name):
        """Each contender's milliseconds at each batch size. All stay loaded, and take short turns."""
        theirs, ours, _ = self.converters(name)
        for command in [ours] + [theirs] * (not self.file(name, ".peer.onnx").exists()):
            self.process(*command)
        # Keras 3 cannot open a SavedModel.
        figures = {each: [] for each in CONTENDERS if each != "jax" or name not in TRACED}
        with ExitStack() as stack:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            workers = [
                stack.enter_context(self.started(self.worker(name, each), **pipes)) for each in figures
            ]
            for rows in tables.BATCHES:
                for worker in workers:  # Once all have answered, none is loading or compiling.
                    turn(worker, rows, 0)
                rounds = [[turn(w, rows, self.args.seconds) for w in workers] for _ in range(self.args.turns)]
                for times, milliseconds in zip(figures.values(), medians(rounds), strict=True):
                    times.append(milliseconds)
        figures["nodes"] = slow_nodes(self.file(name, ".onnx"))
        return figures | ({"sgemm": sgemm_gflops()} if name == "resnet50" else {})

    def start(self, name):
        commands = self.worker(name, "keras"), self.worker(name, "numpy")
        return [seconds for seconds, _ in self.whole_processes(*commands)]


def turn(worker, rows, seconds):
    time.sleep(PAUSE)
    print(rows, seconds, file=worker.stdin, flush=True)
    return float(worker.stdout.readline()) * 1e3


def medians(rounds):
    return [statistics.median(values) for values in zip(*rounds, strict=True)]


def slow_nodes(path):
    """How many Transposes an ONNX file has, and how many Loops and Scans."""
    import onnx

    kinds = [node.op_type for node in onnx.load(path).graph.node]
    return kinds.count("Transpose"), kinds.count("Loop") + kinds.count("Scan")


def sgemm_gflops(size=2048):
    import numpy as np
    from worker import median_seconds

    matrix = np.ones((size, size), "float32")
    return 2 * size**3 / median_seconds(lambda: matrix @ matrix, 2) / 1e9


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--models", nargs="+", choices=MODELS + TRACED, default=MODELS + TRACED)
    parser.add_argument("--repeats", type=int, default=3, help="processes per figure of a whole process")
    parser.add_argument("--turns", type=int, default=5, help="of each engine at each batch size")
    parser.add_argument("--seconds", type=float, default=0.25, help="of timed calls in a turn")
    parser.add_argument("--resume", action="store_true", help="measure only what the last run left undone")
    parser.add_argument(
        "--envs", type=Path, default=HERE.parent / ".venv-keras", help="where the peers are installed"
    )
    parser.add_argument(
        "--work", type=Path, default=HERE.parent / "build" / "benchmarks", help="where the models are kept"
    )
    args = parser.parse_args()
    bench, saved, began = Bench(args), args.work / "figures.json", time.perf_counter()
    figures = json.loads(saved.read_text()) if saved.exists() else {}
    figures = {part: kept for part, kept in figures.items() if args.resume or part not in args.parts}
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}\n")
    for part in [part for part in PARTS if part in args.parts]:
        names, done = args.models[:1] if part == "start" else args.models, figures.setdefault(part, {})
        for name in [name for name in names if name not in done]:
            done[name] = getattr(bench, part)(name)
            saved.write_text(json.dumps(figures))
            print(f"{time.perf_counter() - began:.0f} s: {part} {name}", file=sys.stderr)
        getattr(tables, part)({name: done[name] for name in names})


if __name__ == "__main__":
    main()
