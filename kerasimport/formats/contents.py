"""What a container holds."""

from typing import Any, TypeAlias

from kerasimport.formats.weights import StoredWeights
from kerasimport.support.frozen import frozen

JsonObject: TypeAlias = dict[str, Any]


@frozen
class Contents:
    """A file may hold a config, weights, or both."""

    container: str
    config: Any = None  # As parsed: nothing has checked its structure yet.
    weights: StoredWeights | None = None
    keras_version: str | None = None
    backend: str | None = None
    training: JsonObject | None = None
    warnings: tuple[str, ...] = ()


def object_or_none(value: object) -> JsonObject | None:
    return value if isinstance(value, dict) else None
