"""An ONNX file as a stock ONNX Runtime runs it."""

import tempfile
import uuid
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from kerasimport.check.written_file import Operand
from kerasimport.errors import BadFileError, KerasImportError, UnsupportedError
from kerasimport.export.onnx_format import OPTIONS_KEY
from kerasimport.export.options import ExportOptions
from kerasimport.ir import NDArray
from kerasimport.runtime.options import EngineOptions
from kerasimport.runtime.ort.session import OnnxRunner, import_onnxruntime
from kerasimport.support.pointers import refuse_pointer

if TYPE_CHECKING:
    import onnx
    from onnxruntime import NodeArg

_DTYPES = {"float": "float32", "double": "float64", "string": "object"}
_ACTIVATIONS = {"HardSigmoid": "hard_sigmoid"} | {
    name: name.lower()
    for name in ("Softmax", "Sigmoid", "Tanh", "Softsign", "Relu", "Clip", "ArgMax", "ArgMin")
}
_KEEP_ELEMENTS = ("Identity", "Reshape", "Transpose", "Cast", "Squeeze", "Unsqueeze", "Flatten")


class Declared(NamedTuple):
    name: str
    element: str  # numpy's name for its dtype.
    shape: list[int | None]


class Ports(NamedTuple):
    inputs: list[Declared]
    outputs: list[Declared]
    metadata: dict[str, str]


class _Runner(Protocol):
    output_names: list[str]

    def __call__(self, inputs: Sequence[NDArray]) -> list[NDArray]: ...


class OnnxFile:
    subject = "ONNX"

    def __init__(
        self, source: Path, label: str, threads: int | None = None, *, is_ours: bool = False
    ) -> None:
        if not source.is_file():
            reason = "it is a folder" if source.is_dir() else "there is no such file"
            raise BadFileError(f"Cannot read {label}: {reason}.")
        refuse_pointer(source)
        self.source, self.label, self._engine = source, label, EngineOptions("onnxruntime", threads)
        self._is_ours = is_ours
        self._runner = self._open(source)
        self.inputs, self.outputs, self.metadata = self._ports()
        recorded = self.metadata.get(OPTIONS_KEY)  # By a file of ours that differs from its model.
        self.options = None if recorded is None else ExportOptions.from_json(recorded, label)

    @property
    def is_half(self) -> bool:
        return self.has("float16")

    def has(self, dtype: str) -> bool:
        """Whether it is known to compute in `dtype`. Only its options tell that of a file from ids to ids."""
        is_shown = any(value.element == dtype for value in self.inputs + self.outputs)
        return is_shown or (self.options is not None and self.options.dtype_name == dtype)

    def __call__(self, inputs: Sequence[NDArray]) -> list[NDArray]:
        return [np.asarray(y) for y in self._runner(self._feed(inputs))]

    def before_activations(self, inputs: Sequence[NDArray]) -> dict[int, Operand]:
        """What stands before the last activation, by the number of each output that has one."""
        runner, found = self._with_operands
        values = dict(zip(runner.output_names, runner(self._feed(inputs)), strict=True))
        return {number: Operand(functions, values[name]) for number, (functions, name) in found.items()}

    def every_tensor(self, inputs: Sequence[NDArray]) -> list[NDArray]:
        """The inputs, and what each node computes from them, but for the nodes inside loops."""
        model, feed = self._load(), self._feed(inputs)
        runner = self._exposing(model, [name for node in model.graph.node for name in node.output if name])
        return [*feed, *(y for y in runner(feed) if isinstance(y, np.ndarray))]

    def _open(self, path: Path) -> _Runner:
        try:
            return OnnxRunner(path, self._engine, is_ours=self._is_ours and path == self.source)
        except KerasImportError as error:
            raise type(error)(f"{self.label}: {error}") from error

    def _ports(self) -> Ports:
        assert isinstance(self._runner, OnnxRunner)
        session = self._runner.session
        try:
            metadata = session.get_modelmeta().custom_metadata_map
        except UnicodeDecodeError as error:
            raise BadFileError(f"{self.label} is damaged: its metadata is not UTF-8.") from error
        return Ports(
            [*map(_describe, session.get_inputs())], [*map(_describe, session.get_outputs())], metadata
        )

    def _scratch(self, block: ExitStack) -> Path:
        return Path(block.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))

    def _feed(self, inputs: Sequence[NDArray]) -> list[NDArray]:
        with np.errstate(over="ignore"):
            return [np.asarray(x, value.element, "C") for x, value in zip(inputs, self.inputs, strict=True)]

    @cached_property
    def _with_operands(self) -> tuple[_Runner, dict[int, tuple[list[str], str]]]:
        model = self._load()
        producers = {name: node for node in model.graph.node for name in node.output}
        traced = {number: _trace_back(value.name, producers) for number, value in enumerate(self.outputs)}
        found = {number: each for number, each in traced.items() if each[0]}
        return self._exposing(model, [name for _, name in found.values()]), found

    def _load(self) -> "onnx.ModelProto":
        import onnx

        return onnx.load_model(self.source, format="protobuf")

    def _exposing(self, model: "onnx.ModelProto", names: Iterable[str]) -> _Runner:
        """A session on a copy of the file that has these tensors as further outputs."""
        import onnx

        listed = {value.name for value in model.graph.output}
        further = [name for name in dict.fromkeys(names) if name not in listed]
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in further)
        with ExitStack() as block:
            path = self._scratch(block) / "exposed.onnx"
            # onnx refuses a location that exists in the working folder, wherever the model goes.
            onnx.save_model(model, path, save_as_external_data=True, location=f"{uuid.uuid4()}.data")
            return self._open(path)


def _trace_back(name: str, producers: Mapping[str, "onnx.NodeProto"]) -> tuple[list[str], str]:
    """A tensor's last activations, as `heads_of` lists them, and the name of what stands before them."""
    functions: list[str] = []
    operand = name
    while (node := producers.get(name)) is not None and (not functions or functions[-1].startswith("arg")):
        if node.op_type in _ACTIVATIONS:
            functions.append(_ACTIVATIONS[node.op_type])
            operand = node.input[0]
        elif node.op_type not in _KEEP_ELEMENTS:
            break
        name = node.input[0]
    return functions, operand


def missing_runtime() -> str | None:
    """Why no ONNX file can be run here, if that is so."""
    try:
        import_onnxruntime()
    except MemoryError:
        raise
    except UnsupportedError as error:
        return str(error)
    return None


def _describe(value: "NodeArg") -> Declared:
    element = value.type.removeprefix("tensor(").removesuffix(")")
    shape = [size if isinstance(size, int) and size >= 0 else None for size in value.shape]
    return Declared(value.name, _DTYPES.get(element, element), shape)
