"""Refuses a config that is too large or too deep, before any work is spent on it."""

from kerasimport.limits import Limits

_INNER_LAYERS = frozenset({"layers", "layer", "cell", "cells"})


def check_config(config: object, limits: Limits) -> None:
    _check_layers(config, limits)
    level, depth = [config] if isinstance(config, dict | list) else [], 0
    while level:
        limits.check_depth(depth, "the config")
        items = (item for value in level for item in (value.values() if isinstance(value, dict) else value))
        level, depth = [item for item in items if isinstance(item, dict | list)], depth + 1


def _check_layers(config: object, limits: Limits) -> None:
    """Count calls as the import will make them: a model that is called twice counts twice."""
    pending, total = [(config, 1, 0)], -1
    while pending:
        entry, repeats, depth = pending.pop()
        if not isinstance(entry, dict):
            continue
        nodes, settings = entry.get("inbound_nodes"), entry.get("config", entry)
        repeats *= max(len(nodes), 1) if isinstance(nodes, list) else 1
        total += repeats
        limits.check("layers", total, "The number of layers, each counted once per call,")
        limits.check("nesting", depth, "The nesting of layers")
        if isinstance(settings, dict):
            parts = [settings[key] for key in _INNER_LAYERS.intersection(settings)]
        else:
            parts = [settings]
        repeats *= 2 if entry.get("class_name") == "Bidirectional" else 1
        for part in parts:
            pending += [(inner, repeats, depth + 1) for inner in (part if isinstance(part, list) else [part])]
