"""A saved model with the custom objects that it needs, which can be read again with other weights."""

import os
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import ModuleType

from kerasimport.binding.choices import Matching
from kerasimport.errors import BadFileError, KerasImportError, UnsupportedError, UsageError
from kerasimport.formats.sources import Source
from kerasimport.formats.weights import LayerLists
from kerasimport.importer.lowered import LoweredModel
from kerasimport.importer.part import Part
from kerasimport.keras._absent import Absent
from kerasimport.keras._objects import as_saved, library_path
from kerasimport.loading import LoadOptions, read_lowered
from kerasimport.spec.entries import layer_entries
from kerasimport.spec.values import decode
from kerasimport.support.naming import CodePaths

_NO_CODE = ("name", "inbound_nodes", "input_layers", "output_layers", "compile_config")


class UnreadableError(BadFileError, OSError, ValueError):
    """Applications catch what Keras raises: an OSError in Keras 2, and a ValueError in Keras 3."""


@dataclass(frozen=True)
class SavedSource:
    source: str | bytes
    options: LoadOptions
    is_sequential: bool
    transcribed: Mapping[str, str] = field(default_factory=dict)  # The text of each module.
    objects: Mapping[str, object] = field(default_factory=dict)  # Each as a loss or a metric would be saved.

    @classmethod
    def of(cls, source: Source, objects: Mapping[str, object], options: LoadOptions) -> "SavedSource":
        kept = as_source(source)
        try:
            with LoadOptions(limits=options.limits).open(kept) as opened:
                config = opened.config
        except BadFileError as error:
            raise UnreadableError(str(error)) from error
        saved = cls(kept, options, isinstance(config, dict) and config.get("class_name") == "Sequential")
        used = dict(_lambda_globals(config))
        # Many programs pass Keras's own classes under their own names, or a name as its own value.
        own = {name: value for name, value in objects.items() if not _is_its_own_name(name, value)}
        # As in Keras 2, a Lambda also sees the globals of the module that it was written in.
        seen = {n: vars(m)[n] for n, m in used.items() if m and n in vars(m) and n not in own}
        saved = replace(saved, objects={name: as_saved(x) for name, x in own.items() if callable(x)})
        needed = {*used, *_texts_in(config)} & {*own, *seen}
        return saved._with_source(own, seen, needed, config) if needed else saved

    def _with_source(
        self,
        objects: Mapping[str, object],
        seen: Mapping[str, object],
        needed: set[str],
        config: object,
    ) -> "SavedSource":
        from kerasimport.keras._locating import NoSourceError
        from kerasimport.keras._transcript import Transcript

        # Keras reads a config that names no module at its top by its older rule: by the classes' names alone.
        transcript = Transcript(overrides=isinstance(config, dict) and "module" not in config)
        classes = dict(layer_entries(config))
        for name, value in {**objects, **seen}.items():
            try:
                transcript.add(name, value, name in seen, name in classes and not isinstance(value, type))
            except NoSourceError as error:
                if name in needed:
                    raise UnsupportedError(
                        f"The custom object {name!r} is read from its source, and never called, but {error}. "
                        "Define it in a .py file or in a notebook's cell."
                    ) from error
        options = replace(self.options, defines={**transcript.defines, **(self.options.defines or {})})
        return replace(self, options=options, transcribed=transcript.files)

    def read(self, weights: Source | None = None, by_name: bool = False) -> LoweredModel:
        options = self.options
        with ExitStack() as stack:
            if weights is not None:
                options = replace(
                    options, weights=weights, match_weights=_matching(weights, options, by_name)
                )
            if self.transcribed:
                folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
                for name, text in self.transcribed.items():
                    (folder / f"{name}.py").write_text(text, encoding="utf-8")
                options = replace(options, code=[*_listed(options.code), folder])
            return read_lowered(self.source, options, Part())


def as_source(source: object) -> str | bytes:
    """What outlasts a change of the working folder, and the closing of a file."""
    if isinstance(source, str | os.PathLike):
        return os.path.abspath(source) if os.path.exists(source) else str(os.fspath(source))
    if type(source).__module__.startswith("h5py"):
        source.flush()  # type: ignore[attr-defined]
        return bytes(source.id.get_file_image())  # type: ignore[attr-defined]
    if hasattr(source, "seek") and hasattr(source, "read"):
        source.seek(0)
        source = source.read()
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    raise UsageError(f"A model is a path, or a file that is open in the mode 'rb', not {source!r:.60}.")


def _listed(code: CodePaths) -> list[str | os.PathLike[str]]:
    return [code] if isinstance(code, str | os.PathLike) else list(code)


def _matching(weights: Source, options: LoadOptions, by_name: bool) -> Matching | None:
    with LoadOptions(limits=options.limits).open(weights) as opened:
        return ("name" if by_name else "order") if isinstance(opened.weights, LayerLists) else None


def _is_its_own_name(name: str, value: object) -> bool:
    if isinstance(value, str):
        return value == name
    if isinstance(value, Absent):
        return ".initializers." in value._path
    if (path := library_path(value)) is None or not path.startswith("keras."):
        return False
    is_layer = ".layers." in path or path.endswith((".Model", ".Sequential"))
    return path.endswith(f".{name}") or (is_layer and name[:1].isupper()) or ".initializers." in path


def _texts_in(config: object) -> Iterator[str]:
    """Each text that may name a class or a function."""
    pending = [config]
    while pending:
        match pending.pop():
            case str(text):
                yield text
            case dict(entries):
                pending += [value for key, value in entries.items() if key not in _NO_CODE]
            case list(items):
                pending += items


def _lambda_globals(config: object) -> Iterator[tuple[str, ModuleType | None]]:
    """The names that saved functions read, each with the module that Keras would look into."""
    for class_name, settings in layer_entries(config):
        if class_name == "Lambda":
            from kerasimport import interpreter

            module = str(settings.get("module"))
            with suppress(KerasImportError):  # Loading says what is wrong with it.
                by_name = settings.get("function_type") == "function"
                function = interpreter.read_function(decode(settings.get("function")), by_name, module)
                yield from ((name, sys.modules.get(module)) for name in interpreter.globals_of(function))
