"""How time and memory grow with a model's layers and weights, and what a refusal costs.

Each measurement runs in a process of its own: python benchmarks/loading.py [GROUP]...
"""

import gzip
import json
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import yaml


def chain(count: int, width: int) -> dict[str, Any]:
    """A functional model of Dense layers in a row."""
    first = {"name": "d0", "batch_input_shape": [None, width]}
    layers = [{"class_name": "InputLayer", "config": first, "inbound_nodes": []}]
    for n in range(count):
        config = {
            "name": f"d{n + 1}",
            "trainable": True,
            "units": width,
            "activation": "tanh",
            "use_bias": False,
        }
        layers.append({"class_name": "Dense", "config": config, "inbound_nodes": [[[f"d{n}", 0, 0, {}]]]})
    ends = {"input_layers": [["d0", 0, 0]], "output_layers": [[f"d{count}", 0, 0]]}
    return {"class_name": "Functional", "config": {"name": "chain", "layers": layers, **ends}}


def write_h5(count: int, width: int, path: Path) -> None:
    kernel = np.random.default_rng(0).standard_normal((width, width), "float32")
    with h5py.File(path, "w") as file:
        file.attrs.update(keras_version="2.15.0", model_config=json.dumps(chain(count, width)))
        weights, names = file.create_group("model_weights"), [f"d{n + 1}" for n in range(count)]
        for chunk, start in enumerate(range(0, count, 1000)):
            weights.attrs[f"layer_names{chunk}"] = names[start : start + 1000]
        for name in names:
            weights[f"{name}/kernel:0"] = kernel
            weights[name].attrs["weight_names"] = ["kernel:0"]


def write_keras(count: int, width: int, path: Path) -> None:
    kernel, inner = (
        np.random.default_rng(0).standard_normal((width, width), "float32"),
        path.with_name("inner"),
    )
    with h5py.File(inner, "w") as file:
        for n in range(count):
            file[f"layers/dense{f'_{n}' * bool(n)}/vars/0"] = kernel
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("metadata.json", '{"keras_version": "2.15.0"}')
        archive.writestr("config.json", json.dumps(chain(count, width)))
        archive.write(inner, "model.weights.h5")
    inner.unlink()


def write_long_config(path: Path) -> None:
    with h5py.File(path, "w") as file:
        file.attrs["model_config"] = " " * 300_000_000


def write_padding(path: Path) -> None:
    config = {"name": "pad", "batch_input_shape": [None, 2, 2, 1], "padding": [10**6, 10**6]}
    path.write_text(json.dumps([{"class_name": "ZeroPadding2D", "config": config}]))


def write_joined(kind: str, count: int, path: Path) -> None:
    """One layer that takes all of the model's inputs."""
    inputs = [{"name": f"x{n}", "batch_input_shape": [None, 4]} for n in range(count)]
    write_one_layer(kind, inputs, [x["name"] for x in inputs], {}, path)


def write_attention(kind: str, steps: int, width: int, path: Path) -> None:
    inputs = [{"name": "x", "batch_input_shape": [None, steps, width]}]
    write_one_layer(kind, inputs, ["x", "x"], {"use_scale": False}, path)


def write_multi_head(steps: int, path: Path) -> None:
    inputs = [{"name": "x", "batch_input_shape": [None, steps, 64]}]
    settings = {"num_heads": 4, "key_dim": 16, "use_bias": False}
    write_one_layer("MultiHeadAttention", inputs, ["x", "x"], settings, path)
    config, rng = path.read_text(), np.random.default_rng(0)
    shapes = dict.fromkeys(["query", "key", "value"], (64, 4, 16)) | {"attention_output": (4, 16, 64)}
    with h5py.File(path, "w") as file:
        file.attrs.update(keras_version="2.15.0", model_config=config)
        file.create_group("model_weights").attrs["layer_names"] = ["y"]
        for name, shape in shapes.items():
            file[f"model_weights/y/{name}/kernel:0"] = rng.standard_normal(shape, "float32") / 8
        file["model_weights/y"].attrs["weight_names"] = [f"{name}/kernel:0" for name in shapes]


def write_one_layer(
    kind: str, inputs: list[dict[str, Any]], operands: list[str], settings: dict[str, Any], path: Path
) -> None:
    layers = [{"class_name": "InputLayer", "config": x, "inbound_nodes": []} for x in inputs]
    call = [[name, 0, 0, {"use_causal_mask": True} if "Attention" in kind else {}] for name in operands]
    if kind == "MultiHeadAttention":
        call = [[operands[0], 0, 0, {"value": [operands[1], 0, 0], "use_causal_mask": True}]]
    layers.append({"class_name": kind, "config": {"name": "y", **settings}, "inbound_nodes": [call]})
    ends = {"input_layers": [[x["name"], 0, 0] for x in inputs], "output_layers": [["y", 0, 0]]}
    model = {"class_name": "Functional", "keras_version": "2.15.0", "config": {"layers": layers, **ends}}
    path.write_text(json.dumps(model))


def write_yaml(count: int, path: Path) -> None:
    """Its layers lack `trainable`, as InputLayers and those of a typed file do."""
    entry = yaml.safe_dump([{"class_name": "Dense", "config": {"name": "d%d", "units": 4}}])
    path.write_text("class_name: Sequential\nconfig:\n" + "".join(entry % n for n in range(count)))


WRITERS = {"h5": write_h5, "keras": write_keras}
CASES: dict[str, dict[str, Callable[[Path], object]]] = {
    "layers": {
        f"{kind}, {n:,} layers": partial(write, n, 4)
        for kind, write in WRITERS.items()
        for n in (1000, 10_000)
    },
    "weights": {
        f"{kind}, {n * 4} MB": partial(write, n, 1000) for kind, write in WRITERS.items() for n in (25, 250)
    },
    "inputs": {
        f"{kind}, {n:,} inputs": partial(write_joined, kind, n)
        for kind in ("Concatenate", "Add")
        for n in (500, 5000)
    },
    "attention": {
        f"{kind}, 10,000 steps": partial(write_attention, kind, 10_000, width)
        for kind, width in (("Attention", 64), ("AdditiveAttention", 8))
    }
    | {"MultiHeadAttention, 10,000 steps": partial(write_multi_head, 10_000)},
    "refusals": {
        "gzip of 8 GB": lambda path: path.write_bytes(gzip.compress(b" " * 8_000_000) * 1000),
        "300 MB config in HDF5": write_long_config,
        "200,000 layers": lambda path: path.write_text(json.dumps(chain(200_000, 4))),
        "60,000 layers in YAML": partial(write_yaml, 60_000),
        "padding of a million": write_padding,
    },
}


def print_peak() -> None:
    status = Path("/proc/self/status").read_text()  # Unlike ru_maxrss, it does not count the parent's peak.
    print(f"peak {int(status.partition('VmHWM:')[2].split()[0]) // 1000:5} MB", end="  ")


def measure(path: Path, further: bool) -> None:
    """Prints CPU seconds, which other work on the machine disturbs less than the clock."""
    import kerasimport

    def timed(label: str, step: Callable[[], Any]) -> Any:
        start = time.process_time()
        try:
            return step()
        finally:
            print(f"{label} {time.process_time() - start:5.2f} s", end="  ")

    try:
        model = timed("load", lambda: kerasimport.load(path))
    except kerasimport.KerasImportError as error:
        print(type(error).__name__, end="  ")
    print_peak()
    if further:
        arrays = [np.ones((1, *x.shape[1:])) for x in model.inputs.values()]
        timed("predict", lambda: model.predict(arrays))
        print_peak()
        timed("to_onnx", lambda: model.to_onnx(path.with_suffix(".onnx")))
    print()


def main(groups: list[str]) -> None:
    for group in groups or CASES:
        for name, write in CASES[group].items():
            with tempfile.TemporaryDirectory() as folder:
                write(path := Path(folder) / "model")
                print(f"{name:34}", end="", flush=True)
                subprocess.run([sys.executable, __file__, "--measure", group, path], check=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        measure(Path(sys.argv[3]), further=sys.argv[2] != "refusals")
    else:
        main(sys.argv[1:])
