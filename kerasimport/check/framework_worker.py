"""Runs an export in its real framework. This script is for a Python that may lack kerasimport.

Each line on stdin names a method of the framework's class. Its inputs and its arrays go through two files,
and its answer is a line of JSON.
"""

from __future__ import annotations

import json
import os
import runpy
import sys
from collections.abc import Callable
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


FRAMEWORKS = {"torch": InTorch}


def serve(name: str, path: str, inputs: str, outputs: str) -> None:
    """The first answer tells the framework's version."""
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # Frameworks print.
    import numpy as np

    framework = FRAMEWORKS[name]()
    print(json.dumps(framework.version), file=answers)
    framework.open(path)
    for line in sys.stdin:
        with np.load(inputs) as archive:
            arrays, facts = getattr(framework, line.strip())([archive[key] for key in archive.files])
        np.savez(outputs, *arrays)
        print(json.dumps(facts), file=answers)


if __name__ == "__main__":
    serve(*sys.argv[1:])
