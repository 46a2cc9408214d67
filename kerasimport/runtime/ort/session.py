"""Runs an ONNX model on ONNX Runtime."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

from kerasimport.errors import BadFileError, DataError, UnsupportedError, as_memory_error
from kerasimport.export.onnx.writing import export
from kerasimport.ir import Graph, NDArray
from kerasimport.runtime.options import EngineOptions
from kerasimport.runtime.ort import cuda as on_cuda
from kerasimport.runtime.ort.errors import fault_of_machine

ON_CPU = EngineOptions("onnxruntime")
_QUIET = 4  # Failures arrive as exceptions, so the log would only repeat them.


def import_onnxruntime() -> ModuleType:
    try:
        return on_cuda.import_without_telemetry()
    except ImportError as error:
        raise as_memory_error(error) or UnsupportedError(
            "ONNX Runtime is not installed. Add the [cpu] extra, or run `pip install onnxruntime`."
        ) from error


class OnnxRunner:
    """`is_ours` says that the model was exported just now, so that no file is to blame if it is invalid."""

    def __init__(
        self, model: str | os.PathLike[str] | bytes, engine: EngineOptions = ON_CPU, *, is_ours: bool = False
    ) -> None:
        cuda, device = engine.on_gpu, engine.device
        source = model if isinstance(model, bytes) else os.fspath(model)
        onnxruntime = on_cuda.import_runtime() if cuda else import_onnxruntime()
        options = onnxruntime.SessionOptions()
        options.log_severity_level = _QUIET
        options.intra_op_num_threads = engine.threads or 0
        self._version, self._gpu = onnxruntime.__version__, (device or 0) if cuda else None
        if cuda:
            self.session = on_cuda.cuda_session(source, options, engine)
        else:
            try:
                # With its fallback, it would print a failure to stdout and try the same again.
                self.session = onnxruntime.InferenceSession(
                    source, options, providers=["CPUExecutionProvider"], enable_fallback=0
                )
            except Exception as error:  # Its errors share no base class.
                invalid = AssertionError if is_ours else BadFileError
                kind = UnsupportedError if "NOT_IMPLEMENTED" in str(error) else invalid
                failure = kind(f"ONNX Runtime {self._version} cannot load the model: {error}")
                raise fault_of_machine(error, self._version) or failure from error
        self._declared = {value.name: tuple(value.shape) for value in self.session.get_inputs()}
        self.output_names: list[str] = [value.name for value in self.session.get_outputs()]

    @classmethod
    def from_graph(cls, graph: Graph, engine: EngineOptions = ON_CPU) -> OnnxRunner:
        model = export(graph, [f"output_{number}" for number in range(len(graph.outputs))])
        if not model.needs_external_data:
            return cls(model.to_bytes(), engine, is_ours=True)
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            model.save(path := Path(folder) / "model.onnx")
            return cls(path, engine, is_ours=True)

    def __call__(self, inputs: Sequence[NDArray]) -> list[NDArray]:
        feed = dict(zip(self._declared, inputs, strict=True))
        for name, x in feed.items():
            if not x.size and x.shape != self._declared[name]:  # A recurrent node would end the process.
                raise DataError(
                    f"ONNX Runtime cannot run a file on empty data, and {name!r} has shape {x.shape}."
                )
        try:
            return list(self.session.run(None, feed))
        except Exception as error:  # Its errors share no base class.
            failure = DataError(f"ONNX Runtime cannot run the model on this data: {error}")
            raise fault_of_machine(error, self._version, self._gpu) or failure from error
