"""Reads the forms in which each Keras saves a function."""

import base64
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kerasimport.errors import BadFileError
from kerasimport.interpreter.bytecode.inference import Reading, infer
from kerasimport.interpreter.values import ClosureCell, Function, SavedName

# What a marshalled code object begins with. In base64 it begins with "Y" or "4".
_RAW_STARTS = ("\x63", "\xe3")


@dataclass
class SavedFunction:
    """A function with its defaults and closure, made afresh since a replay may change them."""

    callee: Function | SavedName
    readings: list[Reading] = field(default_factory=list)  # Its own, then those of functions in its values.

    @property
    def parameters(self) -> tuple[str, ...]:
        """The positional ones after the inputs, among which Keras looks for `mask` and `training`."""
        program = self.callee.program if isinstance(self.callee, Function) else None
        return program.parameters[1 : program.positional] if program else ()


def read_function(saved: object, by_name: bool = False, module: str = "") -> SavedFunction:
    """`by_name` tells Keras 1 and 2's name of a function from Keras 1.0's bare code."""
    readings: list[Reading] = []
    callee: object
    match saved:
        case str(name) if by_name:
            callee = SavedName(name, module)
        case str(code):
            callee = _function(code, None, None, readings)
        case [str(code), defaults, closure]:
            callee = _function(code, defaults, closure, readings)
        case _:
            callee = read_value(saved, readings)
    if not isinstance(callee, Function | SavedName):
        raise BadFileError(f"{saved!r:.60} is no saved function")
    return SavedFunction(callee, readings)


def function_named(path: str) -> SavedFunction:
    """A function of the table, or a name that the user defines."""
    module, _, name = path.rpartition(".")
    return SavedFunction(SavedName(name, module))


def read_value(saved: object, readings: list[Reading]) -> Any:
    """A copy of a default, a closure's value or an argument, with the functions in it read."""
    match saved:
        case {"class_name": "__lambda__", "config": {"code": str(code), **parts}}:
            return _function(code, parts.get("defaults"), parts.get("closure"), readings)
        case {"class_name": "__lambda__", "config": {"value": [str(code), defaults, closure]}}:
            return _function(code, defaults, closure, readings)
        case {"class_name": "function", "config": str(name), **others}:
            return SavedName(name, str(others.get("module") or ""))
        case dict():
            return {key: read_value(item, readings) for key, item in saved.items()}
        case list() | tuple():
            return type(saved)([read_value(item, readings) for item in saved])
        case np.ndarray():
            return saved.copy()
    return saved


def _function(code: str, defaults: object, closure: object, readings: list[Reading]) -> Function:
    readings.append(reading := infer(_marshalled(code)))
    if not all(isinstance(values, list | tuple | None) for values in (defaults, closure)):
        raise BadFileError("its function's defaults or closure are damaged")
    cells = [ClosureCell(value) for value in read_value(closure or (), readings)]
    if len(cells) != reading.program.free:
        raise BadFileError(
            f"its function has {reading.program.free} free variables, but {len(cells)} were saved"
        )
    return Function(reading.program, tuple(read_value(defaults or (), readings)), tuple(cells))


def _marshalled(code: str) -> bytes:
    try:
        return code.encode("raw_unicode_escape") if code.startswith(_RAW_STARTS) else base64.b64decode(code)
    except ValueError as error:
        raise BadFileError(f"its function's code is damaged: {error}") from None
