"""The converters of one load."""

import importlib
import pkgutil
from collections.abc import Iterable
from dataclasses import replace
from functools import cache, cached_property

from kerasimport.config.spec import LayerSpec
from kerasimport.errors import UnsupportedError
from kerasimport.importer.converter import OP_NODE, Converter, Key, MissingCodeError
from kerasimport.importer.supplied import Supply, converters_in, installed_converters, supplied_converters

_BUILT_IN_PACKAGE = "kerasimport_converters"
_KERAS_PACKAGES = ("keras", "keras_core", "tf_keras", "tensorflow")
_FUNCTION_KEYS = frozenset(
    {"function", "function_type", "module", "arguments"}
    | {"output_shape", "output_shape_type", "output_shape_module"}
)


class Registry:
    """Looks among the converters that the user gives, then the built-in ones, then installed packages'."""

    def __init__(self, given: Supply = ()) -> None:
        self._given = _by_key(supplied_converters(given))
        self._built_in = _by_key(built_in_converters())

    def for_layer(self, spec: LayerSpec, path: str) -> Converter:
        # A registered custom class is saved as `Package>Class`, in one field or the other.
        registered, plain = spec.saved.get("registered_name"), spec.class_name.rpartition(">")[2]
        names = [name for name in (registered, spec.class_name) if isinstance(name, str) and ">" in name]
        keys: list[Key] = [("layer", path), ("layer", spec.name)]
        # In an .h5 file, a custom layer that saves its name but not "trainable" looks like an op.
        is_supplied = not spec.saved.get("module") and ("class", plain) in self._given
        classes = [OP_NODE] if spec.is_op and not is_supplied else [*names, plain]
        keys += [("class", name) for name in classes]
        outside_keras = "module" in spec.saved and spec.module.partition(".")[0] not in _KERAS_PACKAGES
        missing = "a custom layer: the file holds its name, but not its code"
        found = self._find(keys, outside_keras or _has_foreign_package(spec.class_name), missing)
        # Whoever stands in for a Lambda's function need not read what describes it.
        return replace(found, inert=found.inert | _FUNCTION_KEYS) if plain == "Lambda" else found

    def for_activation(self, name: str) -> Converter:
        keys: list[Key] = [("activation", name), ("activation", name.rpartition(">")[2])]
        missing = f"uses the custom activation {name!r}: the file holds its name, but not its code"
        return self._find(keys, _has_foreign_package(name), missing)

    def _find(self, keys: list[Key], foreign: bool, missing: str) -> Converter:
        for key in keys:
            if key in self._given:
                return self._given[key]
        for key in keys:
            # Somebody's own `Attention` is not Keras's, and a file may say so.
            if (found := self._built_in.get(key)) and (
                not foreign or ">" in key[1] or _is_third_party(found)
            ):
                return found
        for key in keys:
            offers = {source: table[key] for source, table in self._installed.items() if key in table}
            if len(offers) > 1:
                raise UnsupportedError(
                    f"{' and '.join(sorted(offers))} both have a converter for {key[1]!r}. "
                    "Choose one with --converters, or converters="
                )
            if offers:
                return offers.popitem()[1]
        raise MissingCodeError(missing, keys[-1])

    @cached_property
    def _installed(self) -> dict[str, dict[Key, Converter]]:
        return {source: _by_key(converters) for source, converters in installed_converters().items()}


@cache
def built_in_converters() -> list[Converter]:
    package = importlib.import_module(_BUILT_IN_PACKAGE)
    found = pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
    return [each for module in found for each in converters_in(importlib.import_module(module.name))]


def _by_key(converters: Iterable[Converter]) -> dict[Key, Converter]:
    return {key: converter for converter in converters for key in converter.keys}


def _has_foreign_package(name: str) -> bool:
    return name.rpartition(">")[0].lower() not in ("", *_KERAS_PACKAGES)


def _is_third_party(converter: Converter) -> bool:
    return converter.function.__module__.startswith(f"{_BUILT_IN_PACKAGE}.third_party")
