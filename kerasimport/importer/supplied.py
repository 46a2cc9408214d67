"""Finds the converters that a user or an installed package supplies, and blames errors on their lines."""

import os
import sys
import traceback
import uuid
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import wraps
from pathlib import Path
from types import ModuleType
from typing import TypeAlias

from kerasimport.errors import BadFileError, InternalError, KerasImportError, UnsupportedError, UsageError
from kerasimport.importer.converter import Converter
from kerasimport.importer.diagnostics import AbandonedError

ENTRY_POINT_GROUP = "kerasimport.converters"
Supply: TypeAlias = Converter | ModuleType | str | os.PathLike[str] | Iterable["Supply"] | None


def supplied_converters(given: Supply) -> list[Converter]:
    """The converters in `given`, in order. Their failures name the line of the user's code."""
    if given is None:
        return []
    if isinstance(given, Converter):
        return [
            replace(given, function=_blaming(given.function), check=given.check and _blaming(given.check))
        ]
    if isinstance(given, str | os.PathLike):
        return _found_in(_run_file(Path(given)), os.fspath(given))
    if isinstance(given, ModuleType):
        return _found_in(given, f"The module {given.__name__}")
    if isinstance(given, list | tuple):
        return [converter for item in given for converter in supplied_converters(item)]
    raise UsageError(
        f"converters= got {given!r:.60}. It takes functions decorated with @kerasimport.converts(...), "
        "modules or Python files that hold such functions, or a list of those."
    )


def installed_converters() -> dict[str, list[Converter]]:
    """The converters of each entry point."""
    from importlib.metadata import entry_points  # Slow to import, and most loads never get here.

    found = {}
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        try:
            found[entry.value] = supplied_converters(entry.load())
        except Exception as error:
            raise UnsupportedError(
                f"the installed converters {entry.value!r} cannot be loaded ({_summary(error)}). "
                "Repair or uninstall their package"
            ) from error
    return found


def converters_in(module: ModuleType) -> list[Converter]:
    """The converters among a module's globals, and those in its list `CONVERTERS`."""
    values = [*vars(module).values(), *getattr(module, "CONVERTERS", ())]
    return [value for value in values if isinstance(value, Converter)]


def _found_in(module: ModuleType, label: str) -> list[Converter]:
    if not (found := converters_in(module)):
        raise BadFileError(f"{label} holds no converter. Decorate each with @kerasimport.converts(...).")
    return supplied_converters(found)


def _run_file(path: Path) -> ModuleType:
    """Run the user's own file afresh, as a module that no other load can see."""
    try:
        source = path.read_bytes()
    except OSError as error:
        raise BadFileError(f"The converters file {path} cannot be read: {error.strerror}.") from error
    module = ModuleType(f"kerasimport_supplied_{uuid.uuid4().hex}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # A dataclass looks its module up while it is being defined.
    try:
        exec(compile(source, str(path), "exec", dont_inherit=True), vars(module))
    except Exception as error:
        line = error.lineno if isinstance(error, SyntaxError) else _last_line(error, str(path))
        place = f" at line {line}" if line else ""
        raise BadFileError(f"The converters file {path} fails{place}: {_summary(error)}") from error
    finally:
        del sys.modules[module.__name__]
    return module


def _blaming(function: Callable[..., object]) -> Callable[..., object]:
    code = getattr(function, "__code__", None)
    if code is None:
        return function

    @wraps(function)
    def call(*args: object, **kwargs: object) -> object:
        try:
            return function(*args, **kwargs)
        except (AbandonedError, InternalError):
            raise
        except Exception as error:
            # A call that does not fit the signature never enters the function.
            line = _last_line(error, code.co_filename) or code.co_firstlineno
            place = f"{code.co_filename}, line {line}"
            if isinstance(error, KerasImportError):
                raise type(error)(f"{error} ({place})") from error
            raise BadFileError(f"its converter fails at {place}: {_summary(error)}") from error

    return call


def _last_line(error: Exception, filename: str) -> int | None:
    frames = traceback.walk_tb(error.__traceback__)
    return [None, *(line for frame, line in frames if frame.f_code.co_filename == filename)][-1]


def _summary(error: Exception) -> str:
    return f"{type(error).__name__}: {error.msg if isinstance(error, SyntaxError) else error}"
