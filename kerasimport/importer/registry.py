"""The converters of one load."""

import importlib
import pkgutil
from collections.abc import Iterable
from functools import cache
from types import ModuleType
from typing import Any

from kerasimport.config.spec import LayerSpec
from kerasimport.errors import UnsupportedError
from kerasimport.importer.converter import OP_NODE, Converter, Key


class Registry:
    """The built-in converters, overridden by those that the user gives."""

    def __init__(self, given: Any = ()) -> None:
        converters: Iterable[Converter] = [*built_in_converters(), *given]
        self._converters: dict[Key, Converter] = {key: each for each in converters for key in each.keys}

    def for_layer(self, spec: LayerSpec, path: str) -> Converter:
        # A registered custom class is saved as `Package>Class`.
        classes = [OP_NODE] if spec.is_op else [spec.class_name, spec.class_name.rpartition(">")[2]]
        keys: list[Key] = [("layer", path), ("layer", spec.name)]
        keys += [("class", name) for name in classes]
        return self._first(keys, "a custom layer: the file holds its name, but not its code")

    def for_activation(self, name: str) -> Converter:
        missing = f"uses the custom activation {name!r}: the file holds its name, but not its code"
        return self._first([("activation", name), ("activation", name.rpartition(">")[2])], missing)

    def _first(self, keys: list[Key], missing: str) -> Converter:
        for key in keys:
            if key in self._converters:
                return self._converters[key]
        raise UnsupportedError(missing)


@cache
def built_in_converters() -> list[Converter]:
    package = importlib.import_module("kerasimport_converters")
    found = pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
    return [each for module in found for each in converters_in(importlib.import_module(module.name))]


def converters_in(module: ModuleType) -> list[Converter]:
    """The converters among a module's globals, and those in its list `CONVERTERS`."""
    values = [*vars(module).values(), *getattr(module, "CONVERTERS", ())]
    return [value for value in values if isinstance(value, Converter)]
