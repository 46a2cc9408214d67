"""The converters of one load."""

import importlib
import pkgutil
from collections.abc import Container, Iterable
from dataclasses import replace
from functools import cache, cached_property, partial

from kerasimport.errors import UnsupportedError
from kerasimport.importer.activations import SavedActivation
from kerasimport.importer.converter import NAMED_FUNCTION, OP_NODE, Converter, Key, MissingCodeError
from kerasimport.importer.supplied import Supply, converters_in, installed_converters, supplied_converters
from kerasimport.spec.layers import LayerSpec
from kerasimport.spec.namesakes import has_foreign_package
from kerasimport.spec.writer import Writer

_BUILT_IN_PACKAGE = "kerasimport_converters"
_NO_CODE = "the file holds its name, but not its code"
# Classes of Keras's that the importer or another layer's converter reads.
_PARTS = ("Sequential", "Functional", "Model", "StackedRNNCells")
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
        keys = self._keys(spec, path)
        why = f" that has the name of a Keras layer, but {spec.namesake}" if spec.namesake else ""
        missing = f"a custom layer{why * (keys[-1] in self._built_in)}: {_NO_CODE}"
        found = self._find(keys, _is_foreign(spec), missing)
        # Whoever stands in for a Lambda's function need not read what describes it.
        return replace(found, inert=found.inert | _FUNCTION_KEYS) if keys[-1][1] == "Lambda" else found

    def for_activation(self, saved: SavedActivation, writer: Writer, defines: Container[str]) -> Converter:
        keys: list[Key] = [("activation", saved.name), ("activation", saved.plain_name)]
        if not any(key in self._given for key in keys):
            if saved.is_built_in(writer) and saved.plain_name not in defines:
                return self._built_in.get(keys[-1]) or saved.built_in_converter()
            if function := saved.function(writer, defines):
                by_name = self._built_in["activation", NAMED_FUNCTION]
                return replace(by_name, function=partial(by_name.function, saved=saved, function=function))
        return self._find(keys, True, f"uses the custom activation {saved.name!r}: {saved.way_out(writer)}")

    def is_built_in(self, spec: LayerSpec) -> bool:
        """Whether the class is Keras's own, whoever converts it."""
        found = self._built_in.get(("class", spec.class_name))
        return not _is_foreign(spec) and (not _is_third_party(found) if found else spec.class_name in _PARTS)

    def takes_as_built_in(self, spec: LayerSpec, path: str) -> bool:
        return self.is_built_in(spec) and not any(key in self._given for key in self._keys(spec, path))

    def _keys(self, spec: LayerSpec, path: str) -> list[Key]:
        # A registered custom class is saved as `Package>Class`, in one field or the other.
        registered, plain = spec.saved.get("registered_name"), spec.class_name.rpartition(">")[2]
        names = [name for name in (registered, spec.class_name) if isinstance(name, str) and ">" in name]
        # In an .h5 file, a custom layer that saves its name but not "trainable" looks like an op.
        is_supplied = "module" not in spec.saved and ("class", plain) in self._given
        classes = [OP_NODE] if spec.is_op and not is_supplied else [*names, plain]
        return [("layer", path), ("layer", spec.name), *(("class", name) for name in classes)]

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


def _is_foreign(spec: LayerSpec) -> bool:
    return bool(spec.namesake) or has_foreign_package(spec.class_name)


def _is_third_party(converter: Converter) -> bool:
    return converter.function.__module__.startswith(f"{_BUILT_IN_PACKAGE}.third_party")
