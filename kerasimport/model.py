"""An imported model. What only some calls need is imported there, to keep the start quick."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from numpy.typing import DTypeLike

from kerasimport.errors import DataError, UsageError
from kerasimport.importer.info import LayerInfo, Origin
from kerasimport.ir import Graph, NDArray, Tensor, TensorType
from kerasimport.ir.network import Network
from kerasimport.ir.rows import rows_interact
from kerasimport.passes import bind_weights, optimize
from kerasimport.runtime.distributed import holds_dask, predict_lazily
from kerasimport.runtime.engines import Runner, open_runner, with_device
from kerasimport.runtime.feeding import arrange, zero_states
from kerasimport.support.forks import ProcessLock, holds_off_forks

if TYPE_CHECKING:
    from kerasimport.runtime.stream import Stream
    from kerasimport.training.problem import Gradients

T = TypeVar("T")
_PREPARED_KEPT = 8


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
        self._prepared: dict[object, Any] = {}
        self._lock = ProcessLock()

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

    @holds_off_forks
    def predict(
        self,
        x: Any,
        *,
        engine: str = "numpy",
        threads: int | None = None,
        device: int | None = None,
        precision: str | None = None,
    ) -> Any:
        """Run the model on an array, a list or a dict. Gives one array, or a list in Keras's order.

        Dask arrays in give lazy Dask arrays out.

        Args:
            engine: "numpy", "cuda", "onnxruntime" or "onnxruntime-cuda".
            threads: The most CPU threads to use.
            device: The GPU's number.
            precision: "tf32" or "float16" trades digits for speed on a GPU.
        """
        options: dict[str, Any] = {"threads": threads, "device": device, "precision": precision}
        if holds_dask(x):
            outputs = predict_lazily(self, x, engine=engine, **options)
        else:
            outputs = self._run(x, None, engine, options)
        return outputs[0] if len(outputs) == 1 else outputs

    @holds_off_forks
    def activations(
        self, x: Any, layers: Sequence[str] | None = None, *, engine: str = "numpy", **options: Any
    ) -> dict[str, Any]:
        """The output of every layer, or of `layers`, by name. Further outputs are `name:1`, `name:2`."""
        known = self._network.activations
        names = tuple(known if layers is None else [layers] if isinstance(layers, str) else layers)
        for name in names:
            if name not in known:
                raise UsageError(f"The model has no layer {name!r}. `kerasimport inspect` lists its layers.")
        return dict(zip(names, self._run(x, names, engine, options), strict=True))

    @holds_off_forks
    def stream(self, *, engine: str = "numpy", **options: Any) -> Stream:
        """A stream whose `step(chunk)` gives, chunk by chunk, what the whole sequence would give."""
        from kerasimport.runtime.stream import Stream

        settled = with_device(engine, options)
        return Stream(self._network, lambda graph: self._open(graph, engine, settled))

    @holds_off_forks
    def loss(
        self, x: Any, y: Any = None, *, loss: Any = None, engine: str = "numpy", **options: Any
    ) -> float:
        """The stored training loss, or `loss`, as Keras's `evaluate` computes it on one batch."""
        from kerasimport.training.problem import loss_problem

        settled = with_device(engine, options)

        def prepare() -> tuple[Any, Runner]:
            problem = loss_problem(self._network, self.layers, self._origin, loss)
            return problem, self._open(problem.value_graph(), engine, settled)

        problem, runner = self._once(repr(("loss", loss, engine, settled)), prepare)
        return float(runner(problem.feed(x, y, runner.as_array))[0])

    @holds_off_forks
    def gradients(
        self,
        x: Any,
        y: Any = None,
        *,
        loss: Any = None,
        output: str | None = None,
        index: int | Sequence[int] | None = None,
        weights: bool = True,
        engine: str = "numpy",
        **options: Any,
    ) -> Gradients:
        """The gradients of the loss or, without labels, of one output unit summed over the rows.

        Args:
            output: The output or layer whose unit is differentiated. A lone output needs no name.
            index: The unit's place in the flattened row, or on each axis. By default, each row's largest.
            weights: False spares the work for the weights' gradients.
        """
        from kerasimport.training.problem import loss_problem, output_problem

        of_loss = y is not None or loss is not None
        if of_loss and (output is not None or index is not None):
            raise UsageError("Give either labels for the loss, or an output and an index, but not both.")
        settled = with_device(engine, options)

        def prepare() -> tuple[Any, Runner]:
            if of_loss:
                problem = loss_problem(self._network, self.layers, self._origin, loss)
            else:
                problem = output_problem(self._network, self.layers, output, index)
            return problem, self._open(problem.gradient_graph(weights), engine, settled)

        problem, runner = self._once(repr((of_loss, loss, output, index, weights, engine, settled)), prepare)
        gradients: Gradients = problem.unpack(runner(problem.feed(x, y, runner.as_array)))
        return gradients

    def to_onnx(
        self,
        path: str | os.PathLike[str],
        *,
        opset: int = 17,
        dtype: DTypeLike | None = None,
        input_shapes: Mapping[str, Sequence[int | None]] | None = None,
        inputs: Sequence[str] | None = None,
        outputs: Sequence[str] | None = None,
        rename_inputs: Sequence[str] | Mapping[str, str] | None = None,
        rename_outputs: Sequence[str] | Mapping[str, str] | None = None,
        inputs_as_nchw: Sequence[str] | None = None,
        outputs_as_nchw: Sequence[str] | None = None,
        streaming: bool = False,
        from_token_ids: bool = False,
        force: bool = False,
    ) -> None:
        """Write the model as an ONNX file, which appears whole or not at all. `verify` can check it.

        Args:
            dtype: "float16", "float32" or "float64", in place of the model's own floats.
            input_shapes: Sizes to fix, by input and in Keras's order of axes. None leaves one open.
            inputs, outputs: The layers at whose outputs the file starts and ends.
            rename_inputs, rename_outputs: A new name for each in order, or new names by old name.
            inputs_as_nchw, outputs_as_nchw: Those whose channels come right after the batch in the file.
            streaming: Take a sequence chunk by chunk, with the states as further inputs and outputs.
            from_token_ids: Take ids in place of text, and write the vocabularies beside the file.
            force: Replace a file that is no ONNX file.
        """
        from kerasimport.export.pipeline import ExportOptions, write_onnx
        from kerasimport.support.staging import Destination

        if os.fspath(path).endswith(("/", os.sep)):
            raise UsageError(f"{path} is a folder. Name a file to write.")
        options = ExportOptions(
            opset, dtype, input_shapes, inputs, outputs, rename_inputs, rename_outputs,
            inputs_as_nchw, outputs_as_nchw, streaming, from_token_ids,
        )  # fmt: skip
        write_onnx(
            self._network,
            self._stored_weights(),
            self._origin,
            Destination(Path(path), force=force),
            options,
            self.warnings,
        )

    def astype(self, dtype: DTypeLike) -> Model:
        """A copy that computes in "float16", "float32" or "float64". A weight that overflows is an error."""
        from kerasimport.export.pipeline import with_dtype
        from kerasimport.passes.dtypes import float_dtype

        network, weights = with_dtype(self._network, self._weights, dtype)
        layers = [layer.retyped(float_dtype(dtype), network, weights or {}) for layer in self.layers]
        return Model(network, weights, layers, self._origin, self.warnings)

    def _stored_weights(self) -> dict[str, NDArray]:
        if self._weights is None:
            raise DataError(
                f"{self._origin.label} holds an architecture but no weights. Pass them with --weights FILE, "
                "or weights=FILE."
            )
        return self._weights

    def _graph(self, outputs: Sequence[Tensor] | None = None) -> Graph:
        """The optimised graph from the inputs and states to `outputs`, with the weights in it."""
        return optimize(bind_weights(self._network.graph(outputs), self._stored_weights()))

    def _open(self, graph: Graph, engine: str, options: Mapping[str, Any]) -> Runner:
        return open_runner(optimize(bind_weights(graph, self._stored_weights())), engine, **options)

    def _once(self, key: object, prepare: Callable[[], T]) -> T:
        """What `prepare` gives, kept for the next calls. Each may hold its own form of the weights."""
        with self._lock:
            prepared: T = self._prepared.pop(key, None) or prepare()
            self._prepared[key] = prepared
            if len(self._prepared) > _PREPARED_KEPT:
                del self._prepared[next(iter(self._prepared))]
        return prepared

    def _run(
        self, x: Any, layers: tuple[str, ...] | None, engine: str, options: Mapping[str, Any]
    ) -> list[Any]:
        network, options = self._network, with_device(engine, options)
        wanted = network.outputs.values() if layers is None else map(network.activations.__getitem__, layers)
        runner = self._once(
            (layers, engine, *options.items()), lambda: self._open(network.graph(wanted), engine, options)
        )
        arrays = arrange(x, self.inputs, runner.as_array)
        return runner([*arrays, *zero_states(network, arrays)])
