"""The one chain that says what a layer's class, or an activation's name, means."""

import importlib
import pkgutil
from collections.abc import Container, Iterable, Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import Protocol

from kerasimport.binding.scope import Scope
from kerasimport.errors import MissingCodeError, UnsupportedError
from kerasimport.importer import op_layers
from kerasimport.importer.activations import SavedActivation
from kerasimport.importer.code import Code
from kerasimport.importer.converter import Converter, Key
from kerasimport.importer.layer import Layer
from kerasimport.importer.supplied import converters_in, installed_converters
from kerasimport.spec.layers import GRAPH_MODELS, LayerSpec
from kerasimport.spec.namesakes import has_foreign_package
from kerasimport.spec.writer import Writer

BUILT_IN = "built in"
_BUILT_IN_PACKAGE = "kerasimport_converters"
# Classes of Keras's that the importer or another layer's converter reads.
_PARTS = (*GRAPH_MODELS, "StackedRNNCells")
_FUNCTION_KEYS = frozenset(
    {"function", "function_type", "module", "arguments"}
    | {"output_shape", "output_shape_type", "output_shape_module"}
)


class Resolver(Protocol):
    """One source of meanings. `keys` are the names that a converter may go by, the most particular first."""

    def for_layer(self, keys: Sequence[Key], scope: Scope) -> Converter | None: ...

    def for_activation(self, keys: Sequence[Key], saved: SavedActivation) -> Converter | None: ...


class SourceResolver(Resolver, Protocol):
    """The user's Python source."""

    def defines_class(self, spec: LayerSpec) -> bool: ...

    def code(self, layer: Layer, key: str) -> Code | None:
        """A function in a layer's settings, if it is the source's or needs the source's globals."""

    def finish(self) -> None:
        """After the last call."""


class Supplied:
    """The converters that the user gives."""

    def __init__(self, converters: Iterable[Converter]) -> None:
        self.table = _by_key(converters, "your converter")

    def for_layer(self, keys: Sequence[Key], _: object) -> Converter | None:
        return next((self.table[key] for key in keys if key in self.table), None)

    for_activation = for_layer


class BuiltIn:
    def __init__(self, writer: Writer, defines: Container[str]) -> None:
        self.table, self._writer, self._defines = built_in_table(), writer, defines

    def for_layer(self, keys: Sequence[Key], scope: Scope) -> Converter | None:
        return self._find(keys, _is_foreign(scope.spec))

    def for_activation(self, keys: Sequence[Key], saved: SavedActivation) -> Converter | None:
        return saved.converter(self._writer, self._defines) or self._find(keys, is_foreign=True)

    def is_keras_class(self, spec: LayerSpec) -> bool:
        """Whether the class is Keras's own, whoever converts it."""
        found = self.table.get(("class", spec.class_name))
        return not _is_foreign(spec) and (not _is_third_party(found) if found else spec.class_name in _PARTS)

    def _find(self, keys: Sequence[Key], is_foreign: bool) -> Converter | None:
        for key in keys:
            # Somebody's own `Attention` is not Keras's, and a file may say so.
            if (found := self.table.get(key)) and (not is_foreign or ">" in key[1] or _is_third_party(found)):
                return found
        return None


class Installed:
    """The converters that packages offer through their entry points."""

    def for_layer(self, keys: Sequence[Key], _: object) -> Converter | None:
        for key in keys:
            offers = {source: table[key] for source, table in self._tables.items() if key in table}
            if len(offers) > 1:
                raise UnsupportedError(
                    f"{' and '.join(sorted(offers))} both have a converter for {key[1]!r}. "
                    "Choose one with --converters, or converters="
                )
            if offers:
                return offers.popitem()[1]
        return None

    for_activation = for_layer

    @cached_property
    def _tables(self) -> dict[str, dict[Key, Converter]]:
        return {
            name: _by_key(each, f"a converter of {name}") for name, each in installed_converters().items()
        }


class Resolvers:
    """The first that knows a name decides."""

    def __init__(self, converters: Iterable[Converter], writer: Writer, defines: Container[str]) -> None:
        self._supplied, self.built_in, self._writer = Supplied(converters), BuiltIn(writer, defines), writer
        self._installed = Installed()
        self.source: SourceResolver | None = None

    @property
    def _chain(self) -> list[Resolver]:
        return [self._supplied, *([self.source] if self.source else []), self.built_in, self._installed]

    def is_keras_class(self, spec: LayerSpec) -> bool:
        return self.built_in.is_keras_class(spec) and not (self.source and self.source.defines_class(spec))

    def for_layer(self, scope: Scope) -> Converter:
        keys, namesake = self._keys(scope), scope.spec.namesake
        for resolver in self._chain:
            if found := resolver.for_layer(keys, scope):
                # Whoever stands in for a Lambda's function need not read what describes it.
                unread = _FUNCTION_KEYS if keys[-1][1] == "Lambda" else ()
                return replace(found, inert=found.inert.union(unread)) if unread else found
        is_namesake = namesake and keys[-1] in self.built_in.table
        why = f" that has the name of a Keras layer, but {namesake}" if is_namesake else ""
        raise MissingCodeError(f"a custom layer{why}: the file holds its name, but not its code", keys[-1])

    def for_activation(self, saved: SavedActivation) -> Converter:
        keys: list[Key] = [("activation", saved.name), ("activation", saved.plain_name)]
        for resolver in self._chain:
            if found := resolver.for_activation(keys, saved):
                return found
        message = f"uses the custom activation {saved.name!r}: {saved.way_out(self._writer)}"
        raise MissingCodeError(message, keys[-1])

    def takes_as_built_in(self, scope: Scope) -> bool:
        is_keras_class = self.is_keras_class(scope.spec)
        return is_keras_class and not self._supplied.for_layer(self._keys(scope), scope)

    def _keys(self, scope: Scope) -> list[Key]:
        spec = scope.spec
        # A registered custom class is saved as `Package>Class`, in one field or the other.
        registered, plain = spec.saved.get("registered_name"), spec.class_name.rpartition(">")[2]
        names = [name for name in (registered, spec.class_name) if isinstance(name, str) and ">" in name]
        # In an .h5 file, a custom layer that saves its name but not "trainable" looks like an op.
        is_supplied = "module" not in spec.saved and ("class", plain) in self._supplied.table
        classes = [op_layers.OP_NODE] if spec.is_op and not is_supplied else [*names, plain]
        return [("layer", scope.path), ("layer", spec.name), *(("class", name) for name in classes)]


@cache
def built_in_converters() -> list[Converter]:
    package = importlib.import_module(_BUILT_IN_PACKAGE)
    found = pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
    modules = [*(importlib.import_module(module.name) for module in found), op_layers]
    return [replace(each, is_typed=True) for module in modules for each in converters_in(module)]


@cache
def built_in_table() -> dict[Key, Converter]:
    return _by_key(built_in_converters(), BUILT_IN)


def _by_key(converters: Iterable[Converter], meaning: str) -> dict[Key, Converter]:
    return {key: replace(converter, meaning=meaning) for converter in converters for key in converter.keys}


def _is_foreign(spec: LayerSpec) -> bool:
    return bool(spec.namesake) or has_foreign_package(spec.class_name)


def _is_third_party(converter: Converter) -> bool:
    return converter.function.__module__.startswith(f"{_BUILT_IN_PACKAGE}.third_party")
