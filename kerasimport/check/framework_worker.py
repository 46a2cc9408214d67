"""Runs an export in its real framework. This script is for a Python that may lack kerasimport.

Each line on stdin names a method of the framework's class. Its inputs and its arrays go through two files,
and its answer is a line of JSON.
"""

from __future__ import annotations

import json
import os
import runpy
import sys
import zipfile
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

# As `heads_of` calls them.
_ACTIVATIONS = {name: name for name in ("softmax", "sigmoid", "tanh", "softsign", "relu", "argmax", "argmin")}
_ACTIVATIONS |= {"hardsigmoid": "hard_sigmoid", "clamp": "clip", "relu6": "clip"}
_KEEP_ELEMENTS = ("reshape", "flatten", "unflatten", "squeeze", "permute", "transpose", "to", "long", "int")


class InTorch:
    """Each method gives arrays, and plain data to go with them."""

    def __init__(self) -> None:
        import safetensors  # noqa: F401
        import torch

        self.torch, self.version = torch, f"PyTorch {torch.__version__}"
        self.has_doubles = True

    def open(self, path: str) -> None:
        self.module = runpy.run_path(path)["load"]()

    def outputs(self, inputs: list[Any]) -> tuple[list[Any], object]:
        return [y.detach().numpy() for y in self._run(inputs)], None

    def every_tensor(self, inputs: list[Any]) -> tuple[list[Any], object]:
        tensors = []
        with self._watching(lambda name, x, y: tensors.append(y)):
            self._run(inputs)
        return inputs + [y.detach().numpy() for y in tensors], None

    def before_activations(self, inputs: list[Any]) -> tuple[list[Any], object]:
        def note(name: str, x: Any, y: Any) -> None:
            earlier = getattr(x, "before", None)
            if name.startswith("arg") and name in _ACTIVATIONS and earlier:
                y.before = [name, *earlier[0]], earlier[1]
            elif name in _ACTIVATIONS:
                y.before = [_ACTIVATIONS[name]], x
            elif name in _KEEP_ELEMENTS:
                y.before = earlier

        with self._watching(note):
            outputs = self._run(inputs)
        found = {number: y.before for number, y in enumerate(outputs) if getattr(y, "before", None)}
        arrays = [x.detach().numpy() for _, x in found.values()]
        return arrays, [[number, functions] for number, (functions, _) in found.items()]

    def _run(self, inputs: list[Any]) -> list[Any]:
        has_states = "return_states" in (self.module.forward.__kwdefaults__ or ())
        with self.torch.no_grad():
            tensors = map(self.torch.from_numpy, inputs)
            y, states = (
                self.module(*tensors, return_states=True) if has_states else (self.module(*tensors), ())
            )
        return [*(y if isinstance(y, tuple) else [y]), *states]

    def _watching(self, note: Callable[[str, Any, Any], None]) -> Any:
        """A block in which `note` gets each function's name, its first operand and each of its results."""
        torch = self.torch

        def call(_mode: object, function: Any, _types: object, args: Any = (), kwargs: Any = None) -> Any:
            result = function(*args, **kwargs or {})
            for y in result if isinstance(result, tuple) else [result]:
                if args and isinstance(y, torch.Tensor):
                    note(function.__name__, args[0], y)
            return result

        return type("Watcher", (torch.overrides.TorchFunctionMode,), {"__torch_function__": call})()


class InKeras:
    """On the backend that Keras is set to. Its default is TensorFlow, which need not be installed."""

    def __init__(self) -> None:
        if not find_spec("tensorflow"):
            os.environ.setdefault("KERAS_BACKEND", "jax" if find_spec("jax") else "torch")
        import keras

        if int(keras.__version__.split(".")[0]) < 3:
            raise ImportError(f"it has Keras {keras.__version__}")
        self.keras, self.version = keras, f"Keras {keras.__version__} on {keras.backend.backend()}"
        self.has_doubles = keras.backend.backend() == "tensorflow"

    def open(self, path: str) -> None:
        self.model = self.keras.saving.load_model(path, safe_mode=True)
        with zipfile.ZipFile(path) as archive:
            paths = json.loads(archive.read("metadata.json"))["kerasimport_states"]
        self.states = [self._state(*each.split("/")) for each in paths]

    def outputs(self, inputs: list[Any]) -> tuple[list[Any], object]:
        outputs = self._run(self.model, inputs)
        return outputs + [state.numpy() for state in self.states], None

    def every_tensor(self, inputs: list[Any]) -> tuple[list[Any], object]:
        tensors = self.keras.tree.flatten([layer.output for layer in self.model.layers[len(inputs) :]])
        return inputs + self._run(self.keras.Model(self.model.inputs, tensors), inputs), None

    def before_activations(self, inputs: list[Any]) -> tuple[list[Any], object]:
        """As far as they are the settings of layers that only give an output."""
        found = {}
        for number, y in enumerate(self.model.outputs):
            layer = y._keras_history.operation
            name = getattr(vars(layer).get("activation"), "__name__", "")
            if name in _ACTIVATIONS and not any(node.outputs for node in layer._outbound_nodes):
                found[number] = layer, layer.activation, name
        for layer, _, _ in found.values():
            layer.activation = self.keras.activations.linear
        outputs = self._run(self.keras.Model(self.model.inputs, self.model.outputs), inputs)
        for layer, activation, _ in found.values():
            layer.activation = activation
        return [outputs[number] for number in found], [[number, [each[2]]] for number, each in found.items()]

    def _run(self, model: Any, arrays: list[Any]) -> list[Any]:
        keras, count = self.keras, len(model.inputs)
        inputs = [x.astype(object) if x.dtype.kind == "U" else x for x in arrays[:count]]
        for state, value in zip(self.states, arrays[count:], strict=False):
            state.assign(value)
        x = (
            inputs[0]
            if isinstance(model, keras.Sequential)
            else keras.tree.pack_sequence_as(model.input, inputs)
        )
        outputs = keras.tree.flatten(model(x, training=False) if self.states else model.predict_on_batch(x))
        outputs = [y if hasattr(y, "astype") else keras.ops.convert_to_numpy(y) for y in outputs]
        return [
            keras.tree.map_structure(bytes.decode, y.tolist()) if y.dtype == object else y for y in outputs
        ]

    def _state(self, *names: str) -> Any:
        layer = self.model
        for name in names[:-1]:
            parts = getattr(layer, "layers", None) or [layer.forward_layer, layer.backward_layer]
            layer = next(part for part in parts if part.name == name)
        return self.keras.tree.flatten(layer.states)[int(names[-1].removeprefix("state_"))]


FRAMEWORKS: dict[str, Callable[[], InKeras | InTorch]] = {"keras": InKeras, "torch": InTorch}


def serve(name: str, path: str, inputs: str, outputs: str) -> None:
    """The first answer tells the framework's version, and whether it computes in float64."""
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # Frameworks print.
    import numpy as np

    framework = FRAMEWORKS[name]()
    print(json.dumps([framework.version, framework.has_doubles]), file=answers)
    framework.open(path)
    for line in sys.stdin:
        with np.load(inputs) as archive:
            arrays, facts = getattr(framework, line.strip())([archive[key] for key in archive.files])
        np.savez(outputs, *arrays)
        print(json.dumps(facts), file=answers)


if __name__ == "__main__":
    serve(*sys.argv[1:])
