"""An imported model."""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from kerasimport.engines import Runner, open_runner
from kerasimport.errors import DataError, UsageError
from kerasimport.feeding import arrange
from kerasimport.importer.info import LayerInfo, Origin
from kerasimport.ir import Graph, NDArray, Tensor, TensorType
from kerasimport.ir.network import Network
from kerasimport.ir.rows import rows_interact
from kerasimport.passes import bind_weights, optimize


class Model:
    """A Keras model that needs no Keras. `kerasimport.load` makes one.

    It never changes, so it can be pickled, and called from several threads at once.

    Attributes:
        layers: Every layer but the InputLayers, each followed by the layers inside it.
        warnings: What the import had to guess, ignore or approximate.
    """

    def __init__(
        self,
        network: Network,
        weights: dict[str, NDArray] | None,
        layers: Sequence[LayerInfo],
        origin: Origin,
        warnings: Sequence[str] = (),
    ) -> None:
        self.layers = list(layers)
        self.warnings = list(warnings)
        self._network, self._weights, self._origin = network, weights, origin
        self._runners: dict[object, Runner] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self._network, self._weights, self.layers, self._origin, self.warnings)

    def __repr__(self) -> str:
        return f"<Model of {len(self.layers)} layers, from {self._origin.writer.release}>"

    @property
    def inputs(self) -> dict[str, TensorType]:
        """Each input's dtype and shape, by name, in Keras's order."""
        return {name: x.type for name, x in self._network.inputs.items()}

    @property
    def outputs(self) -> dict[str, TensorType]:
        return {name: y.type for name, y in self._network.outputs.items()}

    @property
    def rows_interact(self) -> bool:
        """Whether a row's result depends on the other rows, so that a batch must not be split."""
        return bool(self._network.states) or rows_interact(self._network.graph())

    def predict(
        self,
        x: Any,
        *,
        engine: str = "numpy",
        threads: int | None = None,
        device: int | None = None,
        precision: str | None = None,
    ) -> Any:
        """Run the model on an array, a list or a dict of arrays. Gives one array, or a list in Keras's order.

        Args:
            engine: "numpy", "cuda", "onnxruntime" or "onnxruntime-cuda".
            threads: The most CPU threads to use.
            device: The GPU's number.
            precision: "tf32" or "float16" trades digits for speed on a GPU.
        """
        outputs = self._run(x, None, engine, threads=threads, device=device, precision=precision)
        return outputs[0] if len(outputs) == 1 else outputs

    def activations(
        self, x: Any, layers: Sequence[str] | None = None, *, engine: str = "numpy", **options: Any
    ) -> dict[str, Any]:
        """The output of every layer, or of `layers`, by name. Further outputs are `name:1`, `name:2`."""
        names = tuple(
            self._network.activations if layers is None else [layers] if isinstance(layers, str) else layers
        )
        for name in names:
            if name not in self._network.activations:
                raise UsageError(f"The model has no layer {name!r}. `kerasimport inspect` lists its layers.")
        return dict(zip(names, self._run(x, names, engine, **options), strict=True))

    def to_onnx(self, path: str | os.PathLike[str], *, opset: int = 17) -> None:
        """Write the model as an ONNX file, which appears whole or not at all."""
        from pathlib import Path

        from kerasimport.export import export
        from kerasimport.files import staged

        network = self._network
        names = [*network.outputs, *(f"{name}_next" for name in network.states)]
        with staged(Path(path), sources=self._origin.files) as scratch:
            export(self._graph(), names, opset).save(scratch)

    def _graph(self, outputs: Sequence[Tensor] | None = None) -> Graph:
        """The optimised graph from the inputs and states to `outputs`, with the weights in it."""
        if self._weights is None:
            raise DataError(
                f"{self._origin.label} holds an architecture but no weights. Pass them with --weights FILE, "
                "or weights=FILE."
            )
        return optimize(bind_weights(self._network.graph(outputs), self._weights))

    def _run(self, x: Any, layers: tuple[str, ...] | None, engine: str, **options: Any) -> list[Any]:
        network, key = self._network, (layers, engine, *sorted(options.items()))
        with self._lock:
            if key not in self._runners:
                wanted = (
                    network.outputs.values()
                    if layers is None
                    else map(network.activations.__getitem__, layers)
                )
                self._runners[key] = open_runner(self._graph(list(wanted)), engine, **options)
        runner = self._runners[key]
        arrays = arrange(x, self.inputs, runner.as_array)
        return runner([*arrays, *zero_states(network, arrays)])


def zero_states(network: Network, inputs: Sequence[Any]) -> list[NDArray]:
    """The states that a stateful model starts from, for a call with these inputs."""
    from kerasimport.passes.specialize import bind_sizes, resolve

    sizes = bind_sizes(list(network.inputs.values()), [x.shape for x in inputs]) if network.states else {}
    return [np.zeros(resolve(state.shape, sizes), state.dtype) for state in network.states.values()]
