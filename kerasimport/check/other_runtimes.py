"""An ONNX file as OpenVINO, OpenCV or tract runs it."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from kerasimport.check.onnx_file import Declared, OnnxFile, Ports
from kerasimport.errors import BadFileError, DataError, UnsupportedError, UsageError
from kerasimport.export.onnx.misreadings import RUNTIMES
from kerasimport.ir import NDArray
from kerasimport.support.printing import printable

_WORKER = Path(__file__).with_name("runtime_worker.py")
_MODULES = {"opencv": "cv2"}
_PACKAGES = {"opencv": "opencv-python-headless"}
_LONGEST_REASON = 400


def require_runtime(runtime: str) -> None:
    if runtime not in RUNTIMES:
        raise UsageError(f"The runtime must be one of {', '.join(RUNTIMES)}, not {runtime!r:.60}.")
    if not find_spec(_MODULES.get(runtime, runtime)):
        package = _PACKAGES.get(runtime, runtime)
        raise UnsupportedError(f"{RUNTIMES[runtime]} is not installed. Run `pip install {package}`.")


class ForeignFile(OnnxFile):
    """Its processes end with `cleanup`. It needs no ONNX Runtime."""

    def __init__(self, source: Path, label: str, runtime: str, cleanup: ExitStack) -> None:
        self.subject, self._runtime, self._cleanup = RUNTIMES[runtime], runtime, cleanup
        super().__init__(source, label)

    def _open(self, path: Path) -> "_Worker":
        return _Worker(self._runtime, path, _read_ports(path, self.label), self._cleanup)

    def _ports(self) -> Ports:
        return _read_ports(self.source, self.label)

    def _scratch(self, block: ExitStack) -> Path:
        return super()._scratch(self._cleanup)  # The worker reads the file only when it first runs.


class _Worker:
    def __init__(self, runtime: str, path: Path, ports: Ports, cleanup: ExitStack) -> None:
        self._title, self._input_names = RUNTIMES[runtime], [value.name for value in ports.inputs]
        self.output_names = [value.name for value in ports.outputs]
        self._folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        # -P, since the modules beside the worker must not hide the runtimes' own.
        command = [sys.executable, "-P", str(_WORKER), runtime, str(path), str(self._folder)]
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(command, 0, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
        cleanup.enter_context(self._process)
        cleanup.callback(self._process.kill)

    def __call__(self, inputs: Sequence[NDArray]) -> list[NDArray]:
        assert self._process.stdin and self._process.stdout
        np.savez(self._folder / "inputs.npz", *(x.astype(str) if x.dtype == object else x for x in inputs))
        with suppress(OSError):  # If it has ended, no answer comes.
            self._process.stdin.write(f"{json.dumps([self._input_names, self.output_names])}\n".encode())
        line = self._process.stdout.readline()
        if reason := json.loads(line) if line else f"it ended with status {self._process.wait()}":
            reason = printable(" ".join(reason.split()))[-_LONGEST_REASON:]
            raise DataError(f"{self._title} cannot run the file: {reason}")
        with np.load(self._folder / "outputs.npz") as archive:
            return list(archive.values())


def _read_ports(path: Path, label: str) -> Ports:
    try:
        model = onnx.load_model(path, format="protobuf", load_external_data=False)
    except DecodeError as error:
        raise BadFileError(f"{label} is no ONNX file, or is damaged: {error}") from error
    if not model.graph.output:
        raise BadFileError(f"{label} is no ONNX file, or is damaged: it has no outputs.")
    stored = {tensor.name for tensor in model.graph.initializer}
    inputs = [_declared(value) for value in model.graph.input if value.name not in stored]
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    return Ports(inputs, [_declared(value) for value in model.graph.output], metadata)


def _declared(value: onnx.ValueInfoProto) -> Declared:
    tensor = value.type.tensor_type
    if tensor.elem_type not in onnx.helper.get_all_tensor_dtypes():  # An inner tensor that is exposed.
        return Declared(value.name, "float32", [])
    shape = [size.dim_value if size.dim_value > 0 else None for size in tensor.shape.dim]
    return Declared(value.name, onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).name, shape)
