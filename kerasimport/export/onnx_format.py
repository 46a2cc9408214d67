"""ONNX as a format to export to: which files it may replace, and what a file says of its source."""

import json
import re
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

from kerasimport.export.onnx.misreadings import caution
from kerasimport.export.onnx.model import OnnxModel
from kerasimport.export.onnx.writing import export
from kerasimport.export.suffixes import refuse_other_format
from kerasimport.export.target import Target
from kerasimport.importer.info import Origin
from kerasimport.importer.lowered import LoweredModel
from kerasimport.ir import Graph
from kerasimport.support.staging import Destination, Kind, head_of, staged

OPTIONS_KEY, WARNINGS_KEY, SOURCE_KEY = "kerasimport_options", "kerasimport_warnings", "source_sha256"
CALIBRATION_KEY = "kerasimport_calibration_rows"  # Only in a file whose activations have calibrated ranges.

_ONNX_START = re.compile(rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]")  # Its version, and a next field.
_METADATA_END = 2**20  # Our files have theirs before the graph.


class WriteResult(NamedTuple):
    graph: Graph | None = None  # `target.graph`, if the writer had to make that.
    cautions: Sequence[str] = ()  # What `convert` says about a file that is right as it is.


class OnnxFormat:
    name, title, ending = "onnx", "ONNX", ".onnx"
    lacks: tuple[str, ...] = ()

    def stage(self, destination: Destination, origin: Origin) -> AbstractContextManager[Path]:
        refuse_other_format(destination.path, self.title, self.ending)

        def is_own(path: Path) -> bool:
            head = head_of(path, _METADATA_END)
            return _is_onnx(path) and all(digest.encode() in head for digest in origin.sha256)

        if destination.is_default:
            own = Kind(f"an export of {origin.label} as it is now", is_own, _external_data)
            return staged(destination, own)
        return staged(destination, Kind("an ONNX file", _is_onnx, _external_data))

    def files(self, path: Path) -> list[Path]:
        return [path]

    def write(self, model: LoweredModel, target: Target, path: Path) -> WriteResult:
        graph = target.graph(model.weights)
        (written := onnx_model(model, target, graph)).save(path)
        return WriteResult(graph, [caution(written.misreadings)] if written.misreadings else [])


def onnx_model(model: LoweredModel, target: Target, graph: Graph) -> OnnxModel:
    options, origin, release = target.options, model.origin, model.spec.writer.release
    metadata = {"keras_version": release.name, "keras_backend": release.backend, **source_hashes(origin)}
    if options.changes():
        metadata[OPTIONS_KEY] = options.as_json()
    if model.warnings:
        metadata[WARNINGS_KEY] = json.dumps([_without_folders(each, origin) for each in model.warnings])
    return export(graph, target.output_names, options.opset, metadata, options.portable)


def source_hashes(origin: Origin) -> dict[str, str]:
    """The SHA-256 of the model's file, and those of the further files that were read with it."""
    digests = origin.sha256
    hashes = {SOURCE_KEY: " ".join(digests[:1]), "further_sources_sha256": " ".join(digests[1:])}
    return {key: value for key, value in hashes.items() if value}


def _without_folders(message: str, origin: Origin) -> str:
    """The file travels, and its bytes must not depend on where the model lay."""
    for path in sorted({origin.label, *map(str, origin.files)}, key=len, reverse=True):
        message = message.replace(path, Path(path).name or path)
    return message


def _is_onnx(path: Path) -> bool:
    return bool(_ONNX_START.match(head_of(path, 3)))


def _external_data(path: Path) -> list[Path]:
    data = path.with_name(f"{path.name}.data")
    return [data] if data.is_file() and data.name.encode() in path.read_bytes() else []
