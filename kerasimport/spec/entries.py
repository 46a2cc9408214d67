"""The entries of a saved config: dicts that have a `class_name` and a `config`."""

from collections.abc import Iterator
from typing import Any, TypeAlias, TypeGuard

from kerasimport.errors import BadFileError

Saved: TypeAlias = dict[str, Any]  # An object of the file's JSON.


def damaged(cause: str) -> BadFileError:
    return BadFileError(f"The model's config is damaged: {cause}.")


def is_entry(value: object) -> TypeGuard[Saved]:
    fields = value if isinstance(value, dict) else {}
    return isinstance(fields.get("class_name"), str) and isinstance(fields.get("config"), dict)


def entry_and_settings(saved: object) -> tuple[Saved, Saved]:
    """The entry and its settings. An old Sequential saves the list of its layers in their place."""
    if not (isinstance(saved, dict) and isinstance(saved.get("class_name"), str)):
        raise damaged(f"{saved!r:.60} is no layer with a 'class_name'")
    config = saved.get("config") or {}
    if not isinstance(config, dict | list):
        raise damaged(f"{config!r:.60} is no layer's settings")
    return saved, {"layers": config} if isinstance(config, list) else config


def entries_in(value: object) -> Iterator[Saved]:
    """Every entry, at any depth."""
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, dict):
            if "class_name" in item and is_entry(item):
                yield item
            pending += item.values()
        elif isinstance(item, list):
            pending += item


def layer_entries(value: object) -> Iterator[tuple[str, Saved]]:
    return ((entry["class_name"], entry["config"]) for entry in entries_in(value))
