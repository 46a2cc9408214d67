"""Measure kerasimport beside tf2onnx and Keras 2.15 on eight models, and print the tables as Markdown.

Every timed run has its outputs checked against Keras's. The peers run in an environment of their own,
which is installed on first use.
"""

import argparse
import collections
import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "fixtures"))

from rebuild import interpreter  # noqa: E402

MODELS = ("mnist_cnn", "resnet50", "mobilenet_v2", "masked_bilstm", "wavenet", "transformer")
TRACED = ("traced_transformer", "traced_tagger")  # SavedModels whose code nobody is given.
BATCHES = ("1", "16")
PARTS = ("convert", "writers", "onnx", "executor", "start")
WRITERS = {"keras": "Keras 3", "torch": "PyTorch"}  # Beside ONNX.
RESNET50_GFLOP = 7.72  # Two for each multiply-add of one row's convolutions and Dense.


class Bench:
    """This process imports nothing large before the conversions, as a child's peak memory starts at ours."""

    def __init__(self, args):
        self.models, self.folder, self.repeats, self.seconds = (
            args.models,
            args.work,
            args.repeats,
            args.seconds,
        )
        self.peer, self.variables = interpreter("k215", args.envs)
        del self.variables["PYTHONDONTWRITEBYTECODE"]  # Everyone starts with compiled bytecode.
        if missing := [name for name in self.models if not self.file(name, ".npz").exists()]:
            self.process(self.peer, HERE / "models.py", self.folder, *missing)

    def file(self, name, ending):
        return self.folder / f"{name}{'.saved' if name in TRACED and ending == '.h5' else ending}"

    def process(self, *command):
        """The seconds, peak megabytes and standard output of a whole process."""
        with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
            start = time.perf_counter()
            child = subprocess.Popen(command, stdout=out, stderr=errors, env=self.variables)
            _, child.returncode, usage = os.wait4(child.pid, 0)
            seconds = time.perf_counter() - start
            out.seek(0), errors.seek(0)
            if child.returncode:
                sys.exit(f"{' '.join(map(str, command))} failed:\n{errors.read()[-2000:]}")
            return seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6, out.read()

    def whole_processes(self, *commands):
        """The median seconds and megabytes of each command. They take turns, so that noise hits all alike."""
        rounds = [[self.process(*command)[:2] for command in commands] for _ in range(self.repeats)]
        return [
            [statistics.median(values) for values in zip(*runs, strict=True)]
            for runs in zip(*rounds, strict=True)
        ]

    def worker(self, engine, name, ending, *batches):
        python = self.peer if engine == "keras" else sys.executable
        return (
            python,
            HERE / "worker.py",
            engine,
            self.file(name, ending),
            self.file(name, ".npz"),
            str(self.seconds),
            *batches,
        )

    def milliseconds(self, name, *engines):
        """For each (engine, file ending), the median over the rounds at each batch size."""
        commands = [self.worker(engine, name, ending, *BATCHES) for engine, ending in engines]
        rounds = [
            [json.loads(self.process(*command)[2]) for command in commands] for _ in range(self.repeats)
        ]
        return [
            [statistics.median(run[rows] for run in runs) * 1e3 for rows in BATCHES]
            for runs in zip(*rounds, strict=True)
        ]

    def converters(self, name):
        model = self.file(name, ".h5")
        ours = sys.executable, "-m", "kerasimport", "convert", model, "-o", self.file(name, ".onnx")
        theirs = (
            self.peer,
            "-m",
            "tf2onnx.convert",
            "--saved-model" if name in TRACED else "--keras",
            model,
            "--output",
            self.file(name, ".peer.onnx"),
        )
        return (*theirs, "--opset", "17"), (*ours, "--no-check"), ours

    def convert(self):
        for command in self.converters(self.models[0]):  # Warms the disk cache and the bytecode.
            self.process(*command)
        rows = []
        for name in self.models:
            (peer, peer_peak), (plain, peak), (checked, _) = self.whole_processes(*self.converters(name))
            model = self.file(name, ".h5")
            allowed = 4 * sum(file.stat().st_size for file in [model, *model.rglob("*")]) / 1e6 + 100
            rows.append([name, peer, plain, peer / plain, checked, peer / checked, peer_peak, peak, allowed])
        heads = (
            "tf2onnx s",
            "`--no-check` s",
            "×",
            "checked s",
            "×",
            "tf2onnx MB",
            "`--no-check` MB",
            "allowed MB",
        )
        table("Converting", heads, rows)

    def writers(self):
        rows = []
        for name in self.models:
            command = sys.executable, HERE / "writing.py", self.file(name, ".h5")
            rounds = [
                [float(self.process(*command, to)[2]) for to in ("onnx", *WRITERS)]
                for _ in range(self.repeats)
            ]
            onnx, *others = map(statistics.median, zip(*rounds, strict=True))
            rows.append([name, onnx, *(value for seconds in others for value in (seconds, seconds / onnx))])
        heads = [head for title in WRITERS.values() for head in (f"{title} s", "× ONNX's time")]
        table("Writing other formats", ("ONNX s", *heads), rows)

    def onnx(self):
        import onnx

        rows = []
        for name in self.models:
            theirs, ours, _ = self.converters(name)
            for command in [ours] + [theirs] * (not self.file(name, ".peer.onnx").exists()):
                self.process(*command)
            peer, own = self.milliseconds(name, ("onnxruntime", ".peer.onnx"), ("onnxruntime", ".onnx"))
            nodes = collections.Counter(
                node.op_type for node in onnx.load(self.file(name, ".onnx")).graph.node
            )
            rows.append([name, *compared(peer, own), nodes["Transpose"], nodes["Loop"] + nodes["Scan"]])
        heads = *batch_heads("tf2onnx", "ours"), "Transposes", "Loops and Scans"
        table("The exported file on ONNX Runtime", heads, rows)

    def executor(self):
        rows, resnet = [], None
        for name in self.models:
            self.process(*self.converters(name)[1])
            keras, own, runtime = self.milliseconds(
                name, ("keras", ".h5"), ("numpy", ".h5"), ("onnxruntime", ".onnx")
            )
            rows.append([name, *compared(keras, own), *(a / b for a, b in zip(own, runtime, strict=True))])
            resnet = own if name == "resnet50" else resnet
        table(
            "The numpy executor",
            (*batch_heads("Keras", "ours"), *(f"× ONNX Runtime's time, batch {n}" for n in BATCHES)),
            rows,
        )
        if resnet:
            peak = sgemm_gflops()
            shares = [
                f"{RESNET50_GFLOP * int(n) / ms * 1e3 / peak:.0%} at batch {n}"
                for n, ms in zip(BATCHES, resnet, strict=True)
            ]
            print(
                f"ResNet50 reaches {' and '.join(shares)} of the machine's sgemm rate, {peak:.0f} GFLOP/s.\n"
            )

    def start(self):
        name = self.models[0]
        (keras, _), (own, _) = self.whole_processes(
            *(self.worker(engine, name, ".h5") for engine in ("keras", "numpy"))
        )
        table("Cold start", ("Keras s", "ours s", "×"), [[name, keras, own, keras / own]])


def batch_heads(peer, own):
    return [head for rows in BATCHES for head in (f"{peer} ms, batch {rows}", f"{own} ms", "×")]


def compared(peer, own):
    return [value for theirs, ours in zip(peer, own, strict=True) for value in (theirs, ours, theirs / ours)]


def table(title, heads, rows):
    if len(rows) > 1:
        columns = zip(heads, list(zip(*rows, strict=True))[1:], strict=True)
        rows = [
            *rows,
            [
                "**geometric mean**",
                *(statistics.geometric_mean(c) if h[0] == "×" else "" for h, c in columns),
            ],
        ]
    lines = [["Model", *heads], ["---"] + ["--:"] * len(heads), *rows]
    text = [
        [
            f"{cell:.{0 if cell >= 100 else 1 if cell >= 10 else 2 if cell >= 0.1 else 3}f}"
            if isinstance(cell, float)
            else str(cell)
            for cell in line
        ]
        for line in lines
    ]
    print(f"## {title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in text), flush=True)


def sgemm_gflops(size=2048):
    import numpy as np
    from worker import median_seconds

    matrix = np.ones((size, size), "float32")
    return 2 * size**3 / median_seconds(lambda: matrix @ matrix, 2) / 1e9


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--models", nargs="+", choices=MODELS + TRACED, default=MODELS + TRACED)
    parser.add_argument("--repeats", type=int, default=3, help="processes per figure")
    parser.add_argument(
        "--seconds", type=float, default=1.0, help="of timed calls per process and batch size"
    )
    parser.add_argument(
        "--envs", type=Path, default=HERE.parent / ".venv-keras", help="where the peers are installed"
    )
    parser.add_argument(
        "--work", type=Path, default=HERE.parent / "build" / "benchmarks", help="where the models are kept"
    )
    args = parser.parse_args()
    bench = Bench(args)
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}\n")
    for part in PARTS:
        if part in args.parts:
            getattr(bench, part)()


if __name__ == "__main__":
    main()
