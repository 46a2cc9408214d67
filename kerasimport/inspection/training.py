"""The loss, metrics and optimizer that a file stores, in every generation's spelling."""

import math
from dataclasses import dataclass
from typing import TypeAlias

_DEEPEST = 8

# A name, or those of several outputs.
Naming: TypeAlias = str | list["Naming"] | dict[str, "Naming"] | None


@dataclass(frozen=True)
class Training:
    loss: Naming
    metrics: Naming
    optimizer: str | None
    learning_rate: float | str | None  # A schedule goes by its name.


def read_training(saved: object) -> Training | None:
    if not isinstance(saved, dict):
        return None
    optimizer = saved.get("optimizer_config") or saved.get("optimizer")
    settings = optimizer.get("config", optimizer) if isinstance(optimizer, dict) else {}
    rate = settings.get("learning_rate", settings.get("lr")) if isinstance(settings, dict) else None
    if isinstance(optimizer, dict) and "class_name" not in optimizer:
        optimizer = optimizer.get("name")  # Early Keras 1.
    training = Training(
        _names(saved.get("loss")),
        _names(saved.get("metrics")) or None,
        str(_names(optimizer)) if optimizer else None,
        rate if rate is None or (isinstance(rate, float) and math.isfinite(rate)) else str(_names(rate)),
    )
    return training if training.loss or training.optimizer else None


def _names(saved: object, depth: int = 0) -> Naming:
    """`saved`, with each object in it reduced to its name."""
    if saved is None or depth > _DEEPEST:
        return None
    if isinstance(saved, list):
        return [_names(item, depth + 1) for item in saved]
    if not isinstance(saved, dict):
        return str(saved)
    kind, config = saved.get("class_name"), saved.get("config")
    if kind is None:
        return {str(key): _names(value, depth + 1) for key, value in saved.items()}
    if kind in ("function", "__tuple__"):
        inner = config.get("value") if isinstance(config, dict) else config
        return _names(saved.get("items", inner), depth + 1)
    if str(kind).endswith("Wrapper") and isinstance(config, dict) and config.get("fn"):
        return _names(config["fn"], depth + 1)
    return str(kind).rpartition(">")[2]
