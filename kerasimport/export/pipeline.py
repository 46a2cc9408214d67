"""The one way from a model to an exported file, whatever its format."""

import json
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import NamedTuple, Protocol

from kerasimport.export.keras3_format import Keras3Format
from kerasimport.export.onnx_format import OnnxFormat, WriteResult
from kerasimport.export.options import ExportOptions
from kerasimport.export.target import Target, make_target
from kerasimport.export.torch_format import TorchFormat
from kerasimport.importer.info import Origin
from kerasimport.importer.lowered import LoweredModel
from kerasimport.ir import Graph
from kerasimport.support.staging import Destination, refuse_source


class ExportFormat(Protocol):
    """What differs between formats. The pipeline does the cutting, and puts the files in place."""

    name: str  # As `--to` spells it.
    title: str  # As messages and reports spell it.
    ending: str  # What follows the model's name by default. Without a dot, an export is a folder.
    lacks: tuple[str, ...]  # The export options that do not apply to it.

    def stage(self, destination: Destination, origin: Origin) -> AbstractContextManager[Path]:
        """The scratch path for `write`. Raises for a wrong name, and for a file that must not be replaced."""

    def files(self, path: Path) -> list[Path]:
        """Those that an export to `path` consists of, the main one first."""

    def write(self, model: LoweredModel, target: Target, path: Path) -> WriteResult | None:
        """Write `path`, and any further files beside it."""


class Draft(NamedTuple):
    """An export that is written, but has not yet taken its place."""

    path: Path
    target: Target
    own_graph: Graph | None  # The model's bound graph, if the export is of just that: a check can reuse it.
    cautions: Sequence[str]


ONNX, KERAS, TORCH = OnnxFormat(), Keras3Format(), TorchFormat()
FORMATS: dict[str, ExportFormat] = {to.name: to for to in (ONNX, KERAS, TORCH)}


def format_of(path: str) -> ExportFormat | None:
    """The one that a file's suffix names."""
    return next((to for to in FORMATS.values() if to.ending == Path(path).suffix.lower()), None)


def export(
    model: LoweredModel, options: ExportOptions, destination: Destination, to: ExportFormat = ONNX
) -> Sequence[str]:
    """Gives the draft's cautions."""
    with drafted(model, options, destination, to) as draft:
        return draft.cautions


@contextmanager
def drafted(
    model: LoweredModel, options: ExportOptions, destination: Destination, to: ExportFormat = ONNX
) -> Iterator[Draft]:
    """The draft takes the destination's place when the block ends without an error."""
    destination = destination.sparing(*model.origin.files)
    refuse_source(destination.path, destination)
    with to.stage(destination, model.origin) as scratch:
        yield write_draft(model, options, scratch, to)


def write_draft(model: LoweredModel, options: ExportOptions, path: Path, to: ExportFormat = ONNX) -> Draft:
    options.refuse(to.title, *to.lacks)
    target = make_target(model.network, options)
    graph, cautions = to.write(model, target, path) or WriteResult()
    if options.from_token_ids:
        text = json.dumps(target.vocabularies, ensure_ascii=False, indent=0)
        vocabulary_path(path).write_text(text + "\n", encoding="utf-8", errors="backslashreplace")
    return Draft(path, target, None if options.changes() else graph, cautions)


def vocabulary_path(path: Path) -> Path:
    return path.with_suffix(".vocabulary.json")
