"""Runs a model in the real Keras, 1.2 to 3. `recording.py` starts it in the user's interpreter.

It must run on Python 3.6, and imports nothing of kerasimport. Its files lie in the working folder.
"""

import importlib
import inspect
import json
import re
import sys
from collections import Counter
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from kerasimport.ir import NDArray

_IDLE = ("fit", "train_on", "save", "load_weights", "export", "evaluate")


def import_keras(packages: "list[str]") -> ModuleType:
    reasons = []
    for package in packages:
        try:
            return importlib.import_module(package)
        except ImportError as error:
            reasons.append(f"{package}: {error}")
    raise ImportError("; ".join(reasons))


def run_source(keras: ModuleType, steps: "list[tuple[list[str], str]]") -> "dict[str, Any]":
    """The names that the statements bind. One that fails stops no other, and none trains or saves a model."""
    modules: dict[str, ModuleType] = {}
    failures: list[str] = []
    classes = [keras.models.Model, keras.models.Sequential]
    methods = [
        (cls, name, vars(cls).get(name)) for cls in classes for name in dir(cls) if name.startswith(_IDLE)
    ]
    for cls, name, _ in methods:
        setattr(cls, name, lambda *args, **kwargs: None)
    for path, statement in steps:
        module = modules.setdefault("/".join(path), ModuleType(path[-1]))
        for count in range(1, len(path) + 1):
            sys.modules.setdefault(".".join(path[-count:]), module)
        try:
            exec(statement, vars(module))
        except (Exception, SystemExit) as error:
            failures.append(f"{statement.splitlines()[0]:.80}  failed: {error!r:.200}")
    for cls, name, method in methods:
        delattr(cls, name) if method is None else setattr(cls, name, method)
    names = {name: value for module in modules.values() for name, value in vars(module).items()}
    return {**names, "__failures__": failures}


def build_model(build: str, names: "dict[str, Any]", path: str, inputs: "list[NDArray]") -> Any:
    try:
        model = eval(build, names)
    except NameError as error:
        hint = (
            "Give --build an expression that makes the model from the source's classes and functions alone."
        )
        raise NameError("\n".join([f"{error}. {hint}", *names.get("__failures__", [])[-4:]])) from None
    if not getattr(model, "built", True) or not model.weights:
        model.predict(inputs if len(inputs) > 1 else inputs[0], verbose=0)
    model.load_weights(re.sub(r"\.(index|data-\d+-of-\d+)$", "", path))
    return model


def load_model(keras: ModuleType, path: str, weights: "str | None", names: "dict[str, Any]") -> Any:
    own = {name: value for name, value in names.items() if not name.startswith("__")}
    custom = {"custom_objects": own} if own else {}
    if path.endswith(".json"):
        model = keras.models.model_from_json(Path(path).read_text(encoding="utf-8"), **custom)
    elif path.endswith((".yaml", ".yml")):
        model = keras.models.model_from_yaml(Path(path).read_text(encoding="utf-8"), **custom)
    else:
        accepted = inspect.signature(keras.models.load_model).parameters
        unchecked = {key: False for key in ("compile", "safe_mode") if key in accepted}
        model = keras.models.load_model(path, **unchecked, **custom)
    if weights:
        model.load_weights(weights)
    return model


def flatten(value: object) -> "list[object]":
    if isinstance(value, dict):
        value = [value[key] for key in sorted(value)]
    if isinstance(value, (list, tuple)):
        return [leaf for item in value for leaf in flatten(item)]
    return [] if value is None else [value]


def layer_outputs(model: Any) -> "dict[str, object]":
    """The tensors of the layers that this model calls once, by kerasimport's names for them."""
    graph: Any = next(
        each
        for each in (getattr(model, "_functional", None), model, getattr(model, "model", None))
        if getattr(each, "_nodes_by_depth", None) or getattr(each, "nodes_by_depth", None)
    )
    depths = getattr(graph, "_nodes_by_depth", None) or graph.nodes_by_depth
    calls = [
        (node.operation if hasattr(node, "operation") else node.outbound_layer, flatten(node.output_tensors))
        for depth in sorted(depths, reverse=True)
        for node in depths[depth]
    ]
    counts = Counter(layer.name for layer, _ in calls)
    return {
        f"{layer.name}:{number}" if number else layer.name: tensor
        for layer, tensors in calls
        if counts[layer.name] == 1
        for number, tensor in enumerate(tensors)
    }


def predict(model: Any, inputs: "list[NDArray]") -> "list[NDArray]":
    for layer in model.layers:
        if getattr(layer, "stateful", False) and hasattr(layer, "reset_states"):
            layer.reset_states()
    results = model.predict(inputs if len(inputs) > 1 else inputs[0], batch_size=len(inputs[0]), verbose=0)
    return [plain(np.asarray(y)) for y in flatten(results)]


def plain(array: "NDArray") -> "NDArray":
    """An array that any numpy reads back without pickle."""
    if array.dtype.kind in "OS":
        texts = [item.decode() if isinstance(item, bytes) else item for item in array.flat]
        return np.array(texts, dtype=str).reshape(array.shape)
    return array.astype("float32") if array.dtype.name == "bfloat16" else array


def main() -> None:
    job = json.loads(Path("job.json").read_text(encoding="utf-8"))
    keras = import_keras(job["packages"])
    if hasattr(getattr(keras, "config", None), "enable_unsafe_deserialization"):
        keras.config.enable_unsafe_deserialization()
    with np.load("inputs.npz") as archive:
        inputs = [archive[f"arr_{number}"] for number in range(len(archive.files))]
    inputs = [importlib.import_module("tensorflow").constant(x) if x.dtype.kind == "U" else x for x in inputs]
    names = run_source(keras, job["steps"]) if job["steps"] else {}
    if job["build"]:
        model = build_model(job["build"], names, job["weights"] or job["model"], inputs)
    else:
        model = load_model(keras, job["model"], job["weights"], names)
    is_keyed = bool(getattr(model, "inputs", None)) and any(
        isinstance(getattr(model, name, None), dict) for name in ("_nested_inputs", "_inputs_struct")
    )
    outputs = predict(keras.models.Model(model.inputs, model.outputs) if is_keyed else model, inputs)
    tensors, activations, warnings = {}, [], []
    try:
        if job["layers"]:
            tensors = {name: y for name, y in layer_outputs(model).items() if name in job["layers"]}
        if tensors:
            activations = predict(keras.models.Model(model.inputs, list(tensors.values())), inputs)
    except Exception as error:  # The outputs are worth having without them.
        tensors = {}
        warnings.append(f"Keras gave no activations ({type(error).__name__}: {error!s:.200}).")
    np.savez("results.npz", *outputs, *activations)
    version = getattr(keras, "version", None)
    version = version() if callable(version) else getattr(keras, "__version__", None)
    facts = {
        "version": version or importlib.import_module("tensorflow").__version__,
        "backend": keras.backend.backend(),
        "outputs": len(outputs),
        "layers": list(tensors),
        "warnings": warnings,
    }
    Path("facts.json").write_text(json.dumps(facts), encoding="utf-8")


if __name__ == "__main__":
    try:
        main()
    except Exception as error:
        Path("failure.txt").write_text(f"{type(error).__name__}: {error}", encoding="utf-8")
        raise
