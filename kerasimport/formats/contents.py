"""What a container holds."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from kerasimport.formats.weights import StoredWeights

if TYPE_CHECKING:  # It needs protobuf, which other containers do without.
    from kerasimport.formats.tensorflow.program import SavedProgram

JsonObject: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class Contents:
    """A file may hold a config, weights, or both."""

    container: str
    config: Any = None  # As parsed: nothing has checked its structure yet.
    weights: StoredWeights | None = None
    keras_version: str | None = None
    backend: str | None = None
    training: JsonObject | None = None
    warnings: tuple[str, ...] = ()
    program: SavedProgram | None = None  # A SavedModel's traces. They go with its own weights only.


def object_or_none(value: object) -> JsonObject | None:
    return value if isinstance(value, dict) else None
