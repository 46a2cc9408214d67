"""An imported model. What only some calls need is imported there, to keep the start quick."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, Unpack

from numpy.typing import ArrayLike, DTypeLike

from kerasimport.binding.scope import Variable
from kerasimport.errors import DataError, UsageError, owning_bugs
from kerasimport.importer.lowered import LoweredModel
from kerasimport.importer.weight_values import checked_values, listed_weights, valued_layers
from kerasimport.ir import NDArray, TensorType
from kerasimport.limits import Limits
from kerasimport.runtime.distributed import holds_dask, predict_lazily
from kerasimport.runtime.engines import Runner, open_runner, with_device
from kerasimport.runtime.feeding import arrange, zero_states
from kerasimport.runtime.options import EngineKeywords, EngineOptions
from kerasimport.support.forks import ProcessLock, holds_off_forks

if TYPE_CHECKING:
    from kerasimport.check.report import Report
    from kerasimport.runtime.stream import Stream
    from kerasimport.training.problem import Gradients, ScalarProblem

T = TypeVar("T")
_PREPARED_KEPT = 8


class Model:
    """A Keras model that needs no Keras. `kerasimport.load` makes one.

    It never changes, so it can be pickled, and called from several threads at once.

    Attributes:
        layers: Every layer but the InputLayers, each followed by the layers inside it.
        warnings: What the import had to guess, ignore or approximate.
    """

    def __init__(self, lowered: LoweredModel) -> None:
        self.lowered = lowered  # What the back ends take. It is no part of the documented interface.
        self.layers, self.warnings = valued_layers(lowered), list(lowered.warnings)
        self._prepared: dict[object, Any] = {}
        self._lock = ProcessLock()

    def __reduce__(self) -> tuple[type[Model], tuple[LoweredModel]]:
        return Model, (self.lowered,)

    def __repr__(self) -> str:
        return f"<Model of {len(self.layers)} layers, from {self.lowered.spec.writer.release}>"

    @property
    def inputs(self) -> dict[str, TensorType]:
        """Each input's dtype and shape, by name, in Keras's order."""
        return self.lowered.inputs

    @property
    def outputs(self) -> dict[str, TensorType]:
        return self.lowered.outputs

    @property
    def weights(self) -> list[Variable]:
        """Each once, in the order of Keras's `get_weights`."""
        tops = [layer for layer in self.layers if layer.parent is None]
        return listed_weights(self.layers, self.lowered.spec.writer, tops)

    @property
    def rows_interact(self) -> bool:
        """Whether a row's result depends on the other rows, so that a batch must not be split."""
        return self.lowered.rows_interact

    @holds_off_forks
    def predict(
        self,
        x: object,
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
        options = EngineOptions(engine, threads, device, precision)
        with owning_bugs("running the model"):
            outputs = predict_lazily(self, x, options) if holds_dask(x) else self._run(x, None, options)
        return outputs[0] if len(outputs) == 1 else outputs

    @holds_off_forks
    def activations(
        self, x: object, layers: Sequence[str] | None = None, **options: Unpack[EngineKeywords]
    ) -> dict[str, NDArray]:
        """The output of every layer, or of `layers`, by name. Further outputs are `name:1`, `name:2`."""
        engine, known = EngineOptions(**options), self.lowered.network.activations
        names = tuple(known if layers is None else [layers] if isinstance(layers, str) else layers)
        for name in names:
            if name not in known:
                raise UsageError(f"The model has no layer {name!r}. `kerasimport inspect` lists its layers.")
        with owning_bugs("running the model"):
            return dict(zip(names, self._run(x, names, engine), strict=True))

    @holds_off_forks
    def stream(self, **options: Unpack[EngineKeywords]) -> Stream:
        """A stream whose `step(chunk)` gives, chunk by chunk, what the whole sequence would give."""
        from kerasimport.runtime.stream import Stream

        model, engine = self.lowered, EngineOptions(**options)
        with owning_bugs("preparing a stream"):
            engine = with_device(engine)
            return Stream(model.network, lambda graph: open_runner(model.bound(graph), engine))

    @holds_off_forks
    def loss(
        self, x: object, y: object = None, *, loss: object = None, **options: Unpack[EngineKeywords]
    ) -> float:
        """The stored training loss, or `loss`, as Keras's `evaluate` computes it on one batch."""
        from kerasimport.training.problem import loss_problem

        def prepare(engine: EngineOptions) -> tuple[ScalarProblem, Runner]:
            problem = loss_problem(self.lowered, loss)
            return problem, open_runner(self.lowered.bound(problem.value_graph()), engine)

        engine = EngineOptions(**options)
        with owning_bugs("computing the loss"):
            problem, runner = self._once(repr(("loss", loss)), engine, prepare)
            return float(runner(problem.feed(x, y, runner.as_array))[0])

    @holds_off_forks
    def gradients(
        self,
        x: object,
        y: object = None,
        *,
        loss: object = None,
        output: str | None = None,
        index: int | Sequence[int] | None = None,
        weights: bool = True,
        **options: Unpack[EngineKeywords],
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

        def prepare(engine: EngineOptions) -> tuple[ScalarProblem, Runner]:
            model = self.lowered
            problem = loss_problem(model, loss) if of_loss else output_problem(model, output, index)
            return problem, open_runner(model.bound(problem.gradient_graph(weights)), engine)

        engine = EngineOptions(**options)
        with owning_bugs("computing gradients"):
            problem, runner = self._once(repr((of_loss, loss, output, index, weights)), engine, prepare)
            return problem.unpack(runner(problem.feed(x, y, runner.as_array)))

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
        portable: bool = False,
        keep_io_dtype: bool = False,
        quantize: str | None = None,
        calibration: object = None,
        max_loss: float | None = None,
        force: bool = False,
    ) -> Report | None:
        """Write the model as an ONNX file, which appears whole or not at all. `verify` can check it.

        With `quantize`, it gives a report on what that cost.

        Args:
            dtype: "float16", "float32" or "float64", in place of the model's own floats.
            input_shapes: Sizes to fix, by input and in Keras's order of axes. None leaves one open.
            inputs, outputs: The layers at whose outputs the file starts and ends.
            rename_inputs, rename_outputs: A new name for each in order, or new names by old name.
            inputs_as_nchw, outputs_as_nchw: Those whose channels come right after the batch in the file.
            streaming: Take a sequence chunk by chunk, with the states as further inputs and outputs.
            from_token_ids: Take ids in place of text, and write the vocabularies beside the file.
            portable: Write only forms that OpenVINO, OpenCV, tract and onnxruntime-web compute rightly too.
            keep_io_dtype: Keep float32 inputs and outputs on a float16 file.
            quantize: "int8" stores the weights in 8 bits.
            calibration: A few hundred rows of what `predict` takes, so that layers compute in integers.
            max_loss: The share of labels, or of an output's range, that int8 may lose. By default 0.01.
            force: Replace a file that is no ONNX file.
        """
        from kerasimport.export.options import ExportOptions
        from kerasimport.export.pipeline import export
        from kerasimport.support.staging import Destination

        if os.fspath(path).endswith(("/", os.sep)):
            raise UsageError(f"{path} is a folder. Name a file to write.")
        options = ExportOptions(
            opset, dtype, input_shapes, inputs, outputs, rename_inputs, rename_outputs,
            inputs_as_nchw, outputs_as_nchw, streaming, from_token_ids,
            portable, keep_io_dtype, quantize, max_loss,
        )  # fmt: skip
        destination = Destination(Path(path), force=force)
        with owning_bugs("exporting the model"):
            if quantize:
                from kerasimport.check.file_data import Samples
                from kerasimport.shrinking.int8 import Int8Export

                samples = None if calibration is None else Samples("the calibration data", [calibration])
                return Int8Export(options, samples, Limits()).export(self.lowered, destination)
            if calibration is not None:
                raise UsageError("calibration has no effect without quantize.")
            export(self.lowered, options, destination)
        return None

    def to_keras(
        self,
        path: str | os.PathLike[str],
        *,
        input_shapes: Mapping[str, Sequence[int | None]] | None = None,
        inputs: Sequence[str] | None = None,
        outputs: Sequence[str] | None = None,
        rename_inputs: Sequence[str] | Mapping[str, str] | None = None,
        rename_outputs: Sequence[str] | Mapping[str, str] | None = None,
        inputs_as_nchw: Sequence[str] | None = None,
        outputs_as_nchw: Sequence[str] | None = None,
        from_token_ids: bool = False,
        force: bool = False,
    ) -> None:
        """Write the model as a Keras 3 file that can be trained, and that safe mode loads by itself.

        The keywords are those of `to_onnx`. Without `force`, it replaces only a file that it wrote and that
        is unchanged since.
        """
        from kerasimport.export.options import ExportOptions
        from kerasimport.export.pipeline import KERAS, export
        from kerasimport.support.staging import Destination

        options = ExportOptions(
            ExportOptions.opset, None, input_shapes, inputs, outputs, rename_inputs, rename_outputs,
            inputs_as_nchw, outputs_as_nchw, False, from_token_ids,
        )  # fmt: skip
        with owning_bugs("writing the model for Keras 3"):
            export(self.lowered, options, Destination(Path(path), force=force), KERAS)

    def to_torch(
        self,
        folder: str | os.PathLike[str],
        *,
        input_shapes: Mapping[str, Sequence[int | None]] | None = None,
        inputs: Sequence[str] | None = None,
        outputs: Sequence[str] | None = None,
        rename_inputs: Sequence[str] | Mapping[str, str] | None = None,
        rename_outputs: Sequence[str] | Mapping[str, str] | None = None,
        inputs_as_nchw: Sequence[str] | None = None,
        outputs_as_nchw: Sequence[str] | None = None,
        from_token_ids: bool = False,
        force: bool = False,
    ) -> None:
        """Write the model as PyTorch code that can be trained: `model.py` and `model.safetensors`.

        The keywords are those of `to_onnx`. Without `force`, it replaces only files that it wrote and that
        are unchanged since.
        """
        from kerasimport.export.options import ExportOptions
        from kerasimport.export.pipeline import TORCH, export
        from kerasimport.support.staging import Destination

        options = ExportOptions(
            ExportOptions.opset, None, input_shapes, inputs, outputs, rename_inputs, rename_outputs,
            inputs_as_nchw, outputs_as_nchw, False, from_token_ids,
        )  # fmt: skip
        with owning_bugs("writing the model for PyTorch"):
            export(self.lowered, options, Destination(Path(folder), force=force), TORCH)

    def astype(self, dtype: DTypeLike) -> Model:
        """A copy that computes in "float16", "float32" or "float64". A weight that overflows is an error."""
        with owning_bugs("changing the model's dtype"):
            return Model(self.lowered.astype(dtype))

    def with_weights(self, weights: Sequence[ArrayLike] | Mapping[str, ArrayLike]) -> Model:
        """A copy with other weights: a list in the order of `model.weights`, or some of them by path."""
        model, declared = self.lowered, self.weights
        values = {**(model.values or {}), **checked_values(declared, weights)}
        if missing := [weight.path for weight in declared if weight.path not in values]:
            raise DataError(f"The model has no weights yet, so it needs them all, and {missing[0]!r} too.")
        # An export must not pass for one of the file.
        return Model(replace(model, values=values, origin=replace(model.origin, sha256=())))

    def _once(self, task: object, engine: EngineOptions, prepare: Callable[[EngineOptions], T]) -> T:
        """What `prepare` gives, kept for the next calls. Each may hold its own form of the weights."""
        key = task, with_device(engine)
        with self._lock:
            prepared: T = self._prepared.pop(key, None) or prepare(key[1])
            self._prepared[key] = prepared
            if len(self._prepared) > _PREPARED_KEPT:
                del self._prepared[next(iter(self._prepared))]
        return prepared

    def _run(self, x: object, layers: tuple[str, ...] | None, options: EngineOptions) -> list[NDArray]:
        model, network = self.lowered, self.lowered.network
        wanted = network.outputs.values() if layers is None else map(network.activations.__getitem__, layers)
        runner = self._once(layers, options, lambda engine: open_runner(model.graph(wanted), engine))
        arrays = arrange(x, model.inputs, runner.as_array)
        return runner([*arrays, *zero_states(network, arrays)])
