"""An ONNX file as a stock ONNX Runtime runs it."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kerasimport.errors import BadFileError, KerasImportError
from kerasimport.export.runtime import OnnxRunner, import_onnxruntime
from kerasimport.ir import NDArray

_DTYPES = {"float": "float32", "double": "float64", "string": "object"}


class Value(NamedTuple):
    name: str
    element: str  # numpy's name for its dtype.
    shape: list[int | None]


class OnnxFile:
    def __init__(self, source: Path | bytes, label: str, threads: int | None = None) -> None:
        if isinstance(source, Path) and not source.is_file():
            reason = "it is a folder" if source.is_dir() else "there is no such file"
            raise BadFileError(f"Cannot read {label}: {reason}.")
        self.source, self.label = source, label
        try:
            self._runner = OnnxRunner(source, threads=threads)
        except KerasImportError as error:
            raise type(error)(f"{label}: {error}") from error
        session = self._runner.session
        self.inputs = [_describe(value) for value in session.get_inputs()]
        self.outputs = [_describe(value) for value in session.get_outputs()]
        self.metadata: dict[str, str] = session.get_modelmeta().custom_metadata_map

    def __call__(self, inputs: Sequence[NDArray]) -> list[NDArray]:
        with np.errstate(over="ignore"):
            feed = [np.asarray(x, value.element, "C") for x, value in zip(inputs, self.inputs, strict=True)]
        return [np.asarray(y) for y in self._runner(feed)]

    def every_tensor(self, inputs: Sequence[NDArray]) -> list[NDArray]:
        """The inputs, and what each node computes from them, but for the nodes inside loops."""
        import onnx

        if isinstance(self.source, bytes):
            model = onnx.load_model_from_string(self.source)
        else:
            model = onnx.load_model(self.source, format="protobuf")
        listed = {value.name for value in model.graph.output}
        names = [name for node in model.graph.node for name in node.output if name and name not in listed]
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            path = Path(folder) / "exposed.onnx"
            onnx.save_model(model, path, save_as_external_data=True, location="weights")
            del model
            exposed = OnnxRunner(path)
            feed = [np.asarray(x, value.element, "C") for x, value in zip(inputs, self.inputs, strict=True)]
            return [*feed, *(y for y in exposed(feed) if isinstance(y, np.ndarray))]


def missing_runtime() -> str | None:
    """Why no ONNX file can be run here, if that is so."""
    try:
        import_onnxruntime()
    except KerasImportError as error:
        return str(error)
    return None


def _describe(value: Any) -> Value:
    element = value.type.removeprefix("tensor(").removesuffix(")")
    shape = [size if isinstance(size, int) and size >= 0 else None for size in value.shape]
    return Value(value.name, _DTYPES.get(element, element), shape)
