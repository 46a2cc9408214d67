"""Which names an ONNX export may take, and which files it may replace."""

import re
from contextlib import AbstractContextManager
from pathlib import Path

from kerasimport.errors import UsageError
from kerasimport.importer.info import Origin
from kerasimport.support.staging import Destination, Kind, head_of, refuse_source, staged

_OTHER_FORMATS = frozenset(
    """.bin .caffemodel .ckpt .coreml .csv .dlc .engine .gguf .gz .h5 .hdf .hdf5 .html .joblib .js .json
    .keras .lite .litert .mlir .mlmodel .mlmodelc .mlpackage .mnn .ncnn .nnef .npy .npz .onnxtxt .ort
    .param .pb .pbtxt .pdf .pickle .pkl .plan .pmml .png .pt .pt2 .pte .pth .ptl .py .rknn .safetensors
    .savedmodel .svg .tar .tf .tfjs .tfl .tflite .torchscript .trt .tsv .txt .uff
    .xml .yaml .yml .zip""".split()  # noqa: SIM905
)
_ONNX_START = re.compile(rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]")  # Its version, and a next field.
_METADATA_END = 2**20  # Our files have theirs before the graph.


def staged_export(destination: Destination, origin: Origin) -> AbstractContextManager[Path]:
    destination = destination.sparing(*origin.files)
    refuse_source(destination.path, destination)
    if (suffix := destination.path.suffix.lower()) in _OTHER_FORMATS:
        raise UsageError(
            f"{destination.path} would hold ONNX, but {suffix} names another format, which is not written "
            "here. End the name in .onnx."
        )

    def is_own(path: Path) -> bool:
        head = head_of(path, _METADATA_END)
        return _is_onnx(path) and all(digest.encode() in head for digest in origin.sha256)

    kind = Kind("an ONNX file", _is_onnx, _external_data)
    if destination.is_default:
        kind = Kind(f"an export of {origin.label} as it is now", is_own, _external_data)
    return staged(destination, kind)


def _is_onnx(path: Path) -> bool:
    return bool(_ONNX_START.match(head_of(path, 3)))


def _external_data(path: Path) -> list[Path]:
    data = path.with_name(f"{path.name}.data")
    return [data] if data.is_file() and data.name.encode() in path.read_bytes() else []
