"""The one way from a model to an exported file, whatever its format."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, Protocol

from kerasimport.export.onnx_format import OnnxFormat
from kerasimport.export.options import ExportOptions
from kerasimport.export.target import Target, make_target
from kerasimport.importer.info import Origin
from kerasimport.importer.lowered import LoweredModel
from kerasimport.ir import Graph
from kerasimport.support.staging import Destination, Kind, refuse_source, staged


class ExportFormat(Protocol):
    """What differs between formats. The pipeline does the cutting, and puts the files in place."""

    def replaceable(self, destination: Destination, origin: Origin) -> Kind:
        """What an export may replace without force. Raises for a name that this format cannot have."""

    def write(self, model: LoweredModel, target: Target, path: Path) -> Graph | None:
        """Write `path`, and any further files beside it. Gives `target.graph`, if it had to make that."""


class Draft(NamedTuple):
    """An export that is written, but has not yet taken its place."""

    path: Path
    target: Target
    own_graph: Graph | None  # The model's bound graph, if the export is of just that: a check can reuse it.


ONNX = OnnxFormat()


def export(
    model: LoweredModel, options: ExportOptions, destination: Destination, to: ExportFormat = ONNX
) -> None:
    with drafted(model, options, destination, to):
        pass


@contextmanager
def drafted(
    model: LoweredModel, options: ExportOptions, destination: Destination, to: ExportFormat = ONNX
) -> Iterator[Draft]:
    """The draft takes the destination's place when the block ends without an error."""
    destination = destination.sparing(*model.origin.files)
    refuse_source(destination.path, destination)
    with staged(destination, to.replaceable(destination, model.origin)) as scratch:
        yield write_draft(model, options, scratch, to)


def write_draft(model: LoweredModel, options: ExportOptions, path: Path, to: ExportFormat = ONNX) -> Draft:
    target = make_target(model.network, options)
    graph = to.write(model, target, path)
    if options.from_token_ids:
        text = json.dumps(target.vocabularies, ensure_ascii=False, indent=0)
        vocabulary_path(path).write_text(text + "\n", encoding="utf-8", errors="backslashreplace")
    return Draft(path, target, None if options.changes() else graph)


def vocabulary_path(path: Path) -> Path:
    return path.with_suffix(".vocabulary.json")
